#include "capture/link/shortcuts.h"

#include "capture/link/hash_tables.h"
#include "capture/link/object_run.h"
#include "codegen/builder.h"

namespace rp::capture::shortcuts {
namespace {

using codegen::Address;
using codegen::Builder;
using codegen::Label;
using codegen::Test;
using codegen::Value;
using Inputs = std::span<const Value>;

constexpr std::int64_t pointer_bytes = sizeof(PyObject*);

Value load_at(Builder& code, Value address, std::int64_t offset, DType dtype = DType::Int64) {
  return code.load(Address{address} + offset, dtype);
}

void require(Builder& code, Test test, Value a, Value b, Label otherwise) {
  code.branch(code.compare(opposite(test), a, b), otherwise);
}

void require(Builder& code, Test test, Value a, std::int64_t b, Label otherwise) {
  require(code, test, a, code.constant(b), otherwise);
}

Value bits_in(Builder& code, Value word, std::uint64_t mask) {
  return code.whole(codegen::Op::And, word, static_cast<std::int64_t>(mask));
}

void require_no_journal(Builder& code, Label otherwise) {
  require(code, Test::Equal, code.load({code.constant(&ObjectRun::journals)}), 0, otherwise);
}

// The first probe for a name among shared keys, which have a fixed size and are mostly empty.
struct SharedEntry {
  SharedEntry(Builder& code, Inputs in, Label otherwise) {
    using tables::Dict, tables::Keys;
    constexpr std::int64_t size = 1 << Keys::log2_shared_size;
    const Value keys = load_at(code, in[0], offsetof(Dict, keys));
    const Value values = load_at(code, in[0], offsetof(Dict, values));
    require(code, Test::NotEqual, values, 0, otherwise);
    const Address indices = Address{keys} + sizeof(Keys);
    index = code.load(code.advance(indices, bits_in(code, in[2], size - 1), 1), DType::Int8);
    key = code.advance(indices + size, index, sizeof(tables::TextEntry));
    cell = code.advance(Address{values} + Dict::first_value, index, pointer_bytes);
  }

  Value index;
  Address key;  // If there is no entry, this is among the indices.
  Address cell;
};

}  // namespace

Value may_use(Builder& code, Inputs in, Label otherwise) {
  const Value bin = bits_in(code, code.whole(codegen::Op::ShiftRightUnsigned, in[0], ObjectRun::address_shift),
                            ObjectRun::marks.size() - 1);
  const Address mark = code.advance({code.constant(ObjectRun::marks.data())}, bin, sizeof(std::int32_t));
  require(code, Test::Equal, code.load(mark, DType::Int32), 0, otherwise);
  return code.constant(nullptr);
}

Value sweep(Builder& code, Inputs /*in*/, Label otherwise) {
  require(code, Test::Equal, code.load({code.constant(&ObjectRun::wants_sweep)}), 0, otherwise);
  return code.constant(nullptr);
}

Value attributes(Builder& code, Inputs in, Label otherwise) {
  const Value flags =
      load_at(code, load_at(code, in[0], offsetof(PyObject, ob_type)), offsetof(PyTypeObject, tp_flags));
  require(code, Test::NotEqual, bits_in(code, flags, Py_TPFLAGS_MANAGED_DICT), 0, otherwise);
  const Value dict = load_at(code, in[0], tables::managed_dict);
  require(code, Test::NotEqual, dict, 0, otherwise);
  if (PY_MINOR_VERSION == 12) require(code, Test::Equal, bits_in(code, dict, 1), 0, otherwise);
  return dict;
}

Value equals(Builder& code, Inputs in, Label otherwise) {
  require(code, Test::Equal, in[0], in[1], otherwise);
  return code.constant(1);
}

Value int_value(Builder& code, Inputs in, Label otherwise) {
  Value sign = load_at(code, in[0], sizeof(PyObject));
  if (PY_MINOR_VERSION >= 12) {  // The count of digits lies above three bits, of which two hold 1 less the sign.
    require(code, Test::Less, sign, 2 << 3, otherwise);
    sign = code.whole(codegen::Op::Subtract, code.constant(1), bits_in(code, sign, 3));
  } else {
    code.branch(
        code.compare(Test::NotLessEqual, DType::UInt64, code.whole(codegen::Op::Add, sign, 1), code.constant(2)),
        otherwise);
  }
  static_assert(sizeof(digit) == sizeof(std::uint32_t));
  return code.whole(codegen::Op::Multiply, sign, load_at(code, in[0], sizeof(PyVarObject), DType::UInt32));
}

Value boxed_int(Builder& code, Inputs in, Label otherwise) {
  const Value position = code.whole(codegen::Op::Subtract, in[0], least_shared_int);
  code.branch(code.compare(Test::NotLess, DType::UInt64, position, code.constant(std::ssize(shared_ints()))),
              otherwise);
  return code.load(code.advance({code.constant(shared_ints().data())}, position, pointer_bytes));
}

Value cell_of_field(Builder& code, Inputs in, Label otherwise) {
  require_no_journal(code, otherwise);
  return code.whole(codegen::Op::Add, in[0], in[1]);
}

Value cell_of_element(Builder& code, Inputs in, Label otherwise) {
  require_no_journal(code, otherwise);
  require(code, Test::NotLess, in[1], 0, otherwise);
  return code.pointer(code.advance({load_at(code, in[0], offsetof(PyListObject, ob_item))}, in[1], pointer_bytes));
}

Value store_float(Builder& code, Inputs in, Label otherwise) {
  const Value old = load_at(code, in[0], 0);
  require(code, Test::NotEqual, old, 0, otherwise);
  require(code, Test::Equal, load_at(code, old, offsetof(PyObject, ob_type)), in[2], otherwise);
  require(code, Test::Equal, load_at(code, old, 0), 1, otherwise);  // Its count of references.
  code.store(Address{old} + offsetof(PyFloatObject, ob_fval), in[1], DType::Float64);
  return code.constant(nullptr);
}

Value attribute(Builder& code, Inputs in, Label otherwise) {
  const SharedEntry entry(code, in, otherwise);
  const Value is_absent = code.compare(Test::Equal, entry.index, tables::no_entry);
  require(code, Test::Equal, code.choose(is_absent, in[1], code.load(entry.key)), in[1], otherwise);
  // The word in front of the values belongs to the same allocation.
  return code.choose(is_absent, code.constant(nullptr), code.load(entry.cell));
}

Value cell_of_attribute(Builder& code, Inputs in, Label otherwise) {
  using tables::Dict;
  require_no_journal(code, otherwise);
  const SharedEntry entry(code, in, otherwise);
  require(code, Test::Equal, code.load(entry.key), in[1], otherwise);
  require(code, Test::NotEqual, code.load(entry.cell), 0, otherwise);
  const Value tag = load_at(code, in[0], offsetof(Dict, tag));
  require(code, Test::Equal, bits_in(code, tag, Dict::watchers), 0, otherwise);
  if (Dict::next_version != 0)
    code.store(Address{in[0]} + offsetof(Dict, tag), code.whole(codegen::Op::Add, tag, Dict::next_version));
  return code.pointer(entry.cell);
}

}  // namespace rp::capture::shortcuts
