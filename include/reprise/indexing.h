// Reading and writing chosen elements, by NumPy's indexing rules.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "reprise/tensor.h"

namespace rp {

struct Slice {
  std::optional<std::int64_t> start;
  std::optional<std::int64_t> stop;
  std::int64_t step = 1;
};
struct NewAxis {};
struct Ellipsis {};

// A Tensor holds integer positions or a boolean mask.
using Index = std::variant<std::int64_t, Slice, NewAxis, Ellipsis, Tensor>;
using Indices = std::vector<Index>;

// `x[indices]`: a view, but a copy if an index is a tensor or if integers pick a single element.
Tensor index(const Tensor& x, const Indices& indices);

// `target[...] = value` and `target[indices] = value`. The value is broadcast, cast, and read in full first.
void assign(const Tensor& target, const Tensor& value);
void assign(const Tensor& target, const Indices& indices, const Tensor& value);

// NumPy's `add.at`: adds in place, once for each time that an element is chosen.
void add_at(const Tensor& target, const Indices& indices, const Tensor& value);

// With no axis, these index the flattened tensor.
Tensor take(const Tensor& x, const Tensor& positions, std::optional<std::int64_t> axis = {});
Tensor take_along_axis(const Tensor& x, const Tensor& positions, std::optional<std::int64_t> axis = -1);

Tensors nonzero(const Tensor& x);  // The positions of the nonzero elements, one tensor per axis.

}  // namespace rp
