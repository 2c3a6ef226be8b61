// Grows each chain until an instruction does not fit. A chain is just a tile program on tiles of a few vectors, so it
// is right wherever the instructions were.
#include "schedule/chaining.h"

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "codegen/target.h"
#include "core/workspace.h"

namespace rp::schedule {
namespace {

using Form = cpu::TileInstruction::Form;

constexpr int max_terms = 160;
constexpr int usual_terms = 3;  // Of a kernel that has no formula.
constexpr int max_folds = 2;
constexpr std::int64_t min_hot_elements = 256;
constexpr std::int64_t min_prefetched_elements = 16 * 1024;
constexpr std::int64_t least_prefetch_distance = 1024;  // The CPU's own prefetching stops at the end of a page.

std::int64_t element_count(const cpu::Tiling& tiling) {
  return tiling.rows * tiling.columns * element_count(tiling.outer);
}

// A chain, and the instructions that it stands for.
struct Link {
  Chain chain;
  std::size_t first = 0;
  bool per_row = false;  // It works on values that there is one of per row.
  int terms = 0;

  std::int64_t moved_masks() const {
    return std::ranges::count_if(chain.values, [](const Chain::Value& value) {
      return value.type.dtype == DType::Bool && value.outlives_chain;
    });
  }

  // One call for each row costs more than a loop of floats. To part complex numbers costs about two kernels, and to
  // store a few bools about one.
  bool pays() const {
    if (chain.operations.empty()) return false;
    const auto all_are = [&](const auto& test) {
      return std::ranges::all_of(chain.values, test, [](const Chain::Value& value) { return value.type.dtype; });
    };
    if (!chain.is_hot && moved_masks() > 0) return std::ssize(chain.operations) > 1 + moved_masks();
    if (all_are([](DType dtype) { return is_complex(dtype); })) return chain.operations.size() > 2;
    return chain.operations.size() > 1 || (chain.by_rows && !is_reduction(chain.operations[0].kernel) &&
                                           all_are([&](DType dtype) { return dtype == chain.lane; }));
  }
};

class ChainFinder {
 public:
  ChainFinder(const TileCode& code, const cpu::TileProgram& program)
      : code_(code),
        program_(program),
        tiling_(program.tiling),
        last_use_(find_last_uses(code)),
        position_(code.values.size(), -1) {}

  // The longest chain that starts at this instruction; it may be empty. Wide lanes do half as much at a time.
  Link find(std::size_t first) {
    const Link narrow = grow(first, DType::Float32);
    const Link wide = grow(first, DType::Float64);
    return wide.chain.operations.size() > 2 * narrow.chain.operations.size() ? wide : narrow;
  }

 private:
  const TileValue& value(ValueId id) const { return code_.values[id]; }
  bool repeats(ValueId id) const {
    if (link_.per_row) return value(id).row_step == 0 && tiling_.tile_rows > 1;
    return value(id).column_step == 0 && tiling_.columns > 1;
  }

  Link grow(std::size_t first, DType lane) {
    link_ = {.first = first, .per_row = code_.operations[first].instruction.form == Form::RowValues};
    Chain& chain = link_.chain;
    chain.lane = lane;
    chain.is_hot = element_count(tiling_) >= min_hot_elements;
    unreadable_.clear();
    fold_count_ = 0;
    std::size_t end = first;
    while (end < code_.operations.size() && add(end)) ++end;
    for (const ValueId id : members_) {
      chain.values[std::exchange(position_[id], -1)].outlives_chain = value(id).stream >= 0 || last_use_[id] >= end;
    }
    members_.clear();
    const auto last_piece = [](std::int64_t extent, std::int64_t piece) { return (extent - 1) % piece + 1; };
    chain.rows = {tiling_.tile_rows, last_piece(tiling_.rows, tiling_.tile_rows)};
    chain.columns = {tiling_.tile_columns, last_piece(tiling_.columns, tiling_.tile_columns)};
    if (link_.per_row) chain.columns = {1, 1};
    return std::move(link_);
  }

  bool can_fold(const TileOperation& operation) const {
    const std::int64_t item = item_size(link_.chain.lane);
    const TileValue& row = value(operation.operands[1]);
    if (!(is_sum(operation.kernel) || operation.kernel == Kernel::Max || operation.kernel == Kernel::Min) ||
        link_.per_row || fold_count_ == max_folds || row.column_step != item_size(row.dtype)) {
      return false;
    }
    const std::int64_t shortest = (tiling_.columns - 1) % tiling_.tile_columns + 1;
    const bool fills_vectors = shortest * item >= codegen::host_target()->vector_bytes;
    if (is_inexact(row.dtype))
      return row.dtype == link_.chain.lane && fills_vectors && tiling_.tile_columns <= cpu::max_row_leaf;
    return item_size(row.dtype) <= item && (fills_vectors || operation.instruction.form == Form::FoldAll);
  }

  LaneType type_of(ValueId id) const {
    if (position_[id] >= 0) return link_.chain.values[position_[id]].type;
    return {value(id).dtype, value(id).constant.value_or(range_of(value(id).dtype))};
  }

  // The precompiled loops of narrow dtypes have many more lanes, so those join only a chain that has an input at hand.
  // Over few elements, only floats are worth compiling.
  bool is_worth_adding(const TileOperation& operation, LaneWriter::Types types) const {
    const auto is_usual = [&](const LaneType& type) { return is_one_of(type.dtype, link_.chain.lane, DType::Bool); };
    if (!link_.chain.is_hot && !std::ranges::all_of(types, is_usual)) return false;
    return std::ranges::any_of(types, [](const LaneType& type) { return item_size(type.dtype) >= 4; }) ||
           std::ranges::any_of(operation.operands, [&](ValueId id) { return id >= 0 && position_[id] >= 0; });
  }

  // Returns false if the instruction does not fit.
  bool add(std::size_t index) {
    const TileOperation& operation = code_.operations[index];
    const Form form = operation.instruction.form;
    const DType lane = link_.chain.lane;
    std::array<LaneType, 4> all_types;
    std::size_t count = 0;
    for (; count < all_types.size() && operation.operands[count] >= 0; ++count)
      all_types[count] = type_of(operation.operands[count]);
    const LaneWriter::Types types(all_types.data(), count);
    const bool folds = form == Form::FoldRows || form == Form::FoldAll;
    const bool maps = link_.per_row ? form == Form::RowValues : form == Form::Whole || form == Form::EachRow;
    if (!is_worth_adding(operation, types)) return false;
    if (folds ? !can_fold(operation) : !maps || !LaneWriter::can_compute(operation.kernel, lane, types)) return false;
    const cpu::Formula* formula = folds ? nullptr : LaneWriter::formula_for(operation.kernel, lane, types);
    const int terms = folds ? 1 : formula != nullptr ? std::max(formula->cost, 1) : usual_terms;
    if (link_.terms + terms > max_terms) return false;
    if (std::ranges::find_first_of(operation.operands, unreadable_) != operation.operands.end()) return false;
    LaneType& result = all_types[0];
    if (!folds && is_integer(result.dtype)) {
      result.range =
          wrapped(unwrapped_range(operation.kernel, {all_types[1].range, all_types[2].range, all_types[3].range}),
                  result.dtype);
    }
    // Memory may be written again, and keeps the range that it first had.
    if (!result.range.is_within(type_of(operation.operands[0]).range)) return false;
    const auto member = [&](int operand) {
      const ValueId id = operation.operands[operand];
      if (id < 0) return -1;
      if (position_[id] < 0) {
        position_[id] = static_cast<int>(link_.chain.values.size());
        members_.push_back(id);
        const cpu::Operand& home = program_.instructions[index].operands[operand];
        const bool is_total = form == Form::FoldAll && operand == 0;
        link_.chain.values.push_back(
            {home.slot, home.offset, all_types[operand], is_total ? 0 : value(id).row_step, repeats(id)});
      }
      return position_[id];
    };
    link_.chain.operations.push_back({operation.kernel,
                                      member(0),
                                      {member(1), member(2), member(3)},
                                      formula != nullptr && formula->is_elementary,
                                      form == Form::FoldAll});
    link_.chain.by_rows = link_.chain.by_rows || form == Form::FoldRows || form == Form::EachRow;
    link_.terms += terms;
    fold_count_ += folds ? 1 : 0;
    if (folds || (is_float(result.dtype) && result.dtype != lane)) unreadable_.push_back(operation.operands[0]);
    return true;
  }

  const TileCode& code_;
  const cpu::TileProgram& program_;
  const cpu::Tiling& tiling_;
  std::vector<std::size_t> last_use_;
  std::vector<int> position_;  // By value: where it is in the chain.
  std::vector<ValueId> members_;
  std::vector<ValueId> unreadable_;  // The chain computes these only to store them.
  int fold_count_ = 0;
  Link link_;
};

bool is_all_of(const TileCode& code, const Link& link) {
  const auto is_work = [](const TileOperation& operation) { return operation.instruction.form != Form::Accumulate; };
  return std::ssize(link.chain.operations) == std::ranges::count_if(code.operations, is_work);
}

// The longest chains fetch the next tile of each array, since they have the most work to hide the wait behind.
void add_prefetches(const TileCode& code, const cpu::TileProgram& program, std::vector<Link>& links) {
  const cpu::Tiling& tiling = program.tiling;
  if (element_count(tiling) < min_prefetched_elements || links.empty()) return;
  Link& link = *std::ranges::max_element(links, {}, [](const Link& other) { return other.per_row ? 0 : other.terms; });
  if (link.per_row) return;
  const bool is_alone = is_all_of(code, link);
  std::set<int> done;
  for (const TileValue& value : code.values) {
    const std::int64_t item = item_size(value.dtype);
    if (value.stream < 0 || value.column_step != item || item < item_size(link.chain.lane) ||
        (value.row_step == 0 && tiling.rows > 1))
      continue;
    const bool is_dense = tiling.rows == 1 || value.row_step == tiling.columns * item;
    if (!is_dense && !link.chain.by_rows && tiling.tile_rows > 1) continue;
    std::int64_t distance = tiling.blocks() > 1 ? tiling.tile_columns * item : tiling.tile_rows * value.row_step;
    if (is_dense && (is_alone || distance < least_prefetch_distance)) distance = least_prefetch_distance;
    if (std::abs(distance) > 1 << 20 || !done.insert(value.stream).second) continue;
    link.chain.prefetches.push_back(
        {value.stream + 1, value.offset + static_cast<int>(distance), {value.dtype}, value.row_step});
  }
}

}  // namespace

void chain_instructions(const TileCode& code, cpu::TileProgram& program, ChainCode& native) {
  ChainFinder finder(code, program);
  std::vector<Link> links;
  for (std::size_t index = 0; index < code.operations.size();) {
    Link link = finder.find(index);
    index += link.pays() ? link.chain.operations.size() : 1;
    if (link.pays()) links.push_back(std::move(link));
  }
  add_prefetches(code, program, links);
  std::vector<cpu::TileInstruction> instructions;
  auto next = program.instructions.begin();
  std::int64_t spilled_bytes = 0;
  for (const Link& link : links) {
    const auto first = program.instructions.begin() + static_cast<std::ptrdiff_t>(link.first);
    instructions.insert(instructions.end(), next, first);
    const ChainCode::Function function = native.add(link.chain);
    instructions.push_back({Form::Native, function.offset});
    spilled_bytes = std::max(spilled_bytes, function.register_bytes);
    next = first + std::ssize(link.chain.operations);
  }
  instructions.insert(instructions.end(), next, program.instructions.end());
  program.instructions = std::move(instructions);
  program.register_bytes = divide_up(program.register_bytes + spilled_bytes, cache_line) * cache_line;
}

bool is_one_chain(const TileCode& code, const cpu::TileProgram& program) {
  return is_all_of(code, ChainFinder(code, program).find(0));
}

}  // namespace rp::schedule
