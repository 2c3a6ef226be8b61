// Writes down a region's calls of tensor operations as a script, while the lengths of its tensors vary.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "capture/record/ledger.h"
#include "capture/region/script.h"

namespace rp::capture {

// What an operation is given for an ndarray or a NumPy scalar: a tensor of its own.
Tensor operand_from(const Tensor& shadow, bool is_scalar);

class ScriptWriter {
 public:
  ScriptWriter(Ledger& ledger, Region& region);

  bool is_on() const { return is_on_ && !ledger_.is_dry_run; }
  // Call it if anything but the calls that are noted here uses a tensor. The region then serves only its own lengths.
  void give_up();

  void note_input(Register where, const Tensor& tensor);
  // `operand` stands for `object`, an input: as its very shadow, or else as `operand_from` gives it.
  void note_operand(PyObject* object, PyObject* operand, bool is_shadow);
  // Call these before and after the recording gains the nodes of a call, and the first before those of an operand.
  void check_nodes();
  void note_nodes();

  struct Made {
    PyObject* operation;
    std::span<PyObject* const> arguments;
    PyObject* keywords;
    std::span<PyObject* const> settings;  // The changing atoms whose values it looked at.
  };
  // Gives the result that the program is to see, in which the lengths that vary are changing numbers.
  Ref note_call(const Made& call, Ref result);
  void note_output(PyObject* tensor, Register where);

  // Call it before the recording is finished, and `finish` after.
  void close();
  void finish(std::int64_t eager_cost);

 private:
  using Step = Script::Step;
  struct Source {
    Ref holder;  // A scope, or a weak reference to a tensor.
    Register where;
  };

  Register add(Step::Kind kind, Action action, std::span<const Register> operands = {}, int results = 1);
  Register find(PyObject* object);
  void remember(PyObject* object, Register where);
  Register argument(PyObject* object);
  bool sight_extent(PyObject* extent, const Made& call);
  void sight_extents(PyObject* result, const Made& call);
  Ref result_in(Register where, PyObject* object, const Made& call);
  std::vector<bool> separate_late_actions();
  void find_dead_registers();

  Ledger& ledger_;
  Region& region_;
  const std::uint64_t site_;
  bool is_on_;
  Script script_;
  std::vector<std::size_t> positions_;  // By step, the length of the prelude when it was added.
  std::unordered_map<PyObject*, Source> sources_;
  std::unordered_map<Register, Register> inputs_;  // From the region's registers to those of the steps.
  std::vector<Tensor> input_tensors_;
  std::vector<const ops::Memory*> targets_;  // Of writes, even those of no elements.
  std::vector<Register> scopes_;
  std::vector<Ref> settings_;
  std::unordered_map<std::uint64_t, std::uint64_t> occurrences_;  // By site.
  std::size_t nodes_ = 0;
};

}  // namespace rp::capture
