// Checks that a program's axes, ports, constants and exits fit its flows.
#include <algorithm>
#include <bit>
#include <set>
#include <string_view>

#include "graph/views.h"
#include "program/checks.h"

namespace rp::program {
namespace {

// UTF-8 without a NUL, so that every language can hold it.
bool is_text(std::string_view text) {
  for (std::size_t at = 0; at < text.size();) {
    const auto lead = static_cast<std::uint8_t>(text[at++]);
    const int length = std::countl_one(lead);
    if (lead == 0 || length == 1 || length > 4) return false;
    std::uint32_t code = lead & (0x7FU >> length);
    for (int i = 1; i < length; ++i, ++at) {
      if (at == text.size() || (text[at] & 0xC0) != 0x80) return false;
      code = code << 6 | (text[at] & 0x3FU);
    }
    constexpr std::uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (code < least[length] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return false;
  }
  return true;
}

void check_axes(const Source& source) {
  require(source.axes.size() <= max_axes, "it has more than ", max_axes, " axes");
  std::set<std::string_view> names;
  for (int position = 0; const Axis& axis : source.axes) {
    require(is_text(axis.name) && names.insert(axis.name).second, "an axis has no name of its own");
    require(axis.least >= 0 && axis.least <= axis.most, "the axis '", axis.name, "' has no lengths");
    const auto has_it = [&](const Port& port) { return std::ranges::count(port.axes, position) > 0; };
    require(std::ranges::any_of(source.inputs, has_it), "no input has the axis '", axis.name, "'");
    ++position;
  }
}

void check_ports(std::span<const Port> ports, std::span<const Axis> axes, bool are_outputs) {
  std::set<std::string_view> paths;
  std::int64_t bytes = 0;
  for (const Port& port : ports) {
    require(is_text(port.path), "a path is not text");
    require(paths.insert(port.path).second, "two ports have the path '", port.path, "'");
    checked_span(port.shape, Strides::filled(port.shape.size(), 0));
    bytes += port.bytes();
    require(bytes <= max_bytes, "its ports take more than ", max_bytes >> 30, " GiB");
    require(port.axes.empty() || std::ssize(port.axes) == port.shape.size(), "'", port.path, "' has the wrong axes");
    for (int extent = 0; const int axis : port.axes) {
      require(axis == Port::fixed || (axis == Port::computed && are_outputs) ||
                  (axis >= 0 && axis < std::ssize(axes) && axes[axis].most == port.shape[extent]),
              "'", port.path, "' has the wrong axes");
      ++extent;
    }
  }
}

void check_lengths(const Source& source) {
  require(!source.cases.empty(), "it has no recording");
  for (const Case* earlier = nullptr; const Case& recording : source.cases) {
    const std::vector<std::int64_t>& lengths = recording.lengths;
    require(lengths.empty() || lengths.size() == source.axes.size(), "a recording does not fit its axes");
    for (std::size_t i = 0; i < lengths.size(); ++i)
      require(lengths[i] >= 0 && lengths[i] <= source.axes[i].most, "a recording does not fit its axes");
    require(earlier == nullptr || earlier->lengths < lengths, "its recordings are out of order");
    earlier = &recording;
  }
}

void check_row_axis(const Source& source) {
  const int rows = source.row_axis;
  if (rows == Port::fixed) return;
  require(rows >= 0 && rows < std::ssize(source.axes) && source.updated.empty(), "it cannot be cut into pieces");
  for (const auto* ports : {&source.inputs, &source.outputs}) {
    for (const Port& port : *ports) {
      const int first = port.shape.empty() ? Port::fixed : port.axis(0);
      require(std::ranges::count(port.axes, rows) == (first == rows ? 1 : 0) &&
                  (ports == &source.inputs || first == rows || first == Port::computed),
              "'", port.path, "' cannot be cut into pieces");
    }
  }
}

const flow::Array& array_of(const flow::Flow& flow, const flow::Variable& variable) {
  require(std::holds_alternative<flow::ArrayId>(variable), "its entry has a scalar");
  return flow[std::get<flow::ArrayId>(variable)];
}

// An output whose first extent varies is held to its port during the run.
bool fits(const Port& port, const Case& recording, const flow::Variable& variable, bool is_input) {
  if (const auto* id = std::get_if<flow::ScalarId>(&variable))
    return recording.flow[*id].dtype == port.dtype && port.shape.empty();
  const flow::Array& array = recording.flow[std::get<flow::ArrayId>(variable)];
  if (array.dtype != port.dtype || array.shape.size() != port.shape.size()) return false;
  for (int extent = 0; extent < port.shape.size(); ++extent) {
    const int axis = port.axis(extent);
    const bool is_open = axis >= 0 && recording.lengths.empty();
    const bool may_vary = extent == 0 && (is_open || axis == Port::computed);
    if (array.varies(extent) ? !may_vary : is_open) return false;
    const std::int64_t room = extent_at(port, extent, recording.lengths);
    const bool may_be_shorter = axis == Port::computed || (is_open && !is_input);
    if (may_be_shorter ? array.shape[extent] > room : array.shape[extent] != room) return false;
  }
  const graph::View view = graph::normalised({0, 0, array.shape, array.strides});
  return element_count(array.shape) == 0 || view == graph::dense_view(0, array.shape);
}

void check_entry(const Source& source, const Case& recording) {
  const flow::Flow& flow = recording.flow;
  require(flow.entry.size() == source.inputs.size() + recording.constants.size(), "its entry does not fit its inputs");
  for (std::size_t i = 0; i < flow.entry.size(); ++i) {
    const flow::Array& array = array_of(flow, flow.entry[i]);
    if (i < source.inputs.size()) {
      const Port& port = source.inputs[i];
      require(fits(port, recording, flow.entry[i], true), "the input '", port.path, "' does not fit its variable");
    } else {
      const std::int32_t constant = recording.constants[i - source.inputs.size()];
      require(constant >= 0 && constant < std::ssize(source.constants), "there is no constant ", constant);
      require(array.extents.empty(), "a constant's extents vary");
      graph::check_elements(source.constants[constant], array.dtype, checked_span(array.shape, array.strides).size());
    }
  }
}

// However a call is cut into pieces, their outputs then have room.
bool keeps_to_its_share(const Source& source, const Case& piece, std::size_t output, const flow::Variable& variable) {
  if (source.row_axis < 0) return true;
  const flow::Array& array = piece.flow[std::get<flow::ArrayId>(variable)];
  const std::int64_t most = std::max<std::int64_t>(source.axes[source.row_axis].most, 1);
  return !piece.lengths.empty() &&
         array.shape[0] <= source.outputs[output].shape[0] / most * piece.lengths[source.row_axis];
}

void check_exits(const Source& source, const Case& recording) {
  std::set<flow::BlockId> failures;
  for (const Failure& failure : recording.failures) {
    require(is_text(failure.message), "a message is not text");
    require(failure.exit != flow::BlockId::None &&
                static_cast<std::size_t>(failure.exit) < recording.flow.blocks.size() &&
                failures.insert(failure.exit).second,
            "a failure has no exit of its own");
    require(!failure.message.empty(), "a failure has no message");
  }
  each_result(recording, [&](const std::vector<flow::Variable>& variables) {
    require(variables.size() == source.outputs.size(), "an exit does not fit its outputs");
    for (std::size_t i = 0; i < source.outputs.size(); ++i) {
      require(fits(source.outputs[i], recording, variables[i], false) &&
                  keeps_to_its_share(source, recording, i, variables[i]),
              "the output '", source.outputs[i].path, "' does not fit its variable");
    }
  });
}

void check_updates(const Source& source) {
  require(source.updated.size() <= source.outputs.size(), "it has more updates than outputs");
  const Port* output = source.outputs.data() + (source.outputs.size() - source.updated.size());
  for (const std::int32_t input : source.updated) {
    require(input >= 0 && input < std::ssize(source.inputs) && source.inputs[input].dtype == output->dtype &&
                source.inputs[input].shape == output->shape && source.inputs[input].axes == output->axes,
            "the output '", output->path, "' does not fit the input that it updates");
    ++output;
  }
}

}  // namespace

void check_source(const Source& source) {
  require(is_text(source.name) && is_text(source.result), "its name or its tree is not text");
  check_ports(source.inputs, source.axes, false);
  check_ports(source.outputs, source.axes, true);
  check_axes(source);
  check_row_axis(source);
  check_lengths(source);
  for (const Case& recording : source.cases) {
    graph::check_flow(recording.flow, graph::Origin::File);
    check_entry(source, recording);
    check_exits(source, recording);
  }
  check_updates(source);
}

}  // namespace rp::program
