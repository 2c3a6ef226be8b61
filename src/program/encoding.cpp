// `transfer` lists the fields of each type once, for both directions. Released files must stay readable, so a new
// alternative goes at the end of its list, and a new field needs a new version.
#include "program/encoding.h"

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstring>
#include <limits>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

#include "core/checksum.h"
#include "core/fail.h"

namespace rp::program {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are stored little-endian");

constexpr std::string_view magic = "\x89REPRISE\r\n\x1a\n";
constexpr std::uint32_t newest_version = 2;
constexpr std::size_t version_offset = magic.size();
constexpr std::size_t length_offset = version_offset + sizeof(std::uint32_t);
constexpr std::size_t header_size = length_offset + sizeof(std::uint64_t);

template <class Word>
Word word_at(std::span<const std::byte> bytes, std::size_t offset) {
  Word word = 0;
  std::memcpy(&word, &bytes[offset], sizeof word);
  return word;
}

// Both streams take every value by reference: one reads it, and the other fills it.
class Encoder {
 public:
  static constexpr bool fills = false;

  void number(const std::int64_t& value) {
    auto rest = (static_cast<std::uint64_t>(value) << 1) ^ static_cast<std::uint64_t>(value >> 63);
    for (; rest >= 128; rest >>= 7) output.push_back(static_cast<std::byte>(rest | 128));
    output.push_back(static_cast<std::byte>(rest));
  }
  std::size_t count(std::size_t size) {
    number(static_cast<std::int64_t>(size));
    return size;
  }
  void raw(const void* bytes, std::size_t size) {
    output.insert(output.end(), static_cast<const std::byte*>(bytes), static_cast<const std::byte*>(bytes) + size);
  }

  std::vector<std::byte> output;
  std::vector<std::string> names;
};

class Decoder {
 public:
  static constexpr bool fills = true;

  explicit Decoder(std::span<const std::byte> input) : rest(input) {}

  void number(std::int64_t& value) {
    std::uint64_t bits = 0;
    std::uint8_t byte = 128;
    for (int shift = 0; byte >= 128; shift += 7) {
      raw(&byte, 1);
      if (shift == 63 && byte > 1) fail<ValueError>("a number has more than 64 bits");
      bits |= std::uint64_t{byte & 127U} << shift;
    }
    value = static_cast<std::int64_t>((bits >> 1) ^ (0 - (bits & 1)));
  }
  // Every item takes at least a byte.
  std::size_t count(std::size_t /*size*/) {
    std::int64_t size = 0;
    number(size);
    if (size < 0 || size > std::ssize(rest)) fail<ValueError>("a list claims ", size, " items");
    return static_cast<std::size_t>(size);
  }
  void raw(void* bytes, std::size_t size) {
    if (size > rest.size()) fail<ValueError>("it ends in the middle of a record");
    std::copy_n(rest.begin(), size, static_cast<std::byte*>(bytes));
    rest = rest.subspan(size);
  }

  std::span<const std::byte> rest;
  std::vector<std::string> names;
};

template <class Stream>
class Fields {
 public:
  Fields(Stream& stream, std::uint32_t version) : stream_(stream), has_axes_(version >= 2) {}

  // The Encoder changes nothing.
  template <class... Values>
  void operator()(const Values&... values) {
    (transfer(const_cast<Values&>(values)), ...);
  }

 private:
  template <class Value>
  void store(Value& place, std::type_identity_t<Value> value) {
    if constexpr (Stream::fills) place = std::move(value);
  }

  template <class Value>
  void bounded(Value& value, std::int64_t low, std::int64_t high) {
    auto number = static_cast<std::int64_t>(value);
    stream_.number(number);
    if (number < low || number > high) fail<ValueError>("a field holds ", number, ", which is out of its range");
    store(value, static_cast<Value>(number));
  }

  template <std::integral Integer>
  void transfer(Integer& value) {
    bounded(value, std::numeric_limits<Integer>::min(), std::numeric_limits<Integer>::max());
  }
  void transfer(flow::ScalarId& id) { bounded(id, -1, INT32_MAX); }
  void transfer(flow::ArrayId& id) { bounded(id, -1, INT32_MAX); }
  void transfer(flow::BlockId& id) { bounded(id, -1, INT32_MAX); }
  void transfer(graph::Role& role) { bounded(role, 0, static_cast<int>(graph::Role::Result)); }
  void transfer(flow::Select::Subscript::Kind& kind) {
    bounded(kind, 0, static_cast<int>(flow::Select::Subscript::Kind::NewAxis));
  }

  // A position among the names so far. The next free one is followed by its name.
  template <class Enum>
  void named(Enum& value, std::size_t count, std::string_view (*name_of)(Enum), const char* what) {
    std::vector<std::string>& names = stream_.names;
    std::int64_t position = std::ranges::find(names, name_of(value)) - names.begin();
    bounded(position, 0, std::ssize(names));
    if (position == std::ssize(names)) transfer(names.emplace_back(name_of(value)));
    if (names.size() > kernel_count + dtype_table.size()) fail<ValueError>("it repeats its names");
    for (std::size_t row = 0; row < count; ++row) {
      if (name_of(static_cast<Enum>(row)) == names[position]) return store(value, static_cast<Enum>(row));
    }
    fail<ValueError>("it needs the ", what, " '", names[position].substr(0, 40),
                     "', which this release lacks. Upgrade Reprise");
  }
  void transfer(Kernel& kernel) { named(kernel, kernel_count, rp::name, "kernel"); }
  void transfer(DType& dtype) {
    named<DType>(
        dtype, dtype_table.size(), [](DType row) { return info(row).name; }, "dtype");
  }

  template <class Bytes>
  void transfer_bytes(Bytes& bytes) {
    const std::size_t size = stream_.count(bytes.size());
    if constexpr (Stream::fills) bytes.resize(size);
    stream_.raw(bytes.data(), size);
  }
  void transfer(std::string& text) { transfer_bytes(text); }
  void transfer(std::vector<std::byte>& bytes) { transfer_bytes(bytes); }

  void transfer(Shape& shape) {
    int rank = shape.size();
    bounded(rank, 0, max_rank);
    store(shape, Shape::filled(rank, 0));
    for (std::int64_t& extent : shape) stream_.number(extent);
  }

  template <class Item>
  void transfer(std::vector<Item>& items) {
    const std::size_t size = stream_.count(items.size());
    for (std::size_t i = 0; i < size; ++i) transfer(Stream::fills ? items.emplace_back() : items[i]);
  }

  template <class... Alternatives>
  void transfer(std::variant<Alternatives...>& value) {
    auto chosen = static_cast<int>(value.index());
    bounded(chosen, 0, sizeof...(Alternatives) - 1);
    ((chosen-- == 0 ? store(value, Alternatives{}) : void()), ...);
    std::visit([this](auto& alternative) { this->transfer(alternative); }, value);
  }

  void transfer(graph::Buffer& x) {
    (*this)(x.role, x.dtype, x.size);
    bounded(x.alias_sets, 0, 1);  // A recording has one set at most.
    transfer(x.bytes);
  }
  void transfer(graph::View& x) { (*this)(x.buffer, x.offset, x.shape, x.strides); }
  void transfer(graph::Node& x) { (*this)(x.kernel, x.inputs, x.output); }
  void transfer(graph::Expectation& x) {
    bounded(x.after, 0, INT32_MAX);
    (*this)(x.view, x.bytes);
  }
  void transfer(graph::Graph& x) { (*this)(x.buffers, x.nodes, x.expectations); }

  void transfer(flow::Scalar& x) {
    (*this)(x.dtype, x.is_constant);
    if (x.is_constant) stream_.raw(x.value.data(), static_cast<std::size_t>(item_size(x.dtype)));
  }
  void transfer(flow::Array& x) { (*this)(x.dtype, x.shape, x.strides, x.extents); }
  void transfer(flow::Compute& x) { (*this)(x.kernel, x.checked, x.output, x.inputs[0], x.inputs[1], x.inputs[2]); }
  void transfer(flow::Check& x) { (*this)(x.condition, x.expected); }
  void transfer(flow::Select::Subscript& x) { (*this)(x.kind, x.start, x.stop, x.step); }
  void transfer(flow::Select& x) { (*this)(x.output, x.source, x.subscripts); }
  void transfer(flow::Review& x) { (*this)(x.output, x.source, x.offset); }
  void transfer(flow::Load& x) { (*this)(x.output, x.source); }
  void transfer(flow::Run::Binding& x) { (*this)(x.buffer, x.variable, x.recorded); }
  void transfer(flow::Run& x) {
    (*this)(x.graph, x.bindings, x.elastic);
    if (has_axes_) transfer(x.has_sole_lengths);
  }
  void transfer(flow::Log& /*x*/) { fail<ValueError>("a program cannot keep a log"); }
  void transfer(flow::Poll& /*x*/) {}
  void transfer(flow::Peek& /*x*/) { fail<ValueError>("a program cannot read memory by its address"); }
  void transfer(flow::Invoke& /*x*/) { fail<ValueError>("a program cannot call a function by its address"); }
  void transfer(flow::Instruction& x) { (*this)(x.operation, x.fails_to); }
  void transfer(flow::Jump::Assignment& x) { (*this)(x.target, x.source); }
  void transfer(flow::Jump& x) { (*this)(x.target, x.assignments); }
  void transfer(flow::Exit& x) { (*this)(x.variables); }
  void transfer(flow::Block& x) { (*this)(x.instructions, x.end); }
  void transfer(flow::Flow& x) { (*this)(x.scalars, x.arrays, x.entry, x.blocks); }

  void transfer(Axis& x) { (*this)(x.name, x.least, x.most); }
  void transfer(Port& x) {
    (*this)(x.path, x.dtype, x.shape);
    if (has_axes_) transfer(x.axes);
  }
  void transfer(Failure& x) { (*this)(x.exit, x.message); }
  void transfer(Case& x) { (*this)(x.lengths, x.constants, x.failures, x.flow); }
  void transfer(Source& x) {
    (*this)(x.name, x.inputs, x.outputs, x.result, x.updated);
    if (has_axes_) return (*this)(x.axes, x.row_axis, x.cases, x.constants);
    Case& only = Stream::fills ? x.cases.emplace_back() : x.cases.at(0);
    (*this)(only.failures, only.flow, x.constants);
    for (std::int32_t i = 0; Stream::fills && i < std::ssize(x.constants); ++i) only.constants.push_back(i);
  }

  Stream& stream_;
  const bool has_axes_;
};

std::vector<std::byte> first_bytes(InputFile& file) {
  std::vector<std::byte> bytes(std::min<std::uint64_t>(file.size(), header_size));
  if (!file.read(bytes.data(), bytes.size())) fail<ValueError>("it was cut while it was read");
  return bytes;
}

// As far as the bytes go.
bool has_magic(std::span<const std::byte> start) {
  return magic.starts_with(
      std::string_view(reinterpret_cast<const char*>(start.data()), std::min(start.size(), magic.size())));
}

void check_header(std::span<const std::byte> start, std::uint64_t size) {
  if (!has_magic(start)) fail<ValueError>("it is not a program from rp.export");
  if (size < header_size + sizeof(std::uint32_t)) fail<ValueError>("it is cut short: it has only ", size, " bytes");
  if (const auto version = word_at<std::uint32_t>(start, version_offset); version == 0 || version > newest_version) {
    fail<ValueError>("its format has version ", version, ", and this release of Reprise reads up to version ",
                     newest_version, ". Upgrade Reprise");
  }
  const auto length = word_at<std::uint64_t>(start, length_offset);
  const std::uint64_t room = size - header_size - sizeof(std::uint32_t);
  if (length > room) fail<ValueError>("it is cut short: it should have ", length - room, " bytes more");
  if (length < room) fail<ValueError>("it has ", room - length, " stray bytes at its end");
}

}  // namespace

std::vector<std::byte> seal(std::span<const std::byte> body, std::uint32_t version) {
  const std::uint64_t length = body.size();
  const std::uint32_t checksum = crc32(body);
  Encoder file;
  file.raw(magic.data(), magic.size());
  file.raw(&version, sizeof version);
  file.raw(&length, sizeof length);
  file.raw(body.data(), body.size());
  file.raw(&checksum, sizeof checksum);
  return std::move(file.output);
}

std::vector<std::byte> encode(const Source& source) {
  const std::uint32_t version = source.axes.empty() ? 1 : 2;
  Encoder body;
  Fields fields(body, version);
  fields(source);
  return seal(body.output, version);
}

std::vector<std::byte> read_sealed(InputFile& file) {
  std::vector<std::byte> bytes = first_bytes(file);
  check_header(bytes, file.size());
  bytes.resize(file.size());
  if (!file.read(&bytes[header_size], bytes.size() - header_size)) fail<ValueError>("it was cut while it was read");
  return bytes;
}

bool is_program(const std::filesystem::path& path) {
  InputFile file(path);
  return file.size() > 1 && has_magic(first_bytes(file));
}

Source decode(std::span<const std::byte> file) {
  check_header(file, file.size());
  const std::size_t end = file.size() - sizeof(std::uint32_t);
  Decoder body(file.subspan(header_size, end - header_size));
  if (crc32(body.rest) != word_at<std::uint32_t>(file, end)) fail<ValueError>("it is damaged: its checksum is wrong");
  Source source;
  Fields fields(body, word_at<std::uint32_t>(file, version_offset));
  fields(source);
  if (!body.rest.empty()) fail<ValueError>("it has ", body.rest.size(), " stray bytes after its last record");
  return source;
}

}  // namespace rp::program
