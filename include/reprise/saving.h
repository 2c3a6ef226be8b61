// Trees in the files that Python's `rp.save` writes and `rp.load` reads. A failure of the system is a
// std::system_error; a cut, malformed or newer file is a ValueError.
#pragma once

#include <filesystem>

#include "reprise/tree.h"

namespace rp {

// Atomic: whatever happens, `path` holds either what it held before or the whole new file.
void save(const std::filesystem::path& path, const Tree& tree);

// Tuples become lists, numbers 0-d tensors, keys text, and strings None. Another program's file is one flat dict.
Tree load(const std::filesystem::path& path);
// The file's tensors in the structure and dtypes of `like`. A ValueError names every path that is missing, extra or
// misshapen.
Tree load(const std::filesystem::path& path, const Tree& like);

}  // namespace rp
