#include "schedule/lane_writer.h"

#include <algorithm>
#include <vector>

#include "core/float_state.h"
#include "cpu/loops/scalar_ops.h"

namespace rp::schedule {
namespace {

using codegen::FloatOp;

bool can_convert(const LaneType& from, DType to, DType lane) {
  if (from.dtype == to || to == DType::Bool) return true;
  const bool wraps_int32 = is_unsigned(to) ? item_size(to) < 4 && !cpu::scalar::casts_saturate : item_size(to) <= 4;
  if (is_inexact(from.dtype)) return is_inexact(to) || wraps_int32;
  if (!is_inexact(to)) return true;
  if (real_type(to) != lane) return false;
  // The steps to a double would give -0 if the processor rounded downwards.
  return lane == DType::Float32 ? from.range.is_within(range_of(DType::Int32)) : FloatState().mode() == FloatMode{};
}

}  // namespace

// A chain makes no calls, so its formulas must serve for every argument.
const cpu::Formula* LaneWriter::formula_for(Kernel kernel, DType lane, Types types) {
  std::array<DType, 4> dtypes{};
  std::ranges::transform(types, dtypes.begin(), &LaneType::dtype);
  const cpu::Formula* formula = cpu::find_formula(kernel, lane, std::span(dtypes).first(types.size()));
  return formula != nullptr && !formula->domain ? formula : nullptr;
}

bool LaneWriter::can_compute(Kernel kernel, DType lane, Types types) {
  using enum Kernel;
  const auto fits = [&](const LaneType& type) {
    if (is_inexact(type.dtype))
      return real_type(type.dtype) == lane || (kernel == Copy && type.dtype == DType::Float32);
    return item_size(type.dtype) <= item_size(lane);
  };
  if (!std::ranges::all_of(types, fits)) return false;
  if (formula_for(kernel, lane, types) != nullptr || kernel == Where || kernel == Complex) return true;
  const DType dtype = types.back().dtype;
  if (kernel == Copy) return can_convert(types[1], types[0].dtype, lane);
  if (is_complex(dtype)) return is_one_of(kernel, Negative, Imag, Conjugate, Add, Subtract, Multiply, Equal, NotEqual);
  return !is_float(dtype) && IntegerLanes::can_compute(kernel, dtype, types[1].range, types.back().range);
}

Vectors LaneWriter::compute(Kernel kernel, Types types, const std::array<Vectors, 3>& inputs, int copies) {
  if (const cpu::Formula* formula = formula_for(kernel, lane_, types)) {
    return {builder_.expand(*formula, lane_, {inputs[0].real, inputs[1].real, inputs[2].real}, copies)};
  }
  const DType dtype = types.back().dtype;
  Vectors results;
  for (int copy = 0; copy < copies; ++copy) {
    const auto input = [&](int i) { return Element{inputs[i].real[copy], inputs[i].imaginary[copy]}; };
    const auto select = [&](Value a, Value b) {
      return a == Value::None ? a : builder_.compute(FloatOp::Select, lane_, input(0).real, a, b);
    };
    const Element a = input(0);
    const Element b = input(1);
    Element result{a.real, b.real};
    if (kernel == Kernel::Copy) {
      result = convert(types[1], types[0].dtype, a);
    } else if (kernel == Kernel::Where) {
      result = {select(b.real, input(2).real), select(b.imaginary, input(2).imaginary)};
    } else if (is_complex(dtype)) {
      result = compute_complex(kernel, a, b);
    } else if (kernel != Kernel::Complex) {
      result = {integers_.compute(kernel, dtype, {a.real, types[1].range}, {b.real, types.back().range})};
    }
    results.real[copy] = result.real;
    results.imaginary[copy] = result.imaginary;
  }
  return results;
}

LaneWriter::Element LaneWriter::compute_complex(Kernel kernel, const Element& a, const Element& b) {
  using enum Kernel;
  const auto real = [&](Kernel part, Value x, Value y = Value::None) { return builder_.apply(part, lane_, x, y); };
  if (kernel == Imag) return {a.imaginary};
  if (kernel == Conjugate) return {a.real, real(Negative, a.imaginary)};
  if (is_comparison(kernel)) {
    const Value is_equal = integers_.bits(FloatOp::And, integers_.bits(FloatOp::Equal, a.real, b.real),
                                          integers_.bits(FloatOp::Equal, a.imaginary, b.imaginary));
    return {kernel == Equal ? is_equal : integers_.is_zero(is_equal)};
  }
  if (kernel != Multiply) return {real(kernel, a.real, b.real), real(kernel, a.imaginary, b.imaginary)};
  const std::array products{real(Multiply, a.real, b.real), real(Multiply, a.imaginary, b.imaginary),
                            real(Multiply, a.real, b.imaginary), real(Multiply, a.imaginary, b.real)};
  return {real(Subtract, products[0], products[1]), real(Add, products[2], products[3])};
}

LaneWriter::Element LaneWriter::convert(const LaneType& from, DType to, const Element& x) {
  using enum FloatOp;
  if (from.dtype == to) return x;
  if (is_inexact(to))
    return {is_inexact(from.dtype) ? x.real : to_float(from, x.real), is_complex(to) ? zeros() : Value::None};
  if (from.dtype == DType::Bool) return {integers_.bits(And, x.real, integers_.number(1))};
  if (to != DType::Bool) {
    return {integers_.wrap({is_inexact(from.dtype) ? builder_.recast(lane_, whole_lane(), x.real) : x.real, from.range},
                           to)};
  }
  if (is_integer(from.dtype)) return {integers_.is_zero(integers_.is_zero(x.real))};
  const auto differs = [&](Value part) { return integers_.bits(NotEqual, part, integers_.number(0)); };
  return {is_complex(from.dtype) ? integers_.bits(Or, differs(x.real), differs(x.imaginary)) : differs(x.real)};
}

// An integer becomes the low bits of a double. A long one does so by halves, of which only the sum is rounded.
codegen::Value LaneWriter::to_float(const LaneType& from, Value x) {
  using enum FloatOp;
  const auto with = [&](FloatOp op, Value a, double b) { return integers_.bits(op, a, builder_.real(b, lane_)); };
  if (from.dtype == DType::Bool) return with(And, x, 1);
  if (lane_ == DType::Float32) return builder_.recast(DType::Int32, lane_, x);
  constexpr double rounder = cpu::FloatFormat<double>::rounder;
  constexpr Range::Bound reach = Range::Bound{1} << 50;
  if (from.range.is_within({-reach, reach})) return with(Subtract, with(AddBits, x, rounder), rounder);
  const double bias = 0x1p84 + (from.range.low < 0 ? 0x1p63 : 0);
  const Value high = with(Xor, integers_.bits(ShiftRight, x, integers_.number(32)), bias);
  const Value low = with(Or, integers_.bits(And, x, integers_.number(0xFFFFFFFF)), 0x1p52);
  return integers_.bits(Add, with(Subtract, high, bias + 0x1p52), low);
}

Vectors LaneWriter::load(const codegen::Address& address, DType dtype, int copies, int count) {
  const int lanes = builder_.lanes(lane_);
  Vectors vectors;
  for (int copy = 0; copy < copies; ++copy) {
    const codegen::Address start = address + item_size(dtype) * lanes * copy;
    if (is_complex(dtype)) {
      const Value first = builder_.load(start, lane_, std::min(2 * count, lanes));
      const Value second =
          2 * count > lanes ? builder_.load(start + item_size(lane_) * lanes, lane_, 2 * count - lanes) : first;
      vectors.real[copy] = builder_.unzip(lane_, first, second, 0);
      vectors.imaginary[copy] = builder_.unzip(lane_, first, second, 1);
    } else if (dtype == DType::Bool) {  // Any byte but 0 is true.
      const Value bytes = builder_.load_widened(start, DType::UInt8, whole_lane(), count);
      vectors.real[copy] = integers_.bits(FloatOp::LessBits, integers_.number(0), bytes);
    } else if (item_size(dtype) < item_size(lane_)) {
      vectors.real[copy] = builder_.load_widened(start, dtype, is_float(dtype) ? lane_ : whole_lane(), count);
    } else {
      vectors.real[copy] = builder_.load(start, lane_, count);
    }
  }
  return vectors;
}

void LaneWriter::store(const codegen::Address& address, DType dtype, const Vectors& vectors, int copies, int count) {
  const int lanes = builder_.lanes(lane_);
  if (is_complex(dtype)) {
    for (int part = 0; part < 2 * count * copies; part += lanes) {
      const int copy = part / lanes / 2;
      const Value zipped = builder_.zip(lane_, vectors.real[copy], vectors.imaginary[copy], part / lanes % 2);
      builder_.store(address + item_size(lane_) * part, zipped, lane_, std::min(2 * count * copies - part, lanes));
    }
    return;
  }
  std::vector<Value> parts(vectors.real.begin(), vectors.real.begin() + copies);
  DType held = lane_;
  for (std::int64_t size = item_size(lane_) / 2; size >= item_size(dtype); size /= 2) {
    held = size == item_size(dtype) && dtype != DType::Bool ? dtype : dtype_with(DTypeKind::Signed, size);
    const std::size_t pairs = std::max<std::size_t>(parts.size() / 2, 1);
    for (std::size_t i = 0; i < pairs; ++i)
      parts[i] = builder_.narrow(held, parts[2 * i], parts[(2 * i + 1) % parts.size()]);
    parts.resize(pairs);
  }
  const int each = count * copies / static_cast<int>(parts.size());
  for (std::int64_t done = 0; Value part : parts) {
    if (dtype == DType::Bool) part = integers_.bits(FloatOp::And, part, integers_.number(0x0101010101010101));
    builder_.store(address + item_size(dtype) * each * done++, part, held, each);
  }
}

Vectors LaneWriter::spread(const codegen::Address& address, DType dtype) {
  Vectors vectors;
  if (is_complex(dtype)) vectors.imaginary.fill(builder_.spread(address + item_size(lane_), lane_));
  if (item_size(real_type(dtype)) == item_size(lane_)) {
    vectors.real.fill(builder_.spread(address, lane_));
  } else if (is_float(dtype)) {
    vectors.real.fill(builder_.broadcast(lane_, builder_.convert(dtype, lane_, builder_.load(address, dtype))));
  } else {
    const Value value = builder_.load(address, dtype);
    const Value zero = builder_.constant(std::int64_t{0});
    vectors.real.fill(builder_.broadcast(
        whole_lane(), dtype == DType::Bool ? builder_.whole(codegen::Op::Subtract, zero, value) : value));
  }
  return vectors;
}

}  // namespace rp::schedule
