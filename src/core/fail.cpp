#include "core/fail.h"

#include <array>
#include <charconv>

namespace rp {

void append_text(std::string& text, std::string_view part) { text += part; }

void append_text(std::string& text, double number) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
}

void append_text(std::string& text, DType dtype) { text += info(dtype).name; }

void append_text(std::string& text, const Shape& shape) {
  text += '(';
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (axis > 0) text += ", ";
    text += std::to_string(shape[axis]);
  }
  text += shape.size() == 1 ? ",)" : ")";
}

}  // namespace rp
