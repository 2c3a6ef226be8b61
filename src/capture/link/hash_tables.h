// Looks keys up in the tables of CPython's dicts and sets, with no object for a key that is made of integers.
//
// The layouts, the hashes and the orders of probing are private to CPython. They are the same from 3.11 to 3.15, but
// for what is marked.
#pragma once

#include <Python.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace rp::capture::tables {

struct Keys {
  enum class Kind : std::uint8_t { General, Text, Shared };  // Instances of one class share theirs.
  static constexpr int log2_shared_size = 6;

  Py_ssize_t references;
  std::uint8_t log2_size;
  std::uint8_t log2_index_bytes;
  Kind kind;
  std::uint32_t version;
  Py_ssize_t room;
  Py_ssize_t entry_count;
  // The indices follow, and then the entries.
};

struct GeneralEntry {
  Py_hash_t hash;
  PyObject* key;
  PyObject* value;
};

struct TextEntry {
  PyObject* key;
  PyObject* value;  // Unused if the keys are shared.
};

struct Dict {
  static constexpr std::ptrdiff_t first_value = PY_MINOR_VERSION >= 13 ? 8 : 0;  // In `values`.
  // In `tag`. Before 3.14 its high bits tell other extensions that the dict has changed.
  static constexpr std::uint64_t watchers = PY_MINOR_VERSION >= 12 ? 0xFF : 0;
  static constexpr std::uint64_t next_version = PY_MINOR_VERSION < 14 ? std::uint64_t{1} << 32U : 0;

  PyObject head;
  Py_ssize_t size;
  std::uint64_t tag;
  Keys* keys;
  char* values;  // Null unless the keys are shared.
};
static_assert(sizeof(Dict) == sizeof(PyDictObject) && offsetof(Dict, keys) == offsetof(PyDictObject, ma_keys));

// Where an instance of a class with `Py_TPFLAGS_MANAGED_DICT` has its dict. It is null or odd until that is made.
inline constexpr std::ptrdiff_t managed_dict = -3 * static_cast<std::ptrdiff_t>(sizeof(PyObject*));
inline constexpr std::int64_t no_entry = -1;
inline constexpr int perturbing_shift = 5;

inline Dict& dict_at(PyObject* dict) { return *reinterpret_cast<Dict*>(dict); }

enum class Match : std::uint8_t { No, Yes, Unsure };

// An exact str that has been hashed.
struct TextKey {
  PyObject* text;

  static Py_hash_t hash_of(PyObject* text) { return reinterpret_cast<PyASCIIObject*>(text)->hash; }
  Py_hash_t hash() const { return hash_of(text); }
  Match match(PyObject* other) const {
    if (other == text) return Match::Yes;
    if (!PyUnicode_CheckExact(other)) return Match::Unsure;
    return PyUnicode_Compare(text, other) == 0 ? Match::Yes : Match::No;
  }
};

inline constexpr std::int64_t no_integer = INT64_MIN;

// An integer, or a tuple of two or three. `read` gives the value of an object, or `no_integer` if it is not sure.
template <std::size_t Count, std::int64_t (*read)(PyObject*)>
struct IntegerKey {
  std::array<std::int64_t, Count> parts;

  static Py_hash_t hash_of(std::int64_t number) {
    constexpr std::int64_t modulus = (std::int64_t{1} << 61U) - 1;
    if (number >= modulus || number <= -modulus) [[unlikely]]
      number %= modulus;
    return number == -1 ? -2 : number;
  }

  Py_hash_t hash() const {
    if (Count == 1) return hash_of(parts[0]);
    constexpr std::uint64_t seed = 2870177450012600261U;
    std::uint64_t state = seed;
    for (const std::int64_t part : parts) {
      state += static_cast<std::uint64_t>(hash_of(part)) * 14029467366897019727U;
      state = std::rotl(state, 31) * 11400714785074694791U;
    }
    const auto hash = static_cast<Py_hash_t>(state + (Count ^ seed ^ 3527539U));
    return hash == -1 ? 1546275796 : hash;
  }

  Match match(PyObject* other) const {
    if (Count > 1 && (!PyTuple_CheckExact(other) || Py_SIZE(other) != Count)) return Match::Unsure;
    for (std::size_t i = 0; i < Count; ++i) {
      const std::int64_t part = read(Count > 1 ? PyTuple_GET_ITEM(other, i) : other);
      if (part == no_integer) return Match::Unsure;
      if (part != parts[i]) return Match::No;
    }
    return Match::Yes;
  }
};

struct Found {
  Match match;
  PyObject** cell = nullptr;  // Of a dict's value. It lasts until a key is added or removed.
};

inline std::int64_t index_at(const Keys& keys, std::size_t position) {
  const void* indices = &keys + 1;
  if (keys.log2_size < 8) return static_cast<const std::int8_t*>(indices)[position];
  if (keys.log2_size < 16) return static_cast<const std::int16_t*>(indices)[position];
  if (keys.log2_size < 32) return static_cast<const std::int32_t*>(indices)[position];
  return static_cast<const std::int64_t*>(indices)[position];
}

// `test` is given the key and the value of each entry that has the hash.
template <class Test>
Found find_entry(PyObject* dict, Py_hash_t hash, const Test& test) {
  Keys& keys = *dict_at(dict).keys;
  void* entries = reinterpret_cast<char*>(&keys + 1) + (std::size_t{1} << keys.log2_index_bytes);
  const std::size_t mask = (std::size_t{1} << keys.log2_size) - 1;
  auto rest = static_cast<std::size_t>(hash);
  for (std::size_t position = rest & mask;; position = (5 * position + (rest >>= perturbing_shift) + 1) & mask) {
    const std::int64_t index = index_at(keys, position);
    if (index == no_entry) return {Match::No};
    if (index < 0) continue;
    PyObject* key = nullptr;
    PyObject** cell = nullptr;
    if (keys.kind == Keys::Kind::General) {
      GeneralEntry& entry = static_cast<GeneralEntry*>(entries)[index];
      if (entry.hash != hash) continue;
      key = entry.key;
      cell = &entry.value;
    } else {
      TextEntry& entry = static_cast<TextEntry*>(entries)[index];
      if (TextKey::hash_of(entry.key) != hash) continue;
      char* values = dict_at(dict).values;
      key = entry.key;
      cell = values != nullptr ? reinterpret_cast<PyObject**>(values + Dict::first_value) + index : &entry.value;
      if (*cell == nullptr) continue;  // Only other instances have it.
    }
    if (const Match match = test(key, *cell); match != Match::No) return {match, cell};
  }
}

template <class Key>
Found find_in_dict(PyObject* dict, const Key& key) {
  return find_entry(dict, key.hash(), [&](PyObject* other, PyObject* /*value*/) { return key.match(other); });
}

template <class Key>
Match find_in_set(PyObject* object, const Key& key) {
  constexpr std::size_t neighbours = 9;
  const auto& set = *reinterpret_cast<PySetObject*>(object);
  const auto mask = static_cast<std::size_t>(set.mask);
  const Py_hash_t hash = key.hash();
  auto rest = static_cast<std::size_t>(hash);
  for (std::size_t first = rest & mask;; first = (5 * first + (rest >>= perturbing_shift) + 1) & mask) {
    for (std::size_t i = first; i <= first + (first + neighbours <= mask ? neighbours : 0); ++i) {
      const setentry& entry = set.table[i];
      if (entry.key == nullptr) return Match::No;
      if (const Match match = entry.hash == hash ? key.match(entry.key) : Match::No; match != Match::No) return match;
    }
  }
}

}  // namespace rp::capture::tables
