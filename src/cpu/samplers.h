// The distributions of NumPy's generators and of Python's, which take the same bits from a stream as theirs do.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "reprise/dtype.h"

namespace rp::cpu {

// It is laid out as NumPy's `bitgen_t`.
struct BitSource {
  void* state;
  std::uint64_t (*next_uint64)(void* state);
  std::uint32_t (*next_uint32)(void* state);
  double (*next_double)(void* state);
  std::uint64_t (*next_raw)(void* state);
};

// The second normal number of a pair, as a `RandomState` keeps it.
struct SpareNormal {
  int is_there;
  double value;
};

inline constexpr std::size_t max_draw_parameters = 3;

// A vector of 8-byte numbers. One of length 1 repeats.
struct DrawParameter {
  const std::byte* first;
  std::int64_t step;
  std::int64_t length;

  template <class T>
  T at(std::int64_t i) const {
    T value;
    std::memcpy(&value, first + i * step, sizeof value);
    return value;
  }
};

struct DrawRequest {
  BitSource bits;
  SpareNormal* spare;
  void* function;  // NumPy's, if the sampler names one.
  std::array<DrawParameter, max_draw_parameters> parameters;
  void* values;
  std::int64_t count;
};

struct Sampler {
  std::string_view name;
  // A letter for each parameter. Floats: `r` any, `n` not negative, `p` positive, `u` from 0 to 1, `c` the same but not
  // 0, `m` a mean that `poisson` takes. Integers: `i` any, `k` not negative.
  std::string_view domains;
  DType result;
  bool (*fill)(DrawRequest& request);  // False for parameters that are left to the library.
  const char* function = nullptr;      // What it needs of the C functions that NumPy exports.
  bool uses_spare = false;
};

std::span<const Sampler> samplers();

constexpr DType dtype_of_domain(char domain) { return domain == 'i' || domain == 'k' ? DType::Int64 : DType::Float64; }
// Each domain lies inside what the library accepts.
bool lies_in(char domain, const DrawParameter& parameter);

}  // namespace rp::cpu
