// Runs one step of each kind.
#include "schedule/steps.h"

#include <array>
#include <cstring>
#include <utility>

#include "core/float_state.h"
#include "cpu/families.h"
#include "cpu/matmul/bands.h"
#include "cpu/run.h"
#include "reprise/error.h"

namespace rp::schedule {
namespace {

// Compares from `axis` in, and advances `expected`.
bool holds(const PlacedArray& value, int axis, const std::byte* data, const std::byte*& expected) {
  const std::int64_t item = item_size(value.dtype);
  const bool is_line = axis + 1 == value.shape.size() && value.strides[axis] == 1;
  if (is_line || axis == value.shape.size()) {
    const std::int64_t bytes = is_line ? value.shape[axis] * item : item;
    return bytes == 0 || std::memcmp(data, std::exchange(expected, expected + bytes), bytes) == 0;
  }
  for (std::int64_t index = 0; index < value.shape[axis]; ++index) {
    if (!holds(value, axis + 1, data + index * value.strides[axis] * item, expected)) return false;
  }
  return true;
}

bool run_kernel(const KernelStep& step, cpu::Bases bases) {
  std::array<cpu::Array, 8> few;
  std::vector<cpu::Array> many(step.inputs.size() > few.size() ? step.inputs.size() : 0);
  const std::span inputs(many.empty() ? few.data() : many.data(), step.inputs.size());
  for (std::size_t input = 0; input < inputs.size(); ++input) inputs[input] = step.inputs[input].resolve(bases);
  try {
    cpu::run(step.kernel, inputs, step.output.resolve(bases));
  } catch (const Error&) {
    return false;
  }
  return true;
}

void run_two_way(const TwoWayStep& step, cpu::Bases bases, std::byte* scratch) {
  const auto run_band = [&](std::int64_t row) {
    if (step.between) cpu::run_one_task(*step.between, bases, scratch, row / cpu::max_band_rows);
  };
  const auto then = [](const void* context, std::int64_t row) { (*static_cast<decltype(&run_band)>(context))(row); };
  const cpu::BandWork work{step.column.resolve(bases), step.results.resolve(bases), step.between ? +then : nullptr,
                           &run_band};
  const std::array arrays{step.by_row.inputs[0].resolve(bases), step.by_row.inputs[1].resolve(bases),
                          step.by_row.output.resolve(bases)};
  const bool is_row = arrays[2].shape[0] == 1;
  const cpu::Array& matrix = arrays[is_row ? 1 : 0];
  const int down = is_row ? 0 : 1;
  cpu::multiply_by_bands({1,
                          matrix.shape[1 - down],
                          matrix.shape[down],
                          {arrays[down].data, 0, 1},
                          {matrix.data, matrix.strides[down], 1},
                          {arrays[2].data, 0, 1}},
                         matrix.dtype, &work);
  if (step.by_row.kernel != Kernel::Matmul)
    cpu::run_strong_matmul(step.by_row.kernel, arrays[0], arrays[1], arrays[2], true);
}

}  // namespace

bool run_step(const Step& step, cpu::Bases bases, std::byte* scratch) {
  if (const auto* program = std::get_if<cpu::TileProgram>(&step)) {
    cpu::run(*program, bases, scratch);
    return true;
  }
  if (const auto* call = std::get_if<KernelStep>(&step)) return run_kernel(*call, bases);
  if (const auto* both = std::get_if<TwoWayStep>(&step)) {
    run_two_way(*both, bases, scratch);
    return true;
  }
  const auto& check = std::get<CheckStep>(step);
  const std::byte* expected = check.expected.resolve(bases);
  return holds(check.value, 0, check.value.start.resolve(bases), expected);
}

bool run_step(const Step& step, cpu::Bases bases, std::byte* scratch, std::uint8_t*& flags) {
  if (const auto* program = std::get_if<cpu::TileProgram>(&step)) {
    cpu::run(*program, bases, scratch, std::exchange(flags, flags + program->instructions.size()));
    return true;
  }
  const bool succeeded = run_step(step, bases, scratch);
  *flags++ = static_cast<std::uint8_t>(take_float_flags());
  return succeeded;
}

}  // namespace rp::schedule
