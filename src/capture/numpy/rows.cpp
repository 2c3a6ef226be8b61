#include "capture/numpy/rows.h"

#include <algorithm>
#include <cstring>

#include "bridge/port.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/shadows.h"
#include "capture/values.h"
#include "reprise/arrange.h"
#include "tensor/storage.h"

namespace rp::capture::numpy {
namespace {

// For larger ones, a region for each takes little longer than the copy.
constexpr std::int64_t most_elements_in_row = 1024;

std::optional<ArrayType> type_of_rows(PyObject* sequence) {
  if ((!PyList_Check(sequence) && !PyTuple_Check(sequence)) || Py_SIZE(sequence) == 0) return std::nullopt;
  const std::span<PyObject*> items = items_of(sequence);
  std::optional<ArrayType> type = is_array(items[0]) ? type_of_array(items[0]) : std::nullopt;
  if (!type || type->shape.empty()) return std::nullopt;
  const std::int64_t size = element_count(type->shape);
  if (size == 0 || size > most_elements_in_row) return std::nullopt;
  type->strides = dense_strides(type->shape);
  const auto is_alike = [&](PyObject* item) { return is_array(item) && address_if(item, *type) != nullptr; };
  return std::ranges::all_of(items, is_alike) ? type : std::nullopt;
}

}  // namespace

bool has_alike_rows(PyObject* sequence) { return type_of_rows(sequence).has_value(); }

PyObject* rows_of(PyObject* sequence, PyObject* /*unused*/, PyObject* /*unused*/) {
  const std::optional<ArrayType> type = type_of_rows(sequence);
  if (!type) return Py_NewRef(Py_None);
  const std::span<PyObject*> items = items_of(sequence);
  Tensor rows;
  if (is_following() && std::ranges::any_of(items, is_followed)) {
    Tensors parts;
    for (PyObject* item : items) parts.push_back(to_tensor(item));
    if (std::ranges::any_of(parts, &Tensor::is_batched)) return Py_NewRef(Py_None);
    rows = stack(parts);
  } else {
    rows = ops::empty(ops::joined({std::ssize(items)}, type->shape), type->dtype);
    const auto bytes = static_cast<std::size_t>(element_count(type->shape) * item_size(type->dtype));
    for (std::byte* row = ops::address_of(rows); PyObject * item : items)
      std::memcpy(std::exchange(row, row + bytes), address_of_array(item), bytes);
  }
  if (rows.strides() != dense_strides(rows.shape())) return Py_NewRef(Py_None);
  rows.handle().writable = type->writable;
  return bridge::wrap(std::move(rows)).release();
}

}  // namespace rp::capture::numpy
