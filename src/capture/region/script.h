// The calls of tensor operations that a region made. By making them again, it serves any lengths.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "capture/region/action.h"
#include "replay/recording.h"

namespace rp::capture {

// The engine works out every shape anew, so nothing is assumed of lengths but what the program's Python did with those
// that it read. The actions of the prelude that depend on such a length are *late*: they run among the calls.
struct Script {
  struct Step {
    enum class Kind : std::uint8_t {
      Own,        // The action builds an argument, or takes a result apart and guards it.
      Late,       // The late action at position `number`.
      Input,      // `out` becomes the tensor for `a`, whose `traits_code` must be `number`.
      Number,     // `out` becomes `a`, a number that changes, for one use in the next operation.
      Operation,  // The action calls one.
      Result,     // `a` must be a tensor of `number` axes.
      Extent,     // `out` becomes `a`, an int that late actions may read. It was `word` when recorded.
    };

    Kind kind;
    Action action;
    bool is_written = false;     // Of an Input.
    std::vector<Register> dead;  // No later step reads them.
  };

  std::vector<Step> steps;
  std::size_t late_count = 0;                          // They end the prelude.
  std::vector<std::pair<Register, Register>> outputs;  // Each of the region's, and where the steps leave it.
  std::vector<Register> settings;                      // The changing atoms that are no run-time scalars.
  std::vector<Register> keys;                          // The inputs and settings that no late action gives.
  std::uint64_t mode = 0;
  std::int64_t nodes = 0;  // As recorded.
  std::int64_t eager_cost = 0;
};

// All that a script relies on in an input.
std::int32_t traits_code(const Tensor& x);
// Nothing unless the object is a float, or an int of 64 bits.
std::optional<replay::ScalarValue> scalar_value_of(PyObject* number);

// Runs a script's calls one by one for lengths that are new, and compiles them for those that keep coming.
class ScriptRunner {
 public:
  // A schedule for the script, and what it was recorded with besides its inputs.
  struct Compiled {
    std::shared_ptr<const replay::Replay> replay;
    std::vector<Register> scalars;
    std::vector<Ref> settings;
    std::vector<std::pair<Register, Ref>> extents;
  };
  // Runs one on the region's inputs, and fills its outputs.
  using Replayer = std::function<bool(const replay::Replay&, std::span<const Register> scalars)>;

  // `registers` are those of the call that recorded `first`.
  ScriptRunner(Script script, Compiled first, const Registers& registers);

  const Script& script() const { return script_; }
  std::size_t late_count() const { return script_.late_count; }

  // Call it after the other actions of the prelude. Returns false, having changed nothing, if the region does not
  // apply. It sets `failed` to the position of the late action that is to blame, if one is.
  bool run(const Registers& registers, std::span<const Action> late, const Replayer& replay,
           std::optional<std::size_t>& failed);

 private:
  // One set of lengths and settings.
  struct Case {
    std::shared_ptr<const Compiled> compiled;
    std::int64_t runs = 0;
    std::int64_t misses = 0;  // Of its schedule.
    std::int64_t last_run = 0;
    bool may_compile = true;
  };

  std::shared_ptr<Case> case_for(const Registers& registers);
  bool applies(const Compiled& compiled, const Registers& registers, std::span<const Action> late) const;
  bool is_worth_compiling(const Case& present);

  const Script script_;
  std::unordered_map<std::uint64_t, std::shared_ptr<Case>> cases_;  // By a hash, which only steers.
  std::int64_t runs_ = 0;
  std::int64_t failures_ = 0;
};

}  // namespace rp::capture
