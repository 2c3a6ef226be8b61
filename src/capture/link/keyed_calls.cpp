#include "capture/link/keyed_calls.h"

#include <array>

#include "capture/link/hash_tables.h"
#include "capture/link/numbers.h"
#include "capture/numpy/objects.h"
#include "capture/region/prelude_calls.h"

namespace rp::capture::at_run_time {
namespace {

using tables::Found;
using tables::Match;

[[gnu::noinline]] Word other_integer(PyObject* object) {
  const bool is_integer = PyLong_CheckExact(object) || Py_IS_TYPE(object, numpy::scalar_type(DType::Int64));
  const std::optional<flow::Bits> bits = is_integer ? unbox(object) : std::nullopt;
  return bits ? element_in<Word>(*bits) : tables::no_integer;
}

Word integer_in(PyObject* object) {
  const std::optional<Word> value = PyLong_CheckExact(object) ? short_int(object) : std::nullopt;
  return value ? *value : other_integer(object);
}

template <std::size_t Count>
using IntegerKey = tables::IntegerKey<Count, integer_in>;

// Each form of key lets `find` search by the quickest key that is equal to it, and gives its object.
template <std::size_t Count>
struct KeyForm {
  std::array<Word, most_integers_in_key> words;

  template <class Find>
  Found search(const Find& find) const {
    IntegerKey<Count> key;
    for (std::size_t i = 0; i < Count; ++i) key.parts[i] = words[i];
    return find(key);
  }

  Ref object() const {
    if (Count == 1) return integer(words[0]);
    Ref key = checked(PyTuple_New(Count));
    for (std::size_t i = 0; i < Count; ++i) items_of(key)[i] = integer(words[i]).release();
    return key;
  }
};

template <>
struct KeyForm<0> {
  std::array<Word, most_integers_in_key> words;

  PyObject* key() const { return reinterpret_cast<PyObject*>(words[0]); }  // NOLINT(performance-no-int-to-ptr)
  Ref object() const { return Ref::borrow(key()); }

  template <class Find>
  Found search(const Find& find) const {
    if (PyUnicode_CheckExact(key()))
      return tables::TextKey::hash_of(key()) != -1 ? find(tables::TextKey{key()}) : Found{Match::Unsure};
    if (!PyTuple_CheckExact(key())) return search_by_integers<1>(std::array{key()}, find);
    const std::span<PyObject*> parts = items_of(key());
    if (parts.size() == 2) return search_by_integers<2>(parts, find);
    return parts.size() == 3 ? search_by_integers<3>(parts, find) : Found{Match::Unsure};
  }

  template <std::size_t Count, class Find>
  static Found search_by_integers(std::span<PyObject* const> parts, const Find& find) {
    IntegerKey<Count> key;
    for (std::size_t i = 0; i < Count; ++i) {
      key.parts[i] = integer_in(parts[i]);
      if (key.parts[i] == tables::no_integer) return {Match::Unsure};
    }
    return find(key);
  }
};

template <class Form>
Found find_in_dict(PyObject* dict, const Form& form) {
  return form.search([&](const auto& key) { return tables::find_in_dict(dict, key); });
}

// CPython decides where the tables alone cannot.
template <std::size_t Count>
[[gnu::noinline]] Word item_by_cpython(PyObject* dict, Word a, Word b, Word c) noexcept {
  return attempt([&] {
    PyObject* found = PyDict_GetItemWithError(dict, KeyForm<Count>{a, b, c}.object());
    return found != nullptr || PyErr_Occurred() == nullptr ? word(found) : throw PythonError{};
  });
}

template <std::size_t Count>
[[gnu::noinline]] Word contains_by_cpython(PyObject* container, Word a, Word b, Word c) noexcept {
  return attempt([&] {
    return checked(has_key(container, KeyForm<Count>{a, b, c}.object(), nullptr)) == Py_True ? 1 : 0;
  });
}

// The cell is the one that a marker has gone to.
template <std::size_t Count>
[[gnu::noinline]] Word cell_by_cpython(PyObject* dict, Word a, Word b, Word c, bool may_be_there) noexcept {
  return attempt([&] {
    static PyObject* const marker = checked(PyObject_CallNoArgs(object_of(&PyBaseObject_Type))).release();
    const Ref key = KeyForm<Count>{a, b, c}.object();
    const Py_hash_t hash = PyObject_Hash(key);
    if (hash == -1) throw PythonError{};
    if (may_be_there) ObjectRun::present->displace(Py_XNewRef(PyDict_GetItemWithError(dict, key)));
    if (PyErr_Occurred() != nullptr) throw PythonError{};
    check(PyDict_SetItem(dict, key, marker));
    const auto is_marked = [](PyObject* /*key*/, PyObject* value) { return value == marker ? Match::Yes : Match::No; };
    PyObject** cell = tables::find_entry(dict, hash, is_marked).cell;
    swap_in(*cell, Py_None);
    return word(cell);
  });
}

template <std::size_t Count>
[[gnu::flatten]] Word keyed_item(PyObject* dict, Word a, Word b, Word c) noexcept {
  const auto [match, cell] = find_in_dict(dict, KeyForm<Count>{a, b, c});
  if (match == Match::Unsure) return item_by_cpython<Count>(dict, a, b, c);
  return match == Match::Yes ? word(*cell) : 0;
}

template <std::size_t Count>
[[gnu::flatten]] Word contains_key(PyObject* container, Word a, Word b, Word c) noexcept {
  const KeyForm<Count> form{a, b, c};
  const auto find_in_set = [&](const auto& key) { return Found{tables::find_in_set(container, key)}; };
  const Match match = (PyDict_Check(container) ? find_in_dict(container, form) : form.search(find_in_set)).match;
  return match == Match::Unsure ? contains_by_cpython<Count>(container, a, b, c) : match == Match::Yes ? 1 : 0;
}

template <std::size_t Count>
[[gnu::flatten]] Word keyed_cell(PyObject* dict, Word a, Word b, Word c) noexcept {
  if (ObjectRun::journals != 0 && note_change(dict) == flow::Invoke::failed) return flow::Invoke::failed;
  const auto [match, cell] = find_in_dict(dict, KeyForm<Count>{a, b, c});
  std::uint64_t& tag = tables::dict_at(dict).tag;
  if (match != Match::Yes || (tag & tables::Dict::watchers) != 0)
    return cell_by_cpython<Count>(dict, a, b, c, match != Match::No);
  tag += tables::Dict::next_version;
  return word(cell);
}

template <std::size_t Count>
constexpr KeyedCalls calls_for{keyed_item<Count>, contains_key<Count>, keyed_cell<Count>};

}  // namespace

const KeyedCalls& keyed_calls(std::size_t integers) {
  static constexpr std::array all{calls_for<0>, calls_for<1>, calls_for<2>, calls_for<3>};
  return all.at(integers);
}

}  // namespace rp::capture::at_run_time
