// A program with branches and loops, as plain data: blocks of instructions over scalar and array variables.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <variant>
#include <vector>

#include "graph/application.h"
#include "graph/graph.h"

namespace rp::flow {

// Positions in the lists of a Flow. One instruction defines a variable, or else the entry and Jumps assign to it.
// Either comes before each use, on every path.
enum class ScalarId : std::int32_t { None = -1 };
enum class ArrayId : std::int32_t { None = -1 };
enum class BlockId : std::int32_t { None = -1 };

using Variable = std::variant<ScalarId, ArrayId>;

// One element of any dtype, in the first bytes. The rest are zero.
using Bits = std::array<std::byte, 16>;

struct Scalar {
  DType dtype = DType::Int64;
  bool is_constant = false;
  Bits value{};  // Of a constant, which nothing defines.
};

// A view of one of the entry's arrays or of a Run's result. Which one, and where in it, is known only during a run.
// Assigning it copies no elements, and a result lives for as long as any variable views it.
struct Array {
  DType dtype = DType::Float64;
  Shape shape;      // For an axis that varies, the most that it can be.
  Strides strides;  // Elements.
  // Empty, or by axis: None, or the Int64 that holds its extent. Only what defines or assigns the array sets those.
  std::vector<ScalarId> extents;
  // A hint that its first axes are those of batches of examples or tangents. Each batch has a number, below 64.
  std::vector<int> batches;

  bool varies(int axis) const { return !extents.empty() && extents[axis] != ScalarId::None; }
};

// An elementwise kernel on scalars, with the dtypes that `Kernel` asks for.
struct Compute {
  Kernel kernel = Kernel::Copy;
  // Python's arithmetic. It fails on a zero divisor, a negative shift, an integer that overflows, a Copy between an
  // integer and a float that loses more than a fraction, and a power or elementary function that is not finite. Those
  // functions are then the C library's, as in `math`.
  bool checked = false;
  ScalarId output = ScalarId::None;
  std::array<ScalarId, 3> inputs{ScalarId::None, ScalarId::None, ScalarId::None};
};

// Fails unless a Bool has this value.
struct Check {
  ScalarId condition = ScalarId::None;
  bool expected = true;
};

// NumPy's basic indexing, with Int64 operands. It fails for an index out of range, and defines the `extents` of
// `output`.
struct Select {
  struct Subscript {
    enum class Kind : std::uint8_t { Index, Slice, NewAxis };
    Kind kind = Kind::Slice;
    ScalarId start = ScalarId::None;  // Or the index. None for a bound that is left out.
    ScalarId stop = ScalarId::None;
    std::int64_t step = 1;
  };

  ArrayId output = ArrayId::None;
  ArrayId source = ArrayId::None;
  std::vector<Subscript> subscripts;  // Every axis of the source has one.
};

// Views the source's memory through the layout of `output`, which must stay within what the source spans. If an extent
// of the source varies, a Check has fixed it to at least what `output` needs.
struct Review {
  ArrayId output = ArrayId::None;
  ArrayId source = ArrayId::None;
  std::int64_t offset = 0;  // Elements.
};

// Reads the first element of an array that has one.
struct Load {
  ScalarId output = ScalarId::None;
  ArrayId source = ArrayId::None;
};

// Runs a graph. If that fails, it has changed nothing. Any two of its inputs may share memory, whatever the graph's
// `alias_sets` say.
struct Run {
  struct Binding {
    graph::BufferId buffer = -1;
    // An Input's variable is read, and if it is an array, perhaps written. A Result's is defined: a scalar by the
    // buffer's one element, an array as fresh memory whose first element is the buffer's.
    Variable variable;
    Shape recorded;  // For an array whose extents vary, its shape when the graph was recorded.
  };

  graph::Graph graph;             // As it was recorded, with no symbols.
  std::vector<Binding> bindings;  // One per Input and Result.
  // The graph would have the same nodes at other extents. If not, or if the nodes cannot be stretched, it fails unless
  // the extents are the recorded ones.
  bool elastic = false;
  std::vector<graph::Application> applications;  // In order.
  bool has_sole_lengths = false;                 // As in `graph::Reliance`.
};

// Adds a row to one of the run's logs, which the caller reads afterwards. An array is logged as a view, so that later
// writes show in it.
struct Log {
  std::int32_t log = 0;
  std::vector<Variable> row;
};

// Reads memory that only the flow's maker knows of, at the address in an Int64.
struct Peek {
  ScalarId output = ScalarId::None;
  ScalarId address = ScalarId::None;
  std::int64_t offset = 0;  // Bytes.
};

// Calls a function of the flow's maker, which takes and gives 64-bit words. An input that is no Int64 is passed by
// address. If it fails and has no block to go to, memory has run out. It may have effects, so a run is repeated only
// after `FlagSearch::undo`.
struct Invoke {
  static constexpr std::int64_t failed = INT64_MIN;

  void (*function)() = nullptr;
  ScalarId output = ScalarId::None;
  std::array<ScalarId, 4> inputs{ScalarId::None, ScalarId::None, ScalarId::None, ScalarId::None};
};

// Fails once the run has had its time.
struct Poll {};

struct Instruction {
  std::variant<Compute, Check, Select, Review, Load, Run, Log, Poll, Peek, Invoke> operation;
  BlockId fails_to = BlockId::None;  // That block may use whatever was defined before this instruction.
};

// Assigns all at once. An array keeps its dtype, its strides and its fixed extents. One that varies takes the source's.
struct Jump {
  struct Assignment {
    Variable target;
    Variable source;
  };

  BlockId target = BlockId::None;
  std::vector<Assignment> assignments;
};

// Ends the run. The caller learns which block did, and may read these variables.
struct Exit {
  std::vector<Variable> variables;
};

struct Block {
  std::vector<Instruction> instructions;
  std::variant<Jump, Exit> end;
};

struct Flow {
  std::vector<Scalar> scalars;
  std::vector<Array> arrays;
  std::vector<Variable> entry;  // Set by the caller. The run begins at block 0.
  std::vector<Block> blocks;
  std::int32_t log_count = 0;

  const Scalar& operator[](ScalarId id) const { return scalars[static_cast<std::size_t>(id)]; }
  const Array& operator[](ArrayId id) const { return arrays[static_cast<std::size_t>(id)]; }
  const Block& operator[](BlockId id) const { return blocks[static_cast<std::size_t>(id)]; }
  Block& operator[](BlockId id) { return blocks[static_cast<std::size_t>(id)]; }
};

}  // namespace rp::flow
