#include "program/compiled_case.h"

#include <algorithm>
#include <cstring>
#include <exception>

#include "core/workspace.h"
#include "program/checks.h"

namespace rp::program {
namespace {

flow::Flow with_extent_checks(flow::Flow flow) {
  add_extent_checks(flow);
  return flow;
}

// The sources that an output may view. One output could overwrite such an input before the next was read from it.
BitSet returned_sources(const flow::CompiledFlow& compiled) {
  BitSet returned(compiled.sources().all.size());
  for (const flow::Block& block : compiled.flow().blocks) {
    const auto* exit = std::get_if<flow::Exit>(&block.end);
    for (std::size_t i = 1; exit != nullptr && i < exit->variables.size(); ++i) {
      const auto* array = std::get_if<flow::ArrayId>(&exit->variables[i]);
      if (array != nullptr) returned.merge(compiled.sources().viewed_by(*array));
    }
  }
  return returned;
}

}  // namespace

std::int64_t in_whole_lines(std::int64_t bytes) { return divide_up(bytes, cache_line) * cache_line; }

void move_bytes(void* target, const void* origin, std::int64_t count) {
  if (count > 0) std::memmove(target, origin, static_cast<std::size_t>(count));
}

std::vector<flow::ArrayId> written_arrays(const flow::Flow& flow) {
  const flow::Sources sources(flow, flow::Control(flow), {});
  std::vector<flow::ArrayId> written;
  for (const flow::Variable& variable : flow.entry) {
    const auto array = std::get<flow::ArrayId>(variable);
    if (sources.written.contains(sources.defined_by[flow::number_of(array)])) written.push_back(array);
  }
  return written;
}

CompiledCase::CompiledCase(const Source& source, const Case& recording)
    : source_(source), case_(recording), compiled_(with_extent_checks(recording.flow), {}) {
  workspace_bytes_ = in_whole_lines(compiled_.workspace_bytes());
  const BitSet returned = returned_sources(compiled_);
  for (const flow::Variable& variable : recording.flow.entry) {
    const auto id = std::get<flow::ArrayId>(variable);
    const flow::Array& array = recording.flow[id];
    const Span span = checked_span(array.shape, array.strides);
    Entry& entry = entries_.emplace_back(Entry{id, -span.begin * item_size(array.dtype)});
    const bool is_input = entries_.size() <= source.inputs.size();
    if (!compiled_.writes(id) && !(is_input && returned.contains(entries_.size() - 1))) continue;
    entry.copy_offset = workspace_bytes_;
    workspace_bytes_ += in_whole_lines(span.size() * item_size(array.dtype));
  }

  failures_.resize(recording.flow.blocks.size());
  for (const Failure& failure : recording.failures)
    failures_[static_cast<std::size_t>(failure.exit)] = failure.message.c_str();
  failures_.push_back("an operation was given values that it cannot take");
}

void CompiledCase::enter(std::byte* workspace, const Call& call) const {
  const std::size_t input_count = call.inputs.size();
  Shape rows{0};  // Only a first extent can vary.
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    const Entry& entry = entries_[i];
    const auto* constant = i < input_count ? nullptr : &source_.constants[case_.constants[i - input_count]];
    const void* given = constant != nullptr ? constant->data() : call.inputs[i];
    auto* memory = static_cast<std::byte*>(const_cast<void*>(given));
    if (entry.copy_offset >= 0) {
      move_bytes(memory = workspace + entry.copy_offset, given,
                 constant != nullptr ? std::ssize(*constant) : bytes_at(source_.inputs[i], call.lengths));
    }
    if (constant == nullptr && !source_.inputs[i].axes.empty()) rows[0] = extent_at(source_.inputs[i], 0, call.lengths);
    compiled_.set(workspace, entry.array, memory + entry.first, rows);
  }
}

const char* CompiledCase::leave(std::byte* workspace, const Call& call, std::span<const flow::Variable> results) const {
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Port& port = source_.outputs[i];
    if (port.axes.empty()) continue;
    const flow::Array& array = case_.flow[std::get<flow::ArrayId>(results[i])];
    Shape& shape = call.shapes[i];
    std::ranges::copy(array.shape, shape.begin());
    if (!array.varies(0)) continue;
    std::memcpy(shape.data(), compiled_.value(workspace, array.extents[0]).data(), sizeof(std::int64_t));
    if (port.axis(0) >= 0 && shape[0] != call.lengths[port.axis(0)]) return "an output does not have its axis's length";
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::int64_t bytes = element_count(call.shapes[i]) * item_size(source_.outputs[i].dtype);
    if (const auto* array = std::get_if<flow::ArrayId>(&results[i])) {
      move_bytes(call.outputs[i], compiled_.place(workspace, *array).first, bytes);
    } else {
      move_bytes(call.outputs[i], compiled_.value(workspace, std::get<flow::ScalarId>(results[i])).data(), bytes);
    }
  }
  return nullptr;
}

const char* CompiledCase::run(std::byte* workspace, const Call& call, flow::Host* host) const noexcept {
  enter(workspace, call);
  flow::BlockId exit{};
  try {
    exit = compiled_.run(workspace, host);
  } catch (const std::exception&) {
    return "there is not enough memory";
  }
  if (const char* failure = failures_[static_cast<std::size_t>(exit)]) return failure;
  return leave(workspace, call, std::get<flow::Exit>(case_.flow[exit].end).variables);
}

}  // namespace rp::program
