// Interprets from where a stack stands until a region has to end, and records that region.
#pragma once

#include <functional>
#include <optional>

#include "capture/frames/stack.h"
#include "capture/jit/meter.h"
#include "capture/record/recorder.h"

namespace rp::capture {

// Whether a recording with these warnings is to become a region. If it is empty, any is.
using Keeping = std::function<bool(const numpy::Heard&)>;

struct RecordingTerms {
  bool follows_step = false;    // The instruction before ran for real.
  bool forbids_breaks = false;  // So a break will raise, and close the transforms that are open.
  Keeping keeps;
  Meter* meter = nullptr;
  std::optional<std::int64_t> allowance;  // For the meter.
};

struct Recorded : RegionRecorder::Outcome {
  std::optional<Interruption> interruption;  // Nothing if no frame is left.
  Location start;
  numpy::Heard heard;
  std::optional<Location> widening;
};

Recorded record_region(Stack& stack, Profile& profile, const RecordingTerms& terms);

}  // namespace rp::capture
