// Writes the instructions of a flow, a block at a time, and never computes the same thing twice on one path.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "autograd/wrapping.h"
#include "capture/link/hoister.h"
#include "capture/record/lengths.h"
#include "graph/flow.h"

namespace rp::capture {

// A number or an array that the flow is given when it is entered.
struct Import {
  Term source;  // Fixed.
  Term variable;
  bool is_in_place = false;  // A Pointer may also be only compared or stored.
};

class Writer {
 public:
  struct Cause {
    std::size_t action = 0;     // The position in the region's prelude that is being translated.
    bool is_its_guard = false;  // That action fails if the instruction does.
  };
  // An instruction at which other variants of the region may take the other side.
  struct Fork {
    std::size_t instruction;
    std::size_t knowledge;  // How much was known in front of it.
    flow::Check check;      // With no condition if it is no Check.
    Cause cause;
  };
  struct Draft {
    std::vector<flow::Instruction> instructions;
    std::vector<Fork> forks;
    Cause cause;
  };
  struct Mark {
    std::size_t hoisted;
    std::size_t imports;
    std::size_t knowledge;
  };

  explicit Writer(Hoister& hoister) : hoister(hoister) {}

  Hoister& hoister;
  flow::Flow flow;
  std::vector<Import> imports;
  std::optional<Term> pool;  // See NumberPool.
  Draft draft;
  flow::BlockId fails_to = flow::BlockId::None;
  // For the arrays whose extents vary, the shape that they were last recorded with.
  std::map<flow::ArrayId, Shape> usual_shapes;

  const Lengths* lengths = nullptr;  // Says which arrays from outside have a length that varies.
  bool is_for_export = false;

  flow::ScalarId new_scalar(DType dtype);
  flow::Array with_varying_axis(flow::Array array, int axis, std::int64_t most);
  // With extents of its own.
  flow::ArrayId new_array_like(flow::ArrayId model);
  // The most rows for which the flow takes an array from outside, if that is not just for those that it has now.
  std::optional<std::int64_t> bound_for(PyObject* object, const Tensor& tensor) const;
  // Under `jvp` or `vmap`, the variable only stands for those of its parts.
  flow::ArrayId new_array(flow::Array array, const autograd::Wrapping& wrapping = {});
  const autograd::Wrapping& wrapping_of(flow::ArrayId array) const;
  // The variables that the flow itself uses for one.
  std::vector<flow::Variable> parts_of(flow::Variable variable) const;
  flow::ArrayId first_part_of(flow::ArrayId array) const { return std::get<flow::ArrayId>(parts_of(array)[0]); }
  // Leaves the flow with only those. Gives the `levels` of each of its arrays.
  std::vector<autograd::LevelSet> keep_only_parts();
  flow::ScalarId constant(DType dtype, const flow::Bits& bits);
  flow::ScalarId integer(std::int64_t value);
  std::optional<std::int64_t> constant_integer(flow::ScalarId scalar) const;

  // The same term as a number, an array or a Pointer, if it is one or is used in place.
  Term variable_of(const Term& term);
  Term pointer_to(const Term& fixed);
  // The Python type of a term that is no Object. It is null for null.
  PyTypeObject* type_of(const Term& term) { return term.is_fixed() ? hoister.type(term) : term.type; }

  template <class Operation>
  void add(Operation operation) {
    draft.instructions.push_back({std::move(operation), fails_to});
  }
  void add_for_parts(const flow::Select& select);
  void add_for_parts(const flow::Review& review);
  flow::ScalarId compute(Kernel kernel, flow::ScalarId a, flow::ScalarId b = flow::ScalarId::None,
                         flow::ScalarId c = flow::ScalarId::None);
  // In Python's arithmetic.
  flow::ScalarId compute_checked(Kernel kernel, flow::ScalarId a, flow::ScalarId b = flow::ScalarId::None);
  flow::ScalarId convert(flow::ScalarId scalar, DType dtype, bool checked);
  // These throw if it is known to fail.
  void check(flow::ScalarId condition, bool expected = true);
  void fork(flow::ScalarId condition, bool expected);
  void fork_at_next(const flow::Check& check = {}) {
    draft.forks.push_back({draft.instructions.size(), knowledge_.size(), check, draft.cause});
  }

  // What this path has worked out, by a key that says how.
  using Key = std::vector<std::int64_t>;
  std::optional<std::int32_t> recall(const Key& key) const;
  void learn(Key key, std::int32_t result);
  void assume(const flow::Check& check);
  void keep_knowledge(std::size_t count) { knowledge_.resize(count); }
  struct Fact {
    std::uint64_t hash;
    Key key;
    std::int32_t result;
  };
  using Knowledge = std::vector<Fact>;
  Knowledge swap_knowledge(Knowledge other) { return std::exchange(knowledge_, std::move(other)); }

  Mark mark() const { return {hoister.mark(), imports.size(), knowledge_.size()}; }
  void roll_back(const Mark& mark);

 private:
  flow::ScalarId compute(flow::Compute compute, DType dtype);
  bool is_settled(const flow::Check& check) const;

  Knowledge knowledge_;
  std::map<flow::ArrayId, autograd::Wrapping> wrappings_;  // The variables of an array's parts come straight after it.
  std::map<std::pair<DType, flow::Bits>, flow::ScalarId> constants_;
};

}  // namespace rp::capture
