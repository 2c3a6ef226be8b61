#include "capture/link/array_objects.h"

#include <algorithm>

#include "bridge/port.h"
#include "capture/link/numbers.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/shadows.h"
#include "capture/values.h"
#include "tensor/storage.h"

namespace rp::capture {

void ArrayObjects::add(const Tensor& tensor, PyObject* object) {
  objects_.try_emplace(&tensor.handle(), Ref::borrow(object));
  if (Py_IS_TYPE(object, types().ndarray)) bases_.try_emplace(&ops::memory_of(tensor), object);
}

Ref ArrayObjects::object_for(const Tensor& tensor, const Term& term) {
  if (const auto list = rows_.find(&ops::memory_of(tensor)); list != rows_.end() && !dtype_of_number(term.type))
    return part_of_item(tensor, term, list->second);
  if (term.is_view) return make(tensor, term);
  Ref& object = objects_[&tensor.handle()];
  if (!object) object = make(tensor, term);
  return Py_IS_TYPE(object.get(), term.type) ? object : make(tensor, term);
}

Ref ArrayObjects::part_of_item(const Tensor& tensor, const Term& term, PyObject* list) {
  const std::int64_t size = element_count(numpy::type_of_array(items_of(list)[0]).value().shape);
  ops::Layout layout = ops::layout_of(tensor);
  const std::int64_t row = std::clamp<std::int64_t>(layout.offset / size, 0, Py_SIZE(list) - 1);  // It may be empty.
  PyObject* item = items_of(list)[row];
  if (term.is_item) return Ref::borrow(item);
  const Tensor whole = numpy::to_tensor(item);
  layout.offset += ops::layout_of(whole).offset - row * size;
  const Tensor part = ops::view("jit", whole, layout);
  part.handle().writable = term.writable;
  return term.type == types().ndarray ? numpy::to_object(part, Form::Array, item) : make(part, term);
}

Ref ArrayObjects::make(const Tensor& tensor, const Term& term) {
  const bool is_own = !term.is_view && tensor.writable() == term.writable && tensor.handle().weak == term.weak;
  const Tensor own = is_own ? tensor : ops::view("jit", tensor, ops::layout_of(tensor));
  own.handle().writable = term.writable;
  own.handle().weak = term.weak;
  if (term.type == bridge::tensor_type) return bridge::wrap(own);
  if (term.type != types().ndarray)
    return numpy::to_object(own, is_python_number(term.type) ? Form::Number : Form::Scalar);
  PyObject*& base = bases_[&ops::memory_of(tensor)];
  Ref object = base == nullptr && term.is_view ? numpy::to_shared_array(own) : numpy::to_object(own, Form::Array, base);
  if (base == nullptr && !term.is_view) base = object;
  return object;
}

}  // namespace rp::capture
