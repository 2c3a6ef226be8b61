// The plain code of Gate and of the strong matrix products.
#include <cmath>
#include <complex>

#include "cpu/families.h"
#include "cpu/loops/complex_ops.h"
#include "cpu/loops/simple_loops.h"
#include "cpu/loops/walk.h"
#include "cpu/strong_products.h"

namespace rp::cpu {
namespace {

using Inexacts = Types<float, double, std::complex<float>, std::complex<double>>;

template <class T>
bool is_strong_zero(T x) {
  return x == T{} && std::signbit(std::real(x)) && (std::is_floating_point_v<T> || std::signbit(std::imag(x)));
}

template <class T>
bool is_finite(T x) {
  return std::isfinite(std::real(x)) && std::isfinite(std::imag(x));
}

// The last two axes of an array.
template <class T>
class MatrixOf {
 public:
  MatrixOf(const Array& array, std::int64_t offset)
      : rows(array.shape[array.rank - 2]),
        columns(array.shape[array.rank - 1]),
        data_(as<T>(array.data + offset)),
        row_stride_(array.strides[array.rank - 2]),
        column_stride_(array.strides[array.rank - 1]) {}

  T& operator()(std::int64_t row, std::int64_t column) const {
    return data_[row * row_stride_ + column * column_stride_];
  }

  const std::int64_t rows;
  const std::int64_t columns;

 private:
  T* data_;
  std::int64_t row_stride_;
  std::int64_t column_stride_;
};

// A strong zero that has met an infinity or a NaN in `b` has left a NaN, and a trace in every row of that column.
template <class T>
void drop_spoilt_terms(const MatrixOf<T>& a, const MatrixOf<T>& b, const MatrixOf<T>& c) {
  for (std::int64_t column = 0; column < c.columns; ++column) {
    if (is_finite(c(0, column))) continue;
    for (std::int64_t row = 0; row < c.rows; ++row) {
      if (!scalar::is_nan(c(row, column))) continue;
      T total{};
      for (std::int64_t inner = 0; inner < a.columns && !scalar::is_nan(total); ++inner) {
        if (!is_strong_zero(a(row, inner))) total += scalar::multiply(a(row, inner), b(inner, column));
      }
      c(row, column) = total;
    }
  }
}

template <class T>
void mark_unreached_rows(const MatrixOf<T>& a, const MatrixOf<T>& c) {
  for (std::int64_t row = 0; row < c.rows; ++row) {
    std::int64_t inner = 0;
    while (inner < a.columns && is_strong_zero(a(row, inner))) ++inner;
    for (std::int64_t column = 0; inner == a.columns && column < c.columns; ++column) c(row, column) = -T{};
  }
}

// Only a NaN or a zero can change.
template <class T>
void drop_terms_of_both(const MatrixOf<T>& a, const MatrixOf<T>& b, const MatrixOf<T>& c) {
  for (std::int64_t row = 0; row < c.rows; ++row) {
    for (std::int64_t column = 0; column < c.columns; ++column) {
      const bool is_zero = c(row, column) == T{};
      if (!is_zero && !scalar::is_nan(c(row, column))) continue;
      T total = -T{};
      for (std::int64_t inner = 0; inner < a.columns && !scalar::is_nan(total); ++inner) {
        if (is_strong_zero(a(row, inner)) || is_strong_zero(b(inner, column))) continue;
        total += is_zero ? T{} : scalar::multiply(a(row, inner), b(inner, column)) + T{};
        if (is_zero) break;
      }
      c(row, column) = total;
    }
  }
}

// As a linked loop writes it out.
template <class T>
void multiply_tiny(const MatrixOf<T>& a, const MatrixOf<T>& b, const MatrixOf<T>& c, bool heeds_both) {
  for (std::int64_t row = 0; row < c.rows; ++row) {
    for (std::int64_t column = 0; column < c.columns; ++column) {
      T total = -T{};
      for (std::int64_t inner = 0; inner < a.columns; ++inner) {
        const T term = scalar::multiply(a(row, inner), b(inner, column));
        if (std::isgreater(std::abs(std::real(term)), 0)) {
          total += term;
        } else if (!is_strong_zero(a(row, inner)) && !(heeds_both && is_strong_zero(b(inner, column)))) {
          total += term + T{};
        }
      }
      c(row, column) = total;
    }
  }
}

}  // namespace

void add_gate_loops(LoopTable& table) {
  Inexacts::each([&]<class T>() {
    simple::add_binary<T>(table, Kernel::Gate, [](T g, T v) { return is_strong_zero(g) ? g : v + T{}; });
  });
}

void run_strong_matmul(Kernel kernel, const Array& a, const Array& b, const Array& output, bool has_product) {
  if (element_count(output) == 0) return;
  const bool heeds_both = kernel == Kernel::BothStrongMatmul;
  const std::int64_t depth = a.shape[a.rank - 1];
  const bool is_tiny =
      is_float(output.dtype) && gates_in_order(output.shape[output.rank - 2], output.shape[output.rank - 1], depth);
  if (!is_tiny && !has_product) run_matmul(a, b, output);
  Walk stack;
  for (int axis = output.rank - 3; axis >= 0; --axis) {
    stack.add({output.shape[axis], {byte_step(a, axis), byte_step(b, axis), byte_step(output, axis)}});
  }
  Inexacts::with(output.dtype, [&]<class T>() {
    for (std::int64_t matrix = 0, count = stack.count(); matrix < count; ++matrix) {
      const Steps offsets = stack.offsets(matrix);
      const MatrixOf<T> left(a, offsets[0]);
      const MatrixOf<T> right(b, offsets[1]);
      const MatrixOf<T> product(output, offsets[2]);
      if (is_tiny) {
        multiply_tiny(left, right, product, heeds_both);
      } else if (heeds_both) {
        drop_terms_of_both(left, right, product);
      } else {
        drop_spoilt_terms(left, right, product);
        mark_unreached_rows(left, product);
      }
    }
  });
}

}  // namespace rp::cpu
