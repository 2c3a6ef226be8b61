#include "capture/reason.h"

#include <array>

namespace rp::capture {

const char* name_of(Reason reason) {
  static constexpr std::array names{
      "unknown_call",   "unknown_attribute", "unknown_iterator", "unknown_operand", "marked_opaque",
      "library",        "coroutine",         "introspection",    "instruction",     "finalizer",
      "static_code",    "outside_state",     "raises",           "changing_value",  "inner_jit",
      "open_transform", "value_read",        "read_after_write", "branch",          "loop",
      "size",           "cleanup",
  };
  static_assert(names.size() == static_cast<std::size_t>(Reason::Cleanup) + 1);
  return names[static_cast<std::size_t>(reason)];
}

}  // namespace rp::capture
