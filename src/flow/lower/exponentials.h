// Remembers the exponentials of multiples of integers. A sampler on a lattice takes them of a few energies again and
// again, and then branches on the result, so their whole latency is paid at each misprediction.
#pragma once

#include <functional>
#include <unordered_map>

#include "codegen/builder.h"

namespace rp::flow {

class Exponentials {
 public:
  enum class Library : std::uint8_t { NumPy, C };

  static constexpr std::int64_t places = 64;  // For each library.
  static constexpr std::int64_t place_bytes = 16;
  static constexpr std::int64_t bytes = 2 * places * place_bytes;

  // Until then it remembers nothing. It writes the code that empties the table.
  void begin(codegen::Builder& builder, const codegen::Address& table);

  void note_conversion(codegen::Value real, codegen::Value whole);
  void note_multiple(codegen::Value real, codegen::Value factor);

  // Of a Float64. `compute` writes the code for one that is not remembered.
  codegen::Value of(codegen::Builder& builder, codegen::Value x, Library library,
                    const std::function<codegen::Value()>& compute) const;

 private:
  codegen::Address table_;
  std::unordered_map<codegen::Value, codegen::Value> wholes_;  // By multiple. The integer only picks a place.
};

}  // namespace rp::flow
