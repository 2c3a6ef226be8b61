#include "bridge/readings.h"

#include <opcode.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "bridge/call.h"
#include "bridge/ndarray.h"
#include "core/fail.h"
#include "ops/rules.h"
#include "ops/storage.h"
#include "reprise/elementwise.h"
#include "reprise/scopes.h"

namespace rp::bridge {
namespace {

// The first one under a derivative.
struct Reading {
  std::shared_ptr<ops::Level> level;
  std::uint64_t clock;
  std::uint64_t traced_writes;
  std::string place;
};
thread_local std::vector<Reading> readings;

bool loses_derivative(const ops::Level& level) {
  return level.differentiates() && level.kind != ops::Level::Kind::Leaves && level.is_open() &&
         !ops::is_hidden(level) && level.order >= ops::this_thread.quiet_below && !Onlooker::is_present();
}

// A time that is later than the birth of every tensor so far.
std::uint64_t tick() {
  const NoGrad moment;
  return ops::this_thread.clock;
}

Ref code_of(PyFrameObject* frame) { return Ref::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame))); }

std::string current_place() {
  PyFrameObject* frame = PyEval_GetFrame();
  if (frame == nullptr) return {};
  return concat_text(", under ", text_of(attribute(code_of(frame), "co_filename")), ":", PyFrame_GetLineNumber(frame));
}

bool is_storing_an_item() {
  PyFrameObject* frame = PyEval_GetFrame();
  const int offset = frame != nullptr ? PyFrame_GetLasti(frame) : -1;
  if (offset < 0) return false;
  const Ref bytecode = attribute(code_of(frame), "co_code");
  return static_cast<unsigned char>(PyBytes_AS_STRING(bytecode.get())[offset]) == STORE_SUBSCR;
}

// What a branch returns outside a function's domain: zero, an infinity or NaN.
bool is_placeholder(const Tensor& output) {
  return !output.is_batched() && !ops::holds_anywhere(isfinite(output) & (output != 0));
}

}  // namespace

void note_reading(const Tensor& tensor) {
  for (const ops::Trace* trace = ops::trace_of(tensor); trace != nullptr; trace = trace->inner->trace.get()) {
    ops::Level* level = trace->level;
    const auto is_known = [&](const Reading& reading) { return reading.level.get() == level; };
    if (!loses_derivative(*level) || std::ranges::any_of(readings, is_known)) continue;
    std::erase_if(readings, [](const Reading& reading) { return !reading.level->is_open(); });
    level->retain();
    readings.push_back(
        {{level, [](ops::Level* held) { held->release(); }}, tick(), ops::this_thread.traced_writes, current_place()});
  }
}

void note_conversion(const Tensor& tensor) {
  if (tensor.is_transformed() && is_storing_an_item()) require_storable(tensor);
  note_reading(tensor);
}

void require_storable(const Tensor& tensor) {
  for (const ops::Trace* trace = ops::trace_of(tensor); trace != nullptr; trace = trace->inner->trace.get()) {
    if (!loses_derivative(*trace->level)) continue;
    fail<TypeError>("an ndarray cannot keep the derivative of a tensor that is written into it. Write into a tensor, ",
                    "such as rp.zeros gives, or call rp.stop_gradient first");
  }
}

void judge_readings(const Tensors& outputs) {
  const ops::Level* level = ops::this_thread.innermost;
  const auto found = std::ranges::find(readings, level, [](const Reading& reading) { return reading.level.get(); });
  if (found == readings.end()) return;
  const Reading reading = std::move(*found);
  readings.erase(found);
  const auto is_tracked = [&](const Tensor& output) { return ops::trace_at(output, *level) != nullptr; };
  const auto was_complete = [&](const Tensor& output) {
    return is_tracked(output) && output.handle().storage->birth < reading.clock &&
           ops::this_thread.traced_writes == reading.traced_writes;
  };
  if (std::ranges::all_of(outputs, was_complete)) return;
  const std::string cause = "a tensor that is being differentiated became a Python number" + reading.place;
  const char* way_out =
      "Use reprise's functions on the tensor or, for a log or a constant, read rp.stop_gradient of it";
  if (std::ranges::none_of(outputs, is_tracked) && !std::ranges::all_of(outputs, is_placeholder)) {
    fail<TypeError>(cause, ", and the result has no derivative. ", way_out);
  }
  check(PyErr_WarnEx(PyExc_RuntimeWarning, (cause + ", and no gradient passes through that. " + way_out).c_str(), 1));
}

double to_setting(const Tensor& tensor) {
  if (tensor.requires_grad() && is_grad_enabled()) {
    fail<TypeError>("there is no derivative by a setting, such as an order or a correction. Write the formula out, or ",
                    "call rp.stop_gradient on the setting");
  }
  return tensor.item<double>();
}

}  // namespace rp::bridge
