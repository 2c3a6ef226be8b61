// Finds where float64 values first widen float32 ones, which `rp.explain` points out.
#pragma once

#include <span>

#include "capture/model/model.h"

namespace rp::capture {

// The operands and the result are those of the operation that is being recorded.
void note_widening(Model& model, std::span<PyObject* const> operands, PyObject* result);

}  // namespace rp::capture
