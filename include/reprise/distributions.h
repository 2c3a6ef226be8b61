// Draws from more distributions, with JAX's parameters. Those of floats are differentiable by their parameters.
#pragma once

#include <cstdint>
#include <optional>

#include "reprise/random.h"
#include "reprise/tensor.h"

namespace rp::random {

// The standard forms: scale and shift them as needed.
Tensor exponential(const Tensor& key, const Shape& shape = {}, DType dtype = DType::Float64);
Tensor laplace(const Tensor& key, const Shape& shape = {}, DType dtype = DType::Float64);
Tensor logistic(const Tensor& key, const Shape& shape = {}, DType dtype = DType::Float64);
Tensor gumbel(const Tensor& key, const Shape& shape = {}, DType dtype = DType::Float64);
Tensor cauchy(const Tensor& key, const Shape& shape = {}, DType dtype = DType::Float64);

// By default, the shape is that of the parameters. A parameter outside its range throws ValueError.
using Size = std::optional<Shape>;
Tensor lognormal(const Tensor& key, const Tensor& sigma = 1, const Size& shape = {}, DType dtype = DType::Float64);
Tensor gamma(const Tensor& key, const Tensor& a, const Size& shape = {}, DType dtype = DType::Float64);
Tensor chisquare(const Tensor& key, const Tensor& freedom, const Size& shape = {}, DType dtype = DType::Float64);
Tensor student_t(const Tensor& key, const Tensor& freedom, const Size& shape = {}, DType dtype = DType::Float64);
Tensor beta(const Tensor& key, const Tensor& a, const Tensor& b, const Size& shape = {}, DType dtype = DType::Float64);
Tensor truncated_normal(const Tensor& key, const Tensor& lower, const Tensor& upper, const Size& shape = {},
                        DType dtype = DType::Float64);
Tensor poisson(const Tensor& key, const Tensor& rate, const Size& shape = {}, DType dtype = DType::Int64);
Tensor geometric(const Tensor& key, const Tensor& chance, const Size& shape = {}, DType dtype = DType::Int64);
Tensor binomial(const Tensor& key, const Tensor& trials, const Tensor& chance, const Size& shape = {},
                DType dtype = DType::Int64);

// Each draw is a vector along the last axis, which `shape` leaves out.
Tensor dirichlet(const Tensor& key, const Tensor& alpha, const Size& shape = {}, DType dtype = DType::Float64);
Tensor multivariate_normal(const Tensor& key, const Tensor& mean, const Tensor& covariance, const Size& shape = {},
                           DType dtype = DType::Float64);

// Slices of `x` along `axis`, equally likely if `chances` is undefined. A 0-d integer `x` stands for `arange(x)`.
Tensor choice(const Tensor& key, const Tensor& x, const Shape& shape = {}, bool replace = true,
              const Tensor& chances = {}, std::int64_t axis = 0);

}  // namespace rp::random
