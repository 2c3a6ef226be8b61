// Programs that Python's `rp.export` wrote, run without Python.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reprise/error.h"
#include "reprise/tree.h"

namespace rp {

// A length that each call chooses, such as the size of a batch.
struct Axis {
  std::string name;
  std::int64_t least = 0;
  std::int64_t most = 0;
};

// An input or output: row-major elements, named by their path among the arguments or in the result.
struct Port {
  static constexpr int fixed = -1;
  static constexpr int computed = -2;  // Of an output: only the call can tell its extent.

  std::string path;
  DType dtype = DType::Float64;
  Shape shape;            // Where an extent varies, the most that it can be.
  std::vector<int> axes;  // Empty, or for each extent what `axis` gives.

  // The position among the program's axes of the one that is this extent, or else `fixed` or `computed`.
  int axis(int extent) const { return axes.empty() ? fixed : axes[static_cast<std::size_t>(extent)]; }
  std::int64_t bytes() const { return element_count(shape) * item_size(dtype); }  // At most.
};

// A call took a path that raises in Python, or one that was never recorded.
struct ProgramError : Error {
  using Error::Error;
};

namespace program {
class Executable;
}

// Immutable and cheap to copy. Any number of threads may use one.
class Program {
 public:
  // The working memory of one call at a time. Give each thread its own.
  class Workspace {
   public:
    explicit Workspace(const Program& program);
    Workspace(Workspace&&) noexcept;
    Workspace& operator=(Workspace&&) noexcept;
    ~Workspace();

    // Takes the address of each input and output, in order and aligned for its dtype. Outputs are written last, so one
    // may share memory with an input. It allocates nothing, takes no lock and stays on this thread.
    // Returns false, with the outputs untouched, where `call` would throw a ProgramError.
    [[nodiscard]] bool run(std::span<const void* const> inputs, std::span<void* const> outputs) noexcept {
      return run({}, inputs, outputs);
    }
    [[nodiscard]] bool run(std::initializer_list<const void*> inputs, std::initializer_list<void*> outputs) noexcept {
      return run(std::span(inputs), std::span(outputs));
    }
    // The same for a program that has axes, with a length for each. Inputs and outputs are row-major at those lengths.
    // An output needs room for the most that a `computed` extent can be.
    [[nodiscard]] bool run(std::span<const std::int64_t> lengths, std::span<const void* const> inputs,
                           std::span<void* const> outputs) noexcept;
    [[nodiscard]] bool run(std::initializer_list<std::int64_t> lengths, std::initializer_list<const void*> inputs,
                           std::initializer_list<void*> outputs) noexcept {
      return run(std::span(lengths), std::span(inputs), std::span(outputs));
    }
    std::span<const Shape> output_shapes() const noexcept;  // After a run that has succeeded.
    const char* failure() const noexcept;                   // Why the last run failed. Empty if it did not.

   private:
    struct State;
    std::unique_ptr<State> state_;
  };

  // These check the whole program and compile it for this CPU. A cut, malformed or newer one is a ValueError, and a
  // failure of the system a std::system_error.
  static Program load(const std::filesystem::path& path);
  static Program from_bytes(std::span<const std::byte> bytes);

  // Atomic: whatever happens, `path` holds either what it held before or the whole new file.
  void save(const std::filesystem::path& path) const;
  std::vector<std::byte> to_bytes() const;

  std::span<const Axis> axes() const;    // In the order in which the inputs first have them.
  std::span<const Port> inputs() const;  // The first key of a path is the argument's position or name.
  // The leaves of the result. After them come the new contents of each input that the function writes to, under
  // "updated/" and that input's path.
  std::span<const Port> outputs() const;
  std::size_t input_position(std::string_view path) const;  // A KeyError if there is none.
  std::size_t output_position(std::string_view path) const;

  // The convenient call, which allocates. It takes trees like the examples, and writes to them if the function does.
  template <class... Arguments>
  Tree operator()(const Arguments&... arguments) const {
    return call(Tree::list({Tree(arguments)...}));
  }
  Tree call(const Tree& arguments) const;  // A list of them, or a dict by position and name.

  // For the library and its language bindings.
  explicit Program(std::shared_ptr<const program::Executable> executable) : executable_(std::move(executable)) {}
  const program::Executable& executable() const { return *executable_; }

 private:
  std::shared_ptr<const program::Executable> executable_;
};

}  // namespace rp
