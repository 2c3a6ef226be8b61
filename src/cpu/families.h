// The entry points of the families that have no folder of their own; `run` chooses among them.
#pragma once

#include <span>

#include "cpu/loops/array.h"

namespace rp::cpu {

void run_reduction(Kernel kernel, const Array& input, const Array& output);
// With `has_product`, the output already holds the plain product.
void run_strong_matmul(Kernel kernel, const Array& a, const Array& b, const Array& output, bool has_product = false);
void run_indexing(Kernel kernel, std::span<const Array> inputs, const Array& output);
void run_scan(Kernel kernel, const Array& input, const Array& output);
void run_sort(Kernel kernel, const Array& input, const Array& output);
void run_complex_sort(Kernel kernel, const Array& input, const Array& output);
void run_search(Kernel kernel, const Array& sorted, const Array& values, const Array& output);
void run_recurrence(const Array& weights, const Array& input, const Array& output);
void run_swaps(const Array& partners, const Array& output);
void run_sparse(Kernel kernel, std::span<const Array> inputs, const Array& output);
void run_iota(const Array& output);
void run_nonzero(const Array& input, const Array& output);

}  // namespace rp::cpu
