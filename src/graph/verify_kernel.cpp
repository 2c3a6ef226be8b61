// Each kernel's contract, as a test.
#include <algorithm>

#include "cpu/loops/loops.h"
#include "graph/verify.h"

namespace rp::graph {
namespace {

using Operands = std::span<const Operand>;

std::int64_t row_count(const Operand& x) { return x.shape[x.shape.size() - 2]; }
std::int64_t column_count(const Operand& x) { return x.shape.back(); }

bool fits_elementwise(Kernel kernel, Operands in, const Operand& out) {
  const DType last = in.back().dtype;
  const DType first = info(kernel).first_input.value_or(last);
  for (const Operand& input : in) {
    if (input.shape != out.shape || input.dtype != (&input == in.data() ? first : last)) return false;
  }
  return cpu::find_loop(kernel, last, out.dtype, 0) != nullptr;
}

bool fits_reduction(Kernel kernel, Operands in, const Operand& out) {
  if (in[0].shape.size() != out.shape.size()) return false;
  int reduced = 0;
  for (int axis = 0; axis < out.shape.size(); ++axis) {
    if (in[0].shape[axis] == out.shape[axis]) continue;
    if (out.shape[axis] != 1 || (in[0].shape[axis] == 0 && info(kernel).picks)) return false;
    ++reduced;
  }
  return cpu::find_fold(kernel, in[0].dtype) != nullptr && (reduced <= 1 || !gives_positions(kernel));
}

// The inputs have one dtype, and all the arrays differ only in their last `core` axes.
bool is_stack(Operands in, const Operand& out, int core) {
  return out.shape.size() >= core && std::ranges::all_of(in, [&](const Operand& input) {
           return input.dtype == in[0].dtype && input.shape.size() == out.shape.size() &&
                  std::equal(out.shape.begin(), out.shape.end() - core, input.shape.begin());
         });
}

bool fits_product(Operands in, const Operand& out) {
  return is_stack(in, out, 2) && row_count(in[0]) == row_count(out) && column_count(in[0]) == row_count(in[1]) &&
         column_count(in[1]) == column_count(out);
}

bool fits_lines(Kernel kernel, Operands in, const Operand& out) {
  if (!is_stack(in, out, 1)) return false;
  const DType dtype = in[0].dtype;
  const std::int64_t length = column_count(in.back());
  if (kernel == Kernel::RealFft) {
    const Operand& reals = is_complex(dtype) ? out : in[0];
    const Operand& half = is_complex(dtype) ? in[0] : out;
    return is_float(reals.dtype) && is_complex(half.dtype) && column_count(reals) > 0 &&
           column_count(half) == column_count(reals) / 2 + 1;
  }
  if (column_count(out) != length) return false;
  if (kernel == Kernel::Swaps) return dtype == DType::Int64;
  if (kernel == Kernel::Recurrence) return is_inexact(dtype);
  return is_one_of(family(kernel), Family::Scan, Family::Sort) ||
         is_complex(dtype) == (family(kernel) == Family::Fourier);
}

bool fits_indexing(Kernel kernel, Operands in, const Operand& out) {
  if (in[0].dtype != out.dtype) return false;
  const Shape& indexed = kernel == Kernel::Gather ? in[0].shape : out.shape;
  const Shape& listed = kernel == Kernel::Gather ? out.shape : in[0].shape;
  if (std::ssize(in) - 1 > indexed.size()) return false;
  Shape expected = in[1].shape;
  for (int axis = static_cast<int>(in.size()) - 1; axis < indexed.size(); ++axis) expected.push_back(indexed[axis]);
  return listed == expected && std::ranges::all_of(in.subspan(1), [&](const Operand& index) {
           return index.dtype == DType::Int64 && index.shape == in[1].shape;
         });
}

bool fits_matrices(Kernel kernel, Operands in, const Operand& out) {
  if (!is_stack(in, out, 2) || !is_inexact(in[0].dtype)) return false;
  if (kernel == Kernel::Eig && !is_complex(out.dtype)) return false;
  const std::int64_t m = row_count(in[0]);
  const std::int64_t n = column_count(in[0]);
  const auto gives = [&](std::int64_t rows, std::int64_t columns) {
    return row_count(out) == rows && column_count(out) == columns;
  };
  if (kernel == Kernel::Qr) return gives(m, m + n) || gives(std::min(m, n), m + n);
  if (kernel == Kernel::Svd) return gives(std::min(m, n), 1) || gives(std::min(m, n), 1 + m + n);
  if (kernel == Kernel::Expm) return (n == m || n == 2 * m) && gives(m, n);
  if (m != n) return false;
  if (in.size() == 2) return row_count(in[1]) == n && in[1].shape == out.shape;
  if (kernel == Kernel::Cholesky) return gives(n, n);
  if (kernel == Kernel::Determinant) return gives(1, 1);
  if (kernel == Kernel::LogDeterminant) return gives(1, 2);
  return gives(1, n) || gives(1 + n, n);
}

bool fits_sparse(Kernel kernel, Operands in, const Operand& out) {
  const Operand& values = in[2];
  const Operand& dense = in[3];
  if (!is_stack(in.subspan(3), out, 2) || column_count(dense) != column_count(out)) return false;
  if (values.dtype != out.dtype || values.shape.size() != out.shape.size() - 1) return false;
  const auto places_entries = [&](const Operand& x) {
    return x.dtype == DType::Int32 && x.shape == Shape{column_count(values)};
  };
  if (!std::ranges::all_of(in.first(2), places_entries)) return false;
  if (!std::equal(out.shape.begin(), out.shape.end() - 2, values.shape.begin())) return false;
  if (kernel == Kernel::SparseSolve) return out.dtype == DType::Float64 && dense.shape == out.shape;
  return kernel == Kernel::SparseProduct || is_inexact(out.dtype);
}

bool fits_borrowed(Operands in, const Operand& out) {
  const Shape& outer = in[0].shape;
  const auto begins_alike = [&](const Operand& x) {
    return x.shape.size() >= outer.size() && std::equal(outer.begin(), outer.end(), x.shape.begin());
  };
  return in[0].dtype == DType::Int64 && begins_alike(out) && std::ranges::all_of(in, begins_alike);
}

bool fits_kernel(Kernel kernel, Operands in, const Operand& out) {
  const KernelInfo& row = info(kernel);
  const bool takes_more = is_one_of(row.family, Family::Indexing, Family::Borrowed);
  if (takes_more ? std::ssize(in) < row.arity : std::ssize(in) != row.arity) return false;
  const DType last = in.empty() ? out.dtype : in.back().dtype;
  if (row.gives != KernelInfo::Gives::Other && out.dtype != output_type(kernel, last)) return false;
  switch (row.family) {
    case Family::Elementwise:
      return fits_elementwise(kernel, in, out);
    case Family::Reduction:
      return fits_reduction(kernel, in, out);
    case Family::Matmul:
      return fits_product(in, out) && (kernel == Kernel::Matmul || is_inexact(out.dtype));
    case Family::Iota:
      return out.shape.size() == 1;
    case Family::Scan:
    case Family::Sort:
    case Family::Search:
    case Family::Fourier:
    case Family::Recurrence:
      return fits_lines(kernel, in, out);
    case Family::Indexing:
      return fits_indexing(kernel, in, out);
    case Family::Nonzero:
      return out.shape.size() == 1 && last == DType::Bool && in[0].shape.size() == 1;
    case Family::Matrix:
      return fits_matrices(kernel, in, out);
    case Family::Sparse:
      return fits_sparse(kernel, in, out);
    case Family::Borrowed:
      return fits_borrowed(in, out);
  }
  return false;
}

}  // namespace

void check_kernel(Kernel kernel, Operands inputs, const Operand& output) {
  if (fits_kernel(kernel, inputs, output)) return;
  std::string given;
  for (const Operand& input : inputs.first(std::min<std::size_t>(inputs.size(), 8))) {
    given += concat_text(given.empty() ? "" : ", ", input.dtype, input.shape);
  }
  fail<ValueError>("the kernel ", rp::name(kernel), " cannot turn [", given, "] into ", output.dtype, output.shape);
}

}  // namespace rp::graph
