#include "capture/link/arithmetic.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numbers>
#include <string>
#include <unordered_map>
#include <vector>

#include "capture/helpers.h"
#include "capture/link/arrays.h"
#include "capture/link/complex_arithmetic.h"
#include "capture/link/hypotenuse.h"
#include "capture/link/numbers.h"
#include "capture/numpy/objects.h"
#include "cpu/loops/loops.h"
#include "reprise/elementwise.h"

namespace rp::capture {
namespace {

using flow::ScalarId;

struct Operands;
using Lowering = std::optional<Term> (*)(Operands& operands);

// A row of `reprise._capture.arithmetic.MEANINGS`.
struct Meaning {
  Lowering lowering;
  Kernel kernel;
};

struct Operands {
  Writer& writer;
  State& state;
  Kernel kernel;
  std::vector<Term> numbers;
  PyTypeObject* recorded;

  bool count_is(std::size_t count) const { return numbers.size() == count; }
  DType dtype(std::size_t i) const { return writer.flow[numbers[i].scalar()].dtype; }
  bool is_weak(std::size_t i) const { return is_python_number(numbers[i].type); }
  bool are_python() const { return is_weak(0) && is_weak(numbers.size() - 1); }
  ScalarId as(std::size_t i, DType target, bool checked = false) const {
    return writer.convert(numbers[i].scalar(), target, checked || is_integer(target));
  }

  // NumPy's promotion, which is also Python's.
  DType common() const {
    if (count_is(1)) return dtype(0);
    const auto rank = [&](std::size_t i) { return std::max(info(dtype(i)).kind, DTypeKind::Signed); };
    for (const std::size_t weak : {0, 1}) {
      const std::size_t strong = 1 - weak;
      if (is_weak(weak) && !is_weak(strong) && dtype(strong) != DType::Bool && rank(weak) <= rank(strong)) {
        return dtype(strong);
      }
    }
    return promote_types(dtype(0), dtype(1));
  }
  Term result(ScalarId scalar) const {
    const DType dtype = writer.flow[scalar].dtype;
    return Term::number(scalar, are_python() ? python_number_type(dtype) : numpy::scalar_type(dtype));
  }
  Term python(ScalarId scalar) const { return Term::number(scalar, python_number_type(writer.flow[scalar].dtype)); }
};

ScalarId zero_of(Writer& writer, DType dtype) { return writer.constant(dtype, {}); }
ScalarId real_constant(Writer& writer, double value) { return writer.constant(DType::Float64, bits_of(value)); }

ScalarId is_finite(Writer& writer, ScalarId real) {
  const ScalarId infinity = real_constant(writer, std::numeric_limits<double>::infinity());
  return writer.compute(Kernel::Less, writer.compute(Kernel::Abs, writer.convert(real, DType::Float64, false)),
                        infinity);
}

// CPython mends some infinite results of complex arithmetic, and raises for others.
ScalarId finite_complex(Writer& writer, ScalarId result) {
  const ScalarId real = writer.convert(result, DType::Float64, false);
  const bool has_parts = is_complex(writer.flow[result].dtype);
  writer.check(
      is_finite(writer, has_parts ? writer.compute(Kernel::Add, real, writer.compute(Kernel::Imag, result)) : real));
  return result;
}

// NumPy warns where a narrow integer overflows.
ScalarId compute_widely(Writer& writer, Kernel kernel, ScalarId a, ScalarId b) {
  const auto widened = [&](ScalarId x) { return x == ScalarId::None ? x : writer.convert(x, DType::Int64, false); };
  return writer.convert(writer.compute_checked(kernel, widened(a), widened(b)), writer.flow[a].dtype, true);
}

// It fails where NumPy would warn or raise. Its shifts never do: they drop bits.
ScalarId compute_integer(Operands& in, DType dtype, ScalarId a, ScalarId b) {
  Writer& writer = in.writer;
  if (is_one_of(in.kernel, Kernel::ShiftLeft, Kernel::ShiftRight) && !in.are_python())
    return writer.compute(in.kernel, a, b);
  if (dtype == DType::UInt64 && in.kernel == Kernel::Abs) return a;
  const bool has_own_check = dtype == DType::UInt64 && in.count_is(2) && in.kernel != Kernel::Power;
  if (dtype == DType::Int64 || has_own_check) return writer.compute_checked(in.kernel, a, b);
  return compute_widely(writer, in.kernel, a, b);
}

std::optional<Term> arithmetic(Operands& in) {
  const bool is_unary = info(in.kernel).arity == 1;
  const bool is_logical = in.kernel == Kernel::And || in.kernel == Kernel::Or || in.kernel == Kernel::Xor;
  if (!in.count_is(is_unary ? 1 : 2)) return std::nullopt;
  DType dtype = in.common();
  if (dtype == DType::Bool && !is_logical && in.are_python()) dtype = DType::Int64;
  const bool divides_integers = in.kernel == Kernel::Divide && !is_inexact(dtype);
  if (divides_integers) dtype = DType::Float64;
  if (!cpu::takes(in.kernel, dtype)) return std::nullopt;
  const ScalarId a = in.as(0, dtype, divides_integers);
  const ScalarId b = is_unary ? ScalarId::None : in.as(1, dtype, divides_integers);
  if (is_logical || in.kernel == Kernel::Invert) return in.result(in.writer.compute(in.kernel, a, b));
  if (dtype == DType::Complex128 && in.kernel != Kernel::Power) {
    if (in.kernel == Kernel::Abs && in.are_python()) return in.result(in.writer.compute_checked(in.kernel, a));
    if (!in.are_python() || is_unary) return in.result(finite_complex(in.writer, in.writer.compute(in.kernel, a, b)));
    const auto unconverted = [&](std::size_t i) {
      return is_complex(in.dtype(i)) ? in.numbers[i].scalar() : in.as(i, DType::Float64);
    };
    const ScalarId result = compute_as_cpython(in.writer, in.kernel, unconverted(0), unconverted(1));
    return in.result(in.kernel == Kernel::Divide ? finite_complex(in.writer, result) : result);
  }
  if (is_integer(dtype)) return in.result(compute_integer(in, dtype, a, b));
  return is_float(dtype) ? std::optional(in.result(in.writer.compute_checked(in.kernel, a, b))) : std::nullopt;
}

std::optional<Term> power(Operands& in) {
  const bool is_square = in.count_is(2) && in.writer.constant_integer(in.numbers[1].scalar()) == 2;
  if (!is_square || in.dtype(0) != DType::Complex128) return arithmetic(in);
  // CPython starts from 1, which may change the sign of a zero.
  const ScalarId one = in.writer.convert(in.writer.integer(1), DType::Complex128, false);
  const ScalarId square = in.writer.compute(Kernel::Multiply, in.numbers[0].scalar(), in.numbers[0].scalar());
  return in.result(finite_complex(in.writer, in.writer.compute(Kernel::Multiply, one, square)));
}

std::optional<Term> quotient_and_remainder(Operands& in) {
  Object pair{Object::Kind::Tuple};
  for (const Kernel kernel : {Kernel::FloorDivide, Kernel::Remainder}) {
    in.kernel = kernel;
    const std::optional<Term> part = arithmetic(in);
    if (!part) return std::nullopt;
    pair.items.push_back(*part);
  }
  return in.state.add(std::move(pair));
}

std::optional<Term> compare(Operands& in) {
  if (!in.count_is(2) || !cpu::takes(in.kernel, in.common())) return std::nullopt;
  // An int may lie beyond the dtype of what it is compared with.
  const DType dtype = is_integer(in.common()) && in.common() != DType::UInt64 ? DType::Int64 : in.common();
  if (is_complex(dtype) && !is_one_of(in.kernel, Kernel::Equal, Kernel::NotEqual)) return std::nullopt;
  const auto exactly = [&](std::size_t i) { return in.as(i, dtype, is_integer(in.dtype(i)) && is_float(dtype)); };
  return in.result(in.writer.compute(in.kernel, exactly(0), exactly(1)));
}

std::optional<Term> compare_reversed(Operands& in) {
  std::ranges::reverse(in.numbers);
  return compare(in);
}

// Several numbers of 64 bits and of different types make one fork, on the type of the one that is taken. A fork at each
// comparison would need a variant for each order in which the types can take the lead.
Term extreme_of_mixed(Operands& in, bool is_minimum) {
  Writer& writer = in.writer;
  const auto is_real = [&](const Term& each) { return is_float(writer.flow[each.scalar()].dtype); };
  const DType dtype = std::ranges::any_of(in.numbers, is_real) ? DType::Float64 : DType::Int64;
  const auto exactly = [&](std::size_t i) { return in.as(i, dtype, in.dtype(i) != dtype); };
  const auto has_type = [&](std::size_t i) { return writer.integer(in.numbers[i].type == in.recorded ? 1 : 0); };
  ScalarId best = exactly(0);
  ScalarId is_recorded = has_type(0);
  for (std::size_t i = 1; i < in.numbers.size(); ++i) {
    const ScalarId next = exactly(i);
    const ScalarId beats = writer.compute(Kernel::Less, is_minimum ? next : best, is_minimum ? best : next);
    best = writer.compute(Kernel::Where, beats, next, best);
    is_recorded = writer.compute(Kernel::Where, beats, has_type(i), is_recorded);
  }
  writer.fork(writer.compute(Kernel::NotEqual, is_recorded, writer.integer(0)), true);
  return Term::number(writer.convert(best, dtype_of_number(in.recorded).value_or(dtype), false), in.recorded);
}

// `min` and `max` keep the first of equals. Where the types differ, the recorded one says which number was taken.
std::optional<Term> extreme(Operands& in) {
  if (in.numbers.size() < 2) return std::nullopt;
  const std::vector<Term> numbers = in.numbers;
  const bool is_minimum = std::exchange(in.kernel, Kernel::Less) == Kernel::Minimum;
  const auto is_wide = [&](const Term& each) {
    return is_one_of(in.writer.flow[each.scalar()].dtype, DType::Int64, DType::Float64);
  };
  const auto alike = std::ranges::count(numbers, in.recorded, &Term::type);
  if (numbers.size() > 2 && alike > 0 && alike < std::ssize(numbers) && std::ranges::all_of(numbers, is_wide))
    return extreme_of_mixed(in, is_minimum);
  Term best = numbers[0];
  for (const Term& next : std::span(numbers).subspan(1)) {
    in.numbers = is_minimum ? std::vector{next, best} : std::vector{best, next};
    const std::optional<Term> beats = compare(in);
    if (!beats) return std::nullopt;
    if (next.type == best.type) {
      best = Term::number(in.writer.compute(Kernel::Where, beats->scalar(), next.scalar(), best.scalar()), best.type);
      continue;
    }
    in.writer.fork(beats->scalar(), next.type == in.recorded);
    if (next.type == in.recorded) best = next;
  }
  return best;
}

std::optional<Term> truth(Operands& in) {
  if (!in.count_is(1)) return std::nullopt;
  const ScalarId number = in.numbers[0].scalar();
  if (in.dtype(0) == DType::Bool) return in.python(number);
  return in.python(in.writer.compute(Kernel::NotEqual, number, zero_of(in.writer, in.dtype(0))));
}

// A conversion to whichever type of number was recorded, after rounding a float with the kernel.
std::optional<Term> convert(Operands& in) {
  const std::optional<DType> target = dtype_of_number(in.recorded);
  if (!in.count_is(1) || !target || (is_complex(in.dtype(0)) && !is_complex(*target))) return std::nullopt;
  if (in.kernel != Kernel::Copy && is_float(in.dtype(0))) {
    in.numbers[0] = Term::number(in.writer.compute(in.kernel, in.numbers[0].scalar()), in.numbers[0].type);
  }
  return Term::number(in.as(0, *target), in.recorded);
}

std::optional<Term> make_complex(Operands& in) {
  if (!in.count_is(2) || is_complex(in.common())) return convert(in);
  return in.python(in.writer.compute(Kernel::Complex, in.as(0, DType::Float64), in.as(1, DType::Float64)));
}

// A function of `math`.
std::optional<Term> real_function(Operands& in) {
  const bool is_binary = info(in.kernel).arity == 2;
  if (!in.count_is(is_binary ? 2 : 1) || is_complex(in.common())) return std::nullopt;
  const ScalarId second = is_binary ? in.as(1, DType::Float64) : ScalarId::None;
  return in.python(in.writer.compute_checked(in.kernel, in.as(0, DType::Float64), second));
}

// `math.log`, perhaps with a base.
std::optional<Term> logarithm(Operands& in) {
  if (!in.count_is(2) || is_complex(in.common())) return real_function(in);
  const auto of = [&](std::size_t i) { return in.writer.compute_checked(in.kernel, in.as(i, DType::Float64)); };
  const ScalarId numerator = of(0);
  return in.python(in.writer.compute_checked(Kernel::Divide, numerator, of(1)));
}

template <bool to_degrees>
std::optional<Term> convert_angle(Operands& in) {
  if (!in.count_is(1) || is_complex(in.dtype(0))) return std::nullopt;
  const ScalarId factor = real_constant(in.writer, to_degrees ? 180 / std::numbers::pi : std::numbers::pi / 180);
  return in.python(in.writer.compute(in.kernel, in.as(0, DType::Float64), factor));
}

std::optional<Term> hypotenuse(Operands& in) {
  if (FloatState().mode() != 0) return std::nullopt;
  std::vector<ScalarId> sides;
  for (std::size_t i = 0; i < in.numbers.size(); ++i) {
    if (is_complex(in.dtype(i))) return std::nullopt;
    sides.push_back(in.as(i, DType::Float64));
  }
  return in.python(compute_hypotenuse(in.writer, sides));
}

std::optional<Term> classify(Operands& in) {
  if (!in.count_is(1) || is_complex(in.dtype(0))) return std::nullopt;
  const ScalarId real = in.as(0, DType::Float64);
  const ScalarId is_nan = in.writer.compute(Kernel::NotEqual, real, real);
  if (in.kernel == Kernel::NotEqual) return in.python(is_nan);
  const ScalarId finite = is_finite(in.writer, real);
  return in.python(in.kernel == Kernel::Less ? finite : in.writer.compute(Kernel::Equal, finite, is_nan));
}

std::optional<Term> make_range(Operands& in) {
  Writer& writer = in.writer;
  std::vector<ScalarId> bounds;
  for (const Term& number : in.numbers) bounds.push_back(index_in(writer, number));
  if (bounds.size() == 1) bounds.insert(bounds.begin(), writer.integer(0));
  if (bounds.size() == 2) bounds.push_back(writer.integer(1));
  Object range{Object::Kind::Range};
  for (const ScalarId bound : bounds) {
    const std::optional<std::int64_t> value = writer.constant_integer(bound);
    range.items.push_back(value ? writer.hoister.constant(integer(*value)) : Term::number(bound, &PyLong_Type));
  }
  if (!range.items[2].is_constant()) writer.check(writer.compute(Kernel::NotEqual, bounds[2], writer.integer(0)));
  return in.state.add(std::move(range));
}

Kernel kernel_named(const std::string& name) {
  for (std::size_t i = 0; i < kernel_count; ++i) {
    if (rp::name(static_cast<Kernel>(i)) == name) return static_cast<Kernel>(i);
  }
  PyErr_Format(PyExc_SystemError, "no kernel is called %s", name.c_str());
  throw PythonError{};
}

const Meaning* meaning_of(PyObject* callable) {
  static const std::unordered_map<PyObject*, Meaning> meanings = [] {
    const std::unordered_map<std::string, Lowering> lowerings{
        {"arithmetic", arithmetic},
        {"power", power},
        {"divmod", quotient_and_remainder},
        {"compare", compare},
        {"extreme", extreme},
        {"compare_reversed", compare_reversed},
        {"truth", truth},
        {"convert", convert},
        {"complex", make_complex},
        {"real", real_function},
        {"classify", classify},
        {"range", make_range},
        {"log", logarithm},
        {"hypot", hypotenuse},
        {"degrees", convert_angle<true>},
        {"radians", convert_angle<false>},
    };
    std::unordered_map<PyObject*, Meaning> table;
    PyObject* key = nullptr;
    PyObject* row = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(helper("MEANINGS"), &position, &key, &row) != 0;) {
      table[key] = {lowerings.at(text_of(items_of(row)[0])), kernel_named(text_of(items_of(row)[1]))};
    }
    return table;
  }();
  const auto found = meanings.find(callable);
  return found != meanings.end() ? &found->second : nullptr;
}

}  // namespace

std::optional<Term> compute_call(Writer& writer, State& state, PyObject* callable, std::span<const Term> arguments,
                                 PyTypeObject* recorded) {
  const Meaning* meaning = meaning_of(callable);
  if (meaning == nullptr || arguments.empty()) return std::nullopt;
  const Lowering lowering = meaning->lowering;
  const bool is_discrete = lowering == compare || lowering == compare_reversed || lowering == truth ||
                           lowering == classify || lowering == make_range ||
                           (lowering == convert && recorded == &PyLong_Type);
  const bool takes_arrays = is_discrete || lowering == convert || lowering == real_function || lowering == logarithm;
  Operands operands{writer, state, meaning->kernel, {}, recorded};
  for (const Term& argument : arguments) {
    Term number = writer.variable_of(argument);
    if (number.kind == Term::Kind::Array && takes_arrays) {
      PyTypeObject* type = number.type;
      number = (is_discrete ? detached_element : only_element)(writer, number);
      if (dtype_of_number(type)) number.type = type;
    }
    if (number.kind != Term::Kind::Number) return std::nullopt;
    operands.numbers.push_back(number);
  }
  return lowering(operands);
}

std::optional<Term> compute_attribute(Writer& writer, PyObject* descriptor, const Term& number) {
  const std::string name = text_of(PyDescr_NAME(descriptor));
  if (number.type != &PyComplex_Type || (name != "real" && name != "imag")) return std::nullopt;
  const ScalarId whole = number.scalar();
  const ScalarId part =
      name == "real" ? writer.convert(whole, DType::Float64, false) : writer.compute(Kernel::Imag, whole);
  return Term::number(part, &PyFloat_Type);
}

bool is_arithmetic(PyObject* callable) { return meaning_of(callable) != nullptr; }

std::optional<Kernel> comparison_in(PyObject* callable) {
  const Meaning* meaning = meaning_of(callable);
  const bool compares = meaning != nullptr && is_one_of(meaning->lowering, &compare, &compare_reversed);
  return compares ? std::optional(meaning->kernel) : std::nullopt;
}

bool belongs_in_flow(PyObject* callable) {
  const std::array lowerings{compare, compare_reversed, truth, classify, extreme, make_range};
  return std::ranges::count(lowerings, meaning_of(callable)->lowering) > 0;
}

ScalarId is_exactly(Writer& writer, const Term& number, const Term& constant) {
  const Term wanted = writer.variable_of(constant);
  if (wanted.kind != Term::Kind::Number || wanted.type != number.type) throw Unlinkable{};
  const DType dtype = writer.flow[number.scalar()].dtype;
  if (is_complex(dtype)) throw Unlinkable{Refused::ComplexValue};
  const ScalarId equal = writer.compute(Kernel::Equal, number.scalar(), wanted.scalar());
  if (!is_float(dtype)) return equal;
  const ScalarId one = writer.convert(writer.integer(1), dtype, false);  // Zeros differ by their signs.
  const auto sign = [&](const Term& term) { return writer.compute(Kernel::CopySign, one, term.scalar()); };
  return writer.compute(Kernel::And, equal, writer.compute(Kernel::Equal, sign(number), sign(wanted)));
}

ScalarId index_in(Writer& writer, const Term& term) {
  const Term number = writer.variable_of(term);
  if (number.kind != Term::Kind::Number || !is_integer(writer.flow[number.scalar()].dtype)) {
    throw Unlinkable{Refused::OddIndex};
  }
  return writer.convert(number.scalar(), DType::Int64, true);
}

}  // namespace rp::capture
