#include "program/joining.h"

#include <algorithm>
#include <utility>

#include "program/checks.h"

namespace rp::program {
namespace {

// What one extent of an output is in a case.
struct Sighting {
  std::span<const std::int64_t> lengths;
  std::int64_t extent;
  bool varies;
};

int axis_of(std::span<const Sighting> sightings, int axis_count) {
  const auto always = [&](const auto& test) {
    return std::ranges::all_of(sightings, [&](const Sighting& x) { return !x.varies && test(x); });
  };
  if (always([&](const Sighting& x) { return x.extent == sightings[0].extent; })) return Port::fixed;
  for (int axis = 0; axis < axis_count; ++axis) {
    if (always([&](const Sighting& x) { return !x.lengths.empty() && x.extent == x.lengths[axis]; })) return axis;
  }
  return Port::computed;
}

void shape_output(Source& source, std::size_t output) {
  Port& port = source.outputs[output];
  port.axes.clear();
  for (int extent = 0; extent < port.shape.size(); ++extent) {
    std::vector<Sighting> sightings;
    std::int64_t most = 0;
    for (const Case& recording : source.cases) {
      each_result(recording, [&](const std::vector<flow::Variable>& variables) {
        const flow::Array& array = recording.flow[std::get<flow::ArrayId>(variables[output])];
        sightings.push_back({recording.lengths, array.shape[extent], array.varies(extent)});
        const std::int64_t rows = extent == 0 && source.row_axis >= 0 ? recording.lengths[source.row_axis] : 0;
        most =
            std::max(most, rows > 0 ? array.shape[0] / rows * source.axes[source.row_axis].most : array.shape[extent]);
      });
    }
    const int axis = port.axes.emplace_back(axis_of(sightings, static_cast<int>(source.axes.size())));
    if (!sightings.empty()) port.shape[extent] = axis >= 0 ? source.axes[axis].most : most;
  }
  if (std::ranges::count(port.axes, Port::fixed) == port.shape.size()) port.axes.clear();
}

}  // namespace

void join(Source& source, Source other) {
  const auto is_alike = [](const Port& a, const Port& b) {
    return a.dtype == b.dtype && a.shape.size() == b.shape.size();
  };
  require(source.updated == other.updated, "it writes to other inputs");
  require(source.result == other.result && std::ranges::equal(source.outputs, other.outputs, is_alike),
          "its result has another tree, dtype or number of axes");
  std::vector<std::int32_t> positions;
  for (std::vector<std::byte>& constant : other.constants) {
    const auto same = std::ranges::find(source.constants, constant);
    positions.push_back(static_cast<std::int32_t>(same - source.constants.begin()));
    if (same == source.constants.end()) source.constants.push_back(std::move(constant));
  }
  for (Case& recording : other.cases) {
    for (std::int32_t& constant : recording.constants) constant = positions[constant];
    const auto place = std::ranges::lower_bound(source.cases, recording.lengths, {}, &Case::lengths);
    source.cases.insert(place, std::move(recording));
  }
}

void shape_outputs(Source& source) {
  for (std::size_t output = 0; output < source.outputs.size() - source.updated.size(); ++output)
    shape_output(source, output);
}

}  // namespace rp::program
