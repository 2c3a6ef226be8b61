// The bytecode of CPython 3.11.
#include <utility>

#include "capture/decode/assembler.h"
#include "capture/helpers.h"

namespace rp::capture {
namespace {

using A = Assembler;

void describe_variables(Decoder& d) {
  d["LOAD_CONST"] = [](A& out) { out.push(out.constant_at(out.argument)); };
  d["PUSH_NULL"] = [](A& out) { out.push(nullptr); };
  d["POP_TOP"] = [](A& out) { out.pop(); };
  d["COPY"] = [](A& out) { out.emit(Op::Copy, out.argument); };
  d["SWAP"] = [](A& out) { out.emit(Op::Swap, out.argument); };
  d["LOAD_FAST"] = d["LOAD_CLOSURE"] = [](A& out) { out.emit(Op::LoadLocal, out.argument); };
  d["STORE_FAST"] = [](A& out) { out.emit(Op::StoreLocal, out.argument); };
  d["DELETE_FAST"] = [](A& out) {
    out.emit(Op::LoadLocal, out.argument);
    out.push(nullptr);
    out.emit(Op::StoreLocal, out.argument);
    out.pop();
  };
  d["MAKE_CELL"] = [](A& out) { out.emit(Op::MakeCell, out.argument); };
  d["LOAD_DEREF"] = [](A& out) { out.emit(Op::LoadCell, out.argument); };
  d["STORE_DEREF"] = [](A& out) { out.emit(Op::StoreCell, out.argument); };
  d["DELETE_DEREF"] = [](A& out) {
    out.emit(Op::LoadCell, out.argument);
    out.push(nullptr);
    out.emit(Op::StoreCell, out.argument);
    out.pop();
  };
  d["LOAD_GLOBAL"] = [](A& out) {
    if ((out.argument & 1) != 0) out.push(nullptr);
    out.emit(Op::LoadGlobal, 0, out.name_at(out.argument >> 1));
  };
  d["STORE_GLOBAL"] = [](A& out) {
    out.emit(Op::LoadScope);
    out.push(out.name_at(out.argument));
    out.emit(Op::Roll, 3);
    out.perform("dict_setitem", 3);
  };
  d["DELETE_GLOBAL"] = [](A& out) {
    out.emit(Op::LoadScope);
    out.push(out.name_at(out.argument));
    out.perform("delete_global", 2);
  };
  d["LOAD_ASSERTION_ERROR"] = [](A& out) { out.push(PyExc_AssertionError); };
  d["LOAD_BUILD_CLASS"] = [](A& out) { out.push(helper("build_class")); };
  d["IMPORT_NAME"] = [](A& out) { emit_import(out, out.argument); };
  d["IMPORT_FROM"] = [](A& out) {
    out.emit(Op::Copy, 1);
    out.push(out.name_at(out.argument));
    out.apply("import_from", 2);
  };
}

void describe_operators(Decoder& d) {
  d["UNARY_POSITIVE"] = [](A& out) { out.apply("pos", 1); };
  d["UNARY_NEGATIVE"] = [](A& out) { out.apply("neg", 1); };
  d["UNARY_INVERT"] = [](A& out) { out.apply("invert", 1); };
  d["UNARY_NOT"] = [](A& out) {
    out.apply("truth", 1);
    out.push(Py_False);
    out.apply("is_", 2);
  };
  d["BINARY_OP"] = [](A& out) { emit_binary(out, out.argument); };
  d["COMPARE_OP"] = [](A& out) { emit_compare(out, out.argument); };
  d["IS_OP"] = [](A& out) { out.apply(out.argument != 0 ? "is_not" : "is_", 2); };
  d["CONTAINS_OP"] = [](A& out) {
    out.emit(Op::Swap, 2);
    out.apply("contains", 2);
    if (out.argument == 0) return;
    out.push(Py_False);
    out.apply("is_", 2);
  };
  d["BINARY_SUBSCR"] = [](A& out) { out.apply("getitem", 2); };
  d["STORE_SUBSCR"] = [](A& out) {
    out.emit(Op::Roll, 3);
    out.perform("setitem", 3);
  };
  d["DELETE_SUBSCR"] = [](A& out) { out.perform("delitem", 2); };
  d["LOAD_ATTR"] = [](A& out) {
    out.push(out.name_at(out.argument));
    out.apply("getattr", 2);
  };
  d["LOAD_METHOD"] = [](A& out) {
    out.push(out.name_at(out.argument));
    out.apply("getattr", 2);
    out.push(nullptr);
  };
  d["STORE_ATTR"] = [](A& out) {
    out.push(out.name_at(out.argument));
    out.emit(Op::Roll, 3);
    out.perform("setattr", 3);
  };
  d["DELETE_ATTR"] = [](A& out) {
    out.push(out.name_at(out.argument));
    out.perform("delattr", 2);
  };
  d["FORMAT_VALUE"] = [](A& out) {
    const bool has_spec = (out.argument & 4) != 0;
    if (has_spec) out.emit(Op::Swap, 2);
    emit_conversion(out, out.argument & 3);
    if (has_spec) out.emit(Op::Swap, 2);
    out.apply("format", has_spec ? 2 : 1);
  };
}

// Applies a method to the container under the top `count` values, which lies `argument` deep once they are gone.
void emit_insertion(A& out, std::string_view method, int count) {
  out.emit(Op::Copy, out.argument + count);
  for (int i = 0; i < count; ++i) out.emit(Op::Roll, count + 1);
  out.perform(method, count + 1);
}

void describe_containers(Decoder& d) {
  d["BUILD_TUPLE"] = [](A& out) { out.emit(Op::Tuple, out.argument); };
  d["BUILD_LIST"] = [](A& out) {
    out.emit(Op::Tuple, out.argument);
    out.apply("list", 1);
  };
  d["BUILD_SET"] = [](A& out) {
    out.emit(Op::Tuple, out.argument);
    out.apply("set", 1);
  };
  d["BUILD_MAP"] = [](A& out) { out.apply(out.argument == 0 ? "dict" : "build_dict", 2 * out.argument); };
  d["BUILD_CONST_KEY_MAP"] = [](A& out) { out.apply("build_dict_with_keys", out.argument + 1); };
  d["BUILD_SLICE"] = [](A& out) { out.apply("slice", out.argument); };
  d["BUILD_STRING"] = [](A& out) {
    out.emit(Op::Tuple, out.argument);
    out.push_new(checked(PyUnicode_New(0, 0)));
    out.emit(Op::Swap, 2);
    out.apply("str_join", 2);
  };
  d["LIST_TO_TUPLE"] = [](A& out) { out.apply("tuple", 1); };
  d["LIST_APPEND"] = [](A& out) { emit_insertion(out, "list_append", 1); };
  d["LIST_EXTEND"] = [](A& out) { emit_insertion(out, "extend_starred", 1); };
  d["SET_ADD"] = [](A& out) { emit_insertion(out, "set_add", 1); };
  d["SET_UPDATE"] = [](A& out) { emit_insertion(out, "set_update", 1); };
  d["MAP_ADD"] = [](A& out) { emit_insertion(out, "dict_setitem", 2); };
  d["DICT_UPDATE"] = [](A& out) { emit_insertion(out, "update_starred", 1); };
  d["DICT_MERGE"] = [](A& out) {
    out.emit(Op::Copy, out.argument + 3);
    emit_insertion(out, "merge_keywords", 2);
  };
  d["UNPACK_SEQUENCE"] = [](A& out) {
    out.push_new(integer(out.argument));
    out.apply("unpack", 2);
    out.emit(Op::Spread, out.argument);
  };
  d["UNPACK_EX"] = [](A& out) {
    const int before = out.argument & 0xFF;
    const int after = out.argument >> 8;
    out.push_new(integer(before));
    out.push_new(integer(after));
    out.apply("unpack_starred", 3);
    out.emit(Op::Spread, before + 1 + after);
  };
}

void emit_inspection(A& out, std::string_view helper_name) {
  out.emit(Op::Copy, 1);
  out.apply(helper_name, 1);
}

void describe_patterns(Decoder& d) {
  d["GET_LEN"] = [](A& out) { emit_inspection(out, "len"); };
  d["MATCH_MAPPING"] = [](A& out) { emit_inspection(out, "match_mapping"); };
  d["MATCH_SEQUENCE"] = [](A& out) { emit_inspection(out, "match_sequence"); };
  d["MATCH_KEYS"] = [](A& out) {
    out.emit(Op::Copy, 2);
    out.emit(Op::Copy, 2);
    out.apply("match_keys", 2);
  };
  d["MATCH_CLASS"] = [](A& out) {
    out.push_new(integer(out.argument));
    out.apply("match_class", 4);
  };
}

void emit_branch_or_pop(A& out, bool when) {
  out.emit(Op::Copy, 1);
  emit_branch(out, when, out.forward());
  out.pop();
}

void describe_jumps(Decoder& d) {
  d["JUMP_FORWARD"] = [](A& out) { out.jump(Op::Jump, out.forward()); };
  d["JUMP_BACKWARD"] = d["JUMP_BACKWARD_NO_INTERRUPT"] = [](A& out) { out.jump(Op::Jump, out.backward()); };
  d["POP_JUMP_FORWARD_IF_TRUE"] = [](A& out) { emit_branch(out, true, out.forward()); };
  d["POP_JUMP_FORWARD_IF_FALSE"] = [](A& out) { emit_branch(out, false, out.forward()); };
  d["POP_JUMP_BACKWARD_IF_TRUE"] = [](A& out) { emit_branch(out, true, out.backward()); };
  d["POP_JUMP_BACKWARD_IF_FALSE"] = [](A& out) { emit_branch(out, false, out.backward()); };
  d["POP_JUMP_FORWARD_IF_NONE"] = [](A& out) { out.jump(Op::JumpIfIs, out.forward(), Py_None); };
  d["POP_JUMP_FORWARD_IF_NOT_NONE"] = [](A& out) { out.jump(Op::JumpIfIsNot, out.forward(), Py_None); };
  d["POP_JUMP_BACKWARD_IF_NONE"] = [](A& out) { out.jump(Op::JumpIfIs, out.backward(), Py_None); };
  d["POP_JUMP_BACKWARD_IF_NOT_NONE"] = [](A& out) { out.jump(Op::JumpIfIsNot, out.backward(), Py_None); };
  d["JUMP_IF_TRUE_OR_POP"] = [](A& out) { emit_branch_or_pop(out, true); };
  d["JUMP_IF_FALSE_OR_POP"] = [](A& out) { emit_branch_or_pop(out, false); };
  d["GET_ITER"] = d["GET_YIELD_FROM_ITER"] = [](A& out) { out.apply("iter", 1); };
  d["FOR_ITER"] = [](A& out) {
    out.emit(Op::Next, 1);
    out.when_top_is(done_marker(), [&] {
      out.pop(2);
      out.jump(Op::Jump, out.forward());
    });
  };
}

void describe_calls(Decoder& d) {
  d["NOP"] = d["RESUME"] = d["PRECALL"] = d["COPY_FREE_VARS"] = [](A& /*out*/) {};
  d["KW_NAMES"] = [](A& out) { out.call_keywords = out.constant_at(out.argument); };
  d["CALL"] = [](A& out) { out.emit(Op::Call, out.argument, std::exchange(out.call_keywords, nullptr)); };
  d["CALL_FUNCTION_EX"] = [](A& out) {
    if ((out.argument & 1) == 0) out.push(nullptr);
    out.emit(Op::CallSpread);
  };
  d["MAKE_FUNCTION"] = [](A& out) {
    out.emit(Op::Function);
    for (const int flag : {8, 4, 2, 1}) {
      if ((out.argument & flag) != 0) emit_furnish(out, flag);
    }
  };
  d["RETURN_VALUE"] = [](A& out) { out.emit(Op::Return); };
  d["RETURN_GENERATOR"] = [](A& out) { out.emit(Op::Suspend); };
  d["YIELD_VALUE"] = [](A& out) { out.emit(Op::Yield, std::exchange(out.receiver_depth, 0)); };
  d["SEND"] = [](A& out) {
    emit_send(out, 2, [&] {
      out.emit(Op::Swap, 2);
      out.pop();
    });
  };
}

void describe_exceptions(Decoder& d) {
  d["RAISE_VARARGS"] = [](A& out) {
    if (out.argument == 0) {
      out.emit(Op::LoadHandled);
      out.apply("require_handled", 1);
      return out.emit(Op::Reraise);
    }
    out.apply(out.argument == 1 ? "exception_of" : "exception_with_cause", out.argument);
    out.emit(Op::Raise);
  };
  d["RERAISE"] = [](A& out) { out.emit(Op::Reraise); };
  d["PUSH_EXC_INFO"] = [](A& out) {
    out.emit(Op::Copy, 1);
    out.emit(Op::SwapHandled);
    out.emit(Op::Swap, 2);
  };
  d["POP_EXCEPT"] = [](A& out) {
    out.emit(Op::SwapHandled);
    out.pop();
  };
  d["CHECK_EXC_MATCH"] = [](A& out) {
    out.emit(Op::Copy, 2);
    out.apply("exception_matches", 2);
  };
  d["BEFORE_WITH"] = [](A& out) {
    out.apply("enter_context", 1);
    out.emit(Op::Spread, 2);
  };
  d["WITH_EXCEPT_START"] = [](A& out) {
    out.emit(Op::Copy, 4);
    out.emit(Op::Copy, 2);
    out.apply("exit_context", 2);
  };
}

}  // namespace

void describe_311(Decoder& decoder) {
  describe_variables(decoder);
  describe_operators(decoder);
  describe_containers(decoder);
  describe_patterns(decoder);
  describe_jumps(decoder);
  describe_calls(decoder);
  describe_exceptions(decoder);
}

}  // namespace rp::capture
