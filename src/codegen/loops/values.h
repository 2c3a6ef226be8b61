// Computes the terms of a nest for the trips that run together.
#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "codegen/loops/lanes.h"

namespace rp::codegen {

// The lanes that have come to a node. It holds no value if they all have.
using Mask = Copies;

// What does not change from trip to trip. Its code is in a block of its own, which has not yet ended.
class FixedValues {
 public:
  FixedValues(Builder& builder, const Terms& terms) : builder_(builder), terms_(terms) {}

  // Computes it in the present block, unless that has been done.
  Value scalar(Value value);
  Value scalar(const Sum& sum);  // In the first trip.

  // The vectors are made in this block.
  void make_vectors_in(Label label) { home_ = label; }
  Value vector(Value value, DType dtype);
  Value steps(std::int64_t stride);  // Each Int64 lane has that times its number.

  Label failure = Label::None;

 private:
  template <class Make>
  Value at_home(std::unordered_map<Value, Value>& made, Value key, const Make& make);

  Builder& builder_;
  const Terms& terms_;
  Label home_ = Label::None;
  std::unordered_map<Value, Value> scalars_;
  std::unordered_map<Value, Value> vectors_;
  std::unordered_map<Value, Value> steps_;
};

class LaneValues {
 public:
  struct Held {
    Value first = Value::None;  // Of a steady term.
    Copies vectors{};
    std::vector<Value> lanes;
    Value quiet_outside = Value::None;  // The mask outside which it holds NaNs that raise no flag.
  };

  LaneValues(Builder& builder, const Terms& terms, const Lanes& lanes, FixedValues& fixed, int copies, Label failure);

  int count() const { return copies_ * lanes_.per_vector; }
  Held& operator[](Value term) { return held_[terms_.position(term)]; }
  Value lane(Value value, int lane);
  Value lane_of(const Copies& vectors, Bank bank, int lane);
  Copies vectors(Value value);    // Perhaps constants.
  Copies registers(Value value);  // None is a constant.

  template <class Make>
  Copies each(const Make& make) const {
    Copies made{};
    for (int copy = 0; copy < copies_; ++copy) made[copy] = make(copy);
    return made;
  }
  Copies combine(FloatOp op, const Copies& a, const Copies& b, const Copies& c = {});
  Copies filled(std::int64_t bits) { return registers(builder_.constant(bits)); }
  Copies as_vectors(const Mask& mask) { return mask[0] == Value::None ? filled(-1) : mask; }
  // Outside the mask, all bits are set. No arithmetic on such a NaN raises a flag.
  Copies quiet(const Copies& vectors, const Mask& mask);
  Value any(const Mask& mask);  // Not zero if a lane is set.
  // The lanes of the mask that pass a comparison's test, and those that do not.
  std::pair<Mask, Mask> split(const Instruction& comparison, const Mask& mask);

  // A Step, unless it is serial.
  void compute(Value term, const Mask& mask);
  // Makes the vectors of a term that has none, if they are wanted.
  void spread(Value term);
  // The instruction, on one lane of each input.
  Value on_lane(Instruction work, Bank bank, int lane);
  // Leaves if a lane has failed a guard. Guards on vectors are gathered until then.
  void check_guards();

 private:
  DType dtype_of(Bank bank) const { return bank == Bank::Real ? lanes_.dtype : DType::Int64; }
  Address address_of(const Instruction& access);
  void fail_in(const Mask& mask);
  Value compute_steady(const Terms::Term& term);
  Copies load(const Instruction& work);
  Copies compute_floats(const Instruction& work, const Mask& mask, Held& held);
  Copies compute_integers(const Instruction& work, const Mask& mask);
  Copies compute_vectors(const Instruction& work, const Mask& mask, Held& held);
  std::vector<Value> compute_apart(const Terms::Term& term, const Mask& mask);

  Builder& builder_;
  const Terms& terms_;
  const Lanes& lanes_;
  FixedValues& fixed_;
  const int copies_;
  const Label failure_;
  std::vector<Held> held_;
  Value failed_ = Value::None;
};

// Ends the present block by going on to another.
inline void go_on(Builder& builder, Label label, float frequency) {
  builder.jump(label);
  builder.begin(label, frequency);
}

}  // namespace rp::codegen
