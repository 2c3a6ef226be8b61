// Derivatives and batching of whole functions. A function takes trees or tensors and returns one; so do the results.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "reprise/scopes.h"
#include "reprise/tree.h"

namespace rp {

// Maps a cotangent with the structure of a function's result to one with the structure of its argument.
using Pullback = std::function<Tree(const Tree& cotangent)>;
// The mapped axis of each argument, or none for one that all examples share. An empty list maps axis 0 of each.
using InAxes = std::vector<std::optional<std::int64_t>>;

namespace detail {

std::pair<Tensor, Tree> value_and_grad(const TreeFunction& function, Trees arguments, std::size_t position);
std::pair<Tree, Pullback> vjp(const TreeFunction& function, Trees arguments, std::size_t position);
std::pair<Tree, Tree> jvp(const TreeFunction& function, const Tree& primal, const Tree& tangent);
Tree vmap(const TreeFunction& function, Trees arguments, const InAxes& in_axes, std::int64_t out_axis);
Tree jacobian(const TreeFunction& function, Trees arguments, std::size_t position);

}  // namespace detail

// The function's 0-d float result, and its gradient with respect to the argument at `position`.
template <class Function>
auto value_and_grad(Function function, std::size_t position = 0) {
  return [function = std::move(function), position](const auto&... arguments) {
    return detail::value_and_grad(detail::spread<sizeof...(arguments)>(function), {Tree(arguments)...}, position);
  };
}

template <class Function>
auto grad(Function function, std::size_t position = 0) {
  return [both = value_and_grad(std::move(function), position)](const auto&... arguments) {
    return both(arguments...).second;
  };
}

template <class Function>
std::pair<Tree, Pullback> vjp(const Function& function, const Tree& primal) {
  return detail::vjp(detail::spread<1>(function), {primal}, 0);
}

// The function's result, and its derivative in the direction of `tangent`.
template <class Function>
std::pair<Tree, Tree> jvp(const Function& function, const Tree& primal, const Tree& tangent) {
  return detail::jvp(detail::spread<1>(function), primal, tangent);
}

template <class Function>
auto vmap(Function function, InAxes in_axes = {}, std::int64_t out_axis = 0) {
  return [function = std::move(function), in_axes = std::move(in_axes), out_axis](const auto&... arguments) {
    return detail::vmap(detail::spread<sizeof...(arguments)>(function), {Tree(arguments)...}, in_axes, out_axis);
  };
}

// Each leaf of the result is replaced by a tree like the argument, whose leaves have the two shapes joined.
template <class Function>
auto jacobian(Function function, std::size_t position = 0) {
  return [function = std::move(function), position](const auto&... arguments) {
    return detail::jacobian(detail::spread<sizeof...(arguments)>(function), {Tree(arguments)...}, position);
  };
}

template <class Function>
auto hessian(Function function, std::size_t position = 0) {
  return jacobian(jacobian(std::move(function), position), position);
}

// The same function, whose intermediate values are computed again by a backward pass instead of being saved.
template <class Function>
auto checkpoint(Function function) {
  return [function = std::move(function)](const auto&... arguments) {
    const Checkpoint scope;
    return function(arguments...);
  };
}

}  // namespace rp
