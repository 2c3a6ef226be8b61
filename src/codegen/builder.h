// Writes a routine. It folds constants and shares repeated work as it goes, and drops what is unused at the end.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "codegen/routine.h"
#include "codegen/target.h"
#include "cpu/simd/formula.h"

namespace rp::codegen {

// base + index * scale + offset, not yet computed.
struct Address {
  Value base = Value::None;
  Value index = Value::None;
  std::uint8_t scale = 1;
  std::int64_t offset = 0;

  Address operator+(std::int64_t bytes) const { return {base, index, scale, offset + bytes}; }
  friend bool operator==(const Address&, const Address&) = default;
};

// The guessed frequency of a path that seldom runs, beside that of the path that it leaves.
inline constexpr float seldom = 1e-3F;

// Values that go through the same work in turns, so that the CPU has something to do while it waits for a result.
inline constexpr int max_copies = 4;
using Copies = std::array<Value, max_copies>;

// A result may be one of the operands, and a comparison is made again where it is used. So a `variable` must not be
// assigned while anything computed from it is still to be used.
class Builder {
 public:
  explicit Builder(const Target* target);  // Null for a routine that is to be interpreted.

  Value constant(std::int64_t bits);
  Value constant(const void* address) { return constant(reinterpret_cast<std::int64_t>(address)); }
  Value real(double number, DType dtype);
  std::optional<std::int64_t> known(Value value) const;

  Value variable(DType dtype, bool vector = false);
  void assign(Value variable, Value value);

  Value whole(Op op, Value a, Value b);
  Value whole(Op op, Value a, std::int64_t b) { return whole(op, a, constant(b)); }
  Value checked(Op op, Value a, Value b, Label overflow);
  Value convert(DType from, DType to, Value value);
  Value index(Value position, Value extent, Label out_of_range);

  // These work on vectors if an input is one. `expand` heeds no domain, and `apply` expands the kernel's formula.
  Value compute(FloatOp op, DType dtype, Value a, Value b = Value::None, Value c = Value::None);
  Copies expand(const cpu::Formula& formula, DType dtype, const std::array<Copies, 3>& inputs, int copies);
  Value apply(Kernel kernel, DType dtype, Value a, Value b = Value::None);

  int lanes(DType dtype) const { return static_cast<int>(routine_.vector_bytes / item_size(dtype)); }
  bool is_vector(Value value) const { return routine_.is_vector(value); }
  Value broadcast(DType dtype, Value value);
  // Copies of the last element fill the other lanes, where they raise no other flags.
  Value pack(DType dtype, std::span<const Value> elements);
  std::vector<Value> unpack(DType dtype, Value vector, std::size_t count);
  Value swap(DType dtype, Value vector, int distance);
  Value blend(DType dtype, Value first, int count, Value others);
  Value slide(DType dtype, Value a, Value b, int first) {
    return on_lanes(Op::Slide, dtype, first, a, b, Bank::Vector);
  }
  Value zip(DType dtype, Value a, Value b, int half) { return on_lanes(Op::Zip, dtype, half, a, b, Bank::Vector); }
  Value unzip(DType dtype, Value a, Value b, int first) {
    return on_lanes(Op::Unzip, dtype, first, a, b, Bank::Vector);
  }
  Value narrow(DType to, Value a, Value b) { return on_lanes(Op::Narrow, to, 0, a, b, Bank::Vector); }
  Value recast(DType from, DType to, Value vector);
  Value extract(DType dtype, Value vector, int lane);
  Value signs(DType dtype, Value vector);
  Value all(Value mask);  // 1 if it is set in each lane.

  // Conditions are 0 or 1.
  Value compare(Test test, DType dtype, Value a, Value b);
  Value compare(Test test, Value a, Value b) { return compare(test, DType::Int64, a, b); }
  Value compare(Test test, Value a, std::int64_t b) { return compare(test, a, constant(b)); }
  Value negate(Value condition);
  Value choose(Value condition, DType dtype, Value a, Value b);
  Value choose(Value condition, Value a, Value b) { return choose(condition, DType::Int64, a, b); }
  Value least(Value a, Value b) { return choose(compare(Test::Less, a, b), a, b); }
  Value greatest(Value a, Value b) { return choose(compare(Test::Less, a, b), b, a); }

  Address advance(Address address, Value count, std::int64_t step);
  Value pointer(const Address& address);
  // With `lanes`, these move that many of a vector.
  Value load(const Address& address, DType dtype = DType::Int64, int lanes = 0);
  void store(const Address& address, Value value, DType dtype = DType::Int64, int lanes = 0);
  Value load_widened(const Address& address, DType from, DType to, int lanes);
  Value spread(const Address& address, DType dtype);
  void prefetch(const Address& address);
  void keep_computed(Value value);  // A float of the present block, or the two that it has compared.

  // Its parameters are 64 bits wide, and so is its result if that is used.
  template <class Function>
  Value call(Function* function, std::initializer_list<Value> arguments) {
    return call(Op::Call, reinterpret_cast<std::int64_t>(function), arguments);
  }
  template <class Function>
  Value call_real(Function* function, std::initializer_list<Value> arguments) {
    return call(Op::CallReal, reinterpret_cast<std::int64_t>(function), arguments);
  }

  Label label();
  // Blocks are laid out in the order in which they begin, except that those set aside come last.
  void begin(Label label, float frequency, bool aside = false);
  // Begins a block that is laid out just after the present one, and runs as often.
  void begin_next(Label label);
  // Goes back to a block that has not ended.
  void resume(Label label);
  Label present() const { return present_; }
  float frequency() const { return routine_.blocks[static_cast<std::size_t>(present_)].frequency; }
  void branch(Value condition, Label target);
  void jump(Label target);
  void finish_with(Value result);

  // Runs what `body` writes if the condition holds, which it seldom does.
  template <class Body>
  void rarely(Value condition, const Body& body) {
    const Label rare = label();
    const Label after = label();
    const float usual = frequency();
    branch(condition, rare);
    jump(after);
    begin(rare, usual * seldom, true);
    body();
    jump(after);
    begin(after, usual);
  }

  // Runs what `pass` writes at `first`, `first + step` and so on, up to `end`: about `passes` times. That is straight
  // code if they are known to be `most_unrolled` at most.
  template <class Pass>
  void repeat(Value first, Value end, std::int64_t step, float passes, std::int64_t most_unrolled, const Pass& pass) {
    const std::optional<std::int64_t> from = known(first);
    const std::optional<std::int64_t> to = known(end);
    if (from && to && *to - *from <= most_unrolled * step) {
      for (std::int64_t position = *from; position < *to; position += step) pass(constant(position));
      return;
    }
    const float outside = frequency();
    const Label again = label();
    const Label done = label();
    const Value position = variable(DType::Int64);
    assign(position, first);
    branch(compare(Test::NotLess, first, end), done);
    jump(again);
    begin(again, outside * passes);
    pass(position);
    assign(position, whole(Op::Add, position, step));
    branch(compare(Test::Less, position, end), again);
    jump(done);
    begin(done, outside);
  }

  // For a pass that adds blocks to what has been written, all of which must have ended. It prunes those.
  Routine& tidy();
  // Writes an instruction as it is, with a new register of that bank for its output if it has one.
  Value copy(Instruction instruction, Bank bank);

  const Routine& routine() const { return routine_; }  // As far as it has been written.
  std::size_t register_count() const { return routine_.banks.size(); }

  // Runs the passes on what has been written.
  Routine finish();

 private:
  struct Comparison {
    Test test = Test::NotEqual;
    DType dtype = DType::Int64;
    Value a = Value::None;
    Value b = Value::None;
    Op op = Op::Compare;  // Or else the And or the Or of two conditions.
  };
  struct Recent {
    std::uint32_t epoch = 0;
    std::uint32_t position = 0;  // In the present block.
  };

  std::vector<Instruction>& code() { return routine_.blocks[static_cast<std::size_t>(present_)].instructions; }
  Value add_register(Bank bank);
  Value append(Instruction instruction, Bank bank);
  Value share(const Instruction& instruction, Bank bank);
  Value computed(const Instruction& instruction, Bank bank);
  Value on_lanes(Op op, DType dtype, int lanes, Value a, Value b, Bank bank);
  Value simplified(Op op, Value a, Value b);
  Comparison comparison_of(Value condition);
  Value mask_of(Value condition, DType dtype, int depth);
  Instruction at(Op op, Address address, DType dtype, int lanes = 0);
  Value call(Op op, std::int64_t function, std::initializer_list<Value> arguments);

  Routine routine_;
  std::vector<Comparison> comparisons_;  // By register. Empty operands for one that holds no comparison.
  std::unordered_map<std::int64_t, Value> constants_;
  std::array<Recent, 1024> recent_{};  // By hash. Those of another epoch are forgotten.
  std::uint32_t epoch_ = 1;
  std::vector<Label> order_;
  std::vector<Label> aside_;
  Label present_ = Label::None;  // None just after `tidy`.
  bool is_tidied_ = false;
};

}  // namespace rp::codegen
