#include "codegen/loops/values.h"

#include <algorithm>
#include <limits>

#include "core/one_of.h"

namespace rp::codegen {
namespace {

using Form = Lanes::Form;

// Steady integers below this in size can be added, or multiplied by a stride, in any lane.
constexpr std::int64_t safe_size = std::int64_t{1} << 40;

bool is_arithmetic(FloatOp op) { return op >= FloatOp::Sqrt && op <= FloatOp::NegMulAdd; }

FloatOp on_bits(Op op) {
  // clang-format off
  switch (op) {
    case Op::Add:       return FloatOp::AddBits;
    case Op::Subtract:  return FloatOp::SubtractBits;
    case Op::And:       return FloatOp::And;
    case Op::Or:        return FloatOp::Or;
    case Op::Xor:       return FloatOp::Xor;
    case Op::ShiftLeft: return FloatOp::ShiftLeft;
    default:            return FloatOp::ShiftRight;
  }
  // clang-format on
}

}  // namespace

Value FixedValues::scalar(Value value) {
  if (!terms_.is_term(value)) return value;
  if (const auto found = scalars_.find(value); found != scalars_.end()) return found->second;
  Instruction work = terms_[value].instruction;
  for (Value& input : work.inputs) input = scalar(input);
  if (work.target != Label::None) work.target = failure;
  return scalars_[value] = builder_.copy(work, terms_[value].bank);
}

Value FixedValues::scalar(const Sum& sum) {
  Value total = builder_.constant(std::int64_t{0});
  for (const bool subtracts : {false, true}) {
    for (const auto& [value, factor] : sum.parts) {
      if (value == terms_.count() || subtracts != (factor == -1)) continue;
      total = subtracts ? builder_.whole(Op::Subtract, total, scalar(value))
                        : builder_.whole(Op::Add, total, builder_.whole(Op::Multiply, scalar(value), factor));
    }
  }
  return builder_.whole(Op::Add, total, sum.constant);
}

template <class Make>
Value FixedValues::at_home(std::unordered_map<Value, Value>& made, Value key, const Make& make) {
  const auto [entry, is_new] = made.try_emplace(key);
  if (is_new) {
    const Label present = builder_.present();
    builder_.resume(home_);
    entry->second = make();
    builder_.resume(present);
  }
  return entry->second;
}

Value FixedValues::vector(Value value, DType dtype) {
  return at_home(vectors_, value, [&] { return builder_.broadcast(dtype, scalar(value)); });
}

Value FixedValues::steps(std::int64_t stride) {
  return at_home(steps_, builder_.constant(stride), [&] {
    std::vector<Value> steps(static_cast<std::size_t>(builder_.lanes(DType::Int64)));
    for (std::int64_t lane = 0; Value & step : steps) step = builder_.constant(stride * lane++);
    return builder_.pack(DType::Int64, steps);
  });
}

LaneValues::LaneValues(Builder& builder, const Terms& terms, const Lanes& lanes, FixedValues& fixed, int copies,
                       Label failure)
    : builder_(builder),
      terms_(terms),
      lanes_(lanes),
      fixed_(fixed),
      copies_(copies),
      failure_(failure),
      held_(terms.size()) {}

Value LaneValues::lane_of(const Copies& vectors, Bank bank, int lane) {
  return builder_.extract(dtype_of(bank), vectors[lane / lanes_.per_vector], lane % lanes_.per_vector);
}

Value LaneValues::lane(Value value, int lane) {
  if (terms_.is_fixed(value)) return fixed_.scalar(value);
  const Held& held = (*this)[value];
  const Lanes::Fact fact = lanes_[value];
  if (fact.form == Form::Vector) return lane_of(held.vectors, terms_[value].bank, lane);
  if (fact.form != Form::Steady) return held.lanes[lane];
  return lane * fact.stride == 0 ? held.first : builder_.whole(Op::Add, held.first, lane * fact.stride);
}

Copies LaneValues::registers(Value value) {
  if (!terms_.is_fixed(value)) return (*this)[value].vectors;
  const Value vector = fixed_.vector(value, is_constant(value) ? lanes_.dtype : dtype_of(terms_.bank_of(value)));
  return each([&](int /*copy*/) { return vector; });
}

Copies LaneValues::vectors(Value value) {
  return value <= Value::None ? each([&](int /*copy*/) { return value; }) : registers(value);
}

Copies LaneValues::combine(FloatOp op, const Copies& a, const Copies& b, const Copies& c) {
  return each([&](int copy) { return builder_.compute(op, lanes_.dtype, a[copy], b[copy], c[copy]); });
}

Copies LaneValues::quiet(const Copies& vectors, const Mask& mask) {
  if (mask[0] == Value::None) return vectors;
  return combine(FloatOp::Or, vectors, combine(FloatOp::Xor, mask, this->vectors(builder_.constant(-1))));
}

Value LaneValues::any(const Mask& mask) {
  Value either = mask[0];
  for (int copy = 1; copy < copies_; ++copy) either = builder_.compute(FloatOp::Or, lanes_.dtype, either, mask[copy]);
  return builder_.signs(lanes_.dtype, either);
}

std::pair<Mask, Mask> LaneValues::split(const Instruction& comparison, const Mask& mask) {
  const Test relation = traits(comparison.test).relation;
  bool is_denied = comparison.test != relation;
  Mask holds;
  if (lanes_.is_same(comparison)) {
    const Value passes =
        builder_.compare(relation, comparison.source, lane(comparison.inputs[0], 0), lane(comparison.inputs[1], 0));
    const Value bits = builder_.whole(Op::Subtract, builder_.constant(std::int64_t{0}), passes);
    holds.fill(builder_.broadcast(DType::Int64, bits));
  } else if (auto [a, b] = std::pair(vectors(comparison.inputs[0]), vectors(comparison.inputs[1]));
             is_float(comparison.source)) {
    holds = combine(relation == Test::Equal  ? FloatOp::Equal
                    : relation == Test::Less ? FloatOp::Less
                                             : FloatOp::LessEqual,
                    a, b);
  } else if (relation == Test::Equal) {
    holds = combine(FloatOp::EqualBits, a, b);
  } else {
    if (comparison.source == DType::UInt64) {
      const Copies sign = vectors(builder_.constant(std::numeric_limits<std::int64_t>::min()));
      a = combine(FloatOp::Xor, a, sign);
      b = combine(FloatOp::Xor, b, sign);
    }
    holds = relation == Test::Less ? combine(FloatOp::LessBits, a, b) : combine(FloatOp::LessBits, b, a);
    is_denied = is_denied == (relation == Test::Less);
  }
  const bool has_all = mask[0] == Value::None;
  if (!has_all) holds = combine(FloatOp::And, holds, mask);
  const Mask others = combine(FloatOp::Xor, holds, has_all ? vectors(builder_.constant(-1)) : mask);
  return is_denied ? std::pair(others, holds) : std::pair(holds, others);
}

void LaneValues::fail_in(const Mask& mask) {
  for (int copy = 0; copy < copies_; ++copy)
    failed_ = failed_ == Value::None ? mask[copy] : builder_.compute(FloatOp::Or, lanes_.dtype, failed_, mask[copy]);
}

void LaneValues::check_guards() {
  if (failed_ != Value::None)
    builder_.branch(builder_.signs(lanes_.dtype, std::exchange(failed_, Value::None)), failure_);
}

Value LaneValues::on_lane(Instruction work, Bank bank, int lane) {
  const bool is_access = work.op == Op::Load || work.op == Op::Store;
  const std::optional<std::int64_t> stride = is_access ? lanes_.address_stride(work) : std::nullopt;
  work.offset += lane * stride.value_or(0);
  for (int i = 0; Value & input : work.inputs) input = this->lane(input, stride && i++ < 2 ? 0 : lane);
  if (work.target != Label::None) work.target = failure_;
  return builder_.copy(work, bank);
}

Address LaneValues::address_of(const Instruction& access) {
  return {lane(access.inputs[0], 0), lane(access.inputs[1], 0), access.scale, access.offset};
}

// A guard on steady values that differ holds for every lane, whether or not that has come here.
Value LaneValues::compute_steady(const Terms::Term& term) {
  Instruction work = term.instruction;
  if (!term.is_guard() || lanes_.is_same(work)) return on_lane(work, term.bank, 0);
  const auto require_below = [&](Value value, Value limit) {
    builder_.branch(builder_.compare(Test::NotLess, DType::UInt64, value, limit), failure_);
  };
  if (work.op == Op::Index) {
    for (const int end : {0, count() - 1}) require_below(lane(work.inputs[0], end), lane(work.inputs[1], 0));
    return lane(work.inputs[0], 0);
  }
  for (const Value input : {work.inputs[0], work.inputs[1]})
    require_below(builder_.whole(Op::Add, lane(input, 0), safe_size), builder_.constant(2 * safe_size));
  work.target = Label::None;
  return on_lane(work, term.bank, 0);
}

Copies LaneValues::load(const Instruction& work) {
  const Address first = address_of(work);
  const std::int64_t stride = lanes_.address_stride(work).value_or(0);
  const int width = lanes_.per_vector;
  return each([&](int copy) {
    const Address start = first + stride * copy * width;
    if (lanes_.is_contiguous(work)) return builder_.load(start, lanes_.dtype, width);
    Value vector = builder_.spread(start, lanes_.dtype);
    for (int lane = 1; lane < width; ++lane)
      vector = builder_.blend(lanes_.dtype, vector, lane, builder_.spread(start + lane * stride, lanes_.dtype));
    return vector;
  });
}

Copies LaneValues::compute_floats(const Instruction& work, const Mask& mask, Held& held) {
  const FloatOp op = work.float_op;
  const bool is_masked = mask[0] != Value::None;
  std::array<Copies, 3> in{};
  for (std::size_t i = 0; i < in.size(); ++i) {
    const Value input = work.inputs[i];
    const bool may_raise = is_arithmetic(op) && !lanes_[input].is_same() && (*this)[input].quiet_outside != mask[0];
    in[i] = may_raise ? quiet(vectors(input), mask) : vectors(input);
  }
  if (is_arithmetic(op)) held.quiet_outside = mask[0];
  if (!is_masked || !is_one_of(op, FloatOp::Lesser, FloatOp::Greater)) return combine(op, in[0], in[1], in[2]);
  // Those two raise a flag for any NaN.
  const Mask first =
      op == FloatOp::Lesser ? combine(FloatOp::Less, in[0], in[1]) : combine(FloatOp::Less, in[1], in[0]);
  return combine(FloatOp::Select, first, in[0], in[1]);
}

Copies LaneValues::compute_integers(const Instruction& work, const Mask& mask) {
  const auto [a, b] = std::pair(vectors(work.inputs[0]), vectors(work.inputs[1]));
  const Copies result = combine(on_bits(work.op), a, b);
  if (work.target == Label::None) return result;
  // Only the signs count.
  const Copies other = work.op == Op::Add ? combine(FloatOp::Xor, b, result) : combine(FloatOp::Xor, a, b);
  const Mask overflows = combine(FloatOp::And, combine(FloatOp::Xor, a, result), other);
  fail_in(mask[0] == Value::None ? overflows : combine(FloatOp::And, overflows, mask));
  return result;
}

Copies LaneValues::compute_vectors(const Instruction& work, const Mask& mask, Held& held) {
  const auto& in = work.inputs;
  switch (work.op) {
    case Op::Load:
      return load(work);
    case Op::Float:
      return compute_floats(work, mask, held);
    case Op::Gate: {
      const auto [gate, value] = std::pair(registers(in[0]), vectors(in[1]));
      return builder_.expand(*cpu::find_formula(Kernel::Gate, lanes_.dtype), lanes_.dtype, {gate, value}, copies_);
    }
    case Op::Compare:
      return combine(FloatOp::And, split(work, {}).first, vectors(builder_.constant(1)));
    case Op::Choose: {
      Instruction relation = work;
      relation.test = traits(work.test).relation;
      const bool is_denied = relation.test != work.test;
      return combine(FloatOp::Select, split(relation, {}).first, vectors(in[is_denied ? 3 : 2]),
                     vectors(in[is_denied ? 2 : 3]));
    }
    case Op::Branch:
      fail_in(split(work, mask).first);
      return {};
    default:
      return compute_integers(work, mask);
  }
}

// Lanes outside the mask pass by whatever might fail, fault or raise a flag.
std::vector<Value> LaneValues::compute_apart(const Terms::Term& term, const Mask& mask) {
  const Instruction& work = term.instruction;
  const bool is_steady_load = work.op == Op::Load && term.is_safe && lanes_.address_stride(work);
  const bool is_harmless = is_steady_load || (!term.is_guard() && !is_float(work.source) && !divides(work.op) &&
                                              !is_one_of(work.op, Op::Load, Op::CallReal, Op::Float));
  const float frequency = builder_.frequency();
  std::vector<Value> results(static_cast<std::size_t>(count()));
  Value signs = Value::None;
  for (int lane = 0; lane < count(); ++lane) {
    if (is_harmless || mask[0] == Value::None) {
      results[lane] = on_lane(work, term.bank, lane);
      continue;
    }
    const int bit = lane % lanes_.per_vector;
    if (bit == 0) signs = builder_.signs(lanes_.dtype, mask[lane / lanes_.per_vector]);
    const Label after = builder_.label();
    results[lane] = builder_.variable(dtype_of(term.bank));
    builder_.assign(results[lane], builder_.constant(std::int64_t{0}));
    builder_.branch(builder_.compare(Test::Equal, builder_.whole(Op::And, signs, std::int64_t{1} << bit), 0), after);
    if (const Value result = on_lane(work, term.bank, lane); result != Value::None)
      builder_.assign(results[lane], result);
    go_on(builder_, after, frequency);
  }
  return results;
}

void LaneValues::compute(Value term, const Mask& mask) {
  const Terms::Term& described = terms_[term];
  const Instruction& work = described.instruction;
  const Form form = lanes_[term].form;
  Held& held = (*this)[term];
  if (form == Form::Apart || work.op == Op::Load) check_guards();
  if (form == Form::Vector) held.vectors = compute_vectors(work, mask, held);
  for (int copy = 0; copy < copies_ && work.is_kept; ++copy) builder_.keep_computed(held.vectors[copy]);
  if (form == Form::Apart) held.lanes = compute_apart(described, mask);
  if (form != Form::Steady) return;
  held.first = compute_steady(described);
  if (work.op == Op::Load && lanes_[term].wants_vector && item_size(work.dtype) == item_size(lanes_.dtype))
    held.vectors.fill(builder_.spread(address_of(work), lanes_.dtype));
}

void LaneValues::spread(Value term) {
  const Lanes::Fact fact = lanes_[term];
  Held& held = (*this)[term];
  if (!fact.wants_vector || held.vectors[0] != Value::None) return;
  const DType dtype = dtype_of(terms_[term].bank);
  const int width = lanes_.per_vector;
  held.vectors = each([&](int copy) {
    if (fact.form == Form::Apart)
      return builder_.pack(dtype, std::span(held.lanes).subspan(std::size_t(copy) * width, width));
    const Value first = builder_.broadcast(dtype, lane(term, copy * width));
    return fact.stride == 0 ? first
                            : builder_.compute(FloatOp::AddBits, lanes_.dtype, first, fixed_.steps(fact.stride));
  });
}

}  // namespace rp::codegen
