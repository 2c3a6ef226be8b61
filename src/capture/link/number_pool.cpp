#include "capture/link/number_pool.h"

#include <algorithm>
#include <bit>

#include "autograd/wrapping.h"
#include "capture/numpy/shadows.h"
#include "reprise/arrange.h"
#include "reprise/creation.h"
#include "reprise/scopes.h"

namespace rp::capture {

std::int64_t NumberPool::capacity_for(std::size_t count) {
  constexpr std::size_t least = 2048;
  constexpr std::size_t stores_per_number = 16;
  return static_cast<std::int64_t>(std::bit_ceil(std::max(least, stores_per_number * count)));
}

std::optional<NumberPool> NumberPool::gather(std::span<PyObject* const> followed, std::int64_t capacity) {
  if (!is_grad_enabled() || 4 * std::ssize(followed) > capacity) return std::nullopt;
  NumberPool pool;
  std::vector<PyObject*> values;
  const bool may_be_batched = !autograd::upper_transforms().empty();
  for (PyObject* number : followed) {
    if (!numpy::is_float64(number) || pool.places_.contains(number)) continue;
    if (may_be_batched && numpy::to_tensor(number).is_batched()) continue;
    pool.add(Ref::borrow(number));
    values.push_back(number);
  }
  pool.gathered_ = values.size();
  const Tensor rest = zeros({capacity - std::ssize(values)});
  pool.tensor_ = values.empty() ? rest : concatenate({numpy::vector_of(values), rest});
  return pool;
}

std::int64_t NumberPool::add(Ref number) {
  const std::int64_t place = std::ssize(numbers_);
  places_.insert(numbers_.emplace_back(std::move(number)).get(), place);
  return place;
}

void NumberPool::forget_added() {
  numbers_.resize(gathered_);
  places_ = {};
  for (std::int64_t place = 0; const Ref& number : numbers_) places_.insert(number.get(), place++);
}

void NumberPool::attach_added() const {
  for (auto place = static_cast<std::int64_t>(gathered_); place < std::ssize(numbers_); ++place) {
    if (Py_REFCNT(numbers_[place].get()) > 1) numpy::attach_element(numbers_[place], tensor_, place);
  }
}

}  // namespace rp::capture
