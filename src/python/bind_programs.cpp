// The native half of `reprise.Program` and of the command line.
#include "bridge/box.h"
#include "bridge/float64.h"
#include "bridge/ndarray.h"
#include "capture/export/export.h"
#include "capture/export/scaling.h"
#include "codegen/executable.h"
#include "cpu/simd/vector_target.h"
#include "program/encoding.h"
#include "program/executable.h"
#include "program/joining.h"
#include "program/outline.h"
#include "program/rows.h"
#include "python/bindings.h"
#include "python/function_pointer.h"
#include "python/paths.h"

namespace rp::python {
namespace {

using namespace bridge;
using ProgramBox = Box<Program>;
using DraftBox = Box<program::Source>;

template <class Items, class Convert>
Ref list_from(const Items& items, const Convert& convert) {
  Ref list = checked(PyList_New(0));
  for (const auto& item : items) check(PyList_Append(list, convert(item)));
  return list;
}

template <class Items, class Convert>
Ref tuple_from(const Items& items, const Convert& convert) {
  return checked(PyList_AsTuple(list_from(items, convert)));
}

Ref wrap_axis(const Axis& axis) { return tuple(text(axis.name), integer(axis.most), integer(axis.least)); }

Ref wrap_port(const Port& port) {
  return tuple(text(port.path), wrap_shape(port.shape), public_dtype(port.dtype), tuple_from(port.axes, integer));
}

Ref wrap_step(const schedule::StepSummary& step) {
  return tuple(text(step.kind), wrap_shape(step.shape), tuple_from(step.kernels, text),
               tuple_from(step.after, integer));
}

Ref wrap_block(const program::BlockOutline& block) {
  return tuple(list_from(block.steps, wrap_step), list_from(block.branches, integer), integer(block.next),
               text(block.failure));
}

const program::Source& source_of(PyObject* object) { return ProgramBox::of(object).executable().source; }

Ref describe_program(const Arguments& a) {
  const program::Source& source = source_of(a[0]);
  return tuple(text(source.name), list_from(source.axes, wrap_axis), list_from(source.inputs, wrap_port),
               list_from(source.outputs, wrap_port), text(source.result), list_from(source.updated, integer));
}

// A long loop lets other threads and signal handlers run.
void take_turns() {
  or_stop([] { PyEval_RestoreThread(PyEval_SaveThread()); });
  check(PyErr_CheckSignals());
}

Ref run_program(const Arguments& a) {
  Tensors inputs;
  const Ref given = snapshot(a[1]);
  for (PyObject* input : items_of(given)) inputs.push_back(to_operand(input));
  return wrap_list(ProgramBox::of(a[0]).executable().call(inputs, take_turns));
}

Ref export_program(const Arguments& a) {
  auto [source, is_complete, rigid_call] = capture::export_call(a[0]);
  return tuple(DraftBox::make(std::move(source)), boolean(is_complete), rigid_call);
}

Ref join_drafts(const Arguments& a) {
  program::join(DraftBox::of(a[0]), std::exchange(DraftBox::of(a[1]), {}));
  return none();
}

Ref compile_draft(const Arguments& a) {
  program::Source source = DraftBox::of(a[0]);
  source.row_axis = static_cast<std::int32_t>(to_integer(a[1], Port::fixed));
  if (!source.axes.empty()) program::shape_outputs(source);
  return ProgramBox::make(std::make_shared<const program::Executable>(std::move(source)));
}

Ref outline_program(const Arguments& a) {
  const std::vector<program::Case>& cases = source_of(a[0]).cases;
  return tuple(list_from(program::outline_of(cases.at(0)), wrap_block), integer(std::ssize(cases)));
}

Ref program_from_bytes(const Arguments& a) {
  char* bytes = nullptr;
  Py_ssize_t size = 0;
  check(PyBytes_AsStringAndSize(a[0], &bytes, &size));
  return ProgramBox::make(Program::from_bytes(std::as_bytes(std::span(bytes, size))));
}

Ref program_to_bytes(const Arguments& a) {
  const std::vector<std::byte> bytes = ProgramBox::of(a[0]).to_bytes();
  return checked(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes)));
}

Ref save_program(const Arguments& a) {
  at_path(a[1], [&](const std::filesystem::path& path) { ProgramBox::of(a[0]).save(path); });
  return none();
}

constexpr Definition program_functions[] = {
    {"export(job)", "Return a draft, whether it has every path, and where it needs a length that was to vary.",
     export_program, Nature::Foreign},
    {"join(draft, other)", "Move the recordings of the second draft into the first.", join_drafts, Nature::Foreign},
    {"compile(draft, row_axis=-1)", "Check and compile a draft.", compile_draft, Nature::Foreign},
    {"telling_length(draft, least)", "Return a prime that divides none of its extents.",
     [](const Arguments& a) { return integer(program::telling_length(DraftBox::of(a[0]), to_integer(a[1]))); },
     Nature::Foreign},
    {"keeps_rows_apart(draft, axis)", "Return whether it works on each row alone.",
     [](const Arguments& a) {
       return boolean(program::keeps_rows_apart(DraftBox::of(a[0]), static_cast<int>(to_integer(a[1]))));
     },
     Nature::Foreign},
    {"scales_with_rows(f, arguments_for, rows, most)", "Return whether it makes the same calls for any number of rows.",
     [](const Arguments& a) {
       return boolean(capture::scales_with_rows(a[0], a[1], to_integer(a[2]), to_integer(a[3])));
     },
     Nature::Foreign},
    {"is_program(path)", "Return whether a file begins as a program does.",
     [](const Arguments& a) { return boolean(at_path(a[0], program::is_program)); }, Nature::Foreign},
    {"load(path)", "Read, check and compile a program.",
     [](const Arguments& a) { return ProgramBox::make(at_path(a[0], Program::load)); }, Nature::Foreign},
    {"save(program, path)", "Replace a file atomically.", save_program, Nature::Foreign},
    {"from_bytes(content)", "Check and compile a program.", program_from_bytes, Nature::Foreign},
    {"to_bytes(program)", "Return what its file would hold.", program_to_bytes, Nature::Foreign},
    {"describe(program)", "Return its name, axes, inputs, outputs, result's tree and updated inputs.", describe_program,
     Nature::Foreign},
    {"outline(program)", "Return the blocks of its first recording, and the number of recordings.", outline_program,
     Nature::Foreign},
    {"run(program, inputs)", "Return its outputs.", run_program, Nature::Foreign},
    {"function_pointer(program, signature)", "Return a capsule for scipy.LowLevelCallable.",
     [](const Arguments& a) { return function_pointer(ProgramBox::of(a[0]), text_of(a[1])); }, Nature::Foreign},
    {"cpu_target()", "Return the kernels' instruction set, and whether native code is made.",
     [](const Arguments&) { return tuple(text(cpu::target_name()), boolean(codegen::can_assemble())); },
     Nature::Foreign},
};

}  // namespace

void bind_programs(PyObject* module) {
  ProgramBox::define(module, "reprise._programs.Native", "A checked and compiled program.");
  DraftBox::define(module, "reprise._programs.Draft", "The recordings of a program that is being exported.");
  define_functions(module, program_functions);
}

}  // namespace rp::python
