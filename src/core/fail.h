// Builds error messages from their parts.
#pragma once

#include <concepts>
#include <string>
#include <string_view>

#include "reprise/dtype.h"
#include "reprise/error.h"
#include "reprise/shape.h"

namespace rp {

void append_text(std::string& text, std::string_view part);
void append_text(std::string& text, double number);
void append_text(std::string& text, DType dtype);
void append_text(std::string& text, const Shape& shape);  // As Python prints a tuple: (), (3,), (2, 3).
template <std::integral Integer>
void append_text(std::string& text, Integer number) {
  text += std::to_string(number);
}

template <class... Parts>
std::string concat_text(const Parts&... parts) {
  std::string text;
  (append_text(text, parts), ...);
  return text;
}

// fail<ValueError>("matmul: shapes ", a.shape(), " and ", b.shape(), " do not match");
template <class Exception, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw Exception(concat_text(parts...));
}

}  // namespace rp
