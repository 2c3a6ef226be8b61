// Lets the host lend its own matrix routines, so that signs and refusals are the host's.
#pragma once

#include "core/thread_pool.h"
#include "cpu/linalg/routines.h"

namespace rp::cpu::linalg {

// It serves every matrix kernel but SolveLower and Expm, on a matrix that has elements. For Solve, `out` starts as
// the right side. It also takes two forms that our own routines and saved programs lack:
//   Eigh into a transposed output reads the upper triangle;
//   Svd into max(m, n) rows gives all of U and Vh, with zeros where there is nothing to put.
using Routine = void (*)(Kernel kernel, const Dense& a, const Dense& out);
inline constinit Routine lent_routine = nullptr;

// A saved program works alone, and gives the same results in any host.
inline bool is_borrowing() { return lent_routine != nullptr && !works_alone; }

}  // namespace rp::cpu::linalg
