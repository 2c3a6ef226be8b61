// Triangular factors, and the systems that they solve. No result depends on the number of threads.
#pragma once

#include <complex>
#include <cstdint>
#include <span>

#include "cpu/loops/array.h"
#include "cpu/loops/walk.h"

namespace rp::cpu::linalg {

enum class Verdict : std::uint8_t {
  Clear,     // The matrix is so far from singular that any sound routine gives this result, but for rounding.
  Doubtful,  // There is a result, but another routine may give quite another, or none.
  Refused,   // A pivot was zero, or for Cholesky not positive.
};

// To judge a matrix, it is also solved for right sides that have no pattern. They miss its weakest direction only by a
// rare chance, so the size of their responses times its own is about its condition number.
inline constexpr std::int64_t probe_count = 2;
inline constexpr double worst_clear_condition = 1e9;
inline double probe(std::int64_t row, std::int64_t column) {
  const auto place = static_cast<std::uint64_t>(row * probe_count + column + 1);
  const std::uint64_t mixed = place * place * 0x9E3779B97F4A7C15U;
  return static_cast<double>(static_cast<std::int64_t>((mixed ^ mixed >> 29U) * 0xBF58476D1CE4E5B9U)) * 0x1p-63;
}

// A kernel from Solve to LogDeterminant, on a stack of matrices that have elements.
struct Systems {
  Kernel kernel;
  const Array& matrices;
  const Array& sides;  // Only the solvers read it.
  const Array& output;
  const Walk& stack;  // Of those three.

  std::int64_t size() const { return matrices.shape[matrices.rank - 1]; }
  bool solves() const { return kernel == Kernel::Solve || kernel == Kernel::SolveLower; }
  std::int64_t side_count() const { return solves() ? output.shape[output.rank - 1] : 0; }

  // Writes what a determinant's kernel gives for one matrix. False if that is out of range.
  bool write_determinant(std::int64_t index, std::span<const std::complex<double>> pivots, double sign) const;
};

// Gives a verdict on each matrix. It raises no floating-point flag.
void solve(const Systems& systems, std::span<Verdict> verdicts);

// Its two ways, for the matrices from `first` on.

// A matrix in each lane of a vector.
inline constexpr std::int64_t max_abreast_size = 8;
inline constexpr std::int64_t max_abreast_sides = 14;
void solve_abreast(const Systems& systems, std::int64_t first, std::span<Verdict> verdicts);

// One matrix at a time, by halves, so that most of the work is in matrix products.
void solve_by_halves(const Systems& systems, std::int64_t first, std::span<Verdict> verdicts);

}  // namespace rp::cpu::linalg
