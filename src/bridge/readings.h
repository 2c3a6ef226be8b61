// Keeps a Python number that is read from a differentiated tensor from silently cutting the derivative.
//
// CPython runs tensor code, so nothing can follow such a number. It may be meant for a log or a branch, and so each
// derivative judges its readings when it ends.
#pragma once

#include <Python.h>

#include "reprise/tensor.h"

namespace rp::bridge {

// The values of `tensor` are about to become Python's floats.
void note_reading(const Tensor& tensor);
// The same for `__float__`, by which NumPy also stores a tensor in an element of an array. That is refused.
void note_conversion(const Tensor& tensor);
// Throws if the tensor's derivative would be lost in an array.
void require_storable(const Tensor& tensor);
// Call it just before the innermost derivative ends. Unless its outputs were all complete at its first reading, it
// warns; and if none of them has a derivative, it throws.
void judge_readings(const Tensors& outputs);

// The value of an argument that no rule differentiates by, such as the order of a norm.
double to_setting(const Tensor& tensor);

}  // namespace rp::bridge
