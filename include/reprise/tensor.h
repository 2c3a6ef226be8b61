// Tensor: a counted handle on a strided view of memory, with the meaning of a NumPy array.
#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "reprise/dtype.h"
#include "reprise/shape.h"

namespace rp {

inline constexpr int max_rank = 64;

// `std::complex`, without its heavy header.
template <class T>
concept ComplexNumber = std::floating_point<typename T::value_type> && requires(const T& value) {
  value.imag();
};

template <class T>
concept Element = std::integral<T> || std::same_as<T, float> || std::same_as<T, double> || ComplexNumber<T>;

template <Element T>
inline constexpr DType dtype_of = dtype_with(std::same_as<T, bool>       ? DTypeKind::Bool
                                             : std::unsigned_integral<T> ? DTypeKind::Unsigned
                                             : std::integral<T>          ? DTypeKind::Signed
                                             : std::floating_point<T>    ? DTypeKind::Float
                                                                         : DTypeKind::Complex,
                                             sizeof(T));

namespace detail {

struct Storage;
struct Notes;

// Where a view's elements lie in its storage.
struct Layout {
  Shape shape;
  Strides strides;
  std::int64_t offset = 0;
};

// The buffer that a view stands for in one recording.
struct Tag {
  std::uint32_t recording = 0;
  std::int32_t buffer = 0;
};

struct Handle {
  std::atomic<std::uint32_t> references{1};
  DType dtype = DType::Float64;
  bool writable = true;
  bool weak : 1 = false;     // Promotes like a Python number.
  bool literal : 1 = false;  // Holds one value for good, so code may depend on it.
  Storage* storage = nullptr;
  Layout layout;
  Tag tag;
  Notes* notes = nullptr;
  void* binding = nullptr;
};

void destroy(Handle* handle) noexcept;

}  // namespace detail

// Copies of a Tensor are the same tensor, as two Python names for one array are. `const` therefore protects the handle
// and not the elements. Threads may share tensors, as long as none writes to elements that another uses.
class Tensor {
 public:
  // No tensor. Only `defined`, `is`, assignment and destruction may be used on it.
  Tensor() noexcept : handle_(nullptr) {}

  // A read-only scalar that promotes like a Python number: float32 times 0.5 is float32.
  template <class Number>
  requires std::integral<Number> || std::floating_point<Number> Tensor(
      Number value) {  // NOLINT(google-explicit-constructor): numbers are operands.
    if constexpr (std::same_as<Number, bool>) {
      handle_ = make_number(value);
    } else if constexpr (std::unsigned_integral<Number>) {
      handle_ = make_number(static_cast<std::uint64_t>(value));
    } else if constexpr (std::integral<Number>) {
      handle_ = make_number(static_cast<std::int64_t>(value));
    } else {
      handle_ = make_number(static_cast<double>(value));
    }
  }

  template <ComplexNumber Number>
  Tensor(const Number& value)
      : handle_(make_number(value.real(), value.imag())) {}  // NOLINT(google-explicit-constructor)

  // Copies row-major elements.
  static Tensor from_bytes(const void* elements, const Shape& shape, DType dtype);
  template <Element T>
  static Tensor of(std::initializer_list<T> values) {
    return from_bytes(values.begin(), {static_cast<std::int64_t>(values.size())}, dtype_of<T>);
  }
  template <Element T>
  static Tensor of(const std::vector<T>& values) {
    return from_bytes(values.data(), {static_cast<std::int64_t>(values.size())}, dtype_of<T>);
  }

  // Views someone else's aligned memory. `release` is called once, on any thread, when nothing uses it any more.
  static Tensor borrow(void* first, const Shape& shape, const Strides& strides, DType dtype, bool writable,
                       std::function<void()> release);

  Tensor(const Tensor& other) noexcept : handle_(other.handle_) {
    if (handle_ != nullptr) handle_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Tensor(Tensor&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Tensor& operator=(Tensor other) & noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Tensor() {
    if (handle_ == nullptr) return;
    if (handle_->references.load(std::memory_order_acquire) == 1 ||
        handle_->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      detail::destroy(handle_);
    }
  }

  bool defined() const { return handle_ != nullptr; }
  bool is(const Tensor& other) const { return handle_ == other.handle_; }

  DType dtype() const { return handle_->dtype; }
  const Shape& shape() const { return handle_->layout.shape; }
  const Strides& strides() const { return handle_->layout.strides; }
  int ndim() const { return shape().size(); }
  std::int64_t size() const { return element_count(shape()); }
  bool writable() const { return handle_->writable; }
  bool is_contiguous() const;

  // True if an open transform or a `requires_grad` leaf follows this tensor.
  bool is_tracked() const;
  // True if `vmap` maps over it. Such a tensor has no single value: reading it throws.
  bool is_batched() const;
  // True if an open transform follows this tensor. A `requires_grad` leaf alone does not count.
  bool is_transformed() const;

  // Reading values. A recording that is on will apply only when they are the same again.
  void read(void* elements) const;  // Row-major, in its own dtype.
  void read_as(void* elements, DType dtype) const;
  template <Element T>
  T item() const {
    T value{};
    require_one_element();
    read_as(&value, dtype_of<T>);
    return value;
  }
  template <Element T>
  std::vector<T> to_vector() const {
    std::vector<T> values(static_cast<std::size_t>(size()));
    read_as(values.data(), dtype_of<T>);
    return values;
  }

  // The address of the first element, for code that reads or writes behind the library's back. From now on, tapes
  // copy what they save from this memory. A recording that is on cannot be replayed.
  std::byte* expose() const;

  // True if a derivative is being taken through this tensor.
  bool requires_grad() const;
  // Makes this tensor a leaf whose `grad` is filled by `backward`, or ends that.
  void set_requires_grad(bool required) const;
  // Adds to the `grad` of each leaf that this tensor depends on. Only a 0-d tensor may leave out `gradient`.
  void backward(const Tensor& gradient = {}) const;
  Tensor grad() const;  // Undefined until a gradient arrives.
  void set_grad(const Tensor& gradient) const;

  std::optional<std::string> name() const;
  void set_name(std::optional<std::string> name) const;
  std::string label() const;  // "(4,), float32"; for a 0-d tensor, "float32".

  // For the library and its language bindings. A binding may keep its own object for this tensor in `binding`.
  explicit Tensor(detail::Handle& adopted) : handle_(&adopted) {}
  detail::Handle& handle() const { return *handle_; }
  void*& binding() const { return handle_->binding; }

 private:
  static detail::Handle* make_number(bool value);
  static detail::Handle* make_number(std::int64_t value);
  static detail::Handle* make_number(std::uint64_t value);
  static detail::Handle* make_number(double value);
  static detail::Handle* make_number(double real, double imaginary);
  void require_one_element() const;

  detail::Handle* handle_ = nullptr;
};

using Tensors = std::vector<Tensor>;

}  // namespace rp
