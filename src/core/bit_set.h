// A set of small whole numbers, whose limit is fixed when it is made.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace rp {

// Sets that meet in an operation have one limit.
class BitSet {
 public:
  explicit BitSet(std::size_t limit = 0) : words_((limit + 63) / 64) {}

  bool contains(std::size_t number) const { return (words_[number / 64] >> (number % 64) & 1) != 0; }
  void insert(std::size_t number) { words_[number / 64] |= std::uint64_t{1} << (number % 64); }
  void erase(std::size_t number) { words_[number / 64] &= ~(std::uint64_t{1} << (number % 64)); }
  void clear() { words_.assign(words_.size(), 0); }

  // Returns true if it grew.
  bool merge(const BitSet& other) {
    std::uint64_t added = 0;
    for (std::size_t word = 0; word < words_.size(); ++word) {
      added |= other.words_[word] & ~words_[word];
      words_[word] |= other.words_[word];
    }
    return added != 0;
  }

  bool meets(const BitSet& other) const {
    for (std::size_t word = 0; word < words_.size(); ++word) {
      if ((words_[word] & other.words_[word]) != 0) return true;
    }
    return false;
  }

  // In rising order.
  template <class Visit>
  void each(const Visit& visit) const {
    for (std::size_t word = 0; word < words_.size(); ++word) {
      for (std::uint64_t rest = words_[word]; rest != 0; rest &= rest - 1) visit(64 * word + std::countr_zero(rest));
    }
  }

 private:
  std::vector<std::uint64_t> words_;
};

}  // namespace rp
