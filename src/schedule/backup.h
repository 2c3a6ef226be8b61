// A copy of memory that a run is about to overwrite, so that the run can be taken back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/small_array.h"
#include "cpu/loops/array.h"
#include "kernels/kernel.h"

namespace rp::schedule {

class Backup {
 public:
  // The arrays' shapes and strides must outlive it.
  explicit Backup(std::span<const cpu::Array> arrays) : Backup(arrays, Later()) { save(); }
  // This only takes the room, so that another thread can `save`.
  struct Later {};
  Backup(std::span<const cpu::Array> arrays, Later /*tag*/);

  static std::int64_t bytes_for(std::span<const cpu::Array> arrays);

  void save();
  void restore() const;
  // True if the arrays hold the same bytes as they did.
  bool is_current() const;

 private:
  SmallArray<cpu::Array, 4> arrays_;
  SmallArray<std::byte, 512> bytes_;
};

}  // namespace rp::schedule
