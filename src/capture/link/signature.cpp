#include "capture/link/signature.h"

#include <algorithm>

#include "capture/link/arrays.h"
#include "capture/link/numbers.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

class Signer {
 public:
  explicit Signer(Writer& writer) : writer_(writer) {}

  Signature sign(State& state) {
    for (const Object& object : state.objects) {
      add(object.kind, object.maker, object.items.size(), object.generator_state, object.generator_pc,
          object.fields.size());
      for (const auto& field : object.fields) add(field.first);
      // Unlike other numbers, a key must never become a variable.
      for (std::size_t i = 0; object.kind == Object::Kind::Dict && i < object.items.size(); i += 2) {
        add(object.items[i].index);
      }
      signature_.words.push_back(object.origin);
    }
    state.for_each_term([&](const Term& term) { add_term(term); });
    return std::move(signature_);
  }

 private:
  template <class... Words>
  void add(Words... words) {
    for (const auto word :
         {(std::intptr_t)words...}) {  // NOLINT(google-readability-casting): enums, numbers, pointers.
      signature_.words.push_back(word);
      signature_.sort = mix(signature_.sort, static_cast<std::uint64_t>(word));
    }
  }

  void add_array(const Term& identity, const Term& traits, const flow::Array& array,
                 const autograd::Wrapping& wrapping) {
    const auto first = std::ranges::find(arrays_, identity) - arrays_.begin();
    if (first == std::ssize(arrays_)) arrays_.push_back(identity);
    add(Term::Kind::Array, first, traits.type, traits.writable, traits.weak, traits.tracked, traits.is_view,
        traits.is_item, array.dtype, array.shape.size());
    for (int axis = 0; axis < array.shape.size(); ++axis)
      add(array.shape[axis], array.strides[axis], array.varies(axis));
    if (wrapping.is_plain()) return;
    add(wrapping.parts.size(), wrapping.is_taped);
    for (const auto& [levels, tangent_in, shape, strides] : wrapping.parts) {
      add(levels);
      for (int axis = 0; axis < shape.size(); ++axis) add(shape[axis], strides[axis]);
    }
  }

  void add_term(const Term& term) {
    if (term.kind == Term::Kind::Array)
      return add_array(term, term, writer_.flow[term.array()], writer_.wrapping_of(term.array()));
    if (term.kind == Term::Kind::Number || term.kind == Term::Kind::Pointer) return add(term.kind, term.type);
    if (!term.is_fixed()) return add(term.kind, term.index);
    PyObject* object = writer_.hoister.value(term);
    if (const std::optional<Tensor> x = array_in(object)) {
      flow::Array array{x->dtype(), x->shape(), x->strides()};
      if (const auto most = writer_.bound_for(object, *x)) array = writer_.with_varying_axis(array, 0, *most);
      return add_array(term, array_term(*x, Py_TYPE(object)), array, present_wrapping(*x));
    }
    if (writer_.hoister.is_in_place(term)) return add(Term::Kind::Pointer, Py_TYPE(object));
    if (unbox(object)) return add(Term::Kind::Number, Py_TYPE(object));
    add(term.kind);
    signature_.words.push_back(term.index);
  }

  Writer& writer_;
  Signature signature_;
  std::vector<Term> arrays_;
};

}  // namespace

Signature signature_of(Writer& writer, State& state) { return Signer(writer).sign(state); }

bool is_same_constant(const Hoister& hoister, const Term& a, const Term& b) {
  return a.is_constant() && b.is_constant() && is_atom(hoister.value(a)) &&
         same_atom(hoister.value(a), hoister.value(b));
}

}  // namespace rp::capture
