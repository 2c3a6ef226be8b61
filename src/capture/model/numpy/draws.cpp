#include "capture/model/numpy/draws.h"

#include <algorithm>

#include "bridge/convert.h"
#include "capture/helpers.h"
#include "capture/intrusion.h"
#include "capture/model/numpy/results.h"
#include "capture/model/numpy/writes.h"
#include "capture/numpy/generators.h"
#include "capture/numpy/warnings.h"
#include "capture/values.h"
#include "tensor/storage.h"

namespace rp::capture::numpy {
namespace {

Tensor state_in(Model& model, PyObject* object) {
  static PyObject* const subject = intern("a generator's state");
  const Known* known = model.ledger.find(object);
  if (known == nullptr) throw Declined{};
  const Action action{.kind = Action::Kind::Apply, .a = known->where, .builtin = state_of_generator};
  PyObject* state = model.ledger.read(action, {mix(known->path, subject), subject});
  if (state == nullptr) throw Declined{};
  return model.tensors.shadow_of(state);
}

Ref rehearse(const Arguments& arguments) {
  const ops::Override plain(ops::this_thread, {.clock = ops::this_thread.clock});
  const Listener listener(true);
  try {
    Ref example = arguments.call_oracle();
    if (example.get() == Py_NotImplemented || listener.notes()) throw Declined{};
    return example;
  } catch (const PythonError&) {
    dismiss_error();
    throw Interruption{Reason::Raises, {}};
  }
}

// Puts the states back unless the draw is completed, since the call is then made for real.
class StateBackup {
 public:
  StateBackup(Model& model, const Tensors& states) : model_(model), nodes_(model.tensors.node_count()) {
    for (const Tensor& state : states) {
      std::byte* first = ops::address_of(state);
      saved_.emplace_back(first, std::vector(first, first + state.size() * item_size(state.dtype())));
    }
  }

  void restore() {
    for (const auto& [first, bytes] : saved_) {
      if (std::equal(bytes.begin(), bytes.end(), first)) continue;
      std::ranges::copy(bytes, first);
      if (model_.tensors.node_count() > nodes_) model_.recorder.spoil(Refused::OperationRaised);
    }
  }

 private:
  Model& model_;
  std::size_t nodes_;
  std::vector<std::pair<std::byte*, std::vector<std::byte>>> saved_;
};

Ref draw_values(Model& model, const Entry& entry, const Arguments& arguments, PyObject* example,
                const Tensors& states) {
  StateBackup backup(model, states);
  try {
    return Results(model, entry, arguments).make(example);
  } catch (const PythonError&) {
    backup.restore();
    dismiss_error();
    throw Declined{};
  } catch (...) {
    backup.restore();
    throw;
  }
}

bool carry_out_draw(Model& model, Call& call, const Entry& entry) {
  static PyObject* const python_int = helper("python_int");
  PyObject* generator = model.argument(call, 0);
  const GeneratorType& type = *find_generator_type(generator);
  PyObject* bit_generator = type.is_bit_generator ? generator : model.places.field(generator, type.bit_generator);
  const GeneratorType* engine = find_generator_type(bit_generator);
  if (engine == nullptr || !engine->is_bit_generator || model.ledger.steering() != nullptr) return false;
  model.ledger.before_change(bit_generator);
  Tensors states{state_in(model, bit_generator)};
  if (type.has_spare) states.push_back(state_in(model, generator));

  const Ref oracle = checked(PyMethod_New(entry.oracle, generator));
  const Ref body = checked(PyMethod_New(entry.body, bridge::tuple(type_of(bit_generator), bridge::wrap_tuple(states))));
  Entry bound = entry;
  bound.oracle = oracle;
  bound.body = body;
  Call rest{.callable = call.callable, .arguments = {call.arguments.begin() + 1, call.arguments.end()}};
  rest.keywords = call.keywords;
  const Arguments arguments(model, rest, bound);
  if (arguments.is_batched) return false;
  std::int64_t elements = 0;
  for (const Operand& operand : arguments.operands) {
    if (operand.is_written()) require_engine_can_write(model, arguments, operand, true);
    elements = std::max(elements, operand.tensor.size());
  }

  const GeneratorLock lock(bit_generator);
  Ref example = rehearse(arguments);
  // A graph holds no ints of Python's.
  const bool gives_int = PyLong_CheckExact(example);
  if (gives_int) example = invoke(object_of(scalar_type(DType::Int64)), example);
  const Ref result = draw_values(model, bound, arguments, example, states);

  constexpr std::size_t nodes_like_a_numpy_call = 6;
  if (is_array(result)) elements = std::max(elements, element_count(type_of_array(result)->shape));
  model.tensors.count_cost(engine->has_lock ? nodes_like_a_numpy_call : 0, 2 * elements);
  return gives_int ? model.redirect_to_helper(call, python_int, {result}) : model.finish(call, result);
}

}  // namespace

bool is_draw(Model& model, Call& call, const Entry& entry) {
  return entry.trigger == Trigger::Never && call.positional() > 0 &&
         find_generator_type(model.argument(call, 0)) != nullptr;
}

bool call_draw(Model& model, Call& call, const Entry& entry) {
  try {
    return carry_out_draw(model, call, entry);
  } catch (const Declined&) {
    return false;
  }
}

}  // namespace rp::capture::numpy
