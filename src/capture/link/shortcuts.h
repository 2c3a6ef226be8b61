// Native code for the usual cases of the commonest functions of `object_run.h` and `keyed_calls.h`.
#pragma once

#include "graph/flow.h"

namespace rp::capture::shortcuts {

// Each takes the inputs of the function that it is named after.
flow::Invoke::Shortcut may_use;  // For `may_read` and `may_write`.
flow::Invoke::Shortcut sweep;    // For `spare` too.
flow::Invoke::Shortcut attributes;
flow::Invoke::Shortcut equals;
flow::Invoke::Shortcut int_value;
flow::Invoke::Shortcut boxed_int;
flow::Invoke::Shortcut cell_of_field;
flow::Invoke::Shortcut cell_of_element;
flow::Invoke::Shortcut store_float;

// These two are for an instance's dict, and a key that is a constant str. Its hash follows it.
flow::Invoke::Shortcut attribute;
flow::Invoke::Shortcut cell_of_attribute;

}  // namespace rp::capture::shortcuts
