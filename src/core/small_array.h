// An array whose length is fixed when it is made, and which stays off the heap while it is short.
#pragma once

#include <cstddef>
#include <memory>

#include "core/pool.h"

namespace rp {

// Elements never move. Like those of a built-in array, plain ones start with no value.
template <class T, std::size_t InlineCount>
class SmallArray {
 public:
  explicit SmallArray(std::size_t count)
      : data_(static_cast<T*>(count <= InlineCount ? static_cast<void*>(local_) : pool::allocate(count * sizeof(T)))),
        size_(count) {
    std::uninitialized_default_construct_n(data_, count);
  }
  SmallArray(const SmallArray&) = delete;
  SmallArray& operator=(const SmallArray&) = delete;
  ~SmallArray() {
    std::destroy_n(data_, size_);
    if (size_ > InlineCount) pool::release(data_, size_ * sizeof(T));
  }

  std::size_t size() const { return size_; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](std::size_t position) { return data_[position]; }
  const T& operator[](std::size_t position) const { return data_[position]; }

 private:
  T* data_;
  std::size_t size_;
  alignas(T) std::byte local_[InlineCount * sizeof(T)];
};

}  // namespace rp
