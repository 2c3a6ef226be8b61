#include "capture/link/complex_arithmetic.h"

namespace rp::capture {
namespace {

using enum Kernel;
using flow::ScalarId;

// Before 3.14 a real operand is made complex first.
constexpr bool mixes_operands = PY_VERSION_HEX >= 0x030E0000;
// Since then, a product whose parts are both NaN may be computed again in another way.
constexpr bool mends_products = mixes_operands;

struct Parts {
  ScalarId real;
  ScalarId imaginary;  // None for a real number.

  bool is_real() const { return imaginary == ScalarId::None; }
};

Parts parts_of(Writer& writer, ScalarId number) {
  if (!is_complex(writer.flow[number].dtype)) {
    return {number, mixes_operands ? ScalarId::None : writer.constant(DType::Float64, {})};
  }
  return {writer.convert(number, DType::Float64, false), writer.compute(Imag, number)};
}

// These two take None for a term that is absent.
ScalarId sum(Writer& writer, Kernel kernel, ScalarId a, ScalarId b) {
  if (b == ScalarId::None) return a;
  if (a == ScalarId::None) return kernel == Add ? b : writer.compute(Negative, b);
  return writer.compute(kernel, a, b);
}
ScalarId product(Writer& writer, ScalarId a, ScalarId b) {
  return a == ScalarId::None || b == ScalarId::None ? ScalarId::None : writer.compute(Multiply, a, b);
}

// Smith's method.
Parts quotient(Writer& writer, const Parts& a, const Parts& b) {
  if (b.is_real()) return {writer.compute(Divide, a.real, b.real), writer.compute(Divide, a.imaginary, b.real)};
  const ScalarId is_flat = writer.compute(LessEqual, writer.compute(Abs, b.imaginary), writer.compute(Abs, b.real));
  const auto choose = [&](ScalarId flat, ScalarId steep) { return writer.compute(Where, is_flat, flat, steep); };
  const ScalarId greater = choose(b.real, b.imaginary);
  const ScalarId lesser = choose(b.imaginary, b.real);
  const ScalarId ratio = writer.compute(Divide, lesser, greater);
  const ScalarId divisor = writer.compute(Add, greater, writer.compute(Multiply, lesser, ratio));
  const Parts scaled{product(writer, a.real, ratio), product(writer, a.imaginary, ratio)};
  const ScalarId real = choose(sum(writer, Add, a.real, scaled.imaginary), sum(writer, Add, scaled.real, a.imaginary));
  const ScalarId imaginary =
      choose(sum(writer, Subtract, a.imaginary, scaled.real), sum(writer, Subtract, scaled.imaginary, a.real));
  return {writer.compute(Divide, real, divisor), writer.compute(Divide, imaginary, divisor)};
}

Parts compute(Writer& writer, Kernel kernel, const Parts& a, const Parts& b) {
  if (kernel == Divide) return quotient(writer, a, b);
  if (kernel != Multiply) return {sum(writer, kernel, a.real, b.real), sum(writer, kernel, a.imaginary, b.imaginary)};
  return {sum(writer, Subtract, product(writer, a.real, b.real), product(writer, a.imaginary, b.imaginary)),
          sum(writer, Add, product(writer, a.real, b.imaginary), product(writer, a.imaginary, b.real))};
}

}  // namespace

ScalarId compute_as_cpython(Writer& writer, Kernel kernel, ScalarId a, ScalarId b) {
  const Parts result = compute(writer, kernel, parts_of(writer, a), parts_of(writer, b));
  if (mends_products && kernel == Multiply) writer.check(writer.compute(Equal, result.real, result.real));
  return writer.compute(Complex, result.real, result.imaginary);
}

}  // namespace rp::capture
