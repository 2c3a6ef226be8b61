// Writes the loads, stores and kernels of any dtype as instructions on vectors whose lanes have one width.
#pragma once

#include <array>
#include <span>

#include "codegen/builder.h"
#include "schedule/integer_lanes.h"
#include "schedule/ranges.h"

namespace rp::schedule {

// What is known of a value before it is computed.
struct LaneType {
  DType dtype = DType::Float64;
  Range range;

  friend auto operator<=>(const LaneType&, const LaneType&) = default;
};

// A few vectors' worth of a value. A complex number takes a lane in each of two vectors.
struct Vectors {
  codegen::Copies real{};
  codegen::Copies imaginary{};
};

// Integers and bools are held as `IntegerLanes` says. A Float32 in a wider lane is held as a Float64 that is yet to be
// rounded, so one that is computed is fit only to be stored.
class LaneWriter {
 public:
  using Value = codegen::Value;
  using Types = std::span<const LaneType>;  // The output's, then the inputs'.

  // The lanes are as wide as the float `lane`.
  LaneWriter(codegen::Builder& builder, DType lane) : builder_(builder), lane_(lane), integers_(builder, lane) {}

  // A formula, if `compute` would expand one.
  static const cpu::Formula* formula_for(Kernel kernel, DType lane, Types types);
  static bool can_compute(Kernel kernel, DType lane, Types types);
  Vectors compute(Kernel kernel, Types types, const std::array<Vectors, 3>& inputs, int copies);

  // `count` lanes of each vector are in memory. Unless that is all of them, there is one copy.
  Vectors load(const codegen::Address& address, DType dtype, int copies, int count);
  void store(const codegen::Address& address, DType dtype, const Vectors& vectors, int copies, int count);
  // One element, in each lane of each copy.
  Vectors spread(const codegen::Address& address, DType dtype);

  IntegerLanes& integers() { return integers_; }

 private:
  struct Element {
    Value real = Value::None;
    Value imaginary = Value::None;
  };

  Element compute_complex(Kernel kernel, const Element& a, const Element& b);
  Element convert(const LaneType& from, DType to, const Element& x);
  Value to_float(const LaneType& from, Value x);
  Value zeros() { return builder_.broadcast(lane_, builder_.real(0, lane_)); }
  DType whole_lane() const { return lane_ == DType::Float32 ? DType::Int32 : DType::Int64; }

  codegen::Builder& builder_;
  DType lane_;
  IntegerLanes integers_;
};

}  // namespace rp::schedule
