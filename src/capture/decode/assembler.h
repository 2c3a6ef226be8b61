// What the decoders write with. Each version's decoder is a table of changes to the one before it.
#pragma once

#include <functional>
#include <string_view>
#include <unordered_map>

#include "capture/decode/code.h"

namespace rp::capture {

// Turns one bytecode instruction at a time into internal ones.
class Assembler {
 public:
  explicit Assembler(Code& code) : code_(code) {}

  int argument = 0;                   // Of the bytecode instruction, extensions included.
  int offset = 0;                     // Where it starts, in bytes.
  int next_offset = 0;                // Where the next one starts.
  PyObject* call_keywords = nullptr;  // Announced for the next call.
  int receiver_depth = 0;             // For the next yield, if it is part of a `yield from`.

  PyObject* constant_at(int index) const { return PyTuple_GET_ITEM(code_.source->co_consts, index); }
  PyObject* name_at(int index) const { return PyTuple_GET_ITEM(code_.source->co_names, index); }
  int forward() const { return next_offset + 2 * argument; }
  int backward() const { return next_offset - 2 * argument; }

  void emit(Op op, int a = 0, PyObject* object = nullptr, int b = 0);
  void pop(int count = 1);
  void push(PyObject* object) { emit(Op::Constant, 0, object); }
  void push_new(Ref object);
  // Calls a helper, by its name in `reprise._capture`, with the top `count` values.
  void apply(std::string_view helper, int count);
  // The same, dropping the result.
  void perform(std::string_view helper, int count);
  // Takes back the constant just pushed.
  PyObject* take_constant();

  // Jumps to a bytecode offset.
  void jump(Op op, int target, PyObject* object = nullptr, bool keep = false);
  // Emits what `body` does, and skips it when the top, which stays, is not `object`.
  void when_top_is(PyObject* object, const std::function<void()>& body);

  // Marks the code as one that is only called.
  void refuse(std::string_view instruction);

  // Turns the jumps' offsets into indices, once all is emitted.
  void link(const std::vector<int>& index_at_offset);

 private:
  Code& code_;
  std::vector<std::size_t> jumps_;
};

using Decoder = std::unordered_map<std::string_view, void (*)(Assembler&)>;

void describe_311(Decoder& decoder);
void describe_312(Decoder& decoder);
void describe_313(Decoder& decoder);
void describe_314(Decoder& decoder);
void describe_315(Decoder& decoder);

// Patterns that several versions share.
void emit_binary(Assembler& out, int operation);
void emit_compare(Assembler& out, int operation);
void emit_branch(Assembler& out, bool when, int target);
void emit_conversion(Assembler& out, int conversion);
void emit_furnish(Assembler& out, int flag);
void emit_import(Assembler& out, int name);
// Sends the top to the receiver at `depth`. What it yields or returns replaces the top; a return runs `on_return`.
void emit_send(Assembler& out, int depth, const std::function<void()>& on_return);

}  // namespace rp::capture
