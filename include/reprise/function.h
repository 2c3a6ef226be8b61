// Operations with derivatives of your own, and ways to look at operations as they run or afterwards.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "reprise/tensor.h"

namespace rp {

namespace autograd {
class Node;
}
class FunctionCall;

class Function {
 public:
  virtual ~Function() = default;

  virtual std::string label() const = 0;

  // Runs without gradient tracking. Keep what the other rules need with `call.save`.
  virtual Tensors forward(FunctionCall& call, const Tensors& inputs) const = 0;
  // Takes a gradient per output (zeros if unused) and gives one per input (undefined for none).
  // By default this rule and the next throw NotImplementedError.
  virtual Tensors backward(const Tensors& saved, const Tensors& output_grads) const;
  // Takes a tangent per input (zeros if constant) and gives one per output.
  virtual Tensors jvp(const Tensors& saved, const Tensors& input_tangents) const;

  // True if the rules run in another language. A recording cannot hold such a call, so `Sweep::advance` yields it.
  virtual bool is_foreign() const { return false; }
};

// Applies a function.
Tensors call(const std::shared_ptr<const Function>& function, const Tensors& inputs);

// `call` step by step: construct, run the forward rule on `inputs()`, then `finish`. Destruction abandons the call.
class FunctionCall {
 public:
  FunctionCall(std::shared_ptr<const Function> function, const Tensors& inputs);
  FunctionCall(const FunctionCall&) = delete;
  FunctionCall& operator=(const FunctionCall&) = delete;
  ~FunctionCall();

  const Tensors& inputs() const;
  void save(const Tensors& values);  // Replaces what was saved. Later writes do not change it.
  Tensors saved() const;
  Tensors finish(const Tensors& outputs);  // Gives the outputs with the function's derivatives attached.
  void abandon();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// One use of a built-in operation or a Function.
class Application {
 public:
  explicit Application(std::shared_ptr<const autograd::Node> node) : node_(std::move(node)) {}

  std::string label() const;
  // Its tensor operands. One that was overwritten since, or that a transform had no need to keep, comes back as a
  // stand-in of the same shape, dtype and creator that holds NaN.
  Tensors inputs() const;
  std::shared_ptr<const Function> function() const;  // Null for a built-in operation.
  const void* id() const { return node_.get(); }     // Equal for the same application.
  const autograd::Node& node() const { return *node_; }

 private:
  std::shared_ptr<const autograd::Node> node_;
};

// The application that made a tensor which a tape tracks; none for a leaf or any other tensor.
std::optional<Application> creator(const Tensor& tensor);

// Sees every operation on the thread that entered it. Operations inside a callback call no hook.
class FunctionHook {
 public:
  virtual ~FunctionHook() = default;

  virtual void before_forward(const Application& /*application*/, const Tensors& /*inputs*/) {}
  virtual void after_forward(const Application& /*application*/, const Tensors& /*outputs*/) {}
  virtual void before_backward(const Application& /*application*/, const Tensors& /*output_grads*/) {}
  // An input that gets no gradient has an undefined tensor.
  virtual void after_backward(const Application& /*application*/, const Tensors& /*input_grads*/) {}
};

// Keeps a hook active until `close` or destruction. Throws ValueError if it is active already.
class HookScope {
 public:
  explicit HookScope(FunctionHook& hook);
  HookScope(const HookScope&) = delete;
  HookScope& operator=(const HookScope&) = delete;
  ~HookScope() { close(); }

  void close() noexcept;

 private:
  std::shared_ptr<FunctionHook*> entry_;
};

}  // namespace rp
