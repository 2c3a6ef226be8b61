#include "capture/callback/callback.h"

#include <algorithm>
#include <cstring>

#include "capture/callback/pure_call.h"
#include "capture/helpers.h"
#include "capture/link/arrays.h"
#include "capture/link/linker.h"
#include "capture/link/numbers.h"
#include "flow/compiled_flow.h"
#include "flow/crossing.h"
#include "flow/tensor_host.h"

namespace rp::capture {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_linkings = 8;
constexpr std::int64_t free_links = 64;
constexpr std::int64_t series_per_further_link = 16;
constexpr std::int64_t links_per_failure = 16;  // One that is of no use counts as so many.

// Where a path leaves the result.
struct Outlet {
  flow::ArrayId value = flow::ArrayId::None;  // None if the exit gives no result.
  flow::ArrayId tangents = flow::ArrayId::None;
  std::int64_t stride = 0;
  std::int64_t tangent_stride = 0;  // From one to the next.
};

// Those for a number that has changed since come last.
std::vector<const Region*> regions_of_callback(const Position* position) {
  std::vector<const Region*> regions;
  for (const bool superseded : {false, true}) {
    for (std::size_t i = 0; position != nullptr && i < position->variants.size(); ++i) {
      const Variant& variant = position->variants[i];
      const Region& region = *variant.region;
      const bool stops =
          region.exit == Region::Exit::Raise || (region.interruption && is_step(region.interruption->reason));
      if (!variant.retired && variant.superseded == superseded && !stops) regions.push_back(&region);
    }
  }
  return regions;
}

Outlet outlet_of(const Linked& linked, flow::BlockId exit, std::int64_t size) {
  const Departure& departure = linked.departures.at(exit);
  if (departure.cause != Departure::Cause::Return || departure.state.slots.at(0).kind != Term::Kind::Array) return {};
  const std::vector<flow::Variable>& variables = std::get<flow::Exit>(linked.flow[exit].end).variables;
  const auto first = static_cast<std::size_t>(departure.state.slots[0].index);
  Outlet outlet{std::get<flow::ArrayId>(variables[first])};
  const flow::Array& array = linked.flow[outlet.value];
  if (array.dtype != DType::Float64 || array.shape != Shape{size} || !array.extents.empty()) return {};
  outlet.stride = array.strides[0];
  if (linked.levels[flow::number_of(outlet.value)] == 0) return outlet;
  outlet.tangents = std::get<flow::ArrayId>(variables[first + 1]);
  const flow::Array& tangents = linked.flow[outlet.tangents];
  outlet.tangent_stride = tangents.shape.size() > 1 ? tangents.strides[0] : 0;
  return outlet;
}

// It stores two at a time, since a solver loads them so, and would otherwise have to wait for both stores.
void gather(const double* source, std::int64_t stride, std::size_t count, double* target) {
  using Pair [[gnu::vector_size(2 * sizeof(double))]] = double;
  for (; count > 1; count -= 2, source += 2 * stride, target += 2) {
    const Pair pair{source[0], source[stride]};
    std::memcpy(target, &pair, sizeof pair);
  }
  if (count > 0) *target = *source;
}

}  // namespace

struct Callback::Linking {
  Region entry;
  std::vector<Import> imports;
  std::vector<Outlet> outlets;  // By block.
  std::unique_ptr<flow::CompiledFlow> compiled;
  std::uint64_t mode = ops::this_thread.mode;
  bool may_jump = false;
};

Callback::Series::Series(Callback& callback, PyObject* function, std::span<PyObject* const> arguments,
                         std::span<const Dependence> inputs, std::size_t size, std::size_t tangent_count)
    : callback_(callback),
      entry_(*callback.cache_.entry_for(std::ssize(arguments), nullptr)),
      slots_(Frame::first_local + 2),
      inputs_(inputs),
      size_(size),
      tangent_count_(tangent_count) {
  slots_[Frame::first_local] = function;
  slots_.insert(slots_.end(), arguments.begin(), arguments.end());
  ++callback.series_count_;
  enter_any();
}

const Dependence* Callback::Series::input_for(PyObject* object) const {
  const std::span arrays = std::span(slots_).last(inputs_.size());
  const auto found = std::ranges::find(arrays, object);
  return found != arrays.end() ? &inputs_[found - arrays.begin()] : nullptr;
}

bool Callback::Series::enter(std::shared_ptr<const Linking> linking) {
  linking_ = nullptr;
  if (!linking->entry.suits_thread() || linking->mode != ops::this_thread.mode) return false;
  RegisterFile file(linking->entry, slots_);
  if (file.check_guards() < linking->entry.prelude.size()) return false;
  const flow::CompiledFlow& compiled = *linking->compiled;
  workspace_ = memory_.reserve(compiled.workspace_bytes());
  imported_.clear();
  std::span<const flow::Variable> variables = compiled.flow().entry;
  for (const Import& import : linking->imports) {
    PyObject* object = file.registers[import.source.index];
    if (import.variable.kind != Term::Kind::Array) {
      const std::optional<flow::Bits> bits = unbox_untracked(object);
      if (!bits) return false;
      compiled.set(workspace_, std::get<flow::ScalarId>(variables[0]), *bits);
      variables = variables.subspan(1);
      continue;
    }
    const std::optional<Tensor> tensor = array_in(object);
    if (!tensor || tensor->handle().weak != import.variable.weak) return false;
    const bool is_followed = numpy::is_wrapped(*tensor);
    if (is_followed != import.variable.tracked || (is_followed && input_for(object) == nullptr)) return false;
    std::size_t next = imported_.size();
    if (is_followed) {
      autograd::take_apart(*tensor, autograd::upper_transforms(), imported_);
    } else {
      imported_.push_back(*tensor);
    }
    for (; next < imported_.size(); ++next, variables = variables.subspan(1)) {
      const Tensor& part = imported_[next];
      const auto id = std::get<flow::ArrayId>(variables[0]);
      const flow::Array& array = compiled.flow()[id];
      if (part.dtype() != array.dtype || !flow::has_layout(part, array.shape, array.strides)) return false;
      compiled.set(workspace_, id, ops::address_of(part));
    }
  }
  may_jump_ = may_jump_ || linking->may_jump;
  linking_ = std::move(linking);
  return true;
}

bool Callback::Series::enter_any() {
  const std::vector linkings = callback_.linkings_;  // A guard may let another thread change them.
  return std::ranges::any_of(linkings, [&](const auto& linking) { return enter(linking); });
}

std::shared_ptr<const Callback::Linking> Callback::Series::link_anew() {
  const CollectorPause pause;
  const RegionsAt regions_at = [&](const Frames& frames) { return regions_of_callback(callback_.cache_.find(frames)); };
  Linked linked = link(entry_.frames, slots_, regions_at, LinkFor::Lengths);
  if (linked.flow.blocks.empty() || linked.has_effects || linked.invokes > 0 || !linked.logs.empty()) return nullptr;

  auto linking = std::make_shared<Linking>(Linking{std::move(linked.entry), std::move(linked.imports)});
  linking->outlets.resize(linked.flow.blocks.size());
  for (const auto& [exit, departure] : linked.departures) {
    const Outlet& outlet = linking->outlets[flow::number_of(exit)] =
        outlet_of(linked, exit, static_cast<std::int64_t>(size_));
    flow::Exit end;
    for (const flow::ArrayId array : {outlet.value, outlet.tangents}) {
      if (array != flow::ArrayId::None) end.variables.emplace_back(array);
    }
    linked.flow[exit].end = std::move(end);
  }
  if (tangent_count_ == 0) {
    std::vector<std::pair<flow::Variable, Dependence>> inputs;
    for (std::size_t i = 0; i < linking->imports.size(); ++i) {
      if (const Dependence* input = input_for(linked.imported[i]))
        inputs.emplace_back(linking->imports[i].variable.variable(), *input);
    }
    linking->may_jump = may_have_moving_jump(linked.flow, inputs);
  }
  linking->compiled = std::make_unique<flow::CompiledFlow>(std::move(linked.flow), flow::CompiledFlow::Options{});
  const flow::CompiledFlow& compiled = *linking->compiled;
  const auto is_written = [&](flow::Variable variable) {
    return std::holds_alternative<flow::ArrayId>(variable) && compiled.writes(std::get<flow::ArrayId>(variable));
  };
  if (std::ranges::any_of(compiled.flow().entry, is_written) ||
      flow::may_copy_across(compiled.flow(), compiled.sources()))
    return nullptr;
  return linking;
}

bool Callback::Series::extend_and_call(double* result) {
  if (callback_.links_ >= free_links + callback_.series_count_ / series_per_further_link) return false;
  const FloatFlags flags = FloatState().flags();
  const std::shared_ptr<const Linking> outdated = linking_;
  if (!record_pure_call(callback_.cache_, entry_, slots_)) return false;
  const std::shared_ptr<const Linking> linking = link_anew();
  const bool is_entered = linking != nullptr && enter(linking);
  if (is_entered) {
    std::erase(callback_.linkings_, outdated);
    if (callback_.linkings_.size() == most_linkings) callback_.linkings_.pop_back();
    callback_.linkings_.insert(callback_.linkings_.begin(), linking);
  }
  FloatState().set_flags(flags);
  last_clock_ = Clock::now();
  const bool has_result = is_entered && try_call(result);
  callback_.links_ += has_result ? 1 : links_per_failure;
  return has_result;
}

// A call so long gains nothing from a native caller.
bool Callback::Series::has_time() noexcept { return Clock::now() - last_clock_ < 200ms; }

// Reads the clock about every 100 microseconds, and lets signal handlers and other threads run every 5 milliseconds.
void Callback::Series::take_turns() {
  static PyObject* const do_nothing = helper("do_nothing");
  constexpr int most_calls_between_clocks = 1024;
  const Clock::time_point now = Clock::now();
  const bool was_quick = now - std::exchange(last_clock_, now) < 50us;
  calls_to_clock_ = calls_between_clocks_ =
      was_quick ? std::min(4 * calls_between_clocks_, most_calls_between_clocks) : (calls_between_clocks_ + 1) / 2;
  if (now - last_turn_ < 5ms) return;
  const FloatFlags flags = FloatState().flags();
  invoke(do_nothing);
  enter_any();
  FloatState().set_flags(flags);
  last_turn_ = last_clock_ = Clock::now();
}

bool Callback::Series::try_call(double* result) {
  if (--calls_to_clock_ < 0) take_turns();
  if (linking_ == nullptr) return false;
  const flow::CompiledFlow& compiled = *linking_->compiled;
  const Outlet& outlet = linking_->outlets[flow::number_of(compiled.run(workspace_, this))];
  if (outlet.value == flow::ArrayId::None) return false;
  const auto first_of = [&](flow::ArrayId array) {
    return reinterpret_cast<const double*>(compiled.place(workspace_, array).first);
  };
  gather(first_of(outlet.value), outlet.stride, size_, result);
  if (outlet.tangents == flow::ArrayId::None) {
    std::fill_n(result + size_, tangent_count_ * size_, 0);
    return true;
  }
  const double* tangent = first_of(outlet.tangents);
  if (outlet.tangent_stride == outlet.stride * static_cast<std::int64_t>(size_)) {
    gather(tangent, outlet.stride, tangent_count_ * size_, result + size_);
    return true;
  }
  for (std::size_t k = 1; k <= tangent_count_; ++k, tangent += outlet.tangent_stride)
    gather(tangent, outlet.stride, size_, result + k * size_);
  return true;
}

}  // namespace rp::capture
