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
  using FloatOp = cpu::FloatOp;
  using Op = codegen::Op;
  using Value = codegen::Value;

 public:
  explicit ChainWriter(const Chain& chain)
      : Builder(codegen::host_target()), chain_(chain), dtype_(chain.lane), lanes_(lanes(chain.lane)) {}

  codegen::Routine write() {
    const Value rows = extent(chain_.rows, offsetof(cpu::ChainFrame, rows));
    const Value columns = extent(chain_.columns, offsetof(cpu::ChainFrame, columns));
    for (const Chain::Value& value : chain_.values) add_pointer(value);
    for (const Chain::Value& value : chain_.prefetches) add_pointer(value);
    repeated_.resize(chain_.values.size());
    broadcast_values(false);
    folds_.resize(chain_.operations.size());
    start_folds(true);
    repeat(zero_, chain_.by_rows ? rows : constant(1), 1, guessed_passes, 1, [&](Value /*row*/) {
      broadcast_values(true);
      start_folds(false);
      write_row(chain_.by_rows ? columns : whole(Op::Multiply, rows, columns));
      finish_folds(false);
      for (const auto& [home, pointer] : pointers_) assign(pointer, whole(Op::Add, pointer, home.second));
    });
    finish_folds(true);
    finish_with(zero_);
    return finish();
  }

 private:
  static constexpr float guessed_passes = 8;
  static constexpr std::size_t sum_totals = 4;  // As many as the precompiled sum has, for the same bits.

  struct Fold {
    Value identity = Value::None;
    std::vector<Value> totals;  // Of an extreme of floats: that so far, and a mask of the lanes that have met a NaN.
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
  codegen::Address address(const Chain::Value& value, Value column) {
    const codegen::Address start{pointers_.at({value.slot, row_step(value)})};
    return advance(start, column, item_size(value.type.dtype)) + value.offset;
  }

  void broadcast_values(bool each_row) {
    for (std::size_t id = 0; id < chain_.values.size(); ++id) {
      const Chain::Value& value = chain_.values[id];
      if (!value.repeats || each_row != (row_step(value) != 0)) continue;
      repeated_[id] = lane_writer_.spread(address(value, zero_), value.type.dtype);
    }
  }

  // Not all values have to fit the registers, since one that waits long costs little to spill.
  int choose_copies(std::int64_t vectors) const {
    int registers = std::popcount(codegen::host_target()->registers.reals);
    for (const Fold& fold : folds_) registers -= static_cast<int>(fold.totals.size());
    std::set<int> alive;  // Computed values that are yet to be read.
    int most_alive = 0;
    for (auto operation = chain_.operations.rbegin(); operation != chain_.operations.rend(); ++operation) {
      const auto is_pair = [&](int id) { return is_complex(chain_.values[id].type.dtype); };
      const auto count = static_cast<int>(std::ssize(alive) + 2 * std::ranges::count_if(alive, is_pair));
      most_alive = std::max(most_alive, count - (operation->is_long ? 1 : 3));
      alive.erase(operation->output);
      for (auto earlier = operation + 1; earlier != chain_.operations.rend(); ++earlier) {
        if (std::ranges::count(operation->inputs, earlier->output) > 0) alive.insert(earlier->output);
      }
    }
    const auto has_pairs = [](const Chain::Value& value) { return is_complex(value.type.dtype); };
    int copies = !chain_.is_hot ? 1 : codegen::max_copies / (std::ranges::any_of(chain_.values, has_pairs) ? 2 : 1);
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
  Vectors load_lanes(const codegen::Address& from, DType dtype, int copies, int count) {
    Vectors vectors = lane_writer_.load(from, dtype, copies, count);
    if (count == lanes_) return vectors;
    const Vectors first = lane_writer_.spread(from, dtype);
    vectors.real[0] = blend(dtype_, vectors.real[0], count, first.real[0]);
    if (is_complex(dtype)) vectors.imaginary[0] = blend(dtype_, vectors.imaginary[0], count, first.imaginary[0]);
    return vectors;
  }

  // `count` lanes of each vector are in memory.
  void write_pass(Value column, int copies, int count) {
    for (const Chain::Value& value : chain_.prefetches) {
      const std::int64_t bytes = count == lanes_ ? item_size(value.type.dtype) * count * copies : 0;
      for (std::int64_t line = 0; line < bytes; line += cache_line) prefetch(address(value, column) + line);
    }
    std::vector<Vectors> held = repeated_;
    std::vector<int> in_memory;
    for (const Chain::Operation& operation : chain_.operations) {
      const Chain::Value& output = chain_.values[operation.output];
      std::array<Vectors, 3> inputs{};
      std::array<LaneType, 4> types{output.type};
      std::size_t arity = 0;
      for (; arity < inputs.size() && operation.inputs[arity] >= 0; ++arity) {
        const int id = operation.inputs[arity];
        const Chain::Value& input = chain_.values[id];
        if (held[id].real[0] == Value::None) {
          in_memory.push_back(id);
          held[id] = load_lanes(address(input, column), input.type.dtype, copies, count);
        }
        inputs[arity] = held[id];
        types[arity + 1] = input.type;
      }
      if (is_reduction(operation.kernel)) {
        add_to_fold(operation, std::span(inputs[0].real).first(copies), count);
        continue;
      }
      // To load a value again costs less than to hold it through a long formula.
      for (; operation.is_long && !in_memory.empty(); in_memory.pop_back()) held[in_memory.back()] = {};
      held[operation.output] =
          lane_writer_.compute(operation.kernel, std::span(types).first(arity + 1), inputs, copies);
      if (!output.outlives_chain) continue;
      if (output.type.dtype == dtype_) in_memory.push_back(operation.output);
      lane_writer_.store(address(output, column), output.type.dtype, held[operation.output], copies, count);
    }
  }

  Fold& fold_of(const Chain::Operation& operation) { return folds_[&operation - chain_.operations.data()]; }
  const LaneType& folded_type(const Chain::Operation& fold) const { return chain_.values[fold.inputs[0]].type; }

  Value identity_of(const Chain::Operation& fold) {
    const auto [dtype, range] = folded_type(fold);
    const bool adds = is_sum(fold.kernel);
    if (dtype == DType::Bool) return lane_writer_.integers().number(fold.kernel == Kernel::Min ? -1 : 0);
    if (!is_float(dtype))
      return lane_writer_.integers().number(adds ? 0 : fold.kernel == Kernel::Min ? range.high : range.low);
    const double size = adds ? 0 : std::numeric_limits<double>::infinity();
    return real(fold.kernel == Kernel::Sum || fold.kernel == Kernel::Min ? size : -size, dtype_);
  }

  Value join(const Chain::Operation& fold, Value a, Value b) {
    const auto [dtype, range] = folded_type(fold);
    if (!is_float(dtype)) {
      const Range reach = is_sum(fold.kernel) ? range_of(dtype) : range;
      return lane_writer_.integers().compute(combiner(fold.kernel), dtype, {a, reach}, {b, reach});
    }
    const FloatOp op = is_sum(fold.kernel)          ? FloatOp::Add
                       : fold.kernel == Kernel::Max ? FloatOp::Greater
                                                    : FloatOp::Lesser;
    return compute(op, dtype_, a, b);
  }

  bool watches_nan(const Chain::Operation& fold) const {
    return is_float(folded_type(fold).dtype) && !is_sum(fold.kernel);
  }

  void start_folds(bool of_tile) {
    for (const Chain::Operation& operation : chain_.operations) {
      if (!is_reduction(operation.kernel) || operation.folds_tile != of_tile) continue;
      Fold& fold = fold_of(operation);
      fold.identity = identity_of(operation);
      for (std::size_t index = 0; index < (is_sum(operation.kernel) && !of_tile ? sum_totals : 2); ++index) {
        fold.totals.push_back(variable(dtype_, true));
        assign(fold.totals.back(), broadcast(dtype_, index == 1 && watches_nan(operation) ? zero_ : fold.identity));
      }
    }
  }

  // Successive vectors go to the totals in turn. Which one a row starts with makes no difference.
  void add_to_fold(const Chain::Operation& operation, std::span<const Value> vectors, int count) {
    const Fold& fold = fold_of(operation);
    std::vector<Value> totals = fold.totals;
    for (const Value vector : vectors) {
      const Value x = blend(dtype_, vector, count, fold.identity);
      totals[0] = join(operation, totals[0], x);
      if (watches_nan(operation)) {
        totals[1] = compute(FloatOp::Unordered, dtype_, totals[1], x);
      } else {
        std::rotate(totals.begin(), totals.begin() + 1, totals.end());
      }
    }
    for (std::size_t index = 0; index < totals.size(); ++index) assign(fold.totals[index], totals[index]);
  }

  // Joins the lower half of the lanes with the upper, again and again, as the precompiled folds do.
  template <class Join>
  Value across_lanes(Value x, const Join& both) {
    for (int distance = lanes_ / 2; distance > 0; distance /= 2) x = both(x, swap(dtype_, x, distance));
    return x;
  }

  void finish_folds(bool of_tile) {
    for (const Chain::Operation& operation : chain_.operations) {
      if (!is_reduction(operation.kernel) || operation.folds_tile != of_tile) continue;
      const auto both = [&](Value a, Value b) { return join(operation, a, b); };
      const auto either = [&](Value a, Value b) { return compute(FloatOp::Or, dtype_, a, b); };
      std::vector<Value> totals = fold_of(operation).totals;
      for (std::size_t half = watches_nan(operation) ? 0 : totals.size() / 2; half > 0; half /= 2) {
        for (std::size_t index = 0; index < half; ++index) totals[index] = both(totals[index], totals[index + half]);
      }
      Value result = across_lanes(totals[0], both);
      if (watches_nan(operation)) result = either(result, across_lanes(totals[1], either));
      const Chain::Value& output = chain_.values[operation.output];
      lane_writer_.store(address(output, zero_), output.type.dtype, {{result}}, 1, 1);
    }
  }

  const Chain& chain_;
  const DType dtype_;
  const int lanes_;
  LaneWriter lane_writer_{*this, dtype_};
  const Value zero_ = constant(std::int64_t{0});
  std::map<std::pair<std::int32_t, std::int64_t>, Value> pointers_;  // By slot and row step: the present row's start.
  std::vector<Vectors> repeated_;                                    // By value.
  std::vector<Fold> folds_;                                          // By operation.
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
