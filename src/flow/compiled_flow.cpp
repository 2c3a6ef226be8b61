#include "flow/compiled_flow.h"

#include <array>
#include <bit>
#include <cstring>
#include <new>
#include <utility>

#include "core/stages.h"
#include "core/thread_pool.h"
#include "flow/adjoint/taping.h"
#include "graph/text.h"
#include "graph/verify.h"

namespace rp::flow {
namespace {

Flow linked(Flow flow) {
  after_stage("link", flow);
  return flow;
}

}  // namespace

CompiledFlow::CompiledFlow(Flow flow, const Options& options)
    : flow_(linked(std::move(flow))),
      control_(flow_),
      sources_(flow_, control_, options.overlaps),
      layout_(flow_, sources_.slot_count),
      is_native_(codegen::can_assemble()) {
  Emitter emitter(is_native_, !options.has_host, layout_.bytes());
  std::unique_ptr<Taping> taping;
  if (!options.tracked.empty()) {
    taping = std::make_unique<Taping>(flow_, sources_, Activity(flow_, control_, sources_, options.tracked), emitter);
  }
  for (const BlockId head : control_.order) {
    if (!options.has_host || !options.shares_loops || taping != nullptr) break;
    std::optional<IndependentLoop> loop = IndependentLoop::at(head, flow_, control_, sources_);
    if (loop && loop->most_work >= min_shared_nanoseconds) shared_loops_.emplace_back(*this, *std::move(loop));
  }
  slots_ = lower(flow_, control_, sources_, layout_, emitter, taping.get(), shared_loops_);
  code_ = emitter.finish();
  if (taping != nullptr) backward_ = taping->backward();
}

CompiledFlow::~CompiledFlow() = default;

void CompiledFlow::set(std::byte* workspace, ScalarId scalar, const Bits& value) const {
  std::memcpy(frame(workspace) + layout_.cell(scalar), value.data(), value.size());
}

void CompiledFlow::set(std::byte* workspace, ArrayId array, std::byte* first, const Shape& shape) const {
  const ArrayCell cell{first, sources_.defined_by[number_of(array)]};
  std::memcpy(frame(workspace) + layout_.cell(array), &cell, sizeof cell);
  state(workspace, cell.slot).start = first;
  for (int axis = 0; const ScalarId extent : flow_[array].extents) {
    if (extent != ScalarId::None)
      std::memcpy(frame(workspace) + layout_.cell(extent), shape.data() + axis, sizeof(std::int64_t));
    ++axis;
  }
}

BlockId CompiledFlow::run(std::byte* workspace, Host* host) const {
  header(workspace).host = host;
  try {
    if (shared_loops_.empty()) return static_cast<BlockId>(code_.run(workspace));
    for (const SharedLoop& loop : shared_loops_) loop.prepare(frame(workspace), *host);
    const auto start = std::chrono::steady_clock::now();
    const auto exit = static_cast<BlockId>(code_.run(workspace));
    for (const SharedLoop& loop : shared_loops_) loop.account(std::chrono::steady_clock::now() - start);
    return exit;
  } catch (const std::bad_alloc&) {
    if (host != nullptr && host->failure != nullptr) std::rethrow_exception(host->failure);
    throw;
  }
}

Bits CompiledFlow::value(std::byte* workspace, ScalarId scalar) const {
  const Scalar& described = flow_[scalar];
  if (described.is_constant) return described.value;
  const std::byte* cell = frame(workspace) + layout_.cell(scalar);
  if (item_size(described.dtype) == sizeof(std::uint64_t)) {  // Whole words stay in registers.
    std::uint64_t word = 0;
    std::memcpy(&word, cell, sizeof word);
    return std::bit_cast<Bits>(std::array<std::uint64_t, 2>{word, 0});
  }
  Bits bits{};
  std::memcpy(bits.data(), cell, static_cast<std::size_t>(item_size(described.dtype)));
  return bits;
}

ArrayCell CompiledFlow::place(std::byte* workspace, ArrayId array) const {
  ArrayCell cell{};
  std::memcpy(&cell, frame(workspace) + layout_.cell(array), sizeof cell);
  return cell;
}

Shape CompiledFlow::shape(std::byte* workspace, ArrayId array) const {
  Shape shape = flow_[array].shape;
  for (int axis = 0; const ScalarId extent : flow_[array].extents) {
    if (extent != ScalarId::None) std::memcpy(&shape[axis], value(workspace, extent).data(), sizeof(std::int64_t));
    ++axis;
  }
  return shape;
}

}  // namespace rp::flow
