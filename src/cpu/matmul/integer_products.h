// Matrix products of integers and bools, by the elementwise loops. Their sums may be taken in any order.
#pragma once

#include "cpu/matmul/matmul.h"

namespace rp::cpu {

// Returns false, having done nothing, unless the operands have long runs of adjacent elements.
bool try_integer_product(const Product& product, DType dtype);

}  // namespace rp::cpu
