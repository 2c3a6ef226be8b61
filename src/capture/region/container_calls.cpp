#include "capture/region/container_calls.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "autograd/wrapping.h"
#include "capture/contents.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/shadows.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

using Spot = std::optional<Py_ssize_t>;

// `a < b` for real numbers, strings and tuples. For anything else it is false, and `met_other` is set.
class PlainOrder {
 public:
  // The float that an item is or begins with, as most do. If there is none, a NaN.
  double leading_float(PyObject* item) const {
    PyObject* first = PyTuple_CheckExact(item) && Py_SIZE(item) > 0 ? PyTuple_GET_ITEM(item, 0) : item;
    return is_plain_float(first) ? PyFloat_AS_DOUBLE(first) : NAN;
  }
  // Whether those floats settle the order of two items.
  static bool decide(PyObject* a, double x, PyObject* b, double y) {
    return std::islessgreater(x, y) && Py_IS_TYPE(a, Py_TYPE(b));
  }

  bool less(PyObject* a, PyObject* b) {
    const double x = leading_float(a);
    const double y = leading_float(b);
    return decide(a, x, b, y) ? std::isless(x, y) : compare(a, b, 0) == Outcome::Less;
  }
  bool equal(PyObject* a, PyObject* b) { return a == b || compare(a, b, 0) == Outcome::Equal; }
  Spot place(Py_ssize_t position) const { return met_other_ ? Spot() : position; }

 private:
  enum class Outcome : std::uint8_t { Less, Equal, Neither };
  static constexpr int deepest = 16;

  static bool is_plain_tuple(PyObject* object) {
    return PyTuple_Check(object) && Py_TYPE(object)->tp_richcompare == PyTuple_Type.tp_richcompare;
  }

  bool is_plain_float(PyObject* object) const {
    return (PyFloat_CheckExact(object) || Py_IS_TYPE(object, numpy_float_)) && !may_be_batched_;
  }

  bool is_real(PyObject* object) const {
    if (PyLong_CheckExact(object) || PyBool_Check(object)) return true;
    const bool is_number =
        is_atom(object) && (PyFloat_Check(object) || PyObject_TypeCheck(object, types().numpy_integer));
    return is_number && !(may_be_batched_ && numpy::is_followed(object) && numpy::followed_tensor(object).is_batched());
  }

  [[gnu::noinline]] Outcome compare(PyObject* a, PyObject* b, int depth) {
    if (is_plain_float(a) && is_plain_float(b)) {
      const double x = PyFloat_AS_DOUBLE(a);
      const double y = PyFloat_AS_DOUBLE(b);
      return std::isless(x, y) ? Outcome::Less : x == y ? Outcome::Equal : Outcome::Neither;
    }
    if (PyLong_CheckExact(a) && PyLong_CheckExact(b)) {
      const std::optional<std::int64_t> x = short_int(a);
      const std::optional<std::int64_t> y = short_int(b);
      if (x && y) return *x < *y ? Outcome::Less : *x == *y ? Outcome::Equal : Outcome::Neither;
    }
    if (is_plain_tuple(a) && is_plain_tuple(b) && depth < deepest) return compare_tuples(a, b, depth);
    if ((PyUnicode_CheckExact(a) && PyUnicode_CheckExact(b)) || (is_real(a) && is_real(b))) {
      if (check(PyObject_RichCompareBool(a, b, Py_LT)) != 0) return Outcome::Less;
      return check(PyObject_RichCompareBool(a, b, Py_EQ)) != 0 ? Outcome::Equal : Outcome::Neither;
    }
    met_other_ = true;
    return Outcome::Neither;
  }

  Outcome compare_tuples(PyObject* a, PyObject* b, int depth) {
    for (Py_ssize_t i = 0; i < std::min(Py_SIZE(a), Py_SIZE(b)); ++i) {
      PyObject* x = PyTuple_GET_ITEM(a, i);
      PyObject* y = PyTuple_GET_ITEM(b, i);
      if (const Outcome outcome = x == y ? Outcome::Equal : compare(x, y, depth + 1); outcome != Outcome::Equal) {
        return outcome;
      }
    }
    return Py_SIZE(a) < Py_SIZE(b) ? Outcome::Less : Py_SIZE(a) == Py_SIZE(b) ? Outcome::Equal : Outcome::Neither;
  }

  const bool may_be_batched_ = numpy::is_following() && !autograd::upper_transforms().empty();
  PyTypeObject* const numpy_float_ = numpy::scalar_type(DType::Float64);
  bool met_other_ = false;
};

Py_ssize_t parent_in_heap(Py_ssize_t position) { return (position - 1) / 2; }

// CPython moves the smaller child up all the way to a leaf, and then the item back towards the root.
// The choice of a child cannot be predicted, so it is computed, and where possible for two levels at once.
[[gnu::flatten]] Spot place_below_root(std::span<PyObject*> heap, PyObject* item) {
  PlainOrder order;
  const Py_ssize_t size = std::ssize(heap);
  Py_ssize_t position = 0;
  for (bool is_decided = true; is_decided && 4 * position + 6 < size;) {
    const auto lesser_child = [&](Py_ssize_t parent) {
      const Py_ssize_t left = 2 * parent + 1;
      const double x = order.leading_float(heap[left]);
      const double y = order.leading_float(heap[left + 1]);
      is_decided = is_decided && PlainOrder::decide(heap[left], x, heap[left + 1], y);
      return left + Py_ssize_t{std::isless(y, x)};
    };
    const std::array grandchildren{lesser_child(2 * position + 1), lesser_child(2 * position + 2)};
    const Py_ssize_t side = lesser_child(position) - (2 * position + 1);
    if (is_decided) position = grandchildren[side];
  }
  for (Py_ssize_t child = 2 * position + 1; child < size; child = 2 * position + 1) {
    position = child + 1 < size && !order.less(heap[child], heap[child + 1]) ? child + 1 : child;
  }
  while (position > 0 && order.less(item, heap[position])) position = parent_in_heap(position);
  return order.place(position);
}

// Takes over a reference to `item`, and gives up that to the root.
PyObject* shift_to_root(PyObject* heap, Py_ssize_t place, PyObject* item) {
  const std::span<PyObject*> items = items_of(heap);
  for (Py_ssize_t position = place; position > 0; position = parent_in_heap(position)) {
    std::swap(item, items[position]);
  }
  return std::exchange(items[0], item);
}

template <class IsAfter>
Spot bisect_plainly(PyObject* sequence, const IsAfter& is_after) {
  PlainOrder order;
  Py_ssize_t low = 0;
  for (Py_ssize_t high = Py_SIZE(sequence); low < high;) {
    const Py_ssize_t middle = (low + high) / 2;
    if (is_after(order, items_of(sequence)[middle])) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return order.place(low);
}

Ref tuple_of_keys(PyObject* container) {
  const Ref contents = contents_of(container);
  const Py_ssize_t step = PyDict_Check(container) ? 2 : 1;
  Ref keys = checked(PyTuple_New(Py_SIZE(contents.get()) / step));
  for (Py_ssize_t i = 0; PyObject * &key : items_of(keys)) key = Py_NewRef(items_of(contents)[step * i++]);
  return keys;
}

[[gnu::flatten]] Spot find_for_push(PyObject* heap, PyObject* item) {
  PlainOrder order;
  Py_ssize_t position = Py_SIZE(heap);
  while (position > 0 && order.less(item, PyList_GET_ITEM(heap, parent_in_heap(position)))) {
    position = parent_in_heap(position);
  }
  return order.place(position);
}

Spot find_for_pop(PyObject* heap, PyObject* /*unused*/) {
  const std::span<PyObject*> items = items_of(heap);
  return items.empty() ? Spot() : place_below_root(items.first(items.size() - 1), items.back());
}

Spot find_for_replace(PyObject* heap, PyObject* item) {
  return Py_SIZE(heap) == 0 ? Spot() : place_below_root(items_of(heap), item);
}

Spot find_on_left(PyObject* sequence, PyObject* item) {
  return bisect_plainly(sequence, [&](PlainOrder& order, PyObject* other) { return order.less(other, item); });
}

Spot find_on_right(PyObject* sequence, PyObject* item) {
  return bisect_plainly(sequence, [&](PlainOrder& order, PyObject* other) { return !order.less(item, other); });
}

Spot find_equal(PyObject* sequence, PyObject* item) {
  PlainOrder order;
  const Ref contents =
      PyList_Check(sequence) || PyTuple_Check(sequence) ? Ref::borrow(sequence) : contents_of(sequence);
  const std::span<PyObject*> items = items_of(contents);
  const auto found = std::ranges::find_if(items, [&](PyObject* other) { return order.equal(other, item); });
  return order.place(found != items.end() ? found - items.begin() : -1);
}

PyObject* move_for_push(PyObject* heap, Py_ssize_t place, PyObject* item) {
  check(PyList_Append(heap, item));
  const std::span<PyObject*> items = items_of(heap);
  for (Py_ssize_t position = std::ssize(items) - 1; position > place; position = parent_in_heap(position)) {
    std::swap(items[position], items[parent_in_heap(position)]);
  }
  return nullptr;
}

PyObject* move_for_pop(PyObject* heap, Py_ssize_t place, PyObject* /*unused*/) {
  PyObject* last = items_of(heap).back();
  Py_SET_SIZE(as<PyVarObject>(heap), Py_SIZE(heap) - 1);
  return Py_SIZE(heap) == 0 ? last : shift_to_root(heap, place, last);
}

PyObject* move_for_replace(PyObject* heap, Py_ssize_t place, PyObject* item) {
  return shift_to_root(heap, place, Py_NewRef(item));
}

PyObject* move_for_insert(PyObject* list, Py_ssize_t place, PyObject* item) {
  check(PyList_Insert(list, place, item));
  return nullptr;
}

PyObject* boxed(Spot place) { return place ? PyLong_FromSsize_t(*place) : nullptr; }

}  // namespace

PyObject* slice_of(PyObject* sequence, PyObject* slice, PyObject* /*unused*/) {
  return (PyList_Check(sequence) ? PyList_Type : PyTuple_Type).tp_as_mapping->mp_subscript(sequence, slice);
}

PyObject* items_now(PyObject* container, PyObject* /*unused*/, PyObject* /*unused*/) {
  return contents_of(container).release();
}

PyObject* keys_now(PyObject* container, PyObject* /*unused*/, PyObject* /*unused*/) {
  Ref keys = tuple_of_keys(container);
  return std::ranges::all_of(items_of(keys), is_simple_key) ? keys.release() : nullptr;
}

PyObject* has_these_keys(PyObject* container, PyObject* keys, PyObject* /*unused*/) {
  return boolean(std::ranges::equal(items_of(tuple_of_keys(container)), items_of(keys))).release();
}

PyObject* place_for_push(PyObject* container, PyObject* item, PyObject* /*unused*/) {
  return boxed(find_for_push(container, item));
}
PyObject* place_for_pop(PyObject* container, PyObject* item, PyObject* /*unused*/) {
  return boxed(find_for_pop(container, item));
}
PyObject* place_for_replace(PyObject* container, PyObject* item, PyObject* /*unused*/) {
  return boxed(find_for_replace(container, item));
}
PyObject* place_on_left(PyObject* container, PyObject* item, PyObject* /*unused*/) {
  return boxed(find_on_left(container, item));
}
PyObject* place_on_right(PyObject* container, PyObject* item, PyObject* /*unused*/) {
  return boxed(find_on_right(container, item));
}
PyObject* place_of_equal(PyObject* container, PyObject* item, PyObject* /*unused*/) {
  return boxed(find_equal(container, item));
}

PyObject* summary_of(PyObject* sequence, PyObject* function, PyObject* /*unused*/) {
  const auto is_modest = [](PyObject* item) {
    if (PyLong_CheckExact(item)) return short_int(item).has_value();
    if (!numpy::is_float64(item)) return PyBool_Check(item) != 0;
    return std::isless(std::abs(PyFloat_AS_DOUBLE(item)), 1e290);
  };
  const bool is_plain = Py_SIZE(sequence) > 0 && std::ranges::all_of(items_of(sequence), is_modest);
  return is_plain ? PyObject_CallOneArg(function, sequence) : Py_NewRef(Py_None);
}

bool is_container_query(Builtin builtin) {
  return is_one_of(builtin, &slice_of, &items_now, &keys_now, &has_these_keys, &summary_of) ||
         finder_of(builtin) != nullptr;
}

PyObject* push_at(PyObject* list, PyObject* place, PyObject* item) {
  return move_for_push(list, PyLong_AsSsize_t(place), item);
}
PyObject* pop_at(PyObject* list, PyObject* place, PyObject* item) {
  return move_for_pop(list, PyLong_AsSsize_t(place), item);
}
PyObject* replace_at(PyObject* list, PyObject* place, PyObject* item) {
  return move_for_replace(list, PyLong_AsSsize_t(place), item);
}
PyObject* insert_at(PyObject* list, PyObject* place, PyObject* item) {
  return move_for_insert(list, PyLong_AsSsize_t(place), item);
}

Finder finder_of(Builtin builtin) {
  if (builtin == place_for_push) return find_for_push;
  if (builtin == place_for_pop) return find_for_pop;
  if (builtin == place_for_replace) return find_for_replace;
  if (builtin == place_on_left) return find_on_left;
  if (builtin == place_on_right) return find_on_right;
  return builtin == place_of_equal ? find_equal : nullptr;
}

Mover mover_of(Builtin builtin) {
  if (builtin == push_at) return move_for_push;
  if (builtin == pop_at) return move_for_pop;
  if (builtin == replace_at) return move_for_replace;
  return builtin == insert_at ? move_for_insert : nullptr;
}

}  // namespace rp::capture
