// Loads any bytes as a checkpoint's tensors, and reads all that it gets. `make fuzz-loaders` builds it.
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "reprise/error.h"
#include "reprise/safetensors.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto path = std::filesystem::temp_directory_path() / ("reprise-fuzz-" + std::to_string(getpid()));
  std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(size));
  try {
    for (const auto& [name, tensor] : rp::safetensors::read(path).tensors) {
      std::vector<std::byte> elements(static_cast<std::size_t>(tensor.size() * rp::item_size(tensor.dtype())));
      tensor.read(elements.data());
    }
  } catch (const rp::ValueError&) {
  }
  std::filesystem::remove(path);
  return 0;
}
