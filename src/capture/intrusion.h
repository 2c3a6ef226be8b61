// Tells the program's own exceptions from those of a signal handler, which may run wherever capture calls CPython.
#pragma once

namespace rp::capture {

// True if the pending exception is no outcome of the operation that failed, and so would not come again.
bool is_error_an_intrusion();

// Drops the pending exception, if there is one, for the interpreter to meet again at its own line. An intrusion is
// thrown instead.
void dismiss_error();

}  // namespace rp::capture
