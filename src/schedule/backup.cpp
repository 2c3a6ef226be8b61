#include "schedule/backup.h"

#include <algorithm>
#include <cstring>

#include "cpu/loops/walk.h"
#include "cpu/run.h"

namespace rp::schedule {
namespace {

std::int64_t bytes_of(const cpu::Array& array) { return cpu::element_count(array) * item_size(array.dtype); }

// So that the next copy is aligned.
std::int64_t room_for(const cpu::Array& array) { return divide_up(bytes_of(array), max_item_size) * max_item_size; }

bool is_row_major(const cpu::Array& array) {
  std::int64_t step = 1;
  for (int axis = array.rank - 1; axis >= 0; step *= array.shape[axis--]) {
    if (array.shape[axis] > 1 && array.strides[axis] != step) return false;
  }
  return true;
}

void transfer(const cpu::Array& array, std::byte* copy, bool saves) {
  const auto bytes = static_cast<std::size_t>(bytes_of(array));
  if (bytes == 0) return;
  if (is_row_major(array)) {
    std::memcpy(saves ? copy : array.data, saves ? array.data : copy, bytes);
    return;
  }
  const Strides strides = dense_strides(Shape(std::span(array.shape, static_cast<std::size_t>(array.rank))));
  const cpu::Array dense{copy, array.dtype, array.rank, array.shape, strides.data()};
  cpu::run(Kernel::Copy, {saves ? &array : &dense, 1}, saves ? dense : array);
}

}  // namespace

Backup::Backup(std::span<const cpu::Array> arrays, Later /*tag*/)
    : arrays_(arrays.size()), bytes_(static_cast<std::size_t>(bytes_for(arrays))) {
  std::ranges::copy(arrays, arrays_.begin());
}

void Backup::save() {
  std::byte* copy = bytes_.data();
  for (const cpu::Array& array : arrays_) {
    transfer(array, copy, true);
    std::fill(copy + bytes_of(array), copy + room_for(array), std::byte{0});
    copy += room_for(array);
  }
}

std::int64_t Backup::bytes_for(std::span<const cpu::Array> arrays) {
  std::int64_t total = 0;
  for (const cpu::Array& array : arrays) total += room_for(array);
  return total;
}

void Backup::restore() const {
  auto* copy = const_cast<std::byte*>(bytes_.data());
  for (const cpu::Array& array : arrays_) {
    transfer(array, copy, false);
    copy += room_for(array);
  }
}

bool Backup::is_current() const { return std::ranges::equal(Backup(arrays_).bytes_, bytes_); }

}  // namespace rp::schedule
