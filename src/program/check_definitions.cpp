// Finds what is defined on every path into each block, by intersecting until nothing changes.
#include <set>

#include "program/checks.h"

namespace rp::program {
namespace {

class VariableSet {
 public:
  VariableSet() = default;
  explicit VariableSet(std::size_t count) : words_(count / 64 + 1) {}

  bool has(std::size_t variable) const { return (words_[variable / 64] >> (variable % 64) & 1) != 0; }
  void add(std::size_t variable) { words_[variable / 64] |= std::uint64_t{1} << (variable % 64); }

  // Keeps what is in both, or all of `other` the first time. Returns whether that is news.
  bool meet(const VariableSet& other) {
    if (words_.empty()) {
      words_ = other.words_;
      return true;
    }
    std::uint64_t lost = 0;
    for (std::size_t i = 0; i < words_.size(); ++i) {
      lost |= words_[i] & ~other.words_[i];
      words_[i] &= other.words_[i];
    }
    return lost != 0;
  }

 private:
  std::vector<std::uint64_t> words_;
};

}  // namespace

void check_definitions(const Timeline& timeline, std::size_t variable_count) {
  constexpr std::size_t max_bits = std::size_t{1} << 31;
  require(variable_count <= max_bits / timeline.blocks.size(), "it has too many blocks and variables");
  std::vector<VariableSet> entering(timeline.blocks.size());
  entering[0] = VariableSet(variable_count);
  for (const Event& event : timeline.entry) entering[0].add(event.subject);
  std::vector<bool> reached(timeline.blocks.size());
  for (std::set<std::size_t> waiting{0}; !waiting.empty();) {
    const std::size_t block = waiting.extract(waiting.begin()).value();
    reached[block] = true;
    VariableSet defined = entering[block];
    for (const Event& event : timeline.blocks[block]) {
      if (event.kind == Event::Kind::Use) {
        require(defined.has(event.subject), "block ", block, " may use a variable before it is defined");
      } else if (event.kind == Event::Kind::Definition) {
        defined.add(event.subject);
      } else if (entering[event.subject].meet(defined)) {
        waiting.insert(event.subject);
      }
    }
  }
  for (std::size_t block = 0; block < reached.size(); ++block) require(reached[block], "nothing reaches block ", block);
}

}  // namespace rp::program
