// The records of one run of a flow, as the rule of a node on a tape.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/pool.h"
#include "flow/adjoint/backward.h"
#include "flow/entry_checkpoint.h"
#include "flow/tape_account.h"
#include "reprise/function.h"
#include "tensor/level.h"

namespace rp::flow {

// It has either the records or a checkpoint. With the records, the node saves each array that is kept, as all the
// elements that it spans. The gradients of its outputs may be followed by those that its inputs have so far.
class FlowTape final : public Function {
 public:
  // Memory for adjoints.
  struct Block {
    DType dtype;
    std::int64_t count;
  };
  struct Spot {
    std::size_t block = 0;
    std::int64_t offset = 0;  // Elements.
  };
  // Where the adjoint of one of the node's inputs or outputs lies.
  struct Mirror {
    Spot first;
    Shape shape;
    Strides strides;
    bool is_written = false;  // Of an input.
  };
  // Records that lie together. The memory of some outputs was last used at its end.
  struct Stretch {
    std::byte* first;          // Unless there is a checkpoint.
    std::int64_t end;          // In all the bytes of the run's records.
    std::int64_t last_word;    // By which to know them again.
    std::size_t output_count;  // With those of earlier stretches.
  };
  // Chunks come from the pool, so that a later run meets no page faults.
  struct ReleaseChunk {
    void operator()(std::byte* chunk) const { pool::release(chunk, bytes); }
    std::size_t bytes;
  };
  struct Kept {
    std::size_t source;
    std::int64_t first;  // In elements, from the lowest.
  };

  // From a checkpoint, the records are made again a window at a time, each by a run from the start.
  static constexpr std::int64_t most_windows = 4;

  FlowTape(std::shared_ptr<const Backward> backward, void (*pause)()) : backward_(std::move(backward)), pause_(pause) {}
  FlowTape(const FlowTape&) = delete;
  FlowTape& operator=(const FlowTape&) = delete;
  ~FlowTape() override;

  // Once it is complete.
  void charge(std::shared_ptr<TapeAccount> account);

  std::string label() const override { return "jit"; }
  Tensors forward(FunctionCall& call, const Tensors& inputs) const override;
  Tensors backward(const Tensors& saved, const Tensors& output_grads) const override;

  std::vector<std::unique_ptr<std::byte, ReleaseChunk>> chunks;
  std::vector<Stretch> stretches;
  std::vector<Mirror> inputs;
  std::vector<Mirror> outputs;
  std::vector<Kept> kept;
  std::vector<std::byte> ending;  // See `Trail`.
  std::vector<Block> blocks;
  std::vector<Spot> adjoints;  // By slot, that of its start.

  std::shared_ptr<const EntryCheckpoint> checkpoint;
  std::int64_t largest_chunk = 0;
  std::int64_t least_window = 0;

 private:
  class Pass;

  std::int64_t start_of(std::size_t stretch) const { return stretch > 0 ? stretches[stretch - 1].end : 0; }
  void add_to_account(std::int64_t sign) const;
  Tensors sweep(const Tensors& saved, const Tensors& output_grads) const;
  Tensors sweep_examples(const Tensors& saved, const Tensors& output_grads, ops::Transform& level) const;

  std::shared_ptr<const Backward> backward_;
  void (*pause_)();  // Or null.
  std::shared_ptr<TapeAccount> account_;
};

// Of the records that end here.
inline std::int64_t last_word_of(const std::byte* end) { return reinterpret_cast<const std::int64_t*>(end)[-1]; }

}  // namespace rp::flow
