// Reduces strided arrays by halving, so that rounding errors grow with the logarithm of the length. The halves depend
// only on shapes and strides, never on the number of threads.
#include <algorithm>
#include <array>
#include <complex>

#include "core/thread_pool.h"
#include "cpu/families.h"
#include "cpu/long_sums.h"
#include "cpu/loops/element_types.h"
#include "cpu/loops/elementwise.h"
#include "cpu/loops/loops.h"
#include "cpu/loops/plain_folds.h"
#include "cpu/loops/walk.h"
#include "cpu/reduction_order.h"

namespace rp::cpu {
namespace {

constexpr int out = 0;
constexpr int in = 1;
constexpr std::int64_t max_width = 256;  // Outputs computed together.
constexpr std::int64_t parts = 8;        // Of a long reduction with few outputs, for threads to share.

using Totals = std::array<std::byte, max_item_size * max_width>;

static_assert(max_ordered_terms <= max_plain_run);  // So a Fold does not halve them.

// What a Fold does with a run of terms, when it keeps `totals` of them in turn.
void order_run(ReductionOrder& order, std::int64_t first, std::int64_t step, std::int64_t length, std::int64_t totals) {
  if (totals > 1 && length > 1) {
    order_run(order, first, 2 * step, divide_up(length, 2), totals / 2);
    order_run(order, first + step, 2 * step, length / 2, totals / 2);
    order.emplace_back();
    return;
  }
  order.emplace_back(first);
  for (std::int64_t term = 1; term < length; ++term) order.insert(order.end(), {first + term * step, std::nullopt});
}

class Reduction {
 public:
  Reduction(Kernel kernel, const Array& input, const Array& output)
      : input_(input), output_(output), fold_(find_fold(kernel, input.dtype)) {
    for (int axis = input.rank - 1; axis >= 0; --axis) {
      if (input.shape[axis] == output.shape[axis]) {
        kept_.add({input.shape[axis], {byte_step(output, axis), byte_step(input, axis)}});
      } else {
        reduced_.add({input.shape[axis], {0, byte_step(input, axis)}});
      }
    }
    kept_.follow(in);
    reduced_.follow(in);
    across_ = kept_.take();
    along_ = reduced_.take();
    const bool by_rows = along_.steps[in] == item_size(input.dtype);
    width_ = std::min(across_.extent, by_rows ? divide_up(16 * 1024, along_.extent) : max_width);
    width_ = std::min(width_, max_width);
    leaf_ = along_.extent;
    if (gives_positions(kernel)) return;
    combine_ = find_loop(combiner(kernel), input.dtype, input.dtype, 0);
    if (by_rows) min_split_ = max_unshared_row + 1;
    const std::int64_t item = item_size(input.dtype);
    gathers_ = is_sum(kernel) && is_float(input.dtype) && reduced_.rank() == 0 && across_.steps[in] == item &&
               along_.steps[in] == across_.extent * item && adds_as_rows(across_.extent, along_.extent);
    leaf_ = by_rows || gathers_ ? max_row_leaf : max_plain_run;
  }

  void run(std::int64_t nanoseconds) const {
    const std::int64_t blocks = divide_up(across_.extent, width_);
    const std::int64_t tasks = kept_.count() * blocks;
    const std::int64_t length = reduced_.count() * along_.extent;
    const bool split =
        combine_ != nullptr && tasks < parts && length >= min_split_ && nanoseconds >= min_shared_nanoseconds;
    parallel_for(tasks, split ? 0 : nanoseconds, [&](std::int64_t task) {
      const Steps offsets = kept_.offsets(task / blocks);
      const std::int64_t first = task % blocks * width_;
      const Block block{input_.data + offsets[in] + first * across_.steps[in],
                        std::min(width_, across_.extent - first)};
      alignas(64) Totals totals;
      if (split) {
        reduce_in_parts(totals, block, length, nanoseconds / tasks);
      } else {
        reduce(totals, block, 0, length);
      }
      find_move(output_.dtype)(output_.data + offsets[out] + first * across_.steps[out], across_.steps[out],
                               totals.data(), item_size(output_.dtype), block.width);
    });
  }

  ReductionOrder order(bool adds) const {
    const std::int64_t item = item_size(input_.dtype);
    const std::int64_t lanes =
        adds && along_.steps[in] == item ? loop_table().sum_lanes[LoopTable::slot(input_.dtype)] : 0;
    ReductionOrder order;
    const auto visit = [&](const auto& self, std::int64_t begin, std::int64_t end) -> void {
      if (const std::int64_t middle = middle_of(begin, end); middle < end) {
        self(self, begin, middle);
        self(self, middle, end);
        order.emplace_back();
        return;
      }
      const std::int64_t totals = lanes > 0 && end - begin >= lanes ? sum_vectors * lanes : 1;
      order_run(order, offset_of(begin) / item, along_.steps[in] / item, end - begin, totals);
    };
    visit(visit, 0, reduced_.count() * along_.extent);
    return order;
  }

 private:
  struct Block {
    const std::byte* data;
    std::int64_t width;
  };

  // Positions count through all the reduced axes.
  std::int64_t row_of(std::int64_t position) const { return position < along_.extent ? 0 : position / along_.extent; }
  std::int64_t offset_of(std::int64_t position) const {
    const std::int64_t row = row_of(position);
    return reduced_.offsets(row)[in] + (position - row * along_.extent) * along_.steps[in];
  }

  // Where the second half begins, or `end` if one Fold takes it all.
  std::int64_t middle_of(std::int64_t begin, std::int64_t end) const {
    const std::int64_t first_row = row_of(begin);
    const std::int64_t last_row = row_of(end - 1);
    if (first_row != last_row) return (first_row + last_row + 1) / 2 * along_.extent;
    return end - begin <= leaf_ ? end : begin + divide_up(end - begin, 2 * leaf_) * leaf_;
  }

  void reduce(Totals& totals, const Block& block, std::int64_t begin, std::int64_t end) const {
    const std::int64_t middle = middle_of(begin, end);
    if (middle == end && gathers_) return fold_gathered(totals, block, begin, end);
    if (middle == end) {
      fold_(totals.data(), block.data + offset_of(begin), block.width, across_.steps[in], end - begin,
            along_.steps[in]);
      return;
    }
    alignas(64) Totals rest;
    reduce(totals, block, begin, middle);
    reduce(rest, block, middle, end);
    combine_(totals.data(), totals.data(), rest.data(), nullptr, block.width);
  }

  [[gnu::noinline]] void fold_gathered(Totals& totals, const Block& block, std::int64_t begin, std::int64_t end) const {
    alignas(64) std::array<std::byte, sizeof(double) * max_row_leaf> row;
    const std::int64_t item = across_.steps[in];
    const Move move = find_move(input_.dtype);
    for (std::int64_t i = 0; i < block.width; ++i) {
      move(row.data(), item, block.data + offset_of(begin) + i * item, along_.steps[in], end - begin);
      fold_(&totals[i * item], row.data(), 1, 0, end - begin, item);
    }
  }

  // The parts are the halves of the halves, so this gives the same bits as `reduce`. Some may be empty.
  [[gnu::noinline]] void reduce_in_parts(Totals& totals, const Block& block, std::int64_t length,
                                         std::int64_t nanoseconds) const {
    std::array<std::int64_t, parts + 1> starts{};
    starts[parts] = length;
    for (std::int64_t half = parts / 2; half > 0; half /= 2) {
      for (std::int64_t part = half; part < parts; part += 2 * half) {
        const std::int64_t begin = starts[part - half];
        starts[part] = begin == starts[part + half] ? begin : middle_of(begin, starts[part + half]);
      }
    }
    alignas(64) std::array<Totals, parts - 1> others;
    const auto partial = [&](std::int64_t part) -> Totals& { return part == 0 ? totals : others[part - 1]; };
    parallel_for(parts, nanoseconds, [&](std::int64_t part) {
      if (starts[part] < starts[part + 1]) reduce(partial(part), block, starts[part], starts[part + 1]);
    });
    for (std::int64_t half = 1; half < parts; half *= 2) {
      for (std::int64_t part = 0; part < parts; part += 2 * half) {
        if (starts[part + half] == starts[part + 2 * half]) continue;
        combine_(partial(part).data(), partial(part).data(), partial(part + half).data(), nullptr, block.width);
      }
    }
  }

  const Array& input_;
  const Array& output_;
  Fold fold_;
  Loop combine_ = nullptr;  // Null if partial results cannot be joined.
  Axis across_{};           // The innermost kept axis.
  Axis along_{};            // The innermost reduced axis.
  Walk kept_;               // The other kept axes.
  Walk reduced_;            // The other reduced axes.
  std::int64_t width_ = 0;
  std::int64_t min_split_ = parts;  // The shortest length that threads may share.
  std::int64_t leaf_ = 0;           // The most elements that one call of `fold_` reduces.
  bool gathers_ = false;            // Each output's terms are first made adjacent.
};

// The short way, for a small row-major array that is reduced over its last axes. Returns false if it does not apply.
bool run_rows(Kernel kernel, const Array& input, const Array& output, std::int64_t count) {
  if (count > max_row_leaf) return false;
  std::int64_t length = 1;
  std::int64_t rows = 1;
  for (int axis = input.rank - 1; axis >= 0; --axis) {
    if (input.shape[axis] == 1) continue;
    const bool reduced = output.shape[axis] == 1;
    if (input.strides[axis] != rows * length || (reduced ? rows > 1 : output.strides[axis] != rows)) return false;
    (reduced ? length : rows) *= input.shape[axis];
  }
  const std::int64_t item = item_size(input.dtype);
  if (length == 1) return false;
  find_fold(kernel, input.dtype)(output.data, input.data, rows, length * item, length, item);
  return true;
}

// Returns false if it does not apply.
bool run_leaves(Kernel kernel, const Array& input, const Array& output, std::int64_t count) {
  const auto axis = std::find(input.shape, input.shape + input.rank, count) - input.shape;
  if (axis == input.rank || output.shape[axis] != 1 ||
      !adds_by_leaves(kernel, input.dtype, count, input.strides[axis])) {
    return false;
  }
  const std::int64_t item = item_size(input.dtype);
  const std::int64_t leaves = divide_up(count, sum_leaf);
  const Fold fold = find_fold(kernel, input.dtype);
  alignas(double) std::array<std::byte, 2 * sizeof(double) * max_unshared_row / sum_leaf> sums;
  for (std::int64_t leaf = 0, first = 0; leaf < leaves; ++leaf, first += sum_leaf) {
    fold(&sums[2 * leaf * item], input.data + first * item, 1, 0, std::min(sum_leaf, count - first), item);
  }
  constexpr std::int64_t one = 1;
  constexpr std::int64_t apart = 2;
  run_reduction(kernel, {sums.data(), input.dtype, 1, &leaves, &apart}, {output.data, output.dtype, 1, &one, &one});
  return true;
}

void fill_with_identity(Kernel kernel, const Array& output) {
  std::complex<float> identity = kernel == Kernel::Product ? 1 : 0;
  if (kernel == Kernel::StrongSum) identity = -identity;
  const Strides repeated = Strides::filled(output.rank, 0);
  const Array source{reinterpret_cast<std::byte*>(&identity), DType::Complex64, output.rank, output.shape,
                     repeated.data()};
  run_elementwise(Kernel::Copy, {&source, 1}, output);
}

}  // namespace

void run_reduction(Kernel kernel, const Array& input, const Array& output) {
  const std::int64_t count = element_count(input);
  if (count == 0) {
    fill_with_identity(kernel, output);
    return;
  }
  if (run_rows(kernel, input, output, count) || run_leaves(kernel, input, output, count)) return;
  Reduction(kernel, input, output).run(count * nanoseconds_per_thousand(kernel, input.dtype) / 1000);
}

ReductionOrder reduction_order(Kernel kernel, const Array& input, const Array& output) {
  return Reduction(kernel, input, output).order(is_sum(kernel));
}

}  // namespace rp::cpu
