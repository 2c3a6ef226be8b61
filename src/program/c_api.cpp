#include "reprise/c_api.h"

#include <exception>

#include "core/fail.h"
#include "reprise/program.h"

namespace {

thread_local std::string last_error;

static_assert(RP_FIXED == rp::Port::fixed && RP_COMPUTED == rp::Port::computed);

std::vector<rp_axis> plain_axes(std::span<const rp::Axis> axes) {
  std::vector<rp_axis> plain;
  for (const rp::Axis& axis : axes) plain.push_back({axis.name.c_str(), axis.least, axis.most});
  return plain;
}

std::vector<rp_port> plain_ports(std::span<const rp::Port> ports) {
  static const std::vector<int> all_fixed(rp::max_rank, RP_FIXED);
  std::vector<rp_port> plain;
  for (const rp::Port& port : ports) {
    plain.push_back({port.path.c_str(), rp::info(port.dtype).name.data(), port.shape.size(), port.shape.data(),
                     static_cast<size_t>(port.bytes()), (port.axes.empty() ? all_fixed : port.axes).data()});
  }
  return plain;
}

template <class Make>
auto made_from(const void* source, const Make& make) noexcept -> decltype(make()) {
  try {
    if (source == nullptr) rp::fail<rp::ValueError>("the argument is NULL");
    return make();
  } catch (const std::exception& error) {
    last_error = error.what();
    return nullptr;
  }
}

}  // namespace

struct rp_program {
  rp::Program program;
  std::vector<rp_axis> axes = plain_axes(program.axes());
  std::vector<rp_port> inputs = plain_ports(program.inputs());
  std::vector<rp_port> outputs = plain_ports(program.outputs());
};

struct rp_workspace {
  rp::Program::Workspace workspace;
  size_t axis_count;
  size_t input_count;
  size_t output_count;
};

rp_program* rp_program_load(const char* path) {
  return made_from(path, [&] { return new rp_program{rp::Program::load(path)}; });
}

rp_program* rp_program_from_bytes(const void* bytes, size_t count) {
  return made_from(bytes, [&] {
    return new rp_program{rp::Program::from_bytes({static_cast<const std::byte*>(bytes), count})};
  });
}

rp_workspace* rp_workspace_new(const rp_program* program) {
  return made_from(program, [&] {
    return new rp_workspace{rp::Program::Workspace(program->program), program->axes.size(), program->inputs.size(),
                            program->outputs.size()};
  });
}

const char* rp_last_error(void) { return last_error.c_str(); }

void rp_program_free(rp_program* program) { delete program; }
void rp_workspace_free(rp_workspace* workspace) { delete workspace; }

size_t rp_program_axis_count(const rp_program* program) { return program->axes.size(); }
size_t rp_program_input_count(const rp_program* program) { return program->inputs.size(); }
size_t rp_program_output_count(const rp_program* program) { return program->outputs.size(); }

const rp_axis* rp_program_axis(const rp_program* program, size_t position) {
  return position < program->axes.size() ? &program->axes[position] : nullptr;
}

const rp_port* rp_program_input(const rp_program* program, size_t position) {
  return position < program->inputs.size() ? &program->inputs[position] : nullptr;
}

const rp_port* rp_program_output(const rp_program* program, size_t position) {
  return position < program->outputs.size() ? &program->outputs[position] : nullptr;
}

const char* rp_run(rp_workspace* workspace, const void* const* inputs, void* const* outputs) {
  return rp_run_at(workspace, nullptr, inputs, outputs);
}

const char* rp_run_at(rp_workspace* workspace, const int64_t* lengths, const void* const* inputs,
                      void* const* outputs) {
  if (workspace == nullptr) return "the workspace is NULL";
  const bool succeeded = workspace->workspace.run(std::span(lengths, lengths != nullptr ? workspace->axis_count : 0),
                                                  std::span(inputs, inputs != nullptr ? workspace->input_count : 0),
                                                  std::span(outputs, outputs != nullptr ? workspace->output_count : 0));
  return succeeded ? nullptr : workspace->workspace.failure();
}

const int64_t* rp_output_shape(const rp_workspace* workspace, size_t position) {
  return position < workspace->output_count ? workspace->workspace.output_shapes()[position].data() : nullptr;
}
