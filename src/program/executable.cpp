#include "program/executable.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <exception>
#include <map>
#include <memory>
#include <utility>

#include "cpu/loops/walk.h"
#include "io/tree_records.h"
#include "program/checks.h"
#include "reprise/elementwise.h"
#include "reprise/indexing.h"

namespace rp::program {
namespace {

constexpr const char* unrecorded = "it has no recording for these lengths";

Source checked(Source source) {
  check_source(source);
  return source;
}

// As in "(batch, 3)".
std::string shape_text(const Port& port, std::span<const Axis> axes) {
  std::string text = "(";
  for (int extent = 0; extent < port.shape.size(); ++extent) {
    text += extent > 0 ? ", " : "";
    text += port.axis(extent) >= 0 ? axes[port.axis(extent)].name : std::to_string(port.shape[extent]);
  }
  return text + (port.shape.size() == 1 ? ",)" : ")");
}

class Pauser final : public flow::Host {
 public:
  explicit Pauser(const std::function<void()>& pause) : pause_(pause) {}

  bool has_time() noexcept override {
    try {
      if (pause_) pause_();
    } catch (...) {
      interruption = std::current_exception();
    }
    return interruption == nullptr;
  }

  std::exception_ptr interruption;

 private:
  const std::function<void()>& pause_;
};

// A number takes the port's dtype, as it would beside such an array.
void require_fit(const Source& source, const Port& port, const Tensor& input) {
  const std::string& name = source.name;
  if (input.is_transformed() || input.requires_grad()) {
    fail<TypeError>(name, " is a program, which no transform can see into. Export the transformed function instead");
  }
  const auto rank_of = [](DType dtype) { return is_integer(dtype) ? DTypeKind::Signed : info(dtype).kind; };
  if (input.handle().weak ? rank_of(input.dtype()) > rank_of(port.dtype) : input.dtype() != port.dtype) {
    fail<TypeError>(name, ": the input '", port.path, "' must hold ", port.dtype, ", not ", input.dtype());
  }
  bool has_shape = input.ndim() == port.shape.size();
  for (int extent = 0; has_shape && extent < input.ndim(); ++extent)
    has_shape = port.axis(extent) >= 0 || input.shape()[extent] == port.shape[extent];
  if (!has_shape) {
    fail<ValueError>(name, ": the input '", port.path, "' must have shape ", shape_text(port, source.axes), ", not ",
                     input.shape());
  }
  if (is_integer(port.dtype) && input.dtype() != port.dtype &&
      not_equal(astype(astype(input, port.dtype), DType::Float64), astype(input, DType::Float64)).item<bool>()) {
    fail<OverflowError>(name, ": the input '", port.path, "' does not fit ", port.dtype);
  }
}

}  // namespace

Executable::Executable(Source given) : source(checked(std::move(given))) {
  for (const Case& recording : source.cases)
    addresses_offset_ = std::max(addresses_offset_, cases_.emplace_back(source, recording).workspace_bytes());
  scratch_offset_ = addresses_offset_;
  if (source.row_axis >= 0) {
    scratch_offset_ +=
        in_whole_lines((std::ssize(source.inputs) + std::ssize(source.outputs)) * std::int64_t{sizeof(void*)});
    for (const Port& port : source.outputs)
      joined_offsets_.push_back(std::exchange(scratch_offset_, scratch_offset_ + in_whole_lines(port.bytes())));
  }
  require(scratch_offset_ <= max_bytes, "its workspace takes more than ", max_bytes >> 30, " GiB");

  std::map<std::string, Tensor> positions;
  for (std::size_t i = 0; i < source.outputs.size() - source.updated.size(); ++i)
    positions.emplace(source.outputs[i].path, i);
  try {
    result_ = tree_from_records(source.result, std::move(positions));
  } catch (const ValueError& error) {
    fail<ValueError>("its result's tree is malformed: ", error.what());
  }
}

std::byte* Executable::prepare(Workspace& workspace) const {
  const std::int64_t bytes = scratch_offset_ + kernel_scratch_bytes;
  return static_cast<std::byte*>(std::memset(workspace.reserve(bytes), 0, static_cast<std::size_t>(bytes)));
}

std::vector<Shape> Executable::greatest_shapes() const {
  std::vector<Shape> shapes;
  for (const Port& port : source.outputs) shapes.push_back(port.shape);
  return shapes;
}

const CompiledCase* Executable::case_for(std::span<const std::int64_t> lengths) const {
  const auto found = std::ranges::partition_point(
      source.cases, [&](const Case& each) { return std::ranges::lexicographical_compare(each.lengths, lengths); });
  if (found != source.cases.end() && std::ranges::equal(found->lengths, lengths))
    return &cases_[static_cast<std::size_t>(found - source.cases.begin())];
  return source.cases[0].lengths.empty() ? &cases_.front() : nullptr;
}

const char* Executable::run(std::byte* workspace, const Call& call, flow::Host* host) const noexcept {
  if (call.lengths.size() != source.axes.size()) return "the number of lengths is wrong: give one for each axis";
  if (call.inputs.size() != source.inputs.size()) return "the number of inputs is wrong";
  if (call.outputs.size() != source.outputs.size()) return "the number of outputs is wrong";
  for (std::size_t i = 0; i < call.lengths.size(); ++i) {
    if (call.lengths[i] < source.axes[i].least || call.lengths[i] > source.axes[i].most)
      return "a length is outside the range of its axis";
  }
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    if (call.outputs[i] == nullptr && bytes_at(source.outputs[i], call.lengths) > 0) return "an output is null";
  }
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.inputs[i] == nullptr && bytes_at(source.inputs[i], call.lengths) > 0) return "an input is null";
  }
  const SingleThreaded single_threaded(workspace + scratch_offset_);
  if (const CompiledCase* whole = case_for(call.lengths)) return whole->run(workspace, call, host);
  return source.row_axis >= 0 && call.lengths[source.row_axis] > 0 ? run_in_pieces(workspace, call, host) : unrecorded;
}

const char* Executable::run_in_pieces(std::byte* workspace, const Call& call, flow::Host* host) const {
  std::array<std::int64_t, max_axes> lengths{};
  std::ranges::copy(call.lengths, lengths.begin());
  const std::span inputs(reinterpret_cast<const void**>(workspace + addresses_offset_), call.inputs.size());
  const std::span outputs(reinterpret_cast<void**>(workspace + addresses_offset_) + inputs.size(), call.outputs.size());
  std::ranges::copy(call.inputs, inputs.begin());
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i] = workspace + joined_offsets_[i];
  const auto filled = [&](std::size_t i) {
    return static_cast<std::byte*>(outputs[i]) - (workspace + joined_offsets_[i]);
  };

  const Call piece{std::span(lengths).first(call.lengths.size()), inputs, outputs, call.shapes};
  std::int64_t& rows = lengths[source.row_axis];
  for (std::int64_t left = rows; left > 0; left -= rows) {
    rows = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(left)));
    while (rows > 0 && case_for(piece.lengths) == nullptr) rows /= 2;
    if (rows == 0) return unrecorded;
    if (const char* failure = case_for(piece.lengths)->run(workspace, piece, host)) return failure;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Port& port = source.inputs[i];
      if (!port.axes.empty() && port.axis(0) == source.row_axis)
        inputs[i] = static_cast<const std::byte*>(inputs[i]) + bytes_at(port, piece.lengths);
    }
    for (std::size_t i = 0; i < outputs.size(); ++i)
      outputs[i] =
          static_cast<std::byte*>(outputs[i]) + element_count(call.shapes[i]) * item_size(source.outputs[i].dtype);
  }

  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Shape& shape = call.shapes[i];
    shape[0] = shape[0] / rows * call.lengths[source.row_axis];
    if (filled(i) != element_count(shape) * item_size(source.outputs[i].dtype)) return "its pieces do not fit together";
  }
  for (std::size_t i = 0; i < outputs.size(); ++i)
    move_bytes(call.outputs[i], workspace + joined_offsets_[i], filled(i));
  return nullptr;
}

std::vector<std::int64_t> Executable::lengths_of(const Tensors& inputs) const {
  std::vector<std::int64_t> lengths(source.axes.size());
  std::vector<const Port*> firsts(source.axes.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = source.inputs[i];
    require_fit(source, port, inputs[i]);
    for (int extent = 0; extent < port.shape.size(); ++extent) {
      const int axis = port.axis(extent);
      if (axis < 0) continue;
      const auto& [name, least, most] = source.axes[axis];
      const std::int64_t length = inputs[i].shape()[extent];
      if (length < least || length > most) {
        fail<ValueError>(source.name, ": the axis '", name, "' takes lengths from ", least, " to ", most, ", but is ",
                         length, " in the input '", port.path, "'");
      }
      if (firsts[axis] != nullptr && length != lengths[axis]) {
        fail<ValueError>(source.name, ": the axis '", name, "' is ", lengths[axis], " in the input '",
                         firsts[axis]->path, "', but ", length, " in '", port.path, "'");
      }
      firsts[axis] = &port;
      lengths[axis] = length;
    }
  }
  return lengths;
}

Tensors Executable::call(const Tensors& inputs, const std::function<void()>& pause) const {
  if (inputs.size() != source.inputs.size()) {
    fail<TypeError>(source.name, " takes ", source.inputs.size(), " inputs, not ", inputs.size());
  }
  const std::vector<std::int64_t> lengths = lengths_of(inputs);
  std::vector<std::unique_ptr<std::byte[]>> staged;
  std::vector<void*> addresses;
  const auto stage = [&](const Port& port) {
    return addresses.emplace_back(staged.emplace_back(new std::byte[bytes_at(port, lengths)]).get());
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i].read_as(stage(source.inputs[i]), source.inputs[i].dtype);
  for (const std::int32_t position : source.updated) {
    if (!inputs[position].writable()) {
      fail<ValueError>(source.name, " writes to the input '", source.inputs[position].path, "', which is read-only");
    }
  }
  std::ranges::for_each(source.outputs, stage);
  const std::span<void* const> outputs = std::span(addresses).subspan(inputs.size());
  std::vector<Shape> shapes = greatest_shapes();

  std::unique_ptr<Workspace> workspace = spares_.take();
  Pauser pauser(pause);
  const char* failure = run(workspace->reserve(0) != nullptr ? workspace->reserve(0) : prepare(*workspace),
                            {lengths, {addresses.data(), inputs.size()}, outputs, shapes}, &pauser);
  spares_.keep(std::move(workspace));
  if (pauser.interruption != nullptr) std::rethrow_exception(pauser.interruption);
  if (failure != nullptr) fail<ProgramError>(source.name, ": ", failure);

  Tensors leaves;
  const std::size_t leaf_count = outputs.size() - source.updated.size();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Tensor output = Tensor::from_bytes(outputs[i], shapes[i], source.outputs[i].dtype);
    if (i < leaf_count) {
      leaves.push_back(std::move(output));
    } else {
      assign(inputs[source.updated[i - leaf_count]], output);
    }
  }
  return leaves;
}

Tree Executable::result_from(const Tensors& leaves) const {
  return tree_map([&](const Tensor& position) { return leaves[position.item<std::int64_t>()]; }, result_);
}

}  // namespace rp::program
