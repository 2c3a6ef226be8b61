// Special functions of real numbers, with the names and the meaning of SciPy's. Integers become float64.
#pragma once

#include <span>

#include "reprise/elementwise.h"
#include "reprise/tensor.h"

namespace rp {

Tensor erfc(const Tensor& x);
Tensor erfinv(const Tensor& x);
Tensor ndtr(const Tensor& x);  // The standard normal distribution function.
Tensor log_ndtr(const Tensor& x);
Tensor ndtri(const Tensor& p);  // Its inverse.
Tensor gamma(const Tensor& x);
Tensor gammaln(const Tensor& x);
Tensor digamma(const Tensor& x);
Tensor expit(const Tensor& x);
Tensor log_expit(const Tensor& x);
Tensor logit(const Tensor& p);

Tensor polygamma(const Tensor& order, const Tensor& x);
Tensor betaln(const Tensor& a, const Tensor& b);
Tensor xlogy(const Tensor& x, const Tensor& y);
Tensor xlog1py(const Tensor& x, const Tensor& y);

std::span<const Operation<UnaryFunction>> special_unary_operations();
std::span<const Operation<BinaryFunction>> special_binary_operations();  // All but `polygamma`.

}  // namespace rp
