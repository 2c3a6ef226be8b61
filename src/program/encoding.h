// A program as bytes, in the format of docs/formats.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "core/file.h"
#include "program/source.h"

namespace rp::program {

// In the oldest version that can hold it.
std::vector<std::byte> encode(const Source& source);

// Safe on any bytes, and takes memory in proportion to them. What it returns has still to be checked.
// Throws ValueError, with a clause about the file.
Source decode(std::span<const std::byte> file);

// Adds the header and the checksum.
std::vector<std::byte> seal(std::span<const std::byte> body, std::uint32_t version);

// The whole file, unless its header already shows that it is no program.
std::vector<std::byte> read_sealed(InputFile& file);
bool is_program(const std::filesystem::path& path);  // By its first bytes.

}  // namespace rp::program
