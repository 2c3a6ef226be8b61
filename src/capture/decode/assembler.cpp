#include "capture/decode/assembler.h"

#include <array>

#include "capture/helpers.h"

namespace rp::capture {

void Assembler::emit(Op op, int a, PyObject* object, int b) {
  code_.instructions.push_back({.op = op, .a = a, .b = b, .offset = offset, .object = object});
}

void Assembler::pop(int count) {
  for (int i = 0; i < count; ++i) emit(Op::Pop);
}

void Assembler::push_new(Ref object) {
  push(object);
  code_.objects.push_back(std::move(object));
}

void Assembler::apply(std::string_view helper_name, int count) { emit(Op::Apply, count, helper(helper_name)); }

void Assembler::perform(std::string_view helper_name, int count) {
  apply(helper_name, count);
  pop();
}

PyObject* Assembler::take_constant() {
  Instruction& last = code_.instructions.back();
  PyObject* constant = last.object;
  code_.instructions.pop_back();
  return constant;
}

void Assembler::jump(Op op, int target, PyObject* object, bool keep) {
  jumps_.push_back(code_.instructions.size());
  emit(op, target, object, keep ? 1 : 0);
}

void Assembler::when_top_is(PyObject* object, const std::function<void()>& body) {
  const std::size_t test = code_.instructions.size();
  emit(Op::JumpIfIsNot, 0, object, 1);
  body();
  code_.instructions[test].a = static_cast<int>(code_.instructions.size());
}

void Assembler::refuse(std::string_view instruction) {
  code_.obstacle = Interruption{Reason::Instruction, std::string(instruction)};
}

void Assembler::link(const std::vector<int>& index_at_offset) {
  for (const std::size_t index : jumps_) {
    std::int32_t& target = code_.instructions[index].a;
    target = index_at_offset.at(target / 2);
  }
}

void emit_binary(Assembler& out, int operation) {
  static constexpr std::array names{"add",  "and_",      "floordiv", "lshift",   "matmul",  "mul",    "mod",
                                    "or_",  "pow",       "rshift",   "sub",      "truediv", "xor",    "iadd",
                                    "iand", "ifloordiv", "ilshift",  "imatmul",  "imul",    "imod",   "ior",
                                    "ipow", "irshift",   "isub",     "itruediv", "ixor",    "getitem"};
  out.apply(names.at(operation), 2);
}

void emit_compare(Assembler& out, int operation) {
  static constexpr std::array names{"lt", "le", "eq", "ne", "gt", "ge"};
  out.apply(names.at(operation), 2);
}

void emit_branch(Assembler& out, bool when, int target) {
  out.apply("truth", 1);
  out.jump(Op::JumpIfIs, target, when ? Py_True : Py_False);
}

void emit_conversion(Assembler& out, int conversion) {
  static constexpr std::array names{"str", "repr", "ascii"};
  if (conversion != 0) out.apply(names.at(conversion - 1), 1);
}

void emit_furnish(Assembler& out, int flag) {
  switch (flag) {
    case 1:
      return out.emit(Op::Furnish, offsetof(PyFunctionObject, func_defaults));
    case 2:
      return out.emit(Op::Furnish, offsetof(PyFunctionObject, func_kwdefaults));
    case 4:
      return out.emit(Op::Furnish, offsetof(PyFunctionObject, func_annotations));
    case 8:
      return out.emit(Op::Furnish, offsetof(PyFunctionObject, func_closure));
    default:  // `__annotate__`, the last of the fields.
      return out.emit(Op::Furnish, static_cast<int>(offsets::function_fields().back()));
  }
}

void emit_import(Assembler& out, int name) {
  out.push(out.name_at(name));
  out.emit(Op::LoadScope, 0);
  out.emit(Op::LoadScope, 1);
  out.apply("import_name", 5);
}

void emit_send(Assembler& out, int depth, const std::function<void()>& on_return) {
  out.emit(Op::Copy, depth);
  out.apply("delegate", 2);
  out.emit(Op::Spread, 2);
  out.when_top_is(Py_True, [&] {
    out.pop();
    on_return();
    out.jump(Op::Jump, out.forward());
  });
  out.pop();
  out.receiver_depth = depth - 1;
}

}  // namespace rp::capture
