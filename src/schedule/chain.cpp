// Writes each chain as a routine.
#include "schedule/chain.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <set>
#include <span>
#include <utility>

#include "codegen/builder.h"
#include "codegen/executable.h"
#include "core/workspace.h"
#include "cpu/tile/tile_program.h"

namespace rp::schedule {
namespace {

class ChainWriter : codegen::Builder {
  using Copies = codegen::Copies;
  using FloatOp = cpu::FloatOp;
  using Op = codegen::Op;
  using Value = codegen::Value;

 public:
  explicit ChainWriter(const Chain& chain)
      : Builder(codegen::host_target()), chain_(chain), dtype_(chain.dtype), lanes_(lanes(chain.dtype)) {}

  codegen::Routine write() {
    const Value rows = extent(chain_.rows, offsetof(cpu::ChainFrame, rows));
    const Value columns = extent(chain_.columns, offsetof(cpu::ChainFrame, columns));
    for (const Chain::Value& value : chain_.values) add_pointer(value);
    for (const Chain::Value& value : chain_.prefetches) add_pointer(value);
    repeated_.resize(chain_.values.size());
    broadcast_values(false);
    repeat(zero_, chain_.by_rows ? rows : constant(1), 1, guessed_passes, 1, [&](Value /*row*/) {
      broadcast_values(true);
      start_folds();
      write_row(chain_.by_rows ? columns : whole(Op::Multiply, rows, columns));
      for (const Fold& fold : folds_) finish_fold(fold);
      for (const auto& [home, pointer] : pointers_) assign(pointer, whole(Op::Add, pointer, home.second));
    });
    finish_with(zero_);
    return finish();
  }

 private:
  static constexpr float guessed_passes = 8;
  static constexpr std::size_t sum_totals = 4;  // As many as the precompiled sum has, for the same bits.

  struct Fold {
    FloatOp join;
    Value identity;
    int output;
    std::vector<Value> totals;  // Of an extreme: that so far, and a mask of the lanes that have met a NaN.
  };

  Value extent(const std::array<std::int64_t, 2>& extents, std::int64_t offset) {
    return extents[0] == extents[1] ? constant(extents[0]) : load({.base = Value::Frame, .offset = offset});
  }

  std::int64_t row_step(const Chain::Value& value) const { return chain_.by_rows ? value.row_step : 0; }

  void add_pointer(const Chain::Value& value) {
    const auto [entry, is_new] = pointers_.try_emplace({value.slot, row_step(value)});
    if (!is_new) return;
    const auto offset = static_cast<std::int64_t>(sizeof(cpu::ChainFrame) + value.slot * sizeof(std::byte*));
    entry->second = variable(DType::Int64);
    assign(entry->second, load({.base = Value::Frame, .offset = offset}));
  }

  // In the present row.
  codegen::Address address(const Chain::Value& value, Value column, int copy = 0) {
    const codegen::Address start{pointers_.at({value.slot, row_step(value)})};
    return advance(start, column, item_size(dtype_)) + value.offset + item_size(dtype_) * lanes_ * copy;
  }

  void broadcast_values(bool each_row) {
    for (std::size_t id = 0; id < chain_.values.size(); ++id) {
      const Chain::Value& value = chain_.values[id];
      if (!value.repeats || each_row != (row_step(value) != 0)) continue;
      repeated_[id].fill(broadcast(dtype_, load(address(value, zero_), dtype_)));
    }
  }

  // Not all values have to fit the registers, since one that waits long costs little to spill.
  int choose_copies(std::int64_t vectors) const {
    int registers = std::popcount(codegen::host_target()->registers.reals);
    for (const Fold& fold : folds_) registers -= static_cast<int>(fold.totals.size());
    std::set<int> alive;  // Computed values that are yet to be read.
    int most_alive = 0;
    for (auto operation = chain_.operations.rbegin(); operation != chain_.operations.rend(); ++operation) {
      const bool is_long = operation->formula != nullptr && operation->formula->is_elementary;
      most_alive = std::max(most_alive, static_cast<int>(alive.size()) - (is_long ? 1 : 3));
      alive.erase(operation->output);
      for (auto earlier = operation + 1; earlier != chain_.operations.rend(); ++earlier) {
        if (std::ranges::count(operation->inputs, earlier->output) > 0) alive.insert(earlier->output);
      }
    }
    int copies = chain_.is_hot ? codegen::max_copies : 1;
    while (copies > 1 && (copies > vectors || copies * most_alive > registers)) copies /= 2;
    return copies;
  }

  // Several vectors at a time, then one at a time, then part of one: each only if a row can need it.
  void write_row(Value length) {
    std::set<std::int64_t> lengths;
    for (const std::int64_t rows : chain_.rows) {
      for (const std::int64_t columns : chain_.columns) lengths.insert(chain_.by_rows ? columns : rows * columns);
    }
    const auto can_be = [&](const auto& test) { return std::ranges::any_of(lengths, test); };
    const int most_copies = choose_copies(*lengths.rbegin() / lanes_);
    Value done = zero_;
    for (const int copies : {most_copies, 1}) {
      const int step = copies * lanes_;
      const Value end = whole(Op::And, length, -step);
      repeat(done, end, step, guessed_passes, 1, [&](Value column) { write_pass(column, copies, lanes_); });
      done = end;
      if (!can_be([&](std::int64_t each) { return each % step >= lanes_; })) break;
    }
    for (int rest = 1; rest < lanes_; ++rest) {
      if (!can_be([&](std::int64_t each) { return each % lanes_ == rest; })) continue;
      // This runs once at most.
      const Value is_rest = compare(codegen::Test::Equal, whole(Op::Subtract, length, done), rest);
      repeat(zero_, is_rest, 1, 1, 1, [&](Value /*pass*/) { write_pass(done, 1, rest); });
    }
  }

  // Spare lanes repeat the first, so that they raise no floating-point flag of their own.
  Value load_lanes(const codegen::Address& from, int count) {
    const Value vector = load(from, dtype_, count);
    return count == lanes_ ? vector : blend(dtype_, vector, count, spread(from, dtype_));
  }

  // `count` lanes of each vector are in memory.
  void write_pass(Value column, int copies, int count) {
    for (const Chain::Value& value : chain_.prefetches) {
      const std::int64_t bytes = count == lanes_ ? item_size(dtype_) * count * copies : 0;
      for (std::int64_t line = 0; line < bytes; line += cache_line) prefetch(address(value, column) + line);
    }
    std::vector<Copies> held = repeated_;
    std::vector<int> in_memory;
    auto fold = folds_.begin();
    for (const Chain::Operation& operation : chain_.operations) {
      std::array<Copies, 3> inputs{};
      for (std::size_t i = 0; i < inputs.size() && operation.inputs[i] >= 0; ++i) {
        const int id = operation.inputs[i];
        if (held[id][0] == Value::None) in_memory.push_back(id);
        for (int copy = 0; copy < copies && held[id][copy] == Value::None; ++copy) {
          held[id][copy] = load_lanes(address(chain_.values[id], column, copy), count);
        }
        inputs[i] = held[id];
      }
      if (operation.formula == nullptr) {
        add_to_fold(*fold++, std::span(inputs[0]).first(copies), count);
        continue;
      }
      // To load a value again costs less than to hold it through a long formula.
      for (; operation.formula->is_elementary && !in_memory.empty(); in_memory.pop_back()) held[in_memory.back()] = {};
      held[operation.output] = expand(*operation.formula, dtype_, inputs, copies);
      const Chain::Value& output = chain_.values[operation.output];
      if (output.outlives_chain) in_memory.push_back(operation.output);
      for (int copy = 0; copy < copies && output.outlives_chain; ++copy) {
        store(address(output, column, copy), held[operation.output][copy], dtype_, count);
      }
    }
  }

  void start_folds() {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    for (const auto& [kernel, formula, output, inputs] : chain_.operations) {
      if (formula != nullptr) continue;
      const bool adds = is_sum(kernel);
      const FloatOp join = adds ? FloatOp::Add : kernel == Kernel::Max ? FloatOp::Greater : FloatOp::Lesser;
      const double identity = (kernel == Kernel::Sum || kernel == Kernel::Min ? 1.0 : -1.0) * (adds ? 0 : infinity);
      Fold& fold = folds_.emplace_back(Fold{join, real(identity, dtype_), output});
      for (std::size_t index = 0; index < (adds ? sum_totals : 2); ++index) {
        fold.totals.push_back(variable(dtype_, true));
        assign(fold.totals.back(), broadcast(dtype_, adds || index == 0 ? fold.identity : zero_));
      }
    }
  }

  // Successive vectors of a sum go to its totals in turn. Which one a row starts with makes no difference.
  void add_to_fold(const Fold& fold, std::span<const Value> vectors, int count) {
    std::vector<Value> totals = fold.totals;
    for (const Value vector : vectors) {
      const Value x = blend(dtype_, vector, count, fold.identity);
      totals[0] = compute(fold.join, dtype_, totals[0], x);
      if (fold.join == FloatOp::Add) std::rotate(totals.begin(), totals.begin() + 1, totals.end());
      if (fold.join != FloatOp::Add) totals[1] = compute(FloatOp::Unordered, dtype_, totals[1], x);
    }
    for (std::size_t index = 0; index < totals.size(); ++index) assign(fold.totals[index], totals[index]);
  }

  // Joins the lower half of the lanes with the upper, again and again, as the precompiled folds do.
  Value across_lanes(FloatOp join, Value x) {
    for (int distance = lanes_ / 2; distance > 0; distance /= 2)
      x = compute(join, dtype_, x, swap(dtype_, x, distance));
    return x;
  }

  void finish_fold(const Fold& fold) {
    const auto join = [&](Value a, Value b) { return compute(fold.join, dtype_, a, b); };
    const std::vector<Value>& totals = fold.totals;
    const bool adds = fold.join == FloatOp::Add;
    const Value even = adds ? join(totals[0], totals[2]) : totals[0];
    Value result = across_lanes(fold.join, adds ? join(even, join(totals[1], totals[3])) : even);
    if (!adds) result = compute(FloatOp::Or, dtype_, result, across_lanes(FloatOp::Or, totals[1]));
    store(address(chain_.values[fold.output], zero_), result, dtype_, 1);
  }

  const Chain& chain_;
  const DType dtype_;
  const int lanes_;
  const Value zero_ = constant(std::int64_t{0});
  std::map<std::pair<std::int32_t, std::int64_t>, Value> pointers_;  // By slot and row step: the present row's start.
  std::vector<Copies> repeated_;                                     // By value.
  std::vector<Fold> folds_;
};

}  // namespace

ChainCode::Function ChainCode::add(const Chain& chain) {
  if (const auto found = functions_.find(chain); found != functions_.end()) return found->second;
  const codegen::MachineCode code = codegen::to_machine_code(ChainWriter(chain).write());
  const Function function{static_cast<std::int32_t>(bytes_.size() + code.entry), code.register_bytes};
  bytes_ += code.bytes;
  bytes_.resize(divide_up(std::ssize(bytes_), cache_line) * cache_line);
  return functions_[chain] = function;
}

std::shared_ptr<const std::byte> ChainCode::finish() const {
  return bytes_.empty() ? nullptr : codegen::make_executable(bytes_);
}

}  // namespace rp::schedule
