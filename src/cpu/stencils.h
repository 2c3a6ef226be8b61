// Finds where the entries of a sparse matrix repeat along its diagonals, and multiplies those a diagonal at a time.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace rp::cpu {

// Entries in which each lies one row and one column beyond the one that is `period` before it.
struct Stencil {
  static constexpr std::size_t longest_period = 27;
  static constexpr std::size_t fewest_repeats = 6;

  std::size_t period = 0;
  std::size_t repeats = 0;

  std::size_t size() const { return period * repeats; }
};

// The one that the entries begin with. Its size is 0 if there is none.
inline Stencil stencil_at(const std::int32_t* rows, const std::int32_t* columns, std::size_t count) {
  using Lanes [[gnu::vector_size(16)]] = std::uint32_t;
  const auto step = [&]<class T>(T word, const std::int32_t* places, std::size_t period) {
    T later;
    std::memcpy(&word, places, sizeof word);
    std::memcpy(&later, places + period, sizeof later);
    return (later - word) ^ 1U;
  };
  const auto misfit = [&](auto word, std::size_t i, std::size_t period) {
    return step(word, rows + i, period) | step(word, columns + i, period);
  };
  std::size_t period = 1;
  const std::size_t longest = std::min(Stencil::longest_period, count / Stencil::fewest_repeats);
  while (period <= longest && misfit(0U, 0, period) != 0) ++period;
  if (period > longest) return {};
  std::size_t fitting = 0;
  for (; fitting + period + 16 <= count; fitting += 16) {
    const Lanes any = misfit(Lanes{}, fitting, period) | misfit(Lanes{}, fitting + 4, period) |
                      misfit(Lanes{}, fitting + 8, period) | misfit(Lanes{}, fitting + 12, period);
    std::array<std::uint64_t, 2> halves{};
    std::memcpy(halves.data(), &any, sizeof any);
    if ((halves[0] | halves[1]) != 0) break;
  }
  while (fitting + period < count && misfit(0U, fitting, period) == 0) ++fitting;
  const std::size_t repeats = fitting / period + 1;
  return repeats >= Stencil::fewest_repeats ? Stencil{period, repeats} : Stencil{};
}

// Its diagonals, in the order that adds the terms of each row as they are listed.
inline std::array<std::uint8_t, Stencil::longest_period> diagonals_of(const Stencil& stencil,
                                                                      const std::int32_t* rows) {
  std::array<std::uint8_t, Stencil::longest_period> order{};
  for (std::size_t k = 0; k < stencil.period; ++k) {
    std::size_t place = k;
    for (; place > 0 && rows[order[place - 1]] < rows[k]; --place) order[place] = order[place - 1];
    order[place] = static_cast<std::uint8_t>(k);
  }
  return order;
}

// Every processor has vectors of two.
using DoublePair [[gnu::vector_size(2 * sizeof(double))]] = double;

inline bool has_zero_among(std::span<const double> values) {
  decltype(DoublePair{} == 0) found{};
#pragma GCC unroll 4
  for (std::size_t i = 0; i + 1 < values.size(); i += 2) found |= DoublePair{values[i], values[i + 1]} == 0;
  return (found[0] | found[1]) != 0 || (!values.empty() && values.back() == 0);
}

// `term` takes two doubles, or two pairs.
template <class Term>
void add_diagonal(const Stencil& stencil, const double* values, const double* factors, double* sums, Term term) {
  using Pair = DoublePair;
  const auto [period, repeats] = stencil;
  std::size_t i = 0;
#pragma GCC unroll 2
  for (; i + 2 <= repeats; i += 2, values += 2 * period) {
    const Pair sum =
        Pair{sums[i], sums[i + 1]} + term(Pair{values[0], values[period]}, Pair{factors[i], factors[i + 1]});
    std::memcpy(sums + i, &sum, sizeof sum);
  }
  if (i < repeats) sums[i] += term(values[0], factors[i]);
}

}  // namespace rp::cpu
