// Shapes and strides: short lists of integers that rarely touch the heap.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

namespace rp {

class Shape {
 public:
  using value_type = std::int64_t;

  Shape() = default;
  Shape(std::initializer_list<std::int64_t> values) { assign(values.begin(), values.size()); }
  explicit Shape(std::span<const std::int64_t> values) { assign(values.data(), values.size()); }
  Shape(const Shape& other) { copy(other); }
  Shape(Shape&& other) noexcept { take(other); }
  Shape& operator=(const Shape& other) {
    if (this != &other) copy(other);
    return *this;
  }
  Shape& operator=(Shape&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }
  ~Shape() { release(); }

  static Shape filled(int rank, std::int64_t value) {
    Shape shape;
    for (int axis = 0; axis < rank; ++axis) shape.push_back(value);
    return shape;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::int64_t* data() { return on_heap() ? storage_.heap : storage_.local; }
  const std::int64_t* data() const { return on_heap() ? storage_.heap : storage_.local; }
  std::int64_t* begin() { return data(); }
  std::int64_t* end() { return data() + size_; }
  const std::int64_t* begin() const { return data(); }
  const std::int64_t* end() const { return data() + size_; }
  std::int64_t& operator[](int axis) { return data()[axis]; }
  std::int64_t operator[](int axis) const { return data()[axis]; }
  std::int64_t back() const { return data()[size_ - 1]; }

  void push_back(std::int64_t value) {
    reserve(size_ + 1);
    data()[size_++] = value;
  }
  void insert(int axis, std::int64_t value) {
    push_back(value);
    std::rotate(begin() + axis, end() - 1, end());
  }
  void erase(int axis) {
    std::copy(begin() + axis + 1, end(), begin() + axis);
    --size_;
  }

  friend bool operator==(const Shape& a, const Shape& b) {
    if (a.size_ != b.size_) return false;
    for (int axis = 0; axis < a.size_; ++axis) {
      if (a[axis] != b[axis]) return false;
    }
    return true;
  }

 private:
  static constexpr int local_capacity = 5;

  bool on_heap() const { return capacity_ > local_capacity; }
  void release() {
    if (on_heap()) delete[] storage_.heap;
  }
  void take(Shape& other) {
    storage_ = other.storage_;
    size_ = other.size_;
    capacity_ = other.capacity_;
    other.size_ = 0;
    other.capacity_ = local_capacity;
  }
  void copy(const Shape& other) {
    if (on_heap() || other.on_heap()) [[unlikely]] {
      return assign(other.data(), other.size_);
    }
    storage_ = other.storage_;
    size_ = other.size_;
  }
  void reserve(int wanted) {
    if (wanted > capacity_) grow(wanted);
  }
  [[gnu::noinline]] void grow(int wanted) {
    auto* grown = new std::int64_t[2 * static_cast<std::size_t>(wanted)];
    std::copy(begin(), end(), grown);
    release();
    storage_.heap = grown;
    capacity_ = 2 * wanted;
  }
  void assign(const std::int64_t* values, std::size_t count) {
    reserve(static_cast<int>(count));
    size_ = static_cast<int>(count);
    std::int64_t* target = data();
    for (int axis = 0; axis < size_; ++axis) target[axis] = values[axis];
  }

  union Storage {
    std::int64_t local[local_capacity];
    std::int64_t* heap;
  } storage_{};
  int size_ = 0;
  int capacity_ = local_capacity;
};

// Counted in elements, not bytes. Zero repeats an element; a negative stride walks backwards.
using Strides = Shape;

inline std::int64_t element_count(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

// Row-major strides.
inline Strides dense_strides(const Shape& shape) {
  Strides strides = shape;
  std::int64_t step = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = step;
    step *= std::max<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

}  // namespace rp
