// Loads any bytes as a checkpoint, and reads all that it gets. `make fuzz-loaders` builds it.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "reprise/error.h"
#include "reprise/saving.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

// Most changes are to the header alone and correct its length, or few inputs would get past the JSON parser.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
  std::uint64_t length = 0;
  if (size > sizeof length) std::memcpy(&length, data, sizeof length);
  if (seed % 8 == 0 || length == 0 || length > size - sizeof length || size > most) {
    return LLVMFuzzerMutate(data, size, most);
  }
  std::uint8_t* header = data + sizeof length;
  const std::vector<std::uint8_t> elements(header + length, data + size);
  length = LLVMFuzzerMutate(header, length, most - sizeof length - elements.size());
  std::memcpy(data, &length, sizeof length);
  return std::copy(elements.begin(), elements.end(), header + length) - data;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const int file = memfd_create("checkpoint", 0);
  static const std::string path = "/proc/self/fd/" + std::to_string(file);
  if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) != static_cast<ssize_t>(size)) std::abort();
  try {
    const rp::Tree tree = rp::load(path);
    for (const auto& [name, tensor] : tree.items()) {
      std::vector<std::byte> elements(static_cast<std::size_t>(tensor.size() * rp::item_size(tensor.dtype())));
      tensor.read(elements.data());
    }
    rp::load(path, tree);
  } catch (const rp::ValueError&) {
  }
  return 0;
}
