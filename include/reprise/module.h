// Modules: the parts of a model. A module holds its options and its children but no tensors; a call gets those from
// an explicit context. Paths, keys and starting values are the same as in Python.
#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "reprise/error.h"
#include "reprise/tree.h"

namespace rp::nn {

using Initialize = std::function<Tensor(const Tensor& key, const Shape& shape, DType dtype)>;

// One tensor of a module's state.
struct ParameterSpec {
  Shape shape;
  DType dtype = DType::Float32;
  Initialize initializer = {};  // By default Glorot uniform, or zeros for fewer than two axes.
};

// A subclass adds its parameters and children in its constructor, and has `const` methods whose first parameter is a
// `Context&`. The one that `Context::call` and `functional` use is called `forward`. Copies share their children.
class Module {
 public:
  virtual ~Module() = default;

  // Fresh parameters, with each child's nested under its name. Each depends only on `key` and on its own path.
  Tree init(const Tensor& key) const;

 protected:
  Module() = default;
  Module(const Module&) = default;
  Module(Module&&) = default;
  Module& operator=(const Module&) = default;
  Module& operator=(Module&&) = default;

  // A name matches [a-z][a-z0-9_]* and can be used once.
  void add_parameter(std::string name, ParameterSpec spec);
  // The child lives as long as this module or any copy of it, so a subclass may keep the reference.
  template <std::derived_from<Module> Child>
  const Child& add_child(std::string name, Child child) {
    const auto shared = std::make_shared<const Child>(std::move(child));
    add_child(std::move(name), shared);
    return *shared;
  }
  void add_child(std::string name, std::shared_ptr<const Module> child);

 private:
  friend class Context;

  void require_free(const std::string& name) const;

  std::vector<std::pair<std::string, ParameterSpec>> parameters_;
  std::vector<std::pair<std::string, std::shared_ptr<const Module>>> children_;
};

// What a call gives besides its result: three dicts, each nested by context name.
struct OutputCollection {
  Tree summaries = Tree::dict({});
  Tree state_updates = Tree::dict({});
  Tree module_outputs = Tree::dict({});
};

// Two outputs, or two child contexts, have the same name.
struct OutputConflictError : ValueError {
  using ValueError::ValueError;
};

enum class Mode : bool { Evaluation, Training };

// All that one call of a module reads and writes, besides its arguments and its result. It must not outlive the module.
class Context {
 public:
  // The root of a call. `prng_key` may be undefined if nothing is random.
  Context(const Module& module, Tensor prng_key, Tree state, Mode mode);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  const Tree& state() const { return state_; }  // This module's part.
  const Tensor& parameter(std::string_view name) const;
  bool is_training() const { return mode_ == Mode::Training; }
  const Tensor& prng_key() const { return prng_key_; }
  std::string path() const;  // The names from the root, joined by dots.

  // Calls `module.forward` in `child(module)`.
  template <std::derived_from<Module> Child, class... Arguments>
  auto call(const Child& module, Arguments&&... arguments) {
    return module.forward(child(module), std::forward<Arguments>(arguments)...);
  }
  // A context for a child of this module, under its own name. It lives as long as this one.
  Context& child(const Module& module);
  // The same under any name that is still free, which also decides its key. Use it to call a module a second time, or
  // to share one: `module` may be anywhere in the model.
  Context& child(const Module& module, const std::string& name);

  void add_summary(const std::string& name, Tree value);        // For logging. It replaces an earlier one of that name.
  void add_state_update(const std::string& name, Tree value);   // For the caller to apply. `state` does not change.
  void add_module_output(const std::string& name, Tree value);  // For the modules above. A name can be used once.
  OutputCollection outputs() const;                             // So far, with those of the contexts below.

 private:
  struct Outputs;

  static const Tree* find_state(const Module& wanted, const Module& module, const Tree& state);
  void require_no_child(const std::string& name) const;

  const Module& module_;
  const Context* parent_ = nullptr;
  std::string name_ = "root";
  Tensor prng_key_;
  Tree state_;
  Mode mode_;
  std::unique_ptr<Outputs> outputs_;
};

// Calls `module.forward` as a pure function of its key, state and inputs. Returns its result and its outputs.
template <std::derived_from<Module> Root, class... Inputs>
auto functional(const Root& module, const Tensor& prng_key, const Tree& state, Mode mode, Inputs&&... inputs) {
  Context context(module, prng_key, state, mode);
  auto result = module.forward(context, std::forward<Inputs>(inputs)...);
  return std::pair(std::move(result), context.outputs());
}

// `state` with the values that a call's `state_updates` name replaced.
Tree apply_state_updates(const Tree& state, const Tree& state_updates);

}  // namespace rp::nn
