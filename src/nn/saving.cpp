#include "reprise/saving.h"

#include "core/fail.h"
#include "nn/tree_records.h"
#include "reprise/elementwise.h"
#include "reprise/safetensors.h"

namespace rp {
namespace {

constexpr const char* checkpoint_version = "1";
constexpr const char* version_key = "reprise.version";
constexpr const char* tree_key = "reprise.tree";

Tree tree_of(const std::filesystem::path& path, const safetensors::Contents& contents) {
  const auto version = contents.metadata.find(version_key);
  if (version == contents.metadata.end()) return Tree::dict({contents.tensors.begin(), contents.tensors.end()});
  if (version->second != checkpoint_version) {
    fail<ValueError>("cannot load '", path.string(), "': its format has version '", version->second,
                     "', and this release of Reprise reads up to version ", checkpoint_version, ". Upgrade Reprise");
  }
  const auto records = contents.metadata.find(tree_key);
  try {
    return tree_from_records(records == contents.metadata.end() ? "[]" : records->second, contents.tensors);
  } catch (const ValueError& error) {
    fail<ValueError>("cannot load '", path.string(), "': its tree is malformed: ", error.what());
  }
}

// Floats take the model's dtype, and integers may widen.
bool fits(const Tensor& stored, const Tensor& model) {
  return stored.shape() == model.shape() && info(stored.dtype()).kind == info(model.dtype()).kind &&
         (is_inexact(model.dtype()) || item_size(stored.dtype()) <= item_size(model.dtype()));
}

}  // namespace

void save(const std::filesystem::path& path, const Tree& tree) {
  const auto leaves = named_leaves(tree);
  safetensors::write(
      path, {{leaves.begin(), leaves.end()}, {{version_key, checkpoint_version}, {tree_key, records_of(tree)}}});
}

Tree load(const std::filesystem::path& path) { return tree_of(path, safetensors::read(path)); }

Tree load(const std::filesystem::path& path, const Tree& like) {
  safetensors::Contents contents = safetensors::read(path);
  tree_of(path, contents);  // For its checks.
  Tensors leaves;
  std::string problems;
  for (const auto& [name, model] : named_leaves(like)) {
    const auto found = contents.tensors.extract(name);
    if (!found) {
      problems += concat_text("\n  missing from the file: '", name, "'");
    } else if (const Tensor& stored = found.mapped(); !fits(stored, model)) {
      problems += concat_text("\n  misshapen: '", name, "' has ", stored.label(), ", but `like` has ", model.label());
    } else {
      leaves.push_back(stored.dtype() == model.dtype() ? stored : astype(stored, model.dtype()));
    }
  }
  for (const auto& entry : contents.tensors) problems += concat_text("\n  extra in the file: '", entry.first, "'");
  if (!problems.empty()) fail<ValueError>("'", path.string(), "' does not match `like`:", problems);
  return like.with_leaves(leaves);
}

}  // namespace rp
