#include "python/function_pointer.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "bridge/call.h"
#include "core/fail.h"

namespace rp::python {
namespace {

class Callback {
 public:
  explicit Callback(const Program& program) : program_(program), own_(program) {
    if (!program.axes().empty()) fail<TypeError>("function_pointer: the program's inputs must have fixed shapes");
    const auto is_double = [](const Port& port) { return port.dtype == DType::Float64; };
    for (const Port& port : program.inputs()) {
      if (!is_double(port)) fail<TypeError>("function_pointer: the input '", port.path, "' is not float64");
      count_ += element_count(port.shape);
    }
    const std::span<const Port> outputs = program.outputs();
    if (outputs.size() != 1 || !is_double(outputs[0]) || element_count(outputs[0].shape) != 1) {
      fail<TypeError>("function_pointer: the program must give one float64, and write to no input");
    }
  }

  std::int64_t count() const { return count_; }

  // Needs no GIL. Throws ProgramError.
  double operator()(const double* numbers, std::int64_t count) {
    if (count != count_) fail<ProgramError>("the program takes ", count_, " numbers, but was given ", count);
    if (busy_.exchange(true, std::memory_order_acquire)) {
      Space spare(program_);
      return run(spare, numbers);
    }
    const std::unique_ptr<std::atomic<bool>, Release> lease(&busy_);
    return run(own_, numbers);
  }

 private:
  struct Space {
    explicit Space(const Program& program) : workspace(program), inputs(program.inputs().size()) {}
    Program::Workspace workspace;
    std::vector<const void*> inputs;
  };
  struct Release {
    void operator()(std::atomic<bool>* flag) const { flag->store(false, std::memory_order_release); }
  };

  double run(Space& space, const double* numbers) const {
    auto input = space.inputs.begin();
    for (const Port& port : program_.inputs()) {
      *input++ = numbers;
      numbers += element_count(port.shape);
    }
    double result = 0;
    const std::array<void*, 1> outputs{&result};
    if (!space.workspace.run(space.inputs, outputs)) throw ProgramError(space.workspace.failure());
    return result;
  }

  Program program_;
  std::int64_t count_ = 0;
  Space own_;
  std::atomic<bool> busy_ = false;
};

Callback& callback_in(void* context) { return *static_cast<Callback*>(context); }

double of_vector(int count, double* numbers, void* context) noexcept {
  try {
    return callback_in(context)(numbers, count);
  } catch (const std::exception& error) {
    bridge::release_with_gil([&] {
      if (PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "giving NaN: %s", error.what()) < 0) PyErr_WriteUnraisable(nullptr);
    });
    return std::numeric_limits<double>::quiet_NaN();
  }
}

double of_number(double number, void* context) noexcept { return of_vector(1, &number, context); }

int of_window(double* numbers, std::intptr_t count, double* result, void* context) noexcept {
  try {
    *result = callback_in(context)(numbers, count);
    return 1;
  } catch (...) {
    bridge::release_with_gil(bridge::set_python_error);
    return 0;
  }
}

void free_callback(PyObject* capsule) { delete static_cast<Callback*>(PyCapsule_GetContext(capsule)); }

}  // namespace

bridge::Ref function_pointer(const Program& program, std::string_view signature) {
  using Form = std::pair<const char*, void*>;
  static const std::array<Form, 3> forms{{
      {"double (double, void *)", reinterpret_cast<void*>(of_number)},
      {"double (int, double *, void *)", reinterpret_cast<void*>(of_vector)},
      {"int (double *, intptr_t, double *, void *)", reinterpret_cast<void*>(of_window)},
  }};
  const auto* form = std::ranges::find_if(forms, [&](const Form& row) { return row.first == signature; });
  if (form == forms.end()) {
    fail<ValueError>("function_pointer: the signature must be '", forms[0].first, "', '", forms[1].first, "' or '",
                     forms[2].first, "', not '", signature, "'");
  }
  auto callback = std::make_unique<Callback>(program);
  if (form == forms.begin() && callback->count() != 1) {
    fail<TypeError>("function_pointer: '", signature, "' passes one number, but the program takes ", callback->count());
  }
  bridge::Ref capsule = bridge::checked(PyCapsule_New(form->second, form->first, free_callback));
  PyCapsule_SetContext(capsule, callback.release());
  return capsule;
}

}  // namespace rp::python
