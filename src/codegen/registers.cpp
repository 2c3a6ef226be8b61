// Registers that are moved into each other are joined where their lives allow. Then those that are used most often for
// the time that they live get the machine's.
#include "codegen/registers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <queue>
#include <span>
#include <utility>

#include "core/bit_set.h"
#include "core/one_of.h"

namespace rp::codegen {
namespace {

constexpr std::int32_t none = -1;

bool is_call(const Instruction& instruction) { return instruction.op == Op::Call || instruction.op == Op::CallReal; }

// On some machines it does, and then needs a move if its output is elsewhere.
bool overwrites_first_input(const Instruction& instruction) {
  using enum Op;
  return is_one_of(instruction.op, Add, Subtract, Multiply, And, Or, Xor, ShiftLeft, ShiftRight, ShiftRightUnsigned,
                   Index);
}

// A point is the start of a block, or the moment after an instruction.
class Allocator {
 public:
  Allocator(const Routine& routine, const RegisterFile& machine)
      : routine_(routine), machine_(machine), lives_(routine.banks.size()) {}

  Allocation run() {
    number_points();
    find_live_on_entry();
    for (std::size_t block = routine_.blocks.size(); block-- > 0;) trace_lives(block);
    join_moves();
    Allocation allocation{std::vector<std::int32_t>(lives_.size()), std::vector<RegisterMask>(call_outputs_.size()),
                          call_outputs_.empty() ? 0 : machine_.saving_bytes};
    taken_.assign(time_before_.size(), 0);
    for (const std::uint32_t number : in_order_of_choice()) place(number, allocation);
    place_spilled(allocation);
    for (std::size_t number = 0; number < lives_.size(); ++number) {
      allocation.places[number] = allocation.places[leader_of(number)];
    }
    return allocation;
  }

 private:
  // From `first` up to `end`. Those of one register form a rising list.
  struct Range {
    std::int32_t first;
    std::int32_t end;
    std::int32_t next;
  };
  struct Life {
    std::int32_t ranges = none;
    std::int32_t open_end = none;  // While tracing backwards, where the range that has not yet begun ends.
    std::int32_t block = none;     // The last one that assigns it.
    std::int32_t shared = none;    // Its position among those that live from one block to another.
    std::int32_t joined_to = none;
    float uses = 0;
  };
  struct Move {
    float frequency;
    std::size_t to;
    std::size_t from;
  };

  void number_points() {
    double time = 0;
    double call_time = 0;
    const auto add_point = [&](float frequency) {
      time_before_.push_back(std::exchange(time, time + frequency));
      call_time_before_.push_back(call_time);
      calls_before_.push_back(static_cast<std::int32_t>(call_outputs_.size()));
    };
    for (std::int32_t label = 0; const Block& block : routine_.blocks) {
      starts_.push_back(static_cast<std::int32_t>(time_before_.size()));
      add_point(block.frequency);
      for (const Instruction& instruction : block.instructions) {
        add_point(block.frequency);
        note_operands(instruction, label, block.frequency);
        if (!is_call(instruction)) continue;
        call_time += block.frequency;
        call_outputs_.push_back(number_of(instruction.output));
        lives_[number_of(instruction.output)].uses += 2 * block.frequency;  // It does not live across that call.
      }
      ++label;
    }
    add_point(0);
  }

  void note_operands(const Instruction& instruction, std::int32_t block, float frequency) {
    for (const Value input : instruction.inputs) {
      if (!is_register(input)) continue;
      Life& life = lives_[number_of(input)];
      life.uses += frequency;
      if (life.block == block || life.shared != none) continue;
      life.shared = static_cast<std::int32_t>(shared_.size());
      shared_.push_back(number_of(input));
    }
    if (instruction.output == Value::None) return;
    lives_[number_of(instruction.output)].uses += frequency;
    lives_[number_of(instruction.output)].block = block;
    // A fused multiply-add overwrites one of its inputs, so it would need a move if its output were elsewhere.
    const bool fuses = instruction.float_op == FloatOp::MulAdd || instruction.float_op == FloatOp::NegMulAdd;
    if (machine_.overwrites_inputs && overwrites_first_input(instruction) && is_register(instruction.inputs[0]) &&
        lives_[number_of(instruction.inputs[0])].block == block) {
      moves_.push_back({frequency / 2, number_of(instruction.output), number_of(instruction.inputs[0])});
    }
    if (instruction.op != Op::Move && !fuses) return;
    for (const Value input : std::span(instruction.inputs).subspan(fuses && !machine_.overwrites_inputs ? 2 : 0)) {
      if (is_register(input)) moves_.push_back({frequency, number_of(instruction.output), number_of(input)});
    }
  }

  std::int32_t shared_position(Value value) const {
    return is_register(value) ? lives_[number_of(value)].shared : none;
  }

  void find_live_on_entry() {
    BitSet live(shared_.size());
    live_on_entry_.assign(routine_.blocks.size(), live);
    for (bool grew = true; std::exchange(grew, false);) {
      for (std::size_t block = routine_.blocks.size(); block-- > 0;) {
        live.clear();
        const std::vector<Instruction>& code = routine_.blocks[block].instructions;
        for (auto instruction = code.rbegin(); instruction != code.rend(); ++instruction) {
          if (const std::int32_t output = shared_position(instruction->output); output != none) live.erase(output);
          if (instruction->target != Label::None) live.merge(live_at(instruction->target));
          for (const Value input : instruction->inputs) {
            if (const std::int32_t position = shared_position(input); position != none) live.insert(position);
          }
        }
        grew |= live_on_entry_[block].merge(live);
      }
    }
  }

  const BitSet& live_at(Label label) const { return live_on_entry_[static_cast<std::size_t>(label)]; }

  void open(std::size_t number, std::int32_t end) {
    if (lives_[number].open_end == none) lives_[number].open_end = end;
  }

  void close(std::size_t number, std::int32_t first) {
    Life& life = lives_[number];
    const std::int32_t end = std::exchange(life.open_end, none);
    if (life.ranges != none && ranges_[life.ranges].first == end) {
      ranges_[life.ranges].first = first;
    } else {
      ranges_.push_back({first, end, std::exchange(life.ranges, static_cast<std::int32_t>(ranges_.size()))});
    }
  }

  void trace_lives(std::size_t block) {
    const std::vector<Instruction>& code = routine_.blocks[block].instructions;
    auto point = static_cast<std::int32_t>(starts_[block] + code.size());
    for (auto instruction = code.rbegin(); instruction != code.rend(); ++instruction, --point) {
      if (instruction->output != Value::None) {
        open(number_of(instruction->output), point + 1);
        close(number_of(instruction->output), point);
      }
      // An instruction may write its output before it leaves.
      if (instruction->target != Label::None) {
        live_at(instruction->target).each([&](std::size_t position) { open(shared_[position], point + 1); });
      }
      for (const Value input : instruction->inputs) {
        if (is_register(input)) open(number_of(input), point);
      }
    }
    live_on_entry_[block].each([&](std::size_t position) { close(shared_[position], point); });
  }

  std::size_t leader_of(std::size_t number) const {
    while (lives_[number].joined_to != none) number = lives_[number].joined_to;
    return number;
  }

  bool overlap(std::int32_t a, std::int32_t b) const {
    while (a != none && b != none) {
      if (ranges_[a].first > ranges_[b].first) std::swap(a, b);
      if (ranges_[a].end > ranges_[b].first) return true;
      a = ranges_[a].next;
    }
    return false;
  }

  void join_moves() {
    std::ranges::stable_sort(moves_, std::greater(), &Move::frequency);
    for (const Move& move : moves_) {
      const std::size_t leader = leader_of(move.to);
      Life& kept = lives_[leader];
      Life& joining = lives_[leader_of(move.from)];
      if (&kept == &joining || overlap(kept.ranges, joining.ranges)) continue;
      std::int32_t other = std::exchange(joining.ranges, none);
      for (std::int32_t* link = &kept.ranges; other != none; link = &ranges_[*link].next) {
        if (*link == none || ranges_[other].first < ranges_[*link].first) std::swap(*link, other);
      }
      kept.uses += joining.uses;
      joining.joined_to = static_cast<std::int32_t>(leader);
    }
  }

  template <class Visit>
  void each_range(std::size_t number, const Visit& visit) const {
    for (std::int32_t range = lives_[number].ranges; range != none; range = ranges_[range].next) {
      visit(ranges_[range].first, ranges_[range].end);
    }
  }

  double sum_over_life(std::size_t number, const std::vector<double>& before) const {
    double sum = 0;
    each_range(number, [&](std::int32_t first, std::int32_t end) { sum += before[end] - before[first]; });
    return sum;
  }

  std::vector<std::pair<float, std::uint32_t>> by_priority() const {
    std::vector<std::pair<float, std::uint32_t>> order;
    for (std::uint32_t number = 0; number < lives_.size(); ++number) {
      if (lives_[number].ranges == none) continue;
      order.emplace_back(sum_over_life(number, time_before_) / lives_[number].uses, number);
    }
    std::ranges::sort(order);
    return order;
  }

  // By priority. But the floats that there is room for choose first, in the order in which their lives begin, which
  // leaves no gaps between them that are too short to use.
  std::vector<std::uint32_t> in_order_of_choice() const {
    const int room = std::popcount(machine_.reals);
    std::vector<std::uint8_t> pressure(time_before_.size());
    std::vector<std::uint32_t> order;
    std::vector<std::uint32_t> others;
    for (const auto& entry : by_priority()) {
      const std::uint32_t number = entry.second;
      bool fits =
          routine_.banks[number] != Bank::Integer && 2 * sum_over_life(number, call_time_before_) < lives_[number].uses;
      each_range(number, [&](std::int32_t first, std::int32_t end) {
        for (std::int32_t point = first; point < end && fits; ++point) fits = pressure[point] < room;
      });
      (fits ? order : others).push_back(number);
      each_range(number, [&](std::int32_t first, std::int32_t end) {
        for (std::int32_t point = first; point < end && fits; ++point) ++pressure[point];
      });
    }
    std::ranges::sort(order, {},
                      [&](std::uint32_t number) { return std::pair(ranges_[lives_[number].ranges].first, number); });
    order.insert(order.end(), others.begin(), others.end());
    return order;
  }

  void place(std::size_t number, Allocation& allocation) {
    const Bank bank = routine_.banks[number];
    RegisterMask* const taken = taken_.data();
    RegisterMask free = bank == Bank::Integer ? machine_.integers : machine_.reals;
    // Stopping early keeps this linear where many long lives overlap.
    each_range(number, [&](std::int32_t first, std::int32_t end) {
      for (std::int32_t point = first; point < end && free != 0; ++point) free &= ~taken[point];
    });
    const double saving = 2 * sum_over_life(number, call_time_before_);
    const double uses = lives_[number].uses;
    const RegisterMask preserved = bank == Bank::Vector ? 0 : machine_.preserved;
    RegisterMask choice = free & (saving > uses / 16 ? preserved : ~preserved);
    if (choice == 0 && saving < uses) choice = free;
    if (choice == 0) {
      spilled_.push_back(number);
      return;
    }
    allocation.places[number] = std::countr_zero(choice);
    const RegisterMask chosen = RegisterMask{1} << allocation.places[number];
    each_range(number, [&](std::int32_t first, std::int32_t end) {
      for (std::int32_t point = first; point < end; ++point) taken[point] |= chosen;
      for (std::int32_t call = calls_before_[first]; call < calls_before_[end]; ++call) {
        if (leader_of(call_outputs_[call]) != number) allocation.at_risk[call] |= chosen & ~preserved;
      }
    });
  }

  // Places of one size are used again, so that a long trip stays in the first cache.
  void place_spilled(Allocation& allocation) {
    using Tenant = std::pair<std::int32_t, std::int32_t>;  // When its life ends, and its place.
    std::array<std::priority_queue<Tenant, std::vector<Tenant>, std::greater<>>, 2> tenants;
    std::ranges::stable_sort(spilled_, {}, [&](std::size_t number) { return ranges_[lives_[number].ranges].first; });
    for (const std::size_t number : spilled_) {
      const bool is_vector = routine_.banks[number] == Bank::Vector;
      auto& alike = tenants[is_vector ? 1 : 0];
      if (!alike.empty() && alike.top().first < ranges_[lives_[number].ranges].first) {
        allocation.places[number] = alike.top().second;
        alike.pop();
      } else {
        const std::int64_t size = is_vector ? routine_.vector_bytes : 8;
        allocation.spilled_bytes = (allocation.spilled_bytes + 2 * size - 1) / size * size;
        allocation.places[number] = static_cast<std::int32_t>(-allocation.spilled_bytes);
      }
      std::int32_t last = 0;
      each_range(number, [&](std::int32_t /*first*/, std::int32_t end) { last = end; });
      alike.emplace(last, allocation.places[number]);
    }
  }

  const Routine& routine_;
  const RegisterFile machine_;
  std::vector<Life> lives_;  // By register.
  std::vector<Range> ranges_;
  std::vector<Move> moves_;
  std::vector<std::size_t> shared_;
  std::vector<std::size_t> spilled_;
  std::vector<std::size_t> call_outputs_;
  // By block.
  std::vector<std::int32_t> starts_;
  std::vector<BitSet> live_on_entry_;
  // By point. Time is counted in frequencies.
  std::vector<double> time_before_;
  std::vector<double> call_time_before_;
  std::vector<std::int32_t> calls_before_;
  std::vector<RegisterMask> taken_;
};

}  // namespace

Allocation allocate_registers(const Routine& routine, const RegisterFile& machine) {
  return Allocator(routine, machine).run();
}

}  // namespace rp::codegen
