#include "flow/lower/exponentials.h"

#include <limits>

#include "flow/lower/emitter.h"

namespace rp::flow {

// A place holds an argument and its exponential.
void Exponentials::begin(codegen::Builder& builder, const Address& table) {
  table_ = table;
  const Value nothing = builder.real(std::numeric_limits<double>::quiet_NaN(), DType::Float64);
  builder.repeat(builder.constant(nullptr), builder.constant(bytes), place_bytes, 1, 0,
                 [&](Value offset) { builder.store(builder.advance(table, offset, 1), nothing, DType::Float64); });
}

void Exponentials::note_conversion(Value real, Value whole) {
  if (table_.base != Value::None && is_register(real)) wholes_.emplace(real, whole);
}

void Exponentials::note_multiple(Value real, Value factor) {
  if (const auto found = wholes_.find(factor); found != wholes_.end()) note_conversion(real, found->second);
}

Value Exponentials::of(codegen::Builder& builder, Value x, Library library,
                       const std::function<Value()>& compute) const {
  constexpr DType real = DType::Float64;
  const auto found = wholes_.find(x);
  if (found == wholes_.end()) return compute();
  const Address place = builder.advance(table_ + (library == Library::C ? bytes / 2 : 0),
                                        builder.whole(Op::And, found->second, places - 1), place_bytes);
  builder.rarely(builder.compare(Test::NotEqual, real, builder.load(place, real), x), [&] {
    builder.store(place + sizeof(double), compute(), real);
    builder.store(place, x, real);
  });
  return builder.load(place + sizeof(double), real);
}

}  // namespace rp::flow
