// The Python half of capture (`reprise._capture`), as the C++ half sees it.
#pragma once

#include <string_view>

#include "capture/cpython.h"

namespace rp::capture {

// Keeps a dict of everything that `helper` may be asked for.
void set_helpers(PyObject* by_name);

// A function, class or sentinel that lives for good. Keep it in a static.
PyObject* helper(std::string_view name);

// What an exhausted iterator gives in place of an item.
PyObject* done_marker();

}  // namespace rp::capture
