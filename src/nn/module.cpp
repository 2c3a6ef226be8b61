#include "reprise/module.h"

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "reprise/creation.h"
#include "reprise/elementwise.h"
#include "reprise/initializers.h"
#include "reprise/nn.h"

namespace rp::nn {
namespace {

using Entries = std::map<std::string, Tree>;

// A module without parameters need not have a state.
const Tree& part_of(const Tree& state, std::string_view name) {
  static const Tree nothing;
  return std::ranges::binary_search(state.keys(), name, std::less<>()) ? state[name] : nothing;
}

Tensor initial_value(const std::string& name, const ParameterSpec& spec, const Tensor& key) {
  if (!spec.initializer) {
    return spec.shape.size() >= 2 ? glorot_uniform(key, spec.shape, spec.dtype) : zeros(spec.shape, spec.dtype);
  }
  const Tensor value = spec.initializer(key, spec.shape, spec.dtype);
  if (value.shape() != spec.shape) {
    fail<ValueError>("the initializer of '", name, "' gave shape ", value.shape(), ", not ", spec.shape);
  }
  return value.dtype() == spec.dtype ? value : astype(value, spec.dtype);
}

Tree updated(const Tree& state, const Tree& updates, const std::string& prefix) {
  Entries changed;
  for (const std::string& name : state.keys()) changed[name] = state[name];
  for (const std::string& name : updates.keys()) {
    const Tree& update = updates[name];
    if (update.leaves().empty()) continue;
    const auto old = changed.find(name);
    if (old == changed.end()) {
      fail<ValueError>("apply_state_updates: the state has nothing at '", prefix, name,
                       "'. If a call was given that name, move its updates to the module's own name");
    }
    const bool nested = update.kind() == Tree::Kind::Dict && old->second.kind() == Tree::Kind::Dict;
    old->second = nested ? updated(old->second, update, prefix + name + "/") : update;
  }
  return Tree::dict(changed);
}

}  // namespace

Tree Module::init(const Tensor& key) const {
  Entries state;
  for (const auto& [name, spec] : parameters_) state[name] = initial_value(name, spec, derive_key(key, name));
  for (const auto& [name, child] : children_) state[name] = child->init(derive_key(key, name));
  return Tree::dict(state);
}

void Module::add_parameter(std::string name, ParameterSpec spec) {
  require_free(name);
  parameters_.emplace_back(std::move(name), std::move(spec));
}

void Module::add_child(std::string name, std::shared_ptr<const Module> child) {
  require_free(name);
  if (child == nullptr) fail<ValueError>("the child '", name, "' is null");
  children_.emplace_back(std::move(name), std::move(child));
}

void Module::require_free(const std::string& name) const {
  if (name.empty() || name[0] < 'a' || name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != name.npos) {
    fail<ValueError>("the name '", name, "' does not match [a-z][a-z0-9_]*");
  }
  const auto is_taken = [&](const auto& entry) { return entry.first == name; };
  if (std::ranges::any_of(parameters_, is_taken) || std::ranges::any_of(children_, is_taken)) {
    fail<ValueError>("the module already has a parameter or a child called '", name, "'");
  }
}

struct Context::Outputs {
  Entries summaries;
  Entries state_updates;
  Entries module_outputs;
  std::map<std::string, Context> children;
};

Context::Context(const Module& module, Tensor prng_key, Tree state, Mode mode)
    : module_(module),
      prng_key_(std::move(prng_key)),
      state_(std::move(state)),
      mode_(mode),
      outputs_(std::make_unique<Outputs>()) {}

Context::~Context() = default;

const Tensor& Context::parameter(std::string_view name) const {
  const Tree& found = part_of(state_, name);
  if (found.kind() != Tree::Kind::Leaf) {
    fail<ValueError>("the state of ", path(), " has no '", name, "'. Pass the whole tree from the root's init");
  }
  return found.tensor();
}

std::string Context::path() const { return parent_ == nullptr ? name_ : parent_->path() + "." + name_; }

Context& Context::child(const Module& module) {
  for (const auto& [name, child] : module_.children_) {
    if (child.get() == &module) return this->child(module, name);
  }
  fail<ValueError>(path(), " has no such child. Pass what add_child returned, or give the call a name");
}

Context& Context::child(const Module& module, const std::string& name) {
  if (outputs_->children.contains(name)) {
    fail<OutputConflictError>("the name '", name, "' was already used in ", path(),
                              ". To call a module again, give the call a name: context.child(module, \"again\")");
  }
  if (outputs_->summaries.contains(name) || outputs_->state_updates.contains(name) ||
      outputs_->module_outputs.contains(name)) {
    fail<OutputConflictError>("the name '", name, "' is already that of an output of ", path());
  }
  const Tree* state = nullptr;
  for (const Context* above = this; above != nullptr && state == nullptr; above = above->parent_) {
    state = find_state(module, above->module_, above->state_);
  }
  if (state == nullptr) fail<ValueError>(path(), " cannot call a module that is no part of its model");
  const Tensor key = prng_key_.defined() ? derive_key(prng_key_, name) : Tensor();
  Context& context = outputs_->children.try_emplace(name, module, key, *state, mode_).first->second;
  context.parent_ = this;
  context.name_ = name;
  return context;
}

const Tree* Context::find_state(const Module& wanted, const Module& module, const Tree& state) {
  if (&module == &wanted) return &state;
  for (const auto& [name, child] : module.children_) {
    if (child.get() == &wanted) return &part_of(state, name);
  }
  for (const auto& [name, child] : module.children_) {
    if (const Tree* found = find_state(wanted, *child, part_of(state, name))) return found;
  }
  return nullptr;
}

void Context::require_no_child(const std::string& name) const {
  const auto has_name = [&](const auto& entry) { return entry.first == name; };
  if (outputs_->children.contains(name) || std::ranges::any_of(module_.children_, has_name)) {
    fail<OutputConflictError>(path(), " cannot call an output '", name, "': a child has that name");
  }
}

void Context::add_summary(const std::string& name, Tree value) {
  require_no_child(name);
  outputs_->summaries[name] = std::move(value);
}

void Context::add_state_update(const std::string& name, Tree value) {
  require_no_child(name);
  outputs_->state_updates[name] = std::move(value);
}

void Context::add_module_output(const std::string& name, Tree value) {
  require_no_child(name);
  if (!outputs_->module_outputs.try_emplace(name, std::move(value)).second) {
    fail<OutputConflictError>(path(), " already has a module output called '", name, "'");
  }
}

OutputCollection Context::outputs() const {
  Entries summaries = outputs_->summaries;
  Entries state_updates = outputs_->state_updates;
  Entries module_outputs = outputs_->module_outputs;
  for (const auto& [name, context] : outputs_->children) {
    const OutputCollection nested = context.outputs();
    summaries[name] = nested.summaries;
    state_updates[name] = nested.state_updates;
    module_outputs[name] = nested.module_outputs;
  }
  return {Tree::dict(summaries), Tree::dict(state_updates), Tree::dict(module_outputs)};
}

Tree apply_state_updates(const Tree& state, const Tree& state_updates) { return updated(state, state_updates, ""); }

}  // namespace rp::nn
