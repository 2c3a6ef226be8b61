// The kernels that make or follow integer positions.
#include <algorithm>
#include <array>
#include <cstring>

#include "core/fail.h"
#include "core/thread_pool.h"
#include "cpu/families.h"
#include "cpu/loops/complex_ops.h"
#include "cpu/loops/element_types.h"
#include "cpu/loops/lines.h"
#include "cpu/loops/loops.h"
#include "cpu/loops/scalar_ops.h"
#include "cpu/loops/walk.h"
#include "cpu/simd/positions.h"
#include "reprise/threads.h"

namespace rp::cpu {
namespace {

constexpr std::int64_t batch_size = 256;  // Index positions resolved together.
using Offsets = std::array<std::int64_t, batch_size>;

// Calls `visit(i, offset)` with the byte offset of each of `count` row-major positions in the first `rank` axes.
template <class Visit>
[[gnu::always_inline]] inline void visit_positions(const Array& array, int rank, std::int64_t first, std::int64_t count,
                                                   const Visit& visit) {
  Walk rows;
  for (int axis = rank - 1; axis >= 0; --axis) rows.add({array.shape[axis], {byte_step(array, axis)}});
  const Axis columns = rows.take();
  std::int64_t row = first / columns.extent;
  std::int64_t column = first % columns.extent;
  const std::int64_t step = columns.steps[0];
  for (std::int64_t done = 0; done < count; ++row, column = 0) {
    const std::int64_t start = rows.offsets(row)[0];
    const std::int64_t end = std::min(count, done + columns.extent - column);
#pragma GCC unroll 4
    for (std::int64_t offset = start + column * step; done < end; offset += step) visit(done++, offset);
  }
}

[[noreturn, gnu::noinline]] void refuse(std::int64_t index, std::size_t axis, std::int64_t extent) {
  fail<IndexError>("index ", index, " is out of bounds for axis ", axis, " with size ", extent);
}

// Moves blocks of shape R between an `indexed` array (n1, ..., nk, R...) and a `listed` one (I..., R...).
class Indexing {
 public:
  Indexing(Kernel kernel, std::span<const Array> inputs, const Array& output)
      : kernel_(kernel),
        indices_(inputs.subspan(1)),
        indexed_(kernel == Kernel::Gather ? inputs[0] : output),
        listed_(kernel == Kernel::Gather ? output : inputs[0]),
        index_rank_(listed_.rank - indexed_.rank + static_cast<int>(indices_.size())),
        item_(item_size(output.dtype)),
        copy_(find_loop(Kernel::Copy, output.dtype, output.dtype, 0)),
        add_(find_loop(Kernel::Add, output.dtype, output.dtype, 0)),
        move_(find_move(output.dtype)) {
    for (int axis = 0; axis < index_rank_; ++axis) positions_ *= listed_.shape[axis];
  }

  void check_bounds() const {
    for (std::size_t axis = 0; positions_ > 0 && axis < indices_.size(); ++axis) {
      const std::int64_t extent = indexed_.shape[axis];
      const std::byte* indices = indices_[axis].data;
      visit_positions(indices_[axis], index_rank_, 0, positions_, [=](std::int64_t, std::int64_t offset) {
        const std::int64_t index = *as<std::int64_t>(indices + offset);
        if (index < -extent || index >= extent) refuse(index, axis, extent);
      });
    }
  }

  void run() {
    const std::int64_t count = element_count(listed_);
    if (count == 0) return;
    const bool gather = kernel_ == Kernel::Gather;
    for (int back = 1; back <= listed_.rank - index_rank_; ++back) {
      const std::int64_t indexed = byte_step(indexed_, indexed_.rank - back);
      const std::int64_t listed = byte_step(listed_, listed_.rank - back);
      rows_.add({listed_.shape[listed_.rank - back], {gather ? listed : indexed, gather ? indexed : listed}});
    }
    columns_ = rows_.take();
    // Scatters stay on one thread, since positions may repeat.
    parallel_for(divide_up(positions_, batch_size), gather ? 4 * positions_ + count / 8 : 0,
                 [&](std::int64_t batch) { run_batch(batch * batch_size); });
  }

 private:
  void run_batch(std::int64_t first) const {
    const std::int64_t count = std::min(batch_size, positions_ - first);
    Offsets targets;
    std::fill_n(targets.begin(), count, 0);
    for (int axis = 0; axis < static_cast<int>(indices_.size()); ++axis) {
      const std::int64_t step = byte_step(indexed_, axis);
      const std::int64_t extent = indexed_.shape[axis];
      const std::byte* indices = indices_[axis].data;
      visit_positions(indices_[axis], index_rank_, first, count, [&](std::int64_t position, std::int64_t offset) {
        const std::int64_t index = *as<std::int64_t>(indices + offset);
        targets[position] += (index < 0 ? index + extent : index) * step;
      });
    }
    const std::int64_t rows = rows_.count();
    if (rows * columns_.extent == 1 &&
        CommonTypes::with(listed_.dtype, [&]<class T>() { transfer_elements<T>(targets, first, count); })) {
      return;
    }
    visit_positions(listed_, index_rank_, first, count, [&](std::int64_t position, std::int64_t offset) {
      std::byte* to = indexed_.data + targets[position];
      std::byte* from = listed_.data + offset;
      if (kernel_ == Kernel::Gather) std::swap(to, from);
      transfer_row(to, from);
      for (std::int64_t row = 1; row < rows; ++row) {
        const Steps offsets = rows_.offsets(row);
        transfer_row(to + offsets[0], from + offsets[1]);
      }
    });
  }

  template <class T>
  void transfer_elements(const Offsets& targets, std::int64_t first, std::int64_t count) const {
    visit_positions(listed_, index_rank_, first, count,
                    [&targets, kernel = kernel_, table = indexed_.data, list = listed_.data](std::int64_t position,
                                                                                             std::int64_t offset) {
                      T& indexed = *as<T>(table + targets[position]);
                      T& listed = *as<T>(list + offset);
                      if (kernel == Kernel::Gather) {
                        listed = indexed;
                      } else {
                        indexed = kernel == Kernel::Scatter ? listed : scalar::add(indexed, listed);
                      }
                    });
  }

  void transfer_row(std::byte* to, const std::byte* from) const {
    const bool adjacent = columns_.steps[0] == item_ && columns_.steps[1] == item_;
    if (kernel_ != Kernel::ScatterAdd) {
      adjacent ? copy_(to, from, nullptr, nullptr, columns_.extent)
               : move_(to, columns_.steps[0], from, columns_.steps[1], columns_.extent);
    } else if (adjacent) {
      add_(to, to, from, nullptr, columns_.extent);
    } else {
      for (std::int64_t column = 0; column < columns_.extent; ++column) {
        std::byte* element = to + column * columns_.steps[0];
        add_(element, element, from + column * columns_.steps[1], nullptr, 1);
      }
    }
  }

  Kernel kernel_;
  std::span<const Array> indices_;
  const Array& indexed_;
  const Array& listed_;
  int index_rank_;
  std::int64_t item_;
  Loop copy_;
  Loop add_;
  Move move_;
  std::int64_t positions_ = 1;
  Walk rows_;  // With `columns_`, the axes of one block: the steps written, then those read.
  Axis columns_{};
};

template <class T>
void look_up_in_vector(Kernel kernel, const Array& table, const Array& list, std::span<const std::int64_t> positions) {
  T* const entries = as<T>(table.data);
  T* const items = as<T>(list.data);
  const std::int64_t entry_stride = table.strides[0];
  const std::int64_t item_stride = list.strides[0];
  const std::int64_t count = std::ssize(positions);
  const auto has_runs = [sample = positions.first(std::min<std::size_t>(positions.size(), 32))] {
    return std::ranges::adjacent_find(sample) != sample.end();
  };
  if (kernel == Kernel::ScatterAdd && (std::is_integral_v<T> || !has_runs())) {
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < count; ++i) {
      T& entry = entries[positions[i] * entry_stride];
      entry = scalar::add(entry, items[i * item_stride]);
    }
  } else if (kernel == Kernel::ScatterAdd) {
    for (std::int64_t i = 0; i < count;) {  // The sum for a run of one position stays in a register.
      const std::int64_t position = positions[i];
      T sum = entries[position * entry_stride];
      for (; i < count && positions[i] == position; ++i) sum = scalar::add(sum, items[i * item_stride]);
      entries[position * entry_stride] = sum;
    }
  } else if (kernel == Kernel::Gather) {
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < count; ++i)
      std::memmove(&items[i * item_stride], &entries[positions[i] * entry_stride], sizeof(T));
  } else {
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < count; ++i)
      std::memmove(&entries[positions[i] * entry_stride], &items[i * item_stride], sizeof(T));
  }
}

// The commonest case: a vector of positions in a vector. A long gather is better shared among threads.
bool try_vector_lookup(Kernel kernel, std::span<const Array> inputs, const Array& output) {
  constexpr std::int64_t most_gathered = 1 << 16;
  if (inputs.size() != 2 || inputs[1].rank != 1 || inputs[1].strides[0] != 1) return false;
  const Array& table = kernel == Kernel::Gather ? inputs[0] : output;
  const Array& list = kernel == Kernel::Gather ? output : inputs[0];
  const std::int64_t count = inputs[1].shape[0];
  if (count == 0 || element_count(list) != count) return false;
  if (kernel == Kernel::Gather && count > most_gathered && num_threads() > 1) return false;
  constexpr std::int64_t item = size_of<std::int64_t>;
  std::uint64_t greatest = 0;  // A negative position counts as a huge one.
  find_fold(Kernel::Max, DType::UInt64)(reinterpret_cast<std::byte*>(&greatest), inputs[1].data, 1, 0, count, item);
  if (greatest >= static_cast<std::uint64_t>(table.shape[0])) return false;
  const std::span positions(as<std::int64_t>(inputs[1].data), static_cast<std::size_t>(count));
  with_type(output.dtype, [&]<class T>() { look_up_in_vector<T>(kernel, table, list, positions); });
  return true;
}

}  // namespace

void run_indexing(Kernel kernel, std::span<const Array> inputs, const Array& output) {
  if (try_vector_lookup(kernel, inputs, output)) return;
  Indexing indexing(kernel, inputs, output);
  indexing.check_bounds();
  indexing.run();
}

void run_swaps(const Array& partners, const Array& output) {
  if (element_count(output) == 0) return;
  const std::int64_t length = line_length(output);
  const Walk starts = line_starts({&output, &partners});
  for (std::int64_t line = 0, lines = starts.count(); line < lines; ++line) {
    const Steps offsets = starts.offsets(line);
    const auto item = [&](std::int64_t i) -> std::int64_t& {
      return *as<std::int64_t>(output.data + offsets[0] + i * line_step(output));
    };
    for (std::int64_t i = 0; i < length; ++i) item(i) = i;
    for (std::int64_t i = 0; i < length; ++i) {
      const std::int64_t partner = *as<std::int64_t>(partners.data + offsets[1] + i * line_step(partners));
      if (partner < 0 || partner >= length) refuse(partner, 0, length);
      std::swap(item(i), item(partner));
    }
  }
}

void run_iota(const Array& output) {
  const std::int64_t count = output.shape[0];
  const std::int64_t stride = output.strides[0];
  for (std::int64_t index = 0; index < count; ++index) as<std::int64_t>(output.data)[index * stride] = index;
}

void run_nonzero(const Array& input, const Array& output) {
  // Copies, since a store of an index might otherwise be one to an extent or a stride.
  const std::int64_t length = input.shape[0];
  const std::int64_t step = input.strides[0];
  const std::int64_t room = output.shape[0];
  const std::int64_t stride = output.strides[0];
  const Bool* const mask = as<Bool>(input.data);
  std::int64_t* const positions = as<std::int64_t>(output.data);
  const bool is_dense = step == 1 && (stride == 1 || room <= 1);
  auto [index, found] = is_dense ? find_most_positions({mask, mask + length}, {positions, positions + room}) : Finds{};
  for (; index < length; ++index) {
    if (found < room) positions[found * stride] = index;
    found += static_cast<std::int64_t>(mask[index * step] != 0);
  }
  if (room != length && found != room) fail<ValueError>("nonzero: found ", found, " true elements, not ", room);
  if (room == length && length > 0) positions[(length - 1) * stride] = found - 1;
}

}  // namespace rp::cpu
