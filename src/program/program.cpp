#include "reprise/program.h"

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "core/file.h"
#include "io/tree_records.h"
#include "program/encoding.h"
#include "program/executable.h"

namespace rp {
namespace {

std::size_t position_of(std::span<const Port> ports, std::string_view path, const char* kind) {
  const auto found = std::ranges::find(ports, path, &Port::path);
  if (found == ports.end()) fail<KeyError>("the program has no ", kind, " '", path, "'");
  return static_cast<std::size_t>(found - ports.begin());
}

template <class Read>
Program loaded(const std::string& what, const Read& read) {
  try {
    return Program(std::make_shared<const program::Executable>(program::decode(read())));
  } catch (const ValueError& error) {
    fail<ValueError>("cannot load ", what, ": ", error.what());
  }
}

}  // namespace

struct Program::Workspace::State {
  Program program;
  rp::Workspace owner;
  std::byte* memory = program.executable().prepare(owner);
  std::vector<Shape> shapes = program.executable().greatest_shapes();
  const char* failure = nullptr;
};

Program::Workspace::Workspace(const Program& program) : state_(new State{program}) {}
Program::Workspace::Workspace(Workspace&&) noexcept = default;
Program::Workspace& Program::Workspace::operator=(Workspace&&) noexcept = default;
Program::Workspace::~Workspace() = default;

bool Program::Workspace::run(std::span<const std::int64_t> lengths, std::span<const void* const> inputs,
                             std::span<void* const> outputs) noexcept {
  state_->failure = state_->program.executable().run(state_->memory, {lengths, inputs, outputs, state_->shapes});
  return state_->failure == nullptr;
}

std::span<const Shape> Program::Workspace::output_shapes() const noexcept { return state_->shapes; }

const char* Program::Workspace::failure() const noexcept { return state_->failure != nullptr ? state_->failure : ""; }

Program Program::load(const std::filesystem::path& path) {
  InputFile file(path);
  return loaded("'" + path.string() + "'", [&] { return program::read_sealed(file); });
}

Program Program::from_bytes(std::span<const std::byte> bytes) {
  return loaded("the program", [&] { return bytes; });
}

void Program::save(const std::filesystem::path& path) const {
  const std::vector<std::byte> bytes = to_bytes();
  AtomicFile file(path);
  file.write(bytes.data(), bytes.size());
  file.commit();
}

std::vector<std::byte> Program::to_bytes() const { return program::encode(executable_->source); }

std::span<const Axis> Program::axes() const { return executable_->source.axes; }
std::span<const Port> Program::inputs() const { return executable_->source.inputs; }
std::span<const Port> Program::outputs() const { return executable_->source.outputs; }
std::size_t Program::input_position(std::string_view path) const { return position_of(inputs(), path, "input"); }
std::size_t Program::output_position(std::string_view path) const { return position_of(outputs(), path, "output"); }

Tree Program::call(const Tree& arguments) const {
  const auto named = named_leaves(arguments);
  std::map<std::string, Tensor> given(named.begin(), named.end());
  Tensors leaves;
  std::string problems;
  for (const Port& port : inputs()) {
    if (const auto found = given.extract(port.path)) {
      leaves.push_back(found.mapped());
    } else {
      problems += concat_text("\n  missing: '", port.path, "'");
    }
  }
  for (const auto& extra : given) problems += concat_text("\n  extra: '", extra.first, "'");
  if (!problems.empty()) {
    fail<TypeError>("the arguments of ", executable_->source.name, " are not like its examples:", problems);
  }
  return executable_->result_from(executable_->call(leaves));
}

}  // namespace rp
