#include "flow/lower/elements.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "codegen/evaluate.h"
#include "core/workspace.h"
#include "cpu/loops/loops.h"

namespace rp::flow {
namespace {

Test test_of(Kernel kernel) {
  if (kernel == Kernel::Less || kernel == Kernel::LessEqual)
    return kernel == Kernel::Less ? Test::Less : Test::LessEqual;
  return kernel == Kernel::Equal ? Test::Equal : Test::NotEqual;
}

bool converts_inline(DType from, DType to) {
  if (is_complex(from)) return to != DType::Bool && converts_inline(real_type(from), real_type(to));
  if (is_float(from)) return is_inexact(to) || to == DType::Bool || to == DType::Int32 || to == DType::Int64;
  return from != DType::UInt64 || !is_inexact(to);
}

Element convert(Emitter& emitter, DType from, DType to, const Element& x) {
  if (from == to) return x;
  const Value zero = emitter.real(0, DType::Float64);
  if (to == DType::Bool) return {emitter.compare(Test::NotEqual, from, x.value, zero)};
  const auto part = [&](Value value) { return emitter.convert(real_type(from), real_type(to), value); };
  if (is_integer(from) && to == DType::Float64) emitter.exponentials.note_conversion(part(x.value), x.value);
  return {part(x.value), !is_complex(to) ? Value::None : is_complex(from) ? part(x.imaginary) : zero};
}

Element compute_complex(Emitter& emitter, Kernel kernel, DType dtype, const Element& a, const Element& b) {
  using enum Kernel;
  const auto real = [&](Kernel part, Value x, Value y = Value::None) {
    return emitter.apply(part, real_type(dtype), x, y);
  };
  if (kernel == Imag) return {a.imaginary};
  if (kernel == Conjugate) return {a.value, real(Negative, a.imaginary)};
  if (kernel != Multiply) return {real(kernel, a.value, b.value), real(kernel, a.imaginary, b.imaginary)};
  const std::array products{real(Multiply, a.value, b.value), real(Multiply, a.imaginary, b.imaginary),
                            real(Multiply, a.value, b.imaginary), real(Multiply, a.imaginary, b.value)};
  return {real(Subtract, products[0], products[1]), real(Add, products[2], products[3])};
}

// The floor of a / divisor, for a divisor of at least 3 that is no power of two. With its bits flipped if it is
// negative, `a` has 63 of them, so a reciprocal of 64 is exact.
Value divide_by_constant(Emitter& emitter, Value a, std::uint64_t divisor) {
  const int shift = std::bit_width(divisor) - 1;
  const auto reciprocal =
      static_cast<std::int64_t>((__extension__ static_cast<unsigned __int128>(1) << (64 + shift)) / divisor + 1);
  const Value sign = emitter.whole(Op::ShiftRight, a, 63);
  const Value high = emitter.whole(Op::MultiplyHigh, emitter.whole(Op::Xor, a, sign), reciprocal);
  return emitter.whole(Op::Xor, emitter.whole(Op::ShiftRightUnsigned, high, shift), sign);
}

Value divide_wholes(Emitter& emitter, Kernel kernel, Value a, Value b) {
  const bool floors = kernel == Kernel::FloorDivide;
  const Value zero = emitter.constant(std::int64_t{0});
  const auto rest = [&](Value quotient, Value by) {
    return emitter.whole(Op::Subtract, a, emitter.whole(Op::Multiply, quotient, by));
  };
  if (const std::int64_t given = emitter.known(b).value_or(0); given > 0) {
    const auto divisor = static_cast<std::uint64_t>(given);
    if (std::has_single_bit(divisor)) {
      return floors ? emitter.whole(Op::ShiftRight, a, std::countr_zero(divisor))
                    : emitter.whole(Op::And, a, given - 1);
    }
    const Value quotient = divide_by_constant(emitter, a, divisor);
    return floors ? quotient : rest(quotient, b);
  }
  // The instruction traps on 0 and -1, for which the quotient is the product.
  const Value is_trivial =
      emitter.compare(Test::LessEqual, DType::UInt64, emitter.whole(Op::Add, b, 1), emitter.constant(1));
  const Value divisor = emitter.choose(is_trivial, emitter.constant(1), b);
  if (!floors) return emitter.whole(Op::Modulo, a, divisor);
  const Value quotient = emitter.whole(Op::Divide, a, divisor);
  const Value left = rest(quotient, divisor);
  const Value signs_differ = emitter.whole(Op::ShiftRight, emitter.whole(Op::Xor, left, divisor), 63);
  const Value excess = emitter.choose(emitter.compare(Test::Equal, left, 0), zero, signs_differ);
  return emitter.choose(is_trivial, emitter.whole(Op::Multiply, a, b), emitter.whole(Op::Add, quotient, excess));
}

// The result may need narrowing.
Value compute_whole(Emitter& emitter, Kernel kernel, DType dtype, Value a, Value b) {
  const Value zero = emitter.constant(std::int64_t{0});
  const auto less = [&](Value x, Value y) { return emitter.compare(Test::Less, dtype, x, y); };
  const auto shift = [&](Op op, Value beyond) {
    const Value is_within = emitter.compare(Test::Less, DType::UInt64, b, emitter.constant(8 * item_size(dtype)));
    return emitter.choose(is_within, emitter.whole(op, a, b), beyond);
  };
  // clang-format off
  switch (kernel) {
    case Kernel::Negative:  return emitter.whole(Op::Subtract, zero, a);
    case Kernel::Abs:       return emitter.choose(less(a, zero), emitter.whole(Op::Subtract, zero, a), a);
    case Kernel::Sign:      return emitter.choose(less(a, zero), emitter.constant(-1), less(zero, a));
    case Kernel::Invert:    return dtype == DType::Bool ? emitter.negate(a) : emitter.whole(Op::Xor, a, -1);
    case Kernel::Add:       return emitter.whole(dtype == DType::Bool ? Op::Or : Op::Add, a, b);
    case Kernel::Subtract:  return emitter.whole(Op::Subtract, a, b);
    case Kernel::Multiply:  return emitter.whole(Op::Multiply, a, b);
    case Kernel::Maximum:   return emitter.choose(less(a, b), b, a);
    case Kernel::Minimum:   return emitter.choose(less(a, b), a, b);
    case Kernel::And:       return emitter.whole(Op::And, a, b);
    case Kernel::Or:        return emitter.whole(Op::Or, a, b);
    case Kernel::Xor:       return emitter.whole(Op::Xor, a, b);
    case Kernel::ShiftLeft: return shift(Op::ShiftLeft, zero);
    case Kernel::ShiftRight:
      return is_unsigned(dtype) ? shift(Op::ShiftRightUnsigned, zero) : shift(Op::ShiftRight, emitter.whole(Op::ShiftRight, a, 63));
    default:                return divide_wholes(emitter, kernel, a, b);
  }
  // clang-format on
}

Element call_loop(Emitter& emitter, const Operation& operation, const Elements& inputs) {
  const Address room = emitter.scratch(4 * max_item_size);
  std::array<Value, 3> pointers{};
  for (std::size_t i = 0; i < pointers.size(); ++i) {
    const Address place = room + static_cast<std::int64_t>(i + 1) * max_item_size;
    if (i < operation.count) store_element(emitter, place, inputs[i], operation.inputs[i]);
    pointers[i] = i < operation.count ? emitter.pointer(place) : emitter.constant(nullptr);
  }
  emitter.call(cpu::find_loop(operation.kernel, operation.last_input(), operation.output, 0),
               {emitter.pointer(room), pointers[0], pointers[1], pointers[2], emitter.constant(1)});
  return load_element(emitter, room, operation.output);
}

Copies call_loop_in_place(Emitter& emitter, Kernel kernel, DType dtype, Copies values, int copies) {
  const int lanes = emitter.is_vector(values[0]) ? emitter.lanes(dtype) : 0;
  const std::int64_t count = std::max(lanes, 1);
  const std::int64_t bytes = count * item_size(dtype);
  const Address room = emitter.scratch(std::max(copies * bytes, cache_line));
  for (int copy = 0; copy < copies; ++copy) emitter.store(room + copy * bytes, values[copy], dtype, lanes);
  const Value start = emitter.pointer(room);
  emitter.call(cpu::find_loop(kernel, dtype, dtype, 0), {start, start, start, start, emitter.constant(copies * count)});
  for (int copy = 0; copy < copies; ++copy) values[copy] = emitter.load(room + copy * bytes, dtype, lanes);
  return values;
}

void require_domain(Emitter& emitter, const cpu::Formula::Domain& domain, DType dtype, Value x, Label otherwise) {
  const Value lowest = emitter.real(domain.lowest, dtype);
  const Value highest = emitter.real(domain.highest, dtype);
  if (emitter.is_vector(x)) {
    const Value is_high_enough = emitter.compute(FloatOp::LessEqual, dtype, lowest, x);
    const Value is_low_enough = emitter.compute(FloatOp::LessEqual, dtype, x, highest);
    return emitter.require(emitter.all(emitter.compute(FloatOp::And, dtype, is_high_enough, is_low_enough)), otherwise);
  }
  emitter.require(emitter.compare(Test::LessEqual, dtype, lowest, x), otherwise);
  emitter.require(emitter.compare(Test::LessEqual, dtype, x, highest), otherwise);
}

Value compute_float(Emitter& emitter, const Operation& operation, Value a, Value b) {
  const Kernel kernel = operation.kernel;
  const DType dtype = operation.last_input();
  const auto expand = [&] { return compute_in_turns(emitter, operation, dtype, {Copies{a}}, 1)[0]; };
  if (kernel == Kernel::Exp) return emitter.exponentials.of(emitter, a, Exponentials::Library::NumPy, expand);
  if (has_elementary_formula(operation)) return expand();
  const Value result = emitter.apply(kernel, dtype, a, b);
  if (is_one_of(kernel, Kernel::Negative, Kernel::Multiply, Kernel::Divide))
    emitter.exponentials.note_multiple(result, a);
  if (kernel == Kernel::Multiply) emitter.exponentials.note_multiple(result, b);
  return result;
}

}  // namespace

Element constant_element(Emitter& emitter, const std::byte* bytes, DType dtype) {
  const DType part = real_type(dtype);
  const auto read = [&](std::int64_t offset) {
    codegen::Word word = 0;
    std::memcpy(&word, bytes + offset, static_cast<std::size_t>(item_size(part)));
    return emitter.constant(static_cast<std::int64_t>(codegen::narrowed(word, part)));
  };
  return {read(0), is_complex(dtype) ? read(item_size(part)) : Value::None};
}

Element load_element(Emitter& emitter, const Address& address, DType dtype) {
  const DType part = real_type(dtype);
  return {emitter.load(address, part), is_complex(dtype) ? emitter.load(address + item_size(part), part) : Value::None};
}

void store_element(Emitter& emitter, const Address& address, const Element& element, DType dtype) {
  const DType part = real_type(dtype);
  emitter.store(address, element.value, part);
  if (is_complex(dtype)) emitter.store(address + item_size(part), element.imaginary, part);
}

bool is_inline(const Operation& operation) {
  using enum Kernel;
  const Kernel kernel = operation.kernel;
  const DType dtype = operation.last_input();
  if (kernel == Copy) return converts_inline(dtype, operation.output);
  if (is_one_of(kernel, Where, Negative, Add, Subtract, Multiply)) return true;
  if (is_complex(dtype)) return kernel == Imag || kernel == Conjugate;
  if (is_comparison(kernel) || kernel == Sign) return true;
  if (is_float(dtype)) return cpu::find_formula(kernel, dtype) != nullptr || kernel == Complex;
  if (kernel == FloorDivide || kernel == Remainder) return dtype != DType::UInt64;
  return is_one_of(kernel, Abs, Invert, Maximum, Minimum, And, Or, Xor, ShiftLeft, ShiftRight);
}

const cpu::Formula* vector_formula(const Operation& operation, DType dtype) {
  const std::array operands{operation.output, operation.inputs[0], operation.inputs[1], operation.inputs[2]};
  return cpu::find_formula(operation.kernel, dtype, std::span(operands).first(operation.count + 1));
}

bool has_elementary_formula(const Operation& operation) {
  const cpu::Formula* formula = vector_formula(operation, operation.output);
  return formula != nullptr && formula->is_elementary;
}

Copies compute_in_turns(Emitter& emitter, const Operation& operation, DType dtype, const std::array<Copies, 3>& inputs,
                        int copies) {
  const cpu::Formula* formula = vector_formula(operation, dtype);
  if (formula == nullptr) return call_loop_in_place(emitter, operation.kernel, dtype, inputs[0], copies);
  if (!formula->domain) return emitter.expand(*formula, dtype, inputs, copies);
  const Label outside = emitter.label();
  const Label after = emitter.label();
  const float usual = emitter.frequency();
  Copies results{};
  for (int copy = 0; copy < copies; ++copy) {
    require_domain(emitter, *formula->domain, dtype, inputs[0][copy], outside);
    results[copy] = emitter.variable(dtype, emitter.is_vector(inputs[0][copy]));
  }
  const auto give = [&](const Copies& values) {
    for (int copy = 0; copy < copies; ++copy) emitter.assign(results[copy], values[copy]);
    emitter.jump(after);
  };
  give(emitter.expand(*formula, dtype, inputs, copies));
  emitter.begin(outside, usual * codegen::seldom, true);
  give(call_loop_in_place(emitter, operation.kernel, dtype, inputs[0], copies));
  emitter.begin(after, usual);
  return results;
}

Element compute(Emitter& emitter, const Operation& operation, const Elements& inputs) {
  const bool is_elementary = has_elementary_formula(operation);
  if (!is_inline(operation) || (is_elementary && !emitter.is_native)) return call_loop(emitter, operation, inputs);
  const Kernel kernel = operation.kernel;
  const DType dtype = operation.last_input();
  const auto& [a, b, c] = inputs;
  if (kernel == Kernel::Copy) return convert(emitter, dtype, operation.output, a);
  if (kernel == Kernel::Where) {
    return {emitter.choose(a.value, real_type(dtype), b.value, c.value),
            emitter.choose(a.value, real_type(dtype), b.imaginary, c.imaginary)};
  }
  if (kernel == Kernel::Complex) return {a.value, b.value};
  if (is_complex(dtype)) return compute_complex(emitter, kernel, dtype, a, b);
  if (is_comparison(kernel)) return {emitter.compare(test_of(kernel), dtype, a.value, b.value)};
  if (is_float(dtype)) return {compute_float(emitter, operation, a.value, b.value)};
  const Value result = compute_whole(emitter, kernel, dtype, a.value, b.value);
  const bool stays_in_range =
      is_one_of(kernel, Kernel::And, Kernel::Or, Kernel::Xor, Kernel::ShiftRight, Kernel::Maximum, Kernel::Minimum);
  return {dtype == DType::Bool || stays_in_range ? result : emitter.convert(DType::Int64, dtype, result)};
}

}  // namespace rp::flow
