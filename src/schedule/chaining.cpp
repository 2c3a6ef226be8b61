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

  bool pays() const { return chain.operations.size() > 1 || (chain.by_rows && chain.operations[0].formula != nullptr); }
};

class ChainFinder {
 public:
  ChainFinder(const TileCode& code, const cpu::TileProgram& program)
      : code_(code),
        program_(program),
        tiling_(program.tiling),
        last_use_(find_last_uses(code)),
        position_(code.values.size(), -1) {}

  // The longest chain that starts at this instruction; it may be empty.
  Link find(std::size_t first) {
    std::size_t end = code_.operations.size();
    for (;;) {
      grow(first, end);
      end = first + link_.chain.operations.size();
      const std::size_t stop = finish(end);
      if (stop == end) return std::move(link_);
      end = stop;
    }
  }

 private:
  const TileValue& value(ValueId id) const { return code_.values[id]; }
  bool is_mask(ValueId id) const { return value(id).dtype == DType::Bool; }
  bool repeats(ValueId id) const {
    if (link_.per_row) return value(id).row_step == 0 && tiling_.tile_rows > 1;
    return value(id).column_step == 0 && tiling_.columns > 1;
  }

  void grow(std::size_t first, std::size_t limit) {
    const TileOperation& start = code_.operations[first];
    link_ = {.first = first, .per_row = start.instruction.form == Form::RowValues};
    link_.chain.dtype = value(start.operands[1]).dtype;
    fold_results_.clear();
    if (link_.chain.dtype != DType::Float32 && link_.chain.dtype != DType::Float64) return;
    for (std::size_t index = first; index < limit && add(index);) ++index;
  }

  // Returns where the chain has to end for no mask to outlive it.
  std::size_t finish(std::size_t end) {
    Chain& chain = link_.chain;
    for (const ValueId id : members_) {
      chain.values[std::exchange(position_[id], -1)].outlives_chain = value(id).stream >= 0 || last_use_[id] >= end;
    }
    members_.clear();
    for (std::size_t index = link_.first; index < end; ++index) {
      const int output = chain.operations[index - link_.first].output;
      if (is_mask(code_.operations[index].operands[0]) && chain.values[output].outlives_chain) return index;
    }
    const auto last_piece = [](std::int64_t extent, std::int64_t piece) { return (extent - 1) % piece + 1; };
    chain.rows = {tiling_.tile_rows, last_piece(tiling_.rows, tiling_.tile_rows)};
    chain.columns = {tiling_.tile_columns, last_piece(tiling_.columns, tiling_.tile_columns)};
    if (link_.per_row) chain.columns = {1, 1};
    chain.is_hot = element_count(tiling_) >= min_hot_elements;
    return end;
  }

  bool can_fold(const TileOperation& operation) const {
    const std::int64_t item = item_size(link_.chain.dtype);
    const TileValue& row = value(operation.operands[1]);
    const std::int64_t shortest = (tiling_.columns - 1) % tiling_.tile_columns + 1;
    return (is_sum(operation.kernel) || operation.kernel == Kernel::Max || operation.kernel == Kernel::Min) &&
           !link_.per_row && std::ssize(fold_results_) < max_folds && row.dtype == link_.chain.dtype &&
           row.column_step == item && shortest * item >= codegen::host_target()->vector_bytes &&
           tiling_.tile_columns <= cpu::max_row_leaf;
  }

  // Bools are masks in registers, so they must come from this chain. A chain makes no calls, so its formulas must
  // serve for every argument.
  const cpu::Formula* formula_for(const TileOperation& operation) const {
    const Form form = operation.instruction.form;
    if (link_.per_row ? form != Form::RowValues : form != Form::Whole && form != Form::EachRow) return nullptr;
    std::array<DType, 4> dtypes{};
    std::size_t count = 0;
    for (; count < dtypes.size() && operation.operands[count] >= 0; ++count) {
      const ValueId id = operation.operands[count];
      if (is_mask(id) && count > 0 && position_[id] < 0) return nullptr;
      dtypes[count] = value(id).dtype;
    }
    const cpu::Formula* formula =
        cpu::find_formula(operation.kernel, link_.chain.dtype, std::span(dtypes).first(count));
    return formula != nullptr && !formula->domain ? formula : nullptr;
  }

  // Returns false if the instruction does not fit.
  bool add(std::size_t index) {
    const TileOperation& operation = code_.operations[index];
    const bool folds = operation.instruction.form == Form::FoldRows;
    const cpu::Formula* formula = folds ? nullptr : formula_for(operation);
    if (folds ? !can_fold(operation) : formula == nullptr) return false;
    const int terms = folds ? 1 : std::max(formula->cost, 1);
    if (link_.terms + terms > max_terms) return false;
    if (std::ranges::find_first_of(operation.operands, fold_results_) != operation.operands.end()) return false;
    const auto member = [&](int operand) {
      const ValueId id = operation.operands[operand];
      if (id < 0) return -1;
      if (position_[id] < 0) {
        position_[id] = static_cast<int>(link_.chain.values.size());
        members_.push_back(id);
        const cpu::Operand& home = program_.instructions[index].operands[operand];
        link_.chain.values.push_back({home.slot, home.offset, value(id).row_step, repeats(id)});
      }
      return position_[id];
    };
    link_.chain.operations.push_back({operation.kernel, formula, member(0), {member(1), member(2), member(3)}});
    link_.chain.by_rows = link_.chain.by_rows || folds || operation.instruction.form == Form::EachRow;
    link_.terms += terms;
    if (folds) fold_results_.push_back(operation.operands[0]);
    return true;
  }

  const TileCode& code_;
  const cpu::TileProgram& program_;
  const cpu::Tiling& tiling_;
  std::vector<std::size_t> last_use_;
  std::vector<int> position_;  // By value: where it is in the chain.
  std::vector<ValueId> members_;
  std::vector<ValueId> fold_results_;
  Link link_;
};

// The longest chains fetch the next tile of each array, since they have the most work to hide the wait behind.
void add_prefetches(const TileCode& code, const cpu::TileProgram& program, std::vector<Link>& links) {
  const cpu::Tiling& tiling = program.tiling;
  if (element_count(tiling) < min_prefetched_elements || links.empty()) return;
  Link& link = *std::ranges::max_element(links, {}, [](const Link& other) { return other.per_row ? 0 : other.terms; });
  if (link.per_row) return;
  const std::int64_t item = item_size(link.chain.dtype);
  const bool is_alone = link.chain.operations.size() == code.operations.size();
  std::set<int> done;
  for (const TileValue& value : code.values) {
    if (value.stream < 0 || value.column_step != item || (value.row_step == 0 && tiling.rows > 1)) continue;
    const bool is_dense = tiling.rows == 1 || value.row_step == tiling.columns * item;
    if (!is_dense && !link.chain.by_rows && tiling.tile_rows > 1) continue;
    std::int64_t distance = tiling.blocks() > 1 ? tiling.tile_columns * item : tiling.tile_rows * value.row_step;
    if (is_dense && (is_alone || distance < least_prefetch_distance)) distance = least_prefetch_distance;
    if (std::abs(distance) > 1 << 20 || !done.insert(value.stream).second) continue;
    link.chain.prefetches.push_back({value.stream + 1, value.offset + static_cast<int>(distance), value.row_step});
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
  const Link link = ChainFinder(code, program).find(0);
  return link.chain.operations.size() == code.operations.size();
}

}  // namespace rp::schedule
