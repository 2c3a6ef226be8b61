// Reads and writes the parts of objects, in a state where some objects exist only as terms.
#pragma once

#include <vector>

#include "capture/link/direct_heap.h"

namespace rp::capture {

// A read of an outside object is hoisted unless the loop changes that part. A write to one only changes the state, and
// is carried out when the flow ends. An object for which that will not do is put in place. Methods throw Unlinkable for
// what they cannot follow.
class Heap {
 public:
  Heap(Writer& writer, State& state)
      : pointers(writer, state),
        direct(writer, state, pointers),
        writer_(writer),
        hoister_(writer.hoister),
        state_(state),
        earlier_objects_(std::ssize(state.objects)) {}

  Pointers pointers;
  DirectHeap direct;

  // A fixed term, which is null for null.
  Term class_of(const Term& term);
  bool has_word(const Term& term, std::int32_t offset, std::intptr_t word);
  Term field(const Term& term, std::int32_t offset);
  Term item(const Term& dict, const Term& key);
  std::vector<Term> unpack(const Term& container, std::int32_t count);
  std::vector<Term> items_of_tuple(const Term& tuple);
  Term element(const Term& sequence, const Term& index);
  Term length(const Term& container, const Term& extra);
  Term instance_dict(const Term& object);
  // `has_key`, or one of `region/container_calls.h`.
  Term query(Builtin builtin, const Term& container, const Term& argument);
  Term slot_of_generator(const Term& generator, const Term& index);

  // What an action that makes an object would give, if it is one that is known.
  std::optional<Term> make(Builtin maker, std::vector<Term> arguments);
  void set_field(const Term& term, std::int32_t offset, const Term& value);
  void set_item(const Term& target, const Term& key, const Term& value);
  void set_element(const Term& list, const Term& index, const Term& value);
  // Returns true if the list is from outside, and so the item must be logged.
  bool append(const Term& target, const Term& item);
  void set_generator(const Term& generator, const Action& action, std::vector<Term> slots);

  // The term as an operand of a hoisted action, if it is the same on every iteration.
  std::optional<Register> try_hoist(const Term& term);

  // Gives the parts of an outside object the values that they have when the flow is entered.
  void read_at_entry(Object& outside);

 private:
  // A list or tuple of numbers, copied when the flow is entered.
  struct Table {
    Term tensor;
    Term type;
  };

  Object* made(const Term& term) { return term.kind == Term::Kind::Object ? &state_.objects[term.index] : nullptr; }
  Object& changed(const Term& term, Object::Kind kind);
  Term steady_or(const Term& read, const Action& action);
  bool is_plain_key(const Term& key) const;
  bool suits_table(const Term& sequence);
  Term constant_key(const Term& key);
  Term* find_item(Object& dict, const Term& key);
  Term* item_among(std::vector<Term>& items, const Term& index);
  std::vector<Term>* replaceable_items(const Term& list, const Term& value);
  Term element_of_appended(Object& list, const Term& index);
  Table table_for(const Term& sequence);
  Term element_of_table(const Term& sequence, const Term& index);
  Term plus(const Term& a, const Term& b);

  Writer& writer_;
  Hoister& hoister_;
  State& state_;
  const std::int64_t earlier_objects_;  // Those that other regions have made come first.
};

}  // namespace rp::capture
