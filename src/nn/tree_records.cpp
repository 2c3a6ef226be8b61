#include "nn/tree_records.h"

#include <nlohmann/json.hpp>

#include "core/fail.h"

namespace rp {
namespace {

using Records = nlohmann::json;
using Named = std::map<std::string, Tensor>;

void write_records(const Tree& node, const std::pair<std::string, Tensor>*& leaf, Records& records) {
  if (node.kind() == Tree::Kind::None) {
    records.push_back(Records::array({"none"}));
  } else if (node.kind() == Tree::Kind::Leaf) {
    records.push_back(Records::array({"tensor", (leaf++)->first}));
  } else if (node.kind() == Tree::Kind::List) {
    records.push_back(Records::array({"list", node.children().size()}));
  } else {
    records.push_back(Records::array({"dict", std::vector(node.keys().begin(), node.keys().end())}));
  }
  for (const Tree& child : node.children()) write_records(child, leaf, records);
}

// As Python's `str` would write it.
std::string key_text(const Records& key, int depth = 0) {
  if (key.is_string()) return depth == 0 ? key.get<std::string>() : "'" + key.get<std::string>() + "'";
  if (key.is_null()) return "None";
  if (key.is_boolean()) return key.get<bool>() ? "True" : "False";
  if (key.is_number()) return key.dump();
  if (!key.is_array() || depth > Tree::max_depth) fail<ValueError>("a key is neither plain nor a tuple");
  std::string parts;
  for (const Records& part : key) parts += (parts.empty() ? "" : ", ") + key_text(part, depth + 1);
  return "(" + parts + (key.size() == 1 ? ",)" : ")");
}

// A Python string may hold half of a surrogate pair, which the parser refuses.
std::string without_lone_surrogates(std::string text) {
  const auto has_escape = [&](std::size_t at, std::string_view digits) {
    return at + 6 <= text.size() && text.compare(at, 3, "\\ud") == 0 && digits.find(text[at + 3]) != digits.npos;
  };
  for (std::size_t at = text.find('\\'); at != text.npos; at = text.find('\\', at + 2)) {
    if (has_escape(at, "89ab") && has_escape(at + 6, "cdef")) {
      at += 6;
    } else if (has_escape(at, "89abcdef")) {
      text.replace(at, 6, "\\ufffd");
    }
  }
  return text;
}

// Reads the records backwards, so that children are ready before their parent.
class TreeReader {
 public:
  explicit TreeReader(Named tensors) : unplaced_(std::move(tensors)) {}

  Tree read(const std::string& text) {
    const Records records = Records::parse(without_lone_surrogates(text), nullptr, false);
    if (!records.is_array()) fail<ValueError>("it is not a JSON list");
    for (auto record = records.rbegin(); record != records.rend(); ++record) built_.push_back(node_of(*record));
    if (built_.size() != 1) fail<ValueError>("it has ", built_.size(), " roots");
    if (!unplaced_.empty()) fail<ValueError>("it has no place for the tensor '", unplaced_.begin()->first, "'");
    return built_.back();
  }

 private:
  Tree node_of(const Records& record) {
    if (!record.is_array() || record.empty() || !record[0].is_string()) fail<ValueError>("a record has no kind");
    const auto& kind = record[0].get_ref<const std::string&>();
    if (record.size() == (kind == "none" ? 1U : 3U) && (kind == "none" || kind == "value")) return {};
    if (record.size() == 2) {
      const Records& detail = record[1];
      if ((kind == "list" || kind == "tuple") && detail.is_number_unsigned()) return Tree::list(take(detail));
      if ((kind == "dict" || kind == "ordered_dict") && detail.is_array()) return dict_of(detail);
      const bool is_leaf = kind == "tensor" || kind == "ndarray" || kind == "number" || kind == "numpy_scalar";
      if (is_leaf && detail.is_string()) {
        if (const auto found = unplaced_.extract(detail.get<std::string>())) return found.mapped();
      }
    }
    fail<ValueError>("it cannot use a record of the kind '", kind.substr(0, 100), "'");
  }

  Trees take(std::size_t count) {
    if (count > built_.size()) fail<ValueError>("a node claims ", count, " children");
    Trees children(built_.rbegin(), built_.rbegin() + static_cast<std::ptrdiff_t>(count));
    built_.resize(built_.size() - count);
    return children;
  }

  Tree dict_of(const Records& keys) {
    const Trees values = take(keys.size());
    std::map<std::string, Tree> children;
    for (std::size_t i = 0; i < values.size(); ++i) {
      std::string key = key_text(keys[i]);
      while (!children.emplace(key, values[i]).second) key += '~';  // Python's 1 and "1".
    }
    return Tree::dict(children);
  }

  Named unplaced_;
  Trees built_;
};

}  // namespace

std::vector<std::pair<std::string, Tensor>> named_leaves(const Tree& tree) {
  auto items = tree.items();
  Named taken{{"__metadata__", {}}};
  for (auto& [name, leaf] : items) {
    while (!taken.emplace(name, leaf).second) name += '~';
  }
  return items;
}

std::string records_of(const Tree& tree) {
  const auto leaves = named_leaves(tree);
  const auto* next = leaves.data();
  Records records = Records::array();
  write_records(tree, next, records);
  try {
    return records.dump(-1, ' ', true);
  } catch (const Records::type_error&) {
    fail<ValueError>("cannot save a key that is not UTF-8");
  }
}

Tree tree_from_records(const std::string& records, Named leaves) { return TreeReader(std::move(leaves)).read(records); }

}  // namespace rp
