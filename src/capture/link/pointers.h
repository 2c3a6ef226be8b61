// Writes the instructions that move between terms and the addresses of Python's objects.
#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <span>

#include "capture/link/writer.h"

namespace rp::capture {

class Pointers {
 public:
  Pointers(Writer& writer, State& state) : writer_(writer), hoister_(writer.hoister), state_(state) {}

  // True if the flow reads and writes the object itself.
  bool is_in_place(const Term& term) const { return term.kind == Term::Kind::Pointer || hoister_.is_in_place(term); }
  // The same object as one that is in place. One that the loop has made is built now, and an outside one starts the
  // link again. `why` is the refusal if that cannot be.
  Term put_in_place(const Term& term, const Unlinkable& why);
  // What stands for an object that the loop has made, now that it may have been built.
  Term resolve(const Term& term) const;
  [[noreturn]] void refuse_array() const;

  // It boxes numbers, builds what the loop has made, and puts data in place.
  flow::ScalarId address_of(const Term& term);
  flow::ScalarId address_of_tuple(std::span<const Term> items);
  // Of an object that is only compared.
  flow::ScalarId identity_of(const Term& term);

  // The guards on a Pointer, which give what is then known of it. Other variants may take the other side.
  Term with_type(const Term& term, const Term& type);
  Term with_identity(const Term& term, const Term& other);
  Term with_value(const Term& term, const Term& atom);
  void with_shadow(const Term& term, bool is_followed);
  flow::ScalarId are_same(const Term& a, const Term& b);  // A Bool.

  // Inputs that are addresses of C++ things, or small numbers.
  template <class Thing>
  flow::ScalarId word(Thing thing) {
    return writer_.integer((std::int64_t)thing);  // NOLINT(google-readability-casting): functions too.
  }
  using Shortcut = flow::Invoke::Shortcut;
  // `ask` gives an earlier answer if there is one, since no write comes before a read in a block.
  template <class Function>
  flow::ScalarId ask(Function* function, std::initializer_list<flow::ScalarId> inputs, Shortcut* shortcut = nullptr) {
    return invoke(reinterpret_cast<void (*)()>(function), inputs, shortcut, true);
  }
  // The same for what may be a new object, which a region gets only once.
  template <class Function>
  flow::ScalarId make(Function* function, std::initializer_list<flow::ScalarId> inputs) {
    const flow::ScalarId result = ask(function, inputs);
    return made_.insert(result).second ? result : perform(function, inputs);
  }
  template <class Function>
  flow::ScalarId perform(Function* function, std::initializer_list<flow::ScalarId> inputs,
                         Shortcut* shortcut = nullptr) {
    return invoke(reinterpret_cast<void (*)()>(function), inputs, shortcut, false);
  }
  flow::ScalarId peek(flow::ScalarId address, std::size_t offset, DType dtype = DType::Int64);

  // The same for an address that is never null.
  flow::ScalarId peek_object(flow::ScalarId address, std::size_t offset);
  // The object at this address outlives the region, as an item of a tuple does. So an int can be stored as it is.
  void note_lasting(flow::ScalarId address) { lasting_.insert(address); }
  // A Bool that says if the first is the same atom as the second.
  flow::ScalarId equals(flow::ScalarId address, flow::ScalarId atom);

  // It comes before the region's Run. Nothing that is written here after it can fail.
  void begin_effects();

 private:
  flow::ScalarId invoke(void (*function)(), std::initializer_list<flow::ScalarId> inputs, Shortcut* shortcut,
                        bool is_shared);
  bool may_be_written_late(PyTypeObject* type) const;
  bool is_settled(std::int64_t question, flow::ScalarId address, const void* answer);
  Term unboxed(flow::ScalarId address, PyTypeObject* type);
  flow::ScalarId boxed(const Term& number);
  flow::ScalarId build(std::int32_t index, flow::ScalarId shell = flow::ScalarId::None);
  flow::ScalarId make_shell(const Object& object);
  const Term& pool();
  Term element_of_pool(flow::ScalarId place);
  flow::ScalarId store_in_pool(const Term& number);
  Term load_from_pool(flow::ScalarId place, PyTypeObject* type);

  Writer& writer_;
  Hoister& hoister_;
  State& state_;
  std::map<std::int32_t, flow::ScalarId> tuples_;      // By object. They stay terms too.
  std::map<std::int32_t, Term> built_;                 // By object.
  std::map<flow::ScalarId, flow::ScalarId> followed_;  // By address, the element of the pool.
  std::set<flow::ScalarId> made_;
  std::set<flow::ScalarId> lasting_;
  std::map<flow::ScalarId, flow::ScalarId> boxes_;  // By int, the lasting object that it came out of.
  bool may_fail_ = true;
};

}  // namespace rp::capture
