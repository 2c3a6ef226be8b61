// Sorts and searches along the last axis. Each element becomes an unsigned key in the same order, so that one routine
// serves every real dtype.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/fail.h"
#include "core/small_array.h"
#include "core/thread_pool.h"
#include "cpu/families.h"
#include "cpu/loops/element_types.h"
#include "cpu/loops/lines.h"
#include "cpu/loops/loops.h"

namespace rp::cpu {
namespace {

using Key = std::uint64_t;

constexpr Key top_bit = Key{1} << 63;
constexpr std::int64_t max_compared = 48;  // A longer run is first split by its keys' leading bits.
constexpr int max_digit_bits = 11;
constexpr std::int64_t sorted_per_task = 4096;
constexpr std::int64_t sorting_nanoseconds = 10;  // For each element.

// The two zeros tie, and NaN comes last.
template <class T>
Key key_of(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(x)) return std::numeric_limits<Key>::max();
    const auto bits = std::bit_cast<Key>(static_cast<double>(x) + 0.0);
    return bits ^ (top_bit | (0 - (bits >> 63)));
  } else if constexpr (std::is_same_v<T, Bool>) {
    return x != 0 ? 1 : 0;
  } else {
    return std::is_signed_v<T> ? static_cast<Key>(x) ^ top_bit : static_cast<Key>(x);
  }
}

struct Entry {
  Key key;
  std::int64_t position;
};

template <class Visit>
void with_real_type(DType dtype, const Visit& visit) {
  if (!CommonTypes::with(dtype, visit) && !RareIntegers::with(dtype, visit)) {
    fail<TypeError>("the sorting kernels do not take ", dtype);
  }
}

void insertion_sort(Entry* entries, std::int64_t count) {
  for (std::int64_t i = 1; i < count; ++i) {
    const Entry next = entries[i];
    std::int64_t place = i;
    for (; place > 0 && entries[place - 1].key > next.key; --place) entries[place] = entries[place - 1];
    entries[place] = next;
  }
}

// Stable. Deals the entries into buckets that divide the range of their keys evenly, then sorts each bucket.
void sort_entries(Entry* entries, Entry* spare, std::int64_t count) {
  if (count <= max_compared) return insertion_sort(entries, count);
  Key low = entries[0].key;
  Key high = low;
  for (std::int64_t i = 1; i < count; ++i) {
    low = std::min(low, entries[i].key);
    high = std::max(high, entries[i].key);
  }
  if (low == high) return;
  const int digit_bits = std::min<int>(std::bit_width(static_cast<Key>(count)), max_digit_bits);
  const int shift = std::max(static_cast<int>(std::bit_width(high - low)) - digit_bits, 0);
  const auto buckets = static_cast<std::int64_t>((high - low) >> shift) + 1;
  std::array<std::int64_t, (1 << max_digit_bits) + 1> ends;
  std::fill_n(ends.begin(), buckets + 1, 0);
  for (std::int64_t i = 0; i < count; ++i) ++ends[((entries[i].key - low) >> shift) + 1];
  std::partial_sum(ends.begin(), ends.begin() + buckets, ends.begin());
  for (std::int64_t i = 0; i < count; ++i) spare[ends[(entries[i].key - low) >> shift]++] = entries[i];
  std::copy_n(spare, count, entries);
  // Small buckets are left for one pass over each stretch of them.
  const auto sort_buckets = [&](std::int64_t first, std::int64_t last) {
    std::int64_t begin = first == 0 ? 0 : ends[first - 1];
    std::int64_t unsorted = begin;
    for (std::int64_t bucket = first; bucket < last; begin = ends[bucket++]) {
      if (ends[bucket] - begin <= max_compared / 2) continue;
      insertion_sort(entries + unsorted, begin - unsorted);
      sort_entries(entries + begin, spare + begin, ends[bucket] - begin);
      unsorted = ends[bucket];
    }
    insertion_sort(entries + unsorted, begin - unsorted);
  };
  // A task takes the buckets that end in its share of the entries.
  const std::int64_t tasks = divide_up(count, sorted_per_task);
  if (tasks == 1) return sort_buckets(0, buckets);
  const auto first_of = [&](std::int64_t task) {
    return std::upper_bound(ends.begin(), ends.begin() + buckets, task * sorted_per_task) - ends.begin();
  };
  parallel_for(tasks, count * sorting_nanoseconds,
               [&](std::int64_t task) { sort_buckets(first_of(task), first_of(task + 1)); });
}

// The elements along a line, as keys.
template <class T>
struct KeyLine {
  const std::byte* data;
  std::int64_t step;
  std::int64_t length;

  Key operator[](std::int64_t i) const { return key_of(*as<T>(data + i * step)); }

  // A NaN makes it false, and raises no flag.
  bool is_in_order() const {
    bool holds = true;
    for (std::int64_t i = 1; i < length && holds; ++i) {
      if constexpr (std::is_floating_point_v<T>) {
        holds &= std::islessequal(*as<T>(data + (i - 1) * step), *as<T>(data + i * step));
      } else {
        holds &= (*this)[i - 1] <= (*this)[i];
      }
    }
    return holds;
  }
};

// With `ties`, an element also goes before its equals.
bool goes_before(Key element, Key key, bool ties) { return ties ? element <= key : element < key; }

// It has no branch to mispredict, but the table must be sorted.
template <class T>
std::int64_t count_before(const KeyLine<T>& table, Key key, bool ties) {
  if (ties && key == std::numeric_limits<Key>::max()) return table.length;
  const Key bound = key + (ties ? 1 : 0);
  std::int64_t first = 0;
  std::int64_t length = table.length;
  for (; length > 1; length -= length / 2) first += table[first + length / 2 - 1] < bound ? length / 2 : 0;
  return first + (length == 1 && table[first] < bound ? 1 : 0);
}

// The same for many values, whose searches go abreast so that none waits for its own loads.
template <class T>
void count_before_each(const KeyLine<T>& table, const KeyLine<T>& values, bool ties, std::byte* out,
                       std::int64_t step) {
  constexpr int abreast = 8;
  const std::int64_t whole = table.length > 0 && values.length >= table.length / 4 ? values.length / abreast : 0;
  SmallArray<Key, 128> keys(static_cast<std::size_t>(whole > 0 ? table.length : 0));
  for (std::int64_t i = 0; Key & key : keys) key = table[i++];
  for (std::int64_t i = 0; i < whole * abreast; i += abreast) {
    std::array<Key, abreast> bounds{};
    std::array<const Key*, abreast> firsts{};
    firsts.fill(keys.data());
    for (int lane = 0; lane < abreast; ++lane) bounds[lane] = values[i + lane] + (ties ? 1 : 0);
    for (std::int64_t length = table.length; length > 1; length -= length / 2) {
#pragma GCC unroll 8
      for (int lane = 0; lane < abreast; ++lane) {
        firsts[lane] += length / 2 & -static_cast<std::int64_t>(firsts[lane][length / 2 - 1] < bounds[lane]);
      }
    }
    for (int lane = 0; lane < abreast; ++lane) {
      const std::int64_t count = firsts[lane] - keys.data() + static_cast<std::int64_t>(*firsts[lane] < bounds[lane]);
      *as<std::int64_t>(out + (i + lane) * step) = ties && bounds[lane] == 0 ? table.length : count;
    }
  }
  for (std::int64_t i = whole * abreast; i < values.length; ++i) {
    *as<std::int64_t>(out + i * step) = count_before(table, values[i], ties);
  }
}

// Takes the steps of NumPy 2.4, each search starting from the last one's end, and so agrees with it on any table.
template <class T>
void search_as_numpy(const KeyLine<T>& table, const KeyLine<T>& values, bool ties, std::byte* out, std::int64_t step) {
  std::int64_t low = 0;
  std::int64_t high = table.length;
  for (std::int64_t i = 0; i < values.length; ++i) {
    const Key key = values[i];
    if (i > 0 && !goes_before(values[i - 1], key, ties)) {
      low = 0;
      high = std::min(high + 1, table.length);
    } else {
      high = table.length;
    }
    while (low < high) {
      const std::int64_t middle = low + (high - low) / 2;
      const std::int64_t rises = goes_before(table[middle], key, ties) ? -1 : 0;  // A mask, to spare a branch.
      low += (middle + 1 - low) & rises;
      high = middle + ((high - middle) & rises);
    }
    *as<std::int64_t>(out + i * step) = low;
  }
}

// Both are sorted, so one pass over each is enough.
template <class T>
void search_by_merging(const KeyLine<T>& table, const KeyLine<T>& values, bool ties, std::byte* out,
                       std::int64_t step) {
  std::int64_t position = 0;
  for (std::int64_t i = 0; i < values.length; ++i) {
    const Key key = values[i];
    while (position < table.length && goes_before(table[position], key, ties)) ++position;
    *as<std::int64_t>(out + i * step) = position;
  }
}

void sort_lines(Kernel kernel, const Array& input, const Array& output, std::int64_t first, std::int64_t last) {
  const std::int64_t length = line_length(input);
  const std::int64_t in_step = line_step(input);
  const std::int64_t out_step = line_step(output);
  SmallArray<Entry, 2 * max_compared> room(2 * length);
  Entry* entries = room.data();
  const Walk starts = line_starts({&output, &input});
  for (std::int64_t line = first; line < last; ++line) {
    const Steps offsets = starts.offsets(line);
    std::byte* out = output.data + offsets[0];
    const std::byte* in = input.data + offsets[1];
    with_real_type(input.dtype, [&]<class T>() {
      const KeyLine<T> keys{in, in_step, length};
      const bool is_in_order = keys.is_in_order();
      if (is_in_order && kernel == Kernel::Sort) return find_move(input.dtype)(out, out_step, in, in_step, length);
      for (std::int64_t i = 0; i < length; ++i) entries[i] = {keys[i], i};
      if (!is_in_order) sort_entries(entries, entries + length, length);
      if (kernel == Kernel::ArgSort) return;
      for (std::int64_t i = 0; i < length; ++i) *as<T>(out + i * out_step) = *as<T>(in + entries[i].position * in_step);
    });
    if (kernel == Kernel::Sort) continue;
    for (std::int64_t i = 0; i < length; ++i) *as<std::int64_t>(out + i * out_step) = entries[i].position;
  }
}

}  // namespace

void run_sort(Kernel kernel, const Array& input, const Array& output) {
  const std::int64_t count = element_count(output);
  if (count == 0) return;
  const std::int64_t lines = count / line_length(input);
  const std::int64_t per_task = divide_up(sorted_per_task, line_length(input));
  parallel_for(divide_up(lines, per_task), count * sorting_nanoseconds, [&](std::int64_t task) {
    sort_lines(kernel, input, output, task * per_task, std::min((task + 1) * per_task, lines));
  });
}

void run_search(Kernel kernel, const Array& sorted, const Array& values, const Array& output) {
  if (element_count(output) == 0) return;
  const Walk starts = line_starts({&output, &sorted, &values});
  const Steps steps{line_step(output), line_step(sorted), line_step(values)};
  const std::int64_t count = line_length(values);
  const std::int64_t length = line_length(sorted);
  const bool ties = kernel == Kernel::SearchRight;
  for (std::int64_t line = 0, lines = starts.count(); line < lines; ++line) {
    const Steps offsets = starts.offsets(line);
    with_real_type(sorted.dtype, [&]<class T>() {
      const KeyLine<T> table{sorted.data + offsets[1], steps[1], length};
      const KeyLine<T> wanted{values.data + offsets[2], steps[2], count};
      std::byte* out = output.data + offsets[0];
      // For a few values, to check the order would cost more than it saves.
      if (count <= length / 64 + 1 || !table.is_in_order()) return search_as_numpy(table, wanted, ties, out, steps[0]);
      if (count >= length / 4 && wanted.is_in_order()) return search_by_merging(table, wanted, ties, out, steps[0]);
      count_before_each(table, wanted, ties, out, steps[0]);
    });
  }
}

}  // namespace rp::cpu
