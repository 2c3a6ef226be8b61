#include "capture/numpy/shadows.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <memory>
#include <unordered_map>

#include "bridge/call.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/parts.h"
#include "reprise/arrange.h"
#include "reprise/elementwise.h"
#include "tensor/primitive.h"
#include "tensor/saved.h"
#include "tensor/storage.h"

namespace rp::capture::numpy {
namespace {

constinit thread_local PrivateShadows* private_shadows = nullptr;

struct Shadowed {
  Ref object;
  Tensor tensor;
  Tensor vector;  // If it is defined, `tensor` is a view of its element at `place`, or is yet to be made.
  std::int64_t place = 0;
};

// Forgets the objects that nothing else refers to, whenever it has doubled.
template <class Map, Py_ssize_t OwnReferences>
struct Table : Map {
  Shadowed& add(const typename Map::key_type& key, Shadowed entry) {
    if (this->size() >= limit) {
      std::erase_if(static_cast<Map&>(*this),
                    [](const auto& item) { return Py_REFCNT(item.second.object.get()) == OwnReferences; });
      limit = std::max(limit, 2 * this->size());
    }
    return (*this)[key] = std::move(entry);
  }

  std::size_t limit = 64;
};

struct Tables {
  Table<std::unordered_map<PyObject*, Shadowed>, 1> scalars;
  Table<std::map<std::pair<PyObject*, DType>, Shadowed>, 2> roots;  // The tensor holds a reference too.
};
constinit thread_local Tables* open_tables = nullptr;

Tables& tables() {
  if (open_tables == nullptr) open_tables = new Tables;
  return *open_tables;
}

void drop_idle_tables() {
  if (!is_following() && private_shadows == nullptr) delete std::exchange(open_tables, nullptr);
}

void expose(const Tensor& tensor) {
  ops::Saved::before_certain_change(tensor);
  ops::Memory& memory = ops::memory_of(tensor);
  if (memory.is_exposed()) return;
  memory.exposure = std::make_unique<ops::Exposure>();
  memory.exposure->is_shadowed = true;
}

ArrayType type_of_tensor(const Tensor& tensor) {
  return {tensor.dtype(), tensor.shape(), tensor.strides(), tensor.writable()};
}

Tensor borrow(PyObject* array, std::byte* first, const ArrayType& type) {
  Tensor tensor = Tensor::borrow(first, type.shape, type.strides, type.dtype, type.writable,
                                 [array] { bridge::release_object(array); });
  Py_INCREF(array);
  return tensor;
}

// The part of `whole`, whose first element NumPy knows at `origin`, that an array is. Undefined if it is none.
Tensor part_of(const Tensor& whole, const std::byte* origin, PyObject* array, const ArrayType& type) {
  const std::int64_t distance = address_of_array(array) - origin;
  if (whole.dtype() != type.dtype || distance % item_size(type.dtype) != 0) return {};
  ops::Layout layout{type.shape, type.strides, ops::layout_of(whole).offset};
  if (element_count(type.shape) > 0) {
    layout.offset += distance / item_size(type.dtype);
    const ops::Span inner = ops::span_of(layout);
    const ops::Span outer = ops::span_of(ops::layout_of(whole));
    if (inner.low < outer.low || inner.high > outer.high) return {};
  }
  Tensor part = ops::alias(whole, std::move(layout));
  part.handle().writable = type.writable;
  return part;
}

Tensor scalar_tensor(const void* value, DType dtype, bool weak) {
  Tensor tensor = Tensor::from_bytes(value, {}, dtype);
  tensor.handle().writable = false;
  tensor.handle().weak = weak;
  return tensor;
}

bool fills_its_memory(const Tensor& tensor) {
  const ops::Span span = ops::span_of(ops::layout_of(tensor));
  const std::int64_t count =
      tensor.is_batched() ? element_count(ops::base_of(tensor).shape) : ops::memory_of(tensor).count;
  return tensor.size() == count && span.high - span.low == count && ops::layout_of(tensor).offset == 0;
}

}  // namespace

// What an array that was made from a tensor carries.
struct Shadow final : Keeper {
  explicit Shadow(Tensor shown) : tensor(std::move(shown)), origin(ops::address_of(tensor)), maker(private_shadows) {
    if (maker != nullptr) {
      maker->unexposed_.insert(this);
    } else {
      expose(tensor);
    }
  }
  Shadow(const Shadow&) = delete;
  Shadow& operator=(const Shadow&) = delete;
  ~Shadow() override {
    if (maker != nullptr) maker->unexposed_.erase(this);
  }

  Tensor tensor;
  std::byte* origin;  // The array's address, which stays when vmap gives each example a copy.
  PrivateShadows* maker;
};

namespace {

Shadow* shadow_of(PyObject* root) { return static_cast<Shadow*>(keeper_of(root)); }

Tensor array_tensor(PyObject* array) {
  const std::optional<ArrayType> type = type_of_array(array);
  if (!type) return {};
  PyObject* root = root_of(array);
  if (const Shadow* shadow = shadow_of(root)) {
    if (Tensor part = part_of(shadow->tensor, shadow->origin, array, *type); part.defined()) return part;
  }
  if (is_following() || private_shadows != nullptr) {
    const Extent extent = extent_of(root);
    const std::pair key{root, type->dtype};
    const auto found = tables().roots.find(key);
    const ArrayType flat{type->dtype, {(extent.high - extent.low) / item_size(type->dtype)}, {1}};
    const bool is_known = found != tables().roots.end() && ops::address_of(found->second.tensor) == extent.low &&
                          found->second.tensor.shape() == flat.shape;  // It may have been resized.
    const Shadowed& entry =
        is_known ? found->second : tables().roots.add(key, {Ref::borrow(root), borrow(root, extent.low, flat)});
    if (Tensor part = part_of(entry.tensor, extent.low, array, *type); part.defined()) return part;
  }
  return borrow(array, address_of_array(array), *type);
}

Shadowed* entry_of(PyObject* scalar) {
  if (open_tables == nullptr) return nullptr;
  const auto found = open_tables->scalars.find(scalar);
  if (found == open_tables->scalars.end()) return nullptr;
  Shadowed& entry = found->second;
  return is_wrapped(entry.tensor.defined() ? entry.tensor : entry.vector) ? &entry : nullptr;
}

const Tensor* attached(PyObject* scalar) {
  Shadowed* entry = entry_of(scalar);
  if (entry == nullptr) return nullptr;
  if (!entry->tensor.defined())
    entry->tensor = ops::alias(entry->vector, {{}, {}, ops::layout_of(entry->vector).offset + entry->place});
  return &entry->tensor;
}

Ref new_root(Tensor tensor, bool owns) {
  const ArrayType type = type_of_tensor(tensor);
  std::byte* first = ops::address_of(tensor);
  return new_kept_array(type, first, std::make_unique<Shadow>(std::move(tensor)), owns);
}

}  // namespace

Form form_of(PyObject* object) {
  if (bridge::is_tensor(object)) return Form::Tensor;
  return is_array(object) ? Form::Array : scalar_dtype(object) ? Form::Scalar : Form::Number;
}

Tensor to_tensor(PyObject* object) {
  if (bridge::is_tensor(object)) return bridge::tensor_of(object);
  if (is_array(object)) {
    Tensor tensor = array_tensor(object);
    // Its memory may be followed under another dtype.
    return tensor.defined() && !is_wrapped(tensor) && is_followed(object) ? Tensor() : tensor;
  }
  if (const Tensor* shadow = attached(object)) {
    if (!PyFloat_CheckExact(object) && !scalar_dtype(object)) return {};  // It is only marked.
    Tensor tensor = ops::alias(*shadow, ops::layout_of(*shadow));
    tensor.handle().writable = false;
    tensor.handle().weak = PyFloat_CheckExact(object);
    return tensor;
  }
  if (const std::optional<DType> dtype = scalar_dtype(object)) {
    return scalar_tensor(address_of_scalar(object), *dtype, false);
  }
  if (PyFloat_CheckExact(object)) return scalar_tensor(&as<PyFloatObject>(object)->ob_fval, DType::Float64, true);
  if (!PyLong_CheckExact(object)) return {};
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
  return overflow == 0 ? scalar_tensor(&value, DType::Int64, true) : Tensor();
}

Ref unshared_value(const Tensor& tensor, Form form) {
  if (form == Form::Scalar) return unshared_scalar(tensor.dtype(), ops::address_of(tensor));
  double value = 0;
  ops::copy_out(tensor, reinterpret_cast<std::byte*>(&value), DType::Float64);
  return checked(PyFloat_FromDouble(value));
}

void attach(PyObject* scalar, const Tensor& tensor) {
  if (is_following() && is_wrapped(tensor)) tables().scalars.add(scalar, {Ref::borrow(scalar), tensor});
}

void attach_element(PyObject* scalar, const Tensor& vector, std::int64_t place) {
  if (is_following() && is_wrapped(vector)) tables().scalars.add(scalar, {Ref::borrow(scalar), {}, vector, place});
}

bool is_float64(PyObject* object) {
  return PyFloat_CheckExact(object) || Py_IS_TYPE(object, scalar_type(DType::Float64));
}

// Each run of elements of one vector, and each of numbers that nothing follows, is one piece.
Tensor vector_of(std::span<PyObject* const> numbers) {
  Tensors pieces;
  for (std::size_t first = 0, end = 1; first < numbers.size(); first = end++) {
    const Shadowed* head = entry_of(numbers[first]);
    const auto goes_on = [&](const Shadowed* next) {
      if (head == nullptr || next == nullptr) return head == next;
      return head->vector.defined() && next->vector.defined() && &next->vector.handle() == &head->vector.handle() &&
             next->place == head->place + static_cast<std::int64_t>(end - first);
    };
    while (end < numbers.size() && goes_on(entry_of(numbers[end]))) ++end;
    const auto count = static_cast<std::int64_t>(end - first);
    if (head == nullptr) {
      std::vector<double> values;
      for (PyObject* number : numbers.subspan(first, end - first)) values.push_back(PyFloat_AS_DOUBLE(number));
      pieces.push_back(Tensor::from_bytes(values.data(), {count}, DType::Float64));
      continue;
    }
    const Tensor& source = head->vector.defined() ? head->vector : head->tensor;
    pieces.push_back(ops::alias(source, {{count}, {1}, ops::layout_of(source).offset + head->place}));
    pieces.back().handle().weak = false;
  }
  return concatenate(pieces);
}

Ref to_object(Tensor tensor, Form form, PyObject* viewed) {
  if (form == Form::Tensor) return bridge::wrap(std::move(tensor));
  if (form == Form::Array && viewed != nullptr) {
    const Shadow* root = tensor.is_batched() ? shadow_of(root_of(viewed)) : nullptr;
    const std::int64_t distance =
        root != nullptr ? ops::layout_of(tensor).offset - ops::layout_of(root->tensor).offset : 0;
    std::byte* first = root != nullptr ? root->origin + distance * item_size(tensor.dtype()) : ops::address_of(tensor);
    return new_view(type_of_tensor(tensor), first, viewed);
  }
  if (form == Form::Array) {
    if (ops::memory_of(tensor).constant) tensor = copy(tensor);
    const bool owns = !ops::memory_of(tensor).is_exposed() && fills_its_memory(tensor);
    return new_root(std::move(tensor), owns);
  }
  if (form == Form::Scalar && !is_wrapped(tensor)) return new_scalar(tensor.dtype(), ops::address_of(tensor));
  if (form == Form::Number && !is_float(tensor.dtype())) {
    std::int64_t value = 0;
    ops::copy_out(tensor, reinterpret_cast<std::byte*>(&value), DType::Int64);
    return tensor.dtype() == DType::Bool ? boolean(value != 0) : integer(value);
  }
  Ref scalar = unshared_value(tensor, form);
  attach(scalar, tensor);
  return scalar;
}

Ref to_shared_array(Tensor tensor) {
  return ops::memory_of(tensor).constant ? to_object(std::move(tensor), Form::Array)
                                         : new_root(std::move(tensor), false);
}

bool is_wrapped(const Tensor& tensor) {
  for (const ops::Trace* trace = tensor.handle().storage->trace.get(); trace != nullptr;
       trace = trace->inner->trace.get()) {
    if (trace->level->is_open()) return true;
  }
  return false;
}

bool is_followed(PyObject* object) { return is_following() && followed_tensor(object).defined(); }

Tensor followed_tensor(PyObject* object) {
  if (const Tensor* shadow = attached(object)) return *shadow;
  if (!PyObject_TypeCheck(object, array_type)) return {};
  PyObject* root = root_of(object);
  if (const Shadow* shadow = shadow_of(root); shadow != nullptr && is_wrapped(shadow->tensor)) return shadow->tensor;
  if (const Tensor* mark = attached(root)) return *mark;
  if (open_tables == nullptr) return {};
  const auto& roots = open_tables->roots;
  for (auto entry = roots.lower_bound({root, DType{}}); entry != roots.end() && entry->first.first == root; ++entry) {
    if (is_wrapped(entry->second.tensor)) return entry->second.tensor;
  }
  return {};
}

bool can_follow() { return is_following() || ops::this_thread.first_transform == nullptr; }

void Following::close() {
  if (!std::exchange(is_open_, false)) return;
  if (--detail::followers == 0) forget_parts();
  drop_idle_tables();
}

PrivateShadows::PrivateShadows() : outer_(std::exchange(private_shadows, this)) {}

PrivateShadows::~PrivateShadows() {
  do {
    try {
      end();
    } catch (const std::bad_alloc&) {
      continue;  // Another exception is already on its way.
    }
  } while (!unexposed_.empty());
}

void PrivateShadows::end() {
  private_shadows = outer_;
  while (!unexposed_.empty()) {
    Shadow* shadow = unexposed_.extract(unexposed_.begin()).value();
    shadow->maker = nullptr;
    expose(Tensor(shadow->tensor));
  }
  drop_idle_tables();
}

bool PrivateShadows::made(PyObject* array) const {
  const Shadow* shadow = shadow_of(root_of(array));
  return shadow != nullptr && shadow->maker == this;
}

bool may_spell_numbers(PyObject* object) {
  if (PyBytes_CheckExact(object)) return PyBytes_GET_SIZE(object) > 1;
  if (!PyUnicode_CheckExact(object) || PyUnicode_CHECK_INTERNED(object) != 0) return false;
  for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(object); ++i) {
    if (const Py_UCS4 letter = PyUnicode_READ_CHAR(object, i); letter >= '0' && letter <= '9') return true;
  }
  return false;
}

}  // namespace rp::capture::numpy
