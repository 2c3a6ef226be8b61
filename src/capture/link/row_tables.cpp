#include "capture/link/row_tables.h"

#include <algorithm>

#include "bridge/port.h"
#include "capture/costs.h"
#include "capture/link/arrays.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/rows.h"
#include "capture/region/container_calls.h"
#include "capture/values.h"
#include "tensor/layout.h"
#include "tensor/storage.h"

namespace rp::capture {
namespace {

numpy::Extent bytes_reached_by(const Tensor& tensor) {
  const ops::Span span = ops::span_of({tensor.shape(), tensor.strides(), 0});
  std::byte* const start = ops::address_of(tensor);
  return {start + span.low * item_size(tensor.dtype()), start + span.high * item_size(tensor.dtype())};
}

}  // namespace

std::optional<Term> row_at(Writer& writer, Heap& heap, const Term& sequence, const Term& index) {
  constexpr std::int64_t cost_of_row = 8 * costs::copied_item;
  Hoister& hoister = writer.hoister;
  PyObject* list = hoister.value(sequence);
  if ((!PyList_Check(list) && !PyTuple_Check(list)) || Py_SIZE(list) == 0 || !numpy::is_array(items_of(list)[0]))
    return std::nullopt;
  const std::size_t mark = hoister.mark();
  // Another thread may change the list itself while the flow runs.
  const Term copy = hoister.apply(numpy::rows_of, hoister.apply(items_now, sequence));
  if (hoister.value(copy) == Py_None) {
    hoister.roll_back(mark);
    return std::nullopt;
  }
  hoister.cost = std::max(hoister.cost, cost_of_row * Py_SIZE(list));
  Term row = select(writer, heap, copy, index);
  row.type = types().ndarray;
  row.is_item = true;
  return row;
}

RowTables::RowTables(const Region& entry, std::span<const Import> imports, const flow::FlowReplay& replay) {
  for (const Action& action : entry.prelude) {
    if (action.builtin == numpy::rows_of) tables_.push_back({action.a, action.out});
  }
  for (std::size_t i = 0; i < imports.size() && !tables_.empty(); ++i) {
    if (!replay.writes(i)) continue;
    written_.push_back(i);
    are_written_ = are_written_ || std::ranges::count(tables_, imports[i].source.index, &Table::copy) > 0;
  }
}

bool RowTables::meet_writes(const Registers& registers, std::span<const flow::FlowValue> entry) const {
  for (const std::size_t position : written_) {
    const numpy::Extent written = bytes_reached_by(std::get<Tensor>(entry[position]));
    const auto meets = [&](PyObject* array) {
      const numpy::Extent read = numpy::extent_of(array);
      return read.low < written.high && written.low < read.high;
    };
    for (const Table& table : tables_) {
      if (std::ranges::any_of(items_of(registers[table.arrays]), meets)) return true;
    }
  }
  return false;
}

void RowTables::declare(const Registers& registers, ArrayObjects& arrays) const {
  for (const Table& table : tables_) arrays.add_rows(bridge::tensor_of(registers[table.copy]), registers[table.arrays]);
}

}  // namespace rp::capture
