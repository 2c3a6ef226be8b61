// Writes the instructions that read and change the objects which a loop uses in place.
#pragma once

#include <array>
#include <set>
#include <vector>

#include "capture/link/keyed_calls.h"
#include "capture/link/pointers.h"

namespace rp::capture {

// A read gives a Pointer of no known type, which the region's next guard settles. The first term of each method is in
// place.
class DirectHeap {
 public:
  DirectHeap(Writer& writer, State& state, Pointers& pointers) : writer_(writer), state_(state), pointers_(pointers) {}

  Term field(const Term& object, std::int32_t offset);
  Term item(const Term& dict, const Term& key);
  Term element(const Term& sequence, const Term& index);
  Term length(const Term& container);
  Term instance_dict(const Term& object);
  std::vector<Term> unpack(const Term& container, std::int32_t count);
  // Whatever a prelude or an epilogue calls, on boxed operands. It must change none of them.
  Term apply(Builtin builtin, const Term& a, const Term& b, const Term& c);
  Term call(PyObject* callable, std::span<const Term> arguments, const Term& keywords);

  // It comes before the region's first change, and fails if the entry has looked into the object.
  void prepare_write(const Term& object);
  void set_field(const Term& object, std::int32_t offset, const Term& value);
  void set_item(const Term& dict, const Term& key, const Term& value);
  void append(const Term& list, const Term& item);
  void move(Mover mover, const Term& list, const Term& place, const Term& item);
  void call_method(PyObject* method, std::span<const Term> arguments);

 private:
  struct Key {
    const at_run_time::KeyedCalls& calls;
    std::array<flow::ScalarId, at_run_time::most_integers_in_key> words;
    bool names_attribute = false;
  };

  Key key_for(const Term& container, const Term& key, bool may_be_added);
  // `find_cell` writes the call that gives the cell. `dict` is None unless that is in one.
  template <class FindCell>
  void store(const Term& value, flow::ScalarId dict, const FindCell& find_cell);
  PyTypeObject* exact_type(const Term& object);
  flow::ScalarId first_item(const Term& sequence);

  Writer& writer_;
  State& state_;
  Pointers& pointers_;
  std::set<flow::ScalarId> instance_dicts_;
};

}  // namespace rp::capture
