// Takes trees of Python objects apart and puts them together. `reprise/tree/_nodes.py` describes the format, and
// `reprise/tree/_plain.py` holds the plain twins of both traversals.
#pragma once

#include <Python.h>

#include "bridge/ref.h"

namespace rp::bridge {

inline constexpr int max_tree_depth = 1000;

// Returns (leaves, outlines, details). `is_leaf` is a callable or null.
Ref flatten_tree(PyObject* tree, PyObject* is_leaf);

Ref unflatten_tree(PyObject* leaves, PyObject* outlines, PyObject* details);

}  // namespace rp::bridge
