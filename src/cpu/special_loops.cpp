// The elementwise loops of the special functions, and of others that are one library call for each element.
#include <cmath>

#include "cpu/simple_loops.h"

namespace rp::cpu {

void add_special_loops(LoopTable& table) {
  Floats::each([&]<class T>() {
    using enum Kernel;
    using simple::add_binary;
    using simple::add_unary;
    add_unary<T>(table, Log2, [](T x) { return std::log2(x); });
    add_unary<T>(table, Log10, [](T x) { return std::log10(x); });
    add_unary<T>(table, Cbrt, [](T x) { return std::cbrt(x); });
    add_binary<T>(table, Fmod, [](T a, T b) { return std::fmod(a, b); });
    add_binary<T>(table, NextAfter, [](T a, T b) { return std::nextafter(a, b); });
  });
}

}  // namespace rp::cpu
