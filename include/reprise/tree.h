// Nested lists and dicts of tensors: the arguments and results of every transform.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "reprise/tensor.h"

namespace rp {

class Tree;
using Trees = std::vector<Tree>;

// Immutable and cheap to copy. A dict's children are in the order of their keys.
class Tree {
 public:
  enum class Kind : std::uint8_t { None, Leaf, List, Dict };
  static constexpr int max_depth = 1000;

  // NOLINTBEGIN(google-explicit-constructor): a tensor, a number or a pair is a tree, and a leaf is a tensor.
  Tree() = default;
  Tree(Tensor leaf) : leaf_(std::move(leaf)) {}  // An undefined tensor gives None.
  template <class Number>
  requires std::is_arithmetic_v<Number> Tree(Number value) : leaf_(value) {}
  template <class First, class Second>
  Tree(const std::pair<First, Second>& pair) : Tree(list({pair.first, pair.second})) {}
  operator const Tensor&() const { return tensor(); }
  // NOLINTEND(google-explicit-constructor)

  static Tree list(Trees children);
  static Tree dict(const std::map<std::string, Tree>& children);

  Kind kind() const;
  const Tensor& tensor() const;  // TypeError unless it is a leaf.
  std::span<const Tree> children() const;
  std::span<const std::string> keys() const;  // Empty unless it is a dict.
  const Tree& operator[](std::size_t position) const;
  const Tree& operator[](std::string_view key) const;

  // A path is keys and positions joined by slashes: "layers/0/w". The empty path is the root.
  const Tree& get(std::string_view path) const;
  Tree set(std::string_view path, const Tree& value) const;  // Makes any dict that is missing on the way.
  std::vector<std::pair<std::string, Tensor>> items() const;

  Tensors leaves() const;
  Tree with_leaves(std::span<const Tensor> leaves) const;
  bool has_structure_of(const Tree& other) const;
  // Throws ValueError, naming the first path at which the structures differ.
  void require_structure_of(const Tree& other) const;

 private:
  struct Branch;
  static Tree make(Kind kind, std::vector<std::string> keys, Trees children);
  Tree rebuilt(const Tensor*& next) const;

  Tensor leaf_;
  std::shared_ptr<const Branch> branch_;
};

// `tree` with each leaf replaced by `function(leaf, the same leaf of each other tree...)`.
template <class Function, std::same_as<Tree>... Others>
Tree tree_map(const Function& function, const Tree& tree, const Others&... others) {
  (tree.require_structure_of(others), ...);
  const auto map_leaves = [&](Tensors first, const auto&... rest) {
    for (std::size_t i = 0; i < first.size(); ++i) first[i] = function(std::as_const(first[i]), rest[i]...);
    return first;
  };
  return tree.with_leaves(map_leaves(tree.leaves(), others.leaves()...));
}

using TreeFunction = std::function<Tree(const Trees& arguments)>;

namespace detail {

// `function` of `Count` trees or tensors, as a function of one list. It refers to `function` and does not own it.
template <std::size_t Count, class Function>
TreeFunction spread(const Function& function) {
  return [&function](const Trees& arguments) {
    return [&]<std::size_t... Positions>(std::index_sequence<Positions...>)->Tree {
      if constexpr (std::is_void_v<decltype(function(arguments[Positions]...))>) {
        function(arguments[Positions]...);
        return {};
      } else {
        return function(arguments[Positions]...);
      }
    }
    (std::make_index_sequence<Count>());
  };
}

}  // namespace detail
}  // namespace rp
