// Calls this thread's FunctionHooks.
#pragma once

#include "autograd/node.h"

namespace rp::autograd {

using HookEvent = void (FunctionHook::*)(const Application&, const Tensors&);

void notify(HookEvent event, const NodePtr& node, const Tensors& tensors);
// `after_backward`, given a gradient or nothing for each of the node's inputs.
void notify_input_grads(const NodePtr& node, const Tensors& gradients);

}  // namespace rp::autograd
