#include "graph/passes/logged_numbers.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/bit_set.h"

namespace rp::flow {
namespace {

class NumberGatherer {
 public:
  NumberGatherer(Flow& flow, const std::vector<bool>& chosen, std::int64_t capacity)
      : flow_(flow),
        chosen_(chosen),
        numbers_(new_array({DType::Float64, {capacity}, {1}})),
        count_(new_array({DType::Int64})),
        reached_(flow.blocks.size()),
        tests_(flow.blocks.size()) {}

  void run() {
    std::int64_t room = flow_[numbers_].shape[0];  // No Log runs twice between two Polls.
    for (std::size_t block = 0; block < flow_.blocks.size(); ++block) {
      const auto& code = flow_.blocks[block].instructions;
      const auto logs = std::ranges::count_if(code, [&](const Instruction& each) { return is_chosen(each); });
      if (logs > 0) find_polls_after(flow_.blocks[block]);
      room -= logs;
    }
    for (std::size_t block = 0; block < flow_.blocks.size(); ++block) {
      std::vector<Instruction>& code = flow_.blocks[block].instructions;
      for (Instruction& instruction : std::exchange(code, {})) {
        if (is_chosen(instruction)) store(std::get<Log>(instruction.operation), code);
        code.push_back(std::move(instruction));
        if (tests_.contains(block) && is_poll(code.back())) require_count_within(room, code);
      }
    }
    flow_.entry.insert(flow_.entry.end(), {numbers_, count_});
  }

 private:
  static bool is_poll(const Instruction& instruction) { return std::holds_alternative<Poll>(instruction.operation); }
  bool is_chosen(const Instruction& instruction) const {
    const auto* log = std::get_if<Log>(&instruction.operation);
    return log != nullptr && chosen_[log->log];
  }

  // Only the first on each path has to test the count, so an inner loop that logs nothing stays as it is.
  void find_polls_after(const Block& start) {
    for (std::vector<const Block*> pending{&start}; !pending.empty();) {
      const Block& block = *pending.back();
      pending.pop_back();
      const auto reach = [&](BlockId next) {
        const auto position = static_cast<std::size_t>(next);
        if (next == BlockId::None || reached_.contains(position)) return;
        reached_.insert(position);
        std::ranges::any_of(flow_[next].instructions, is_poll) ? tests_.insert(position)
                                                               : pending.push_back(&flow_[next]);
      };
      for (const Instruction& instruction : block.instructions) reach(instruction.fails_to);
      if (const auto* jump = std::get_if<Jump>(&block.end)) reach(jump->target);
    }
  }

  void store(Log& log, std::vector<Instruction>& code) {
    const ScalarId place = new_scalar({});
    const ScalarId next = new_scalar({});
    const ArrayId element = new_array({DType::Float64});
    code.push_back({Load{place, count_}});
    code.push_back({Select{element, numbers_, {{Select::Subscript::Kind::Index, place}}}});
    code.push_back({assignment(DType::Float64, log.row[0], element)});
    code.push_back({Compute{Kernel::Add, false, next, {place, constant(1), ScalarId::None}}});
    code.push_back({assignment(DType::Int64, next, count_)});
    log.row = {place};
  }

  void require_count_within(std::int64_t room, std::vector<Instruction>& code) {
    const BlockId pause = code.back().fails_to;
    const ScalarId count = new_scalar({});
    const ScalarId fits = new_scalar({DType::Bool});
    code.push_back({Load{count, count_}});
    code.push_back({Compute{Kernel::LessEqual, false, fits, {count, constant(room), ScalarId::None}}});
    code.push_back({Check{fits}, pause});
  }

  static Run assignment(DType dtype, Variable from, ArrayId to) {
    graph::Graph graph{{{graph::Role::Input, dtype}, {graph::Role::Input, dtype}}, {{Kernel::Copy, {{0}}, {1}}}};
    return {.graph = std::move(graph), .bindings = {{0, from}, {1, to}}};
  }

  ScalarId constant(std::int64_t value) {
    Scalar scalar{.is_constant = true};
    std::memcpy(scalar.value.data(), &value, sizeof value);
    return new_scalar(scalar);
  }
  ScalarId new_scalar(const Scalar& scalar) {
    flow_.scalars.push_back(scalar);
    return static_cast<ScalarId>(flow_.scalars.size() - 1);
  }
  ArrayId new_array(Array array) {
    flow_.arrays.push_back(std::move(array));
    return static_cast<ArrayId>(flow_.arrays.size() - 1);
  }

  Flow& flow_;
  const std::vector<bool>& chosen_;
  const ArrayId numbers_;
  const ArrayId count_;
  BitSet reached_;  // These two are by block.
  BitSet tests_;
};

}  // namespace

void gather_logged_numbers(Flow& flow, const std::vector<bool>& chosen, std::int64_t capacity) {
  NumberGatherer(flow, chosen, capacity).run();
}

}  // namespace rp::flow
