// Turns the calls that a prelude makes on numbers into scalar instructions.
#pragma once

#include <optional>
#include <span>

#include "capture/link/writer.h"

namespace rp::capture {

// Nothing if it has no way to. `recorded` is the type that the result had, if that is known.
std::optional<Term> compute_call(Writer& writer, State& state, PyObject* callable, std::span<const Term> arguments,
                                 PyTypeObject* recorded);

// The attribute of a number that a descriptor gives.
std::optional<Term> compute_attribute(Writer& writer, PyObject* descriptor, const Term& number);

bool is_arithmetic(PyObject* callable);
// True if the flow, and not its entry, is to make this call of arithmetic, since a branch or a loop is likely to
// follow.
bool belongs_in_flow(PyObject* callable);
// The kernel of one that compares two operands, in either order.
std::optional<Kernel> comparison_in(PyObject* callable);

// A Bool that says whether a number is this very value.
flow::ScalarId is_exactly(Writer& writer, const Term& number, const Term& constant);

// An int or an integer of NumPy's, as an Int64.
flow::ScalarId index_in(Writer& writer, const Term& term);

}  // namespace rp::capture
