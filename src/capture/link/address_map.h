// A small table from addresses to numbers, for look-ups in each trip of a loop.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace rp::capture {

class AddressMap {
 public:
  static constexpr std::int64_t absent = -1;

  std::int64_t find(const void* address) const { return count_ == 0 ? absent : rows_[position_of(address)].value; }
  std::size_t size() const { return count_; }
  bool contains(const void* address) const { return find(address) != absent; }

  // Returns false, and changes nothing, if it is there already.
  bool insert(const void* address, std::int64_t value = 0) {
    if (2 * count_ >= rows_.size()) grow();
    Row& row = rows_[position_of(address)];
    if (row.value != absent) return false;
    row = {address, value};
    ++count_;
    return true;
  }

 private:
  struct Row {
    const void* address = nullptr;
    std::int64_t value = absent;
  };

  std::size_t position_of(const void* address) const {
    const std::size_t mask = rows_.size() - 1;
    std::size_t position = (reinterpret_cast<std::uintptr_t>(address) * 0x9E3779B97F4A7C15U >> 32U) & mask;
    while (rows_[position].value != absent && rows_[position].address != address) position = (position + 1) & mask;
    return position;
  }

  void grow() {
    for (const Row& row : std::exchange(rows_, std::vector<Row>(rows_.empty() ? 64 : 4 * rows_.size()))) {
      if (row.value != absent) rows_[position_of(row.address)] = row;
    }
  }

  std::vector<Row> rows_;
  std::size_t count_ = 0;
};

}  // namespace rp::capture
