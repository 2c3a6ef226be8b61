#include "bridge/tree.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "bridge/call.h"
#include "core/fail.h"

namespace rp::bridge {
namespace {

// Lists, tuples, namedtuples, None and dicts with ASCII keys are handled here, and other nodes by these helpers.
struct Helpers {
  PyObject* kinds = imported("reprise.tree._nodes", "KINDS");
  PyObject* open_node = imported("reprise.tree._nodes", "open_node");
  PyObject* build_node = imported("reprise.tree._nodes", "build_node");
  PyObject* fields = PyUnicode_InternFromString("_fields");
};

const Helpers& helpers() {
  static const Helpers* loaded = nullptr;  // Guarded by the GIL, which a static's own lock could deadlock with.
  if (loaded == nullptr) loaded = new Helpers;
  return *loaded;
}

// Moves `items` into a new list or tuple of their size.
Ref fill(PyObject* created, std::span<Ref> items) {
  Ref sequence = checked(created);
  PyObject** slots = PySequence_Fast_ITEMS(created);
  for (Ref& item : items) *slots++ = item.release();
  return sequence;
}
Ref take_tuple(std::span<Ref> items) { return fill(PyTuple_New(std::ssize(items)), items); }
Ref take_list(std::span<Ref> items) { return fill(PyList_New(std::ssize(items)), items); }

class Flattener {
 public:
  struct Unusable {};  // The tree has a cycle or is too deep.

  explicit Flattener(PyObject* is_leaf) : is_leaf_(is_leaf) {}

  Ref run(PyObject* tree) {
    visit(Ref::borrow(tree));
    std::array<Ref, 3> parts{take_list(leaves_), take_tuple(outlines_), take_tuple(details_)};
    return take_tuple(parts);
  }

 private:
  struct Item {
    std::string_view text;
    Py_ssize_t inserted;
    Ref key;
    Ref value;
  };

  void visit(Ref node) {
    const std::size_t first_child = children_.size();
    if (is_marked_leaf(node) || !open(node)) {
      leaves_.push_back(std::move(node));
      outlines_.push_back(none());
      return;
    }
    if (std::ssize(ancestors_) >= max_tree_depth || std::count(ancestors_.begin(), ancestors_.end(), node.get()) != 0) {
      throw Unusable{};
    }
    ancestors_.push_back(node);
    for (std::size_t child = first_child; child < children_.size(); ++child) visit(std::move(children_[child]));
    children_.resize(first_child);
    ancestors_.pop_back();
  }

  bool is_marked_leaf(PyObject* node) const {
    return is_leaf_ != nullptr && check(PyObject_IsTrue(checked(PyObject_CallOneArg(is_leaf_, node)))) != 0;
  }

  // Adds the node's outline and detail and pushes its children, or returns false for a leaf.
  bool open(PyObject* node) {
    PyTypeObject* type = Py_TYPE(node);
    if (type == last_leaf_type_) return false;
    if (type == &PyList_Type || type == &PyTuple_Type) {
      describe(type, checked(PyLong_FromSsize_t(push_items(node))), none());
      return true;
    }
    if (node == Py_None) {
      describe(type, checked(PyLong_FromLong(0)), none());
      return true;
    }
    if (type == &PyDict_Type && open_ascii_dict(node)) return true;
    if (check(PyDict_Contains(helpers().kinds, as_object(type))) != 0) return open_in_python(node);
    if (PyTuple_Check(node) && PyObject_HasAttr(as_object(type), helpers().fields) != 0) return open_namedtuple(node);
    last_leaf_type_ = type;  // Kept alive by the leaf.
    return false;
  }

  void describe(PyTypeObject* type, PyObject* keys, Ref detail) {
    outlines_.push_back(checked(PyTuple_Pack(3, type, keys, Py_None)));
    details_.push_back(std::move(detail));
  }

  Py_ssize_t push_items(PyObject* sequence) {
    const Py_ssize_t count = PySequence_Fast_GET_SIZE(sequence);
    PyObject** items = PySequence_Fast_ITEMS(sequence);
    for (Py_ssize_t index = 0; index < count; ++index) children_.push_back(Ref::borrow(items[index]));
    return count;
  }

  bool open_namedtuple(PyObject* node) {
    const Ref fields = checked(PyObject_GetAttr(as_object(Py_TYPE(node)), helpers().fields));
    describe(Py_TYPE(node), checked(PySequence_Tuple(fields)), none());
    push_items(node);
    return true;
  }

  bool open_in_python(PyObject* node) {
    const Ref opened = call(helpers().open_node, node);
    outlines_.push_back(checked(PySequence_GetItem(opened, 0)));
    details_.push_back(checked(PySequence_GetItem(opened, 1)));
    push_items(checked(PySequence_Fast(checked(PySequence_GetItem(opened, 2)), "children must be a sequence")));
    return true;
  }

  bool open_ascii_dict(PyObject* node) {
    items_.clear();
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t cursor = 0; PyDict_Next(node, &cursor, &key, &value) != 0;) {
      if (!PyUnicode_CheckExact(key) || !PyUnicode_IS_COMPACT_ASCII(key)) return false;
      const std::string_view text(static_cast<const char*>(PyUnicode_DATA(key)), PyUnicode_GET_LENGTH(key));
      items_.push_back({text, std::ssize(items_), Ref::borrow(key), Ref::borrow(value)});
    }
    Ref positions = sort_items();
    const Ref keys = checked(PyTuple_New(std::ssize(items_)));
    for (Py_ssize_t index = 0; index < std::ssize(items_); ++index) {
      PyTuple_SET_ITEM(keys.get(), index, items_[index].key.release());
      children_.push_back(std::move(items_[index].value));
    }
    describe(&PyDict_Type, keys, std::move(positions));
    return true;
  }

  // Returns each key's sorted position in insertion order, or None if the keys were in order.
  Ref sort_items() {
    const auto by_text = [](const Item& a, const Item& b) { return a.text < b.text; };
    if (std::is_sorted(items_.begin(), items_.end(), by_text)) return none();
    std::stable_sort(items_.begin(), items_.end(), by_text);
    Ref positions = checked(PyTuple_New(std::ssize(items_)));
    for (Py_ssize_t index = 0; index < std::ssize(items_); ++index) {
      PyTuple_SET_ITEM(positions.get(), items_[index].inserted, checked(PyLong_FromSsize_t(index)).release());
    }
    return positions;
  }

  PyObject* is_leaf_;
  PyTypeObject* last_leaf_type_ = nullptr;
  std::vector<Ref> leaves_, outlines_, details_;
  std::vector<Ref> children_;  // A stack: a callback may change a container after it was opened.
  std::vector<PyObject*> ancestors_;
  std::vector<Item> items_;
};

void require_valid(bool condition) {
  if (!condition) fail<ValueError>("unflatten: the structure is damaged, or does not fit the leaves");
}

// Hands out the items of a list or tuple one by one.
class Cursor {
 public:
  explicit Cursor(PyObject* sequence) : sequence_(sequence) {
    require_valid(PyList_CheckExact(sequence) || PyTuple_CheckExact(sequence));
  }
  PyObject* next() {
    require_valid(position_ < PySequence_Fast_GET_SIZE(sequence_));
    return PySequence_Fast_ITEMS(sequence_)[position_++];
  }

 private:
  PyObject* sequence_;
  Py_ssize_t position_ = 0;
};

Ref build_dict(PyObject* keys, PyObject* positions, std::span<Ref> children) {
  const Py_ssize_t count = std::ssize(children);
  require_valid(PyTuple_CheckExact(keys));
  require_valid(positions == Py_None || (PyTuple_CheckExact(positions) && PyTuple_GET_SIZE(positions) == count));
  Ref dict = checked(PyDict_New());
  for (Py_ssize_t inserted = 0; inserted < count; ++inserted) {
    const Py_ssize_t index = positions == Py_None ? inserted : PyLong_AsSsize_t(PyTuple_GET_ITEM(positions, inserted));
    require_valid(index >= 0 && index < count);
    check(PyDict_SetItem(dict, PyTuple_GET_ITEM(keys, index), children[index]));
  }
  return dict;
}

Ref build_node(PyObject* outline, PyObject* detail, std::span<Ref> children) {
  PyObject* type = PyTuple_GET_ITEM(outline, 0);
  if (type == as_object(&PyDict_Type)) return build_dict(PyTuple_GET_ITEM(outline, 1), detail, children);
  if (type == as_object(&PyList_Type)) return take_list(children);
  if (type == as_object(&PyTuple_Type)) return take_tuple(children);
  if (type == as_object(Py_TYPE(Py_None))) return none();
  const bool is_namedtuple = PyType_Check(type) && check(PyDict_Contains(helpers().kinds, type)) == 0;
  if (!is_namedtuple) return call(helpers().build_node, outline, detail, take_list(children));
  auto* tuple_type = reinterpret_cast<PyTypeObject*>(type);
  require_valid(PyType_IsSubtype(tuple_type, &PyTuple_Type) != 0);
  return checked(PyTuple_Type.tp_new(tuple_type, checked(PyTuple_Pack(1, take_tuple(children).get())), nullptr));
}

struct Builder {
  Cursor leaves, outlines, details;
  std::vector<Ref> children;

  Ref build(int depth) {
    PyObject* outline = outlines.next();
    if (outline == Py_None) return Ref::borrow(leaves.next());
    require_valid(depth < max_tree_depth && PyTuple_CheckExact(outline) && PyTuple_GET_SIZE(outline) == 3);
    PyObject* detail = details.next();
    PyObject* keys = PyTuple_GET_ITEM(outline, 1);
    const Py_ssize_t count = PyTuple_CheckExact(keys) ? PyTuple_GET_SIZE(keys) : PyLong_AsSsize_t(keys);
    require_valid(count >= 0);
    const std::size_t first = children.size();
    for (Py_ssize_t index = 0; index < count; ++index) children.push_back(build(depth + 1));
    Ref node = build_node(outline, detail, std::span(children).subspan(first));
    children.resize(first);
    return node;
  }
};

}  // namespace

Ref flatten_tree(PyObject* tree, PyObject* is_leaf) {
  try {
    return Flattener(is_leaf).run(tree);
  } catch (const Flattener::Unusable&) {
    return call(Ref::steal(imported("reprise.tree._plain", "flatten_tree")), tree,
                is_leaf != nullptr ? is_leaf : Py_None);
  }
}

Ref unflatten_tree(PyObject* leaves, PyObject* outlines, PyObject* details) {
  return Builder{Cursor(leaves), Cursor(outlines), Cursor(details)}.build(0);
}

}  // namespace rp::bridge
