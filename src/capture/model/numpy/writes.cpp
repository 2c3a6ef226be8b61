#include "capture/model/numpy/writes.h"

#include <algorithm>

#include "autograd/wrapping.h"
#include "bridge/readings.h"
#include "capture/model/numpy/overlap.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/parts.h"
#include "core/fail.h"
#include "tensor/recorder.h"

namespace rp::capture::numpy {
namespace {

bool gains_parts(const Operand& target, const Arguments& arguments) {
  const std::vector<ops::Transform*> transforms = autograd::upper_transforms();
  if (transforms.empty()) return false;
  const autograd::Wrapping held = autograd::outline_of(target.tensor, transforms);
  return std::ranges::any_of(arguments.operands, [&](const Operand& source) {
    return !held.can_hold(autograd::outline_of(source.tensor, transforms));
  });
}

}  // namespace

void refuse_lost_write(Model& model, Call& call, const Entry& entry) {
  if (!is_written(entry.roles[0])) return;
  if (call.positional() < 2 || !is_array(model.argument(call, 0))) return;
  PyObject* value = model.argument(call, call.positional() - 1);
  try {
    if (!is_following() && bridge::is_tensor(value) && entry.copies) bridge::require_storable(bridge::tensor_of(value));
    if (is_part(model.argument(call, 0))) {
      fail<ValueError>("the real and imaginary parts of a complex array are read-only while a transform follows it. ",
                       "Write to the array itself, as in `z[i] = x + 1j * z[i].imag`");
    }
  } catch (...) {
    bridge::set_python_error();
    model.recorder.spoil(Refused::OperationRaised);
    throw PythonError{};
  }
}

void require_engine_can_write(Model& model, const Arguments& arguments, const Operand& target, bool is_in_order) {
  const auto overlaps = [&](const Operand& source) {
    return !source.is_written() && is_array(source.object) && root_of(source.object) == root_of(target.object);
  };
  if (!is_in_order && std::ranges::any_of(arguments.operands, overlaps)) leave_overlapping_write();

  // Arrays with other roots may show the same memory, and their shadows would not learn of the write.
  if (is_following() && exporter_of(target.object) != nullptr) throw Declined{};
  if (model.ledger.is_dry_run) return;

  // A replay is one node on a tape from outside, and such a node cannot change an array. A flow can.
  const bool is_from_outside = ops::memory_of(target.tensor).tag.recording != ops::recording_id();
  if (is_from_outside) model.ledger.before_change(target.object);
  if (is_from_outside && !model.ledger.in_transform &&
      std::ranges::any_of(arguments.operands, is_wrapped, &Operand::tensor)) {
    if (!model.recorder.in_loop) throw Interruption{Reason::FollowedWrite, {}};
    model.recorder.note_followed_write();
  }
  if (is_from_outside && !model.ledger.in_transform && gains_parts(target, arguments)) {
    throw Interruption{Reason::OutsideState, "the first write to an array that jvp or vmap follows"};
  }
  if (has_earlier_parts(target.object)) {
    throw Interruption{Reason::OutsideState, "a write to a complex array whose parts are in use"};
  }
}

}  // namespace rp::capture::numpy
