// Elementwise loops in plain C++, in a form that compilers turn into vector code.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cpu/loops/element_types.h"
#include "cpu/loops/loops.h"
#include "cpu/loops/scalar_ops.h"

namespace rp::cpu::blocks {

// Blocks of a fixed length are what compilers vectorise at -O2. `element` is a copy, which no store can change.
template <class Out, class Element>
void fill(std::byte* out, std::int64_t count, const Element element) {
  constexpr int block = sizeof(Out) == 1 ? 32 : 16;
  std::int64_t index = 0;
  for (; index + block <= count; index += block) {
#ifndef __clang__
#pragma GCC ivdep
#pragma GCC unroll 4
#endif
    for (int lane = 0; lane < block; ++lane) as<Out>(out)[index + lane] = element(index + lane);
  }
  for (; index < count; ++index) as<Out>(out)[index] = element(index);
}

// It gives a bool as 0 or 1.
template <class T, bool repeated>
auto reader(const std::byte* data) {
  if constexpr (repeated) {
    return [value = scalar::convert<T>(*as<T>(data))](std::int64_t) { return value; };
  } else {
    return [data](std::int64_t index) { return scalar::convert<T>(as<T>(data)[index]); };
  }
}

template <class Out, class T, class Op, Repeats repeats = 0>
void unary(std::byte* out, const std::byte* a, const std::byte* /*b*/, const std::byte* /*c*/, std::int64_t count) {
  fill<Out>(out, count, [x = reader<T, repeats == 1>(a)](std::int64_t index) { return Op{}(x(index)); });
}

template <class T, class Op, Repeats repeats>
void binary(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* /*c*/, std::int64_t count) {
  using Out = std::conditional_t<std::is_same_v<decltype(Op{}(T{}, T{})), bool>, Bool, T>;
  fill<Out>(out, count, [x = reader<T, repeats == 1>(a), y = reader<T, repeats == 2>(b)](std::int64_t index) {
    return static_cast<Out>(Op{}(x(index), y(index)));
  });
}

template <class T>
void where(std::byte* out, const std::byte* condition, const std::byte* a, const std::byte* b, std::int64_t count) {
  fill<T>(out, count, [=](std::int64_t index) {
    const T if_true = as<T>(a)[index];
    const T if_false = as<T>(b)[index];
    return as<Bool>(condition)[index] != 0 ? if_true : if_false;
  });
}

template <class To>
struct Convert {
  template <class From>
  To operator()(From x) const {
    return scalar::convert<To>(x);
  }
};

// From this size on, the C library's copy is the faster, since it aligns its stores.
inline constexpr std::int64_t long_copy_bytes = 2048;

template <class T>
void copy(std::byte* out, const std::byte* a, const std::byte* b, const std::byte* c, std::int64_t count) {
  if (std::is_same_v<T, Bool> || count * size_of<T> < long_copy_bytes)
    return unary<T, T, Convert<T>>(out, a, b, c, count);
  std::memmove(out, a, static_cast<std::size_t>(count) * sizeof(T));
}

}  // namespace rp::cpu::blocks
