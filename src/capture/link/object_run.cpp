#include "capture/link/object_run.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "capture/contents.h"
#include "capture/costs.h"
#include "capture/intrusion.h"
#include "capture/link/numbers.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/shadows.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

[[gnu::always_inline]] inline bool is_plain_number(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  if (type == &PyLong_Type || type == &PyFloat_Type) return true;
  return !is_ever_swept(type) && type == numpy::scalar_type(DType::Float64);
}

bool is_flat(PyObject* tuple) {
  return std::ranges::all_of(items_of(tuple),
                             [](PyObject* x) { return PyUnicode_CheckExact(x) || is_plain_number(x); });
}

std::size_t bin_of(PyObject* object, std::size_t bins) {
  return (reinterpret_cast<std::uintptr_t>(object) >> ObjectRun::address_shift) & (bins - 1);
}

}  // namespace

ObjectRun::~ObjectRun() {
  for (std::int32_t* mark : marked_) --*mark;
  journals -= journal_ ? 1 : 0;
}

void ObjectRun::reserve(PyObject* object, bool is_written_late) {
  if (is_written_late) written_late_.insert(object);
  if (read_early_.insert(object)) ++*marked_.emplace_back(&marks[bin_of(object, marks.size())]);
}

void ObjectRun::begin_journal() {
  journal_.emplace();
  ++journals;
}

PyObject* ObjectRun::hold(PyObject* object) {
  if (object == nullptr || !is_plain_number(object)) {
    displace(object);
    return object;
  }
  next_number_ = next_number_ + 1 < numbers_.size() ? next_number_ + 1 : 0;
  numbers_[next_number_] = Ref::steal(object);
  return object;
}

void ObjectRun::displace(PyObject* old) {
  if (old == nullptr) return;
  if (is_plain_number(old)) return Py_DECREF(old);
  if (!is_ever_swept(Py_TYPE(old)) || (PyTuple_CheckExact(old) && !is_flat(old))) return hold_to_the_end(old);
  hold_until_sweep(old);
}

void ObjectRun::hold_until_sweep(PyObject* object) {
  constexpr std::size_t objects_per_sweep = 128;  // So few are still in the cache, and fit CPython's free lists.
  passing_.push_back(Ref::steal(object));
  if (passing_.size() >= objects_per_sweep) wants_sweep = 1;
}

void ObjectRun::hold_to_the_end(PyObject* object) {
  Ref owned = Ref::steal(object);
  if (PyObject*& recent = recent_[bin_of(object, recent_.size())]; recent != object) {
    held_.push_back(std::move(owned));
    recent = object;
  }
}

void ObjectRun::sweep() {
  passing_.clear();
  passing_.swap(spared_);
  wants_sweep = 0;
}

void ObjectRun::finish() {
  if (!pool) return;
  numbers_.clear();
  sweep();
  pool->attach_added();
}

void ObjectRun::undo() {
  present->journal_->restore();
  if (present->pool) present->pool->forget_added();
}

const std::array<PyObject*, 262>& shared_ints() {
  static const auto all = [] {
    std::array<PyObject*, 262> ints{};
    for (std::int64_t value = least_shared_int; PyObject * &each : ints) each = integer(value++).release();
    return ints;
  }();
  return all;
}

namespace at_run_time {
namespace {

constexpr Word failed = flow::Invoke::failed;

ObjectRun& run() { return *ObjectRun::present; }

Word keep(PyObject* made) {
  if (made == nullptr && PyErr_Occurred() != nullptr) throw PythonError{};
  return word(run().hold(made));
}

void displace(Ref old) { run().displace(old.release()); }

void before_change(PyObject* container) {
  if (ObjectRun::journals != 0 && run().journal() != nullptr) run().journal()->note_items(container);
}

PyObject* new_float(double value, PyTypeObject* type) {
  if (type == &PyFloat_Type) return PyFloat_FromDouble(value);
  PyObject* number = type->tp_alloc(type, 0);
  if (number != nullptr) as<PyFloatObject>(number)->ob_fval = value;
  return number;
}

// Takes over a reference to a number, which is null if it could not be made.
Word store_number(PyObject** cell, PyObject* number) noexcept {
  if (number == nullptr) return fail_quietly();
  PyObject* old = std::exchange(*cell, number);
  if (old == nullptr || !Py_IS_TYPE(old, Py_TYPE(number))) return attempt([&] { return run().displace(old), 0; });
  Py_DECREF(old);
  return 0;
}

Ref element_of(PyObject* sequence, Py_ssize_t index) {
  const Py_ssize_t position = index < 0 ? index + Py_SIZE(sequence) : index;
  if (position < 0 || position >= Py_SIZE(sequence)) return {};
  if (PyList_Check(sequence) || PyTuple_Check(sequence)) return Ref::borrow(items_of(sequence)[position]);
  return checked(types().deque->tp_as_sequence->sq_item(sequence, position));
}

}  // namespace

std::int64_t cost_of(const flow::Invoke& invoke) {
  const auto is = [&](auto* function) { return invoke.function == reinterpret_cast<void (*)()>(function); };
  if (is(new_tuple) || is(concatenate)) return costs::made_object;
  if (is(call) || is(call_with_tuple) || is(apply)) return costs::boxed_call;
  return invoke.shortcut != nullptr ? costs::shortcut : costs::invoke;
}

Word fail_quietly() noexcept {
  if (PyErr_Occurred() != nullptr && is_error_an_intrusion()) run().intrusion = take_exception();
  PyErr_Clear();
  return failed;
}

Word may_read(PyObject* object) noexcept { return run().may_read(object) ? 0 : failed; }

Word may_write(PyObject* object) noexcept { return run().may_write(object) ? 0 : failed; }

Word size(PyObject* container) noexcept { return size_of(container); }

Word length_of_text(PyObject* text) noexcept {
  const Py_ssize_t length = PyUnicode_GetLength(text);
  return length >= 0 ? length : fail_quietly();
}

Word concatenate(PyObject* a, PyObject* b, PyObject* c, PyObject* d) noexcept {
  const std::array all{a, b, c, d};
  const std::span parts(all.begin(), std::ranges::find(all, nullptr));
  return attempt([&] {
    Py_ssize_t length = 0;
    Py_UCS4 widest = 0;
    for (PyObject* part : parts) {
      length += check(PyUnicode_GetLength(part));
      widest = std::max<Py_UCS4>(widest, PyUnicode_MAX_CHAR_VALUE(part));
    }
    Ref whole = checked(PyUnicode_New(length, widest));
    for (Py_ssize_t start = 0; PyObject * part : parts) {
      const Py_ssize_t count = PyUnicode_GET_LENGTH(part);
      if (widest <= 0xFF) {
        std::memcpy(PyUnicode_1BYTE_DATA(whole.get()) + start, PyUnicode_DATA(part), static_cast<std::size_t>(count));
      } else {
        check(PyUnicode_CopyCharacters(whole, start, part, 0, count));
      }
      start += count;
    }
    return keep(whole.release());
  });
}

// Their misses then overlap, which the branches of a loop's body would keep them from doing.
Word fetch_first_items(PyObject* list) noexcept {
  constexpr std::size_t most_items = 16;
  constexpr std::size_t most_parts = 4;
  const auto first = [](std::span<PyObject*> all, std::size_t most) { return all.first(std::min(all.size(), most)); };
  const std::span<PyObject*> items = first(items_of(list), most_items);
  for (PyObject* item : items) __builtin_prefetch(item);
  if (items.empty() || !PyTuple_CheckExact(items[0])) return 0;
  for (PyObject* item : items) {
    if (!PyTuple_CheckExact(item)) continue;
    for (PyObject* part : first(items_of(item), most_parts)) __builtin_prefetch(part);
  }
  return 0;
}

Word element(PyObject* sequence, Py_ssize_t index) noexcept {
  return attempt([&] {
    const Ref found = element_of(sequence, index);
    return found ? word(found) : failed;
  });
}

Word find(Finder finder, PyObject* container, PyObject* item) noexcept {
  return attempt([&] { return finder(container, item).value_or(failed); });
}

Word attributes(PyObject* object) noexcept {
  return attempt([&] { return word(checked(PyObject_GenericGetDict(object, nullptr))); });
}

Word contents(PyObject* container) noexcept {
  return attempt([&] { return keep(contents_of(container).release()); });
}

Word mutations(PyObject* deque) noexcept {
  if (run().journal() != nullptr) run().journal()->restores_counts = true;
  return word_at(deque, offsets::deque_state);
}

Word equals(PyObject* object, PyObject* atom) noexcept {
  if (object == atom) return 1;
  const auto is_interned = [](PyObject* x) { return PyUnicode_CheckExact(x) && PyUnicode_CHECK_INTERNED(x) != 0; };
  if (object == nullptr || (is_interned(object) && is_interned(atom))) return 0;
  return attempt([&] { return same_atom(object, atom) ? 1 : 0; });
}

Word compare_texts(PyObject* a, PyObject* b) noexcept {
  const int order = PyUnicode_Compare(a, b);
  return order == -1 && !(PyUnicode_IS_COMPACT(a) && PyUnicode_IS_COMPACT(b)) && PyErr_Occurred() != nullptr
             ? fail_quietly()
             : order;
}

Word int_value(PyObject* number) noexcept {
  int overflow = 0;
  const Word value = PyLong_AsLongLongAndOverflow(number, &overflow);
  return overflow == 0 ? value : failed;
}

Word boxed_int(Word value) noexcept {
  return attempt([&] { return keep(PyLong_FromLongLong(value)); });
}

Word boxed_float(const double* value, PyTypeObject* type) noexcept {
  return attempt([&] { return keep(new_float(*value, type)); });
}

Word boxed_number(const void* bits, PyTypeObject* type, Word size) noexcept {
  flow::Bits whole{};
  std::memcpy(whole.data(), bits, static_cast<std::size_t>(size));
  return attempt([&] { return keep(box(whole, type).release()); });
}

Word new_tuple(Py_ssize_t size, PyObject* a, PyObject* b, PyObject* c) noexcept {
  return attempt([&] {
    Ref made = checked(PyTuple_New(size));
    const std::array first{a, b, c};
    for (Py_ssize_t i = 0; i < size; ++i) PyTuple_SET_ITEM(made.get(), i, Py_NewRef(i < 3 ? first[i] : Py_None));
    PyObject* tuple = made.release();
    run().hold_until_sweep(tuple);  // Its items are held or kept elsewhere.
    return word(tuple);
  });
}

Word fill_tuple(PyObject* tuple, Py_ssize_t index, PyObject* item) noexcept {
  swap_in(items_of(tuple)[index], item);
  return 0;
}

Word apply(Builtin builtin, PyObject* a, PyObject* b, PyObject* c) noexcept {
  return attempt([&] { return keep(builtin(a, b, c)); });
}

Word call(PyObject* callable, PyObject* a, PyObject* b, PyObject* c) noexcept {
  const std::array arguments{a, b, c};
  const std::size_t count = std::ranges::find(arguments, nullptr) - arguments.begin();
  return attempt([&] { return keep(vectorcall(callable, arguments.data(), count, nullptr)); });
}

Word call_with_tuple(PyObject* callable, PyObject* arguments, PyObject* keywords) noexcept {
  return attempt([&] {
    const std::size_t named = keywords != nullptr ? items_of(keywords).size() : 0;
    return keep(vectorcall(callable, items_of(arguments).data(), items_of(arguments).size() - named, keywords));
  });
}

Word hold_to_the_end(PyObject* object) noexcept {
  return attempt([&] { return run().hold_to_the_end(Py_XNewRef(object)), 0; });
}

Word spare(PyObject* object) noexcept {
  return ObjectRun::wants_sweep == 0 || object == nullptr ? 0 : attempt([&] { return run().spare(object), 0; });
}

Word sweep() noexcept {
  return ObjectRun::wants_sweep == 0 ? 0 : attempt([] { return run().sweep(), 0; });
}

Word place_in_pool(PyObject* number) noexcept {
  const Word place = run().pool ? run().pool->find(number) : AddressMap::absent;
  if (place != AddressMap::absent || number == nullptr) return place;
  return attempt([&] { return numpy::is_followed(number) ? failed : place; });
}

Word add_to_pool(PyObject* number) noexcept {
  return attempt([&] { return run().pool->room() > 0 ? run().pool->add(Ref::borrow(number)) : failed; });
}

Word has_room_in_pool() noexcept { return run().pool->room() >= run().most_additions ? 0 : failed; }

Word cell_of_field(PyObject* object, Word offset) noexcept {
  return attempt([&] {
    if (run().journal() != nullptr) run().journal()->note_field(object, offset);
    return word(&field_at(object, offset));
  });
}

Word cell_of_element(PyObject* list, Py_ssize_t index) noexcept {
  return note_change(list) != failed ? word(&items_of(list)[index < 0 ? index + Py_SIZE(list) : index]) : failed;
}

Word store(PyObject** cell, PyObject* value, PyObject* dict) noexcept {
  // The collector does not know of a dict that has held only atoms.
  if (dict != nullptr && PyType_IS_GC(Py_TYPE(value)) && PyObject_GC_IsTracked(dict) == 0) PyObject_GC_Track(dict);
  return attempt([&] { return run().displace(std::exchange(*cell, Py_XNewRef(value))), 0; });
}

Word store_int(PyObject** cell, Word value) noexcept { return store_number(cell, PyLong_FromLongLong(value)); }

Word store_float(PyObject** cell, const double* value, PyTypeObject* type) noexcept {
  if (*cell == nullptr || !Py_IS_TYPE(*cell, type) || Py_REFCNT(*cell) > 1)
    return store_number(cell, new_float(*value, type));
  as<PyFloatObject>(*cell)->ob_fval = *value;
  return 0;
}

Word note_change(PyObject* container) noexcept {
  return attempt([&] { return before_change(container), 0; });
}

Word fill_field(PyObject* object, Word offset, PyObject* value) noexcept {
  return store(&field_at(object, offset), value, nullptr);
}

Word fill_item(PyObject* dict, PyObject* key, PyObject* value) noexcept {
  return PyDict_SetItem(dict, key, value) == 0 ? 0 : fail_quietly();
}

Word delete_item(PyObject* dict, PyObject* key) noexcept {
  return attempt([&] {
    before_change(dict);
    displace(Ref::borrow(PyDict_GetItemWithError(dict, key)));
    return check(PyDict_DelItem(dict, key));
  });
}

Word append(PyObject* list, PyObject* item, Word is_new) noexcept {
  return attempt([&] {
    if (is_new == 0) before_change(list);
    return check(PyList_Append(list, item));
  });
}

Word move(Mover mover, PyObject* list, Py_ssize_t place, PyObject* item) noexcept {
  return attempt([&] {
    before_change(list);
    run().displace(mover(list, place, item));
    return 0;
  });
}

template <Displaces What>
Word call_method(PyObject* method, PyObject* container, PyObject* a, PyObject* b) noexcept {
  return attempt([&] {
    before_change(container);
    if (What == Displaces::Ends && word_at(container, offsets::deque_limit) == Py_SIZE(container)) {
      displace(element_of(container, 0));
      displace(element_of(container, -1));
    }
    if (What == Displaces::Element) displace(element_of(container, PyLong_AsSsize_t(a)));
    if (What == Displaces::Anything) keep(contents_of(container).release());
    const std::array arguments{container, a, b};
    Ref result = checked(PyObject_Vectorcall(method, arguments.data(),
                                             a == nullptr   ? 1
                                             : b == nullptr ? 2
                                                            : 3,
                                             nullptr));
    if (result.get() != Py_None) displace(std::move(result));
    return 0;
  });
}

template Word call_method<Displaces::Nothing>(PyObject*, PyObject*, PyObject*, PyObject*) noexcept;
template Word call_method<Displaces::Ends>(PyObject*, PyObject*, PyObject*, PyObject*) noexcept;
template Word call_method<Displaces::Element>(PyObject*, PyObject*, PyObject*, PyObject*) noexcept;
template Word call_method<Displaces::Anything>(PyObject*, PyObject*, PyObject*, PyObject*) noexcept;

}  // namespace at_run_time

}  // namespace rp::capture
