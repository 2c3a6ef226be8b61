// The tensors that stand behind NumPy's arrays and scalars, and behind the Python floats that a transform follows.
//
// An array's shadow is a view of one tensor over all the memory of its root, so a tracked value that is written through
// one view shows in the others. An array that was made from a tensor carries that tensor itself. Other roots, and
// scalars, are in tables that last while a transform of NumPy code is open.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_set>

#include "capture/cpython.h"
#include "reprise/tensor.h"

namespace rp::capture {

// What Python sees of a tensor.
enum class Form : std::uint8_t {
  Tensor,
  Array,
  Scalar,  // NumPy's.
  Number,  // Python's.
};
constexpr bool is_scalar_form(Form form) { return form == Form::Scalar || form == Form::Number; }

}  // namespace rp::capture

namespace rp::capture::numpy {

Form form_of(PyObject* object);

// A Tensor itself, a tensor on the memory of an ndarray, or a read-only 0-d one with the value of a scalar or number,
// which is weak for a number. It is tracked if the object is. Undefined if there can be none.
Tensor to_tensor(PyObject* object);
// The way back. An array shares the tensor's memory; if that is the memory of the array `viewed`, it is a view of it.
Ref to_object(Tensor tensor, Form form, PyObject* viewed = nullptr);
// An array on the tensor's memory, which others may use too.
Ref to_shared_array(Tensor tensor);
// A new object for the present value of a 0-d tensor, which is not its shadow yet.
Ref unshared_value(const Tensor& tensor, Form form);
// Makes a tensor the shadow of a scalar or float, or a mark on any other object, if a transform tracks it.
void attach(PyObject* scalar, const Tensor& tensor);
// The same for an element of a vector of float64 that nothing writes to again. It gets a tensor only if it needs one.
void attach_element(PyObject* scalar, const Tensor& vector, std::int64_t place);
// True for a float and for NumPy's float64, but not for a subclass.
bool is_float64(PyObject* object);
// A new vector of such numbers, which is followed as they are.
Tensor vector_of(std::span<PyObject* const> numbers);

// True if an open transform wraps the tensor, even one that `no_grad` hides.
bool is_wrapped(const Tensor& tensor);
// True for an array, scalar or float whose shadow is wrapped.
bool is_followed(PyObject* object);
// Its shadow, or a part of the shadow of its memory. Undefined unless it is followed.
Tensor followed_tensor(PyObject* object);

namespace detail {
inline constinit thread_local int followers = 0;
}

// True while a transform of NumPy code is open on this thread. No shadow is followed at any other time.
inline bool is_following() { return detail::followers > 0; }

// False inside a transform of tensor code, which runs in CPython and so would lose the shadows of an inner one's
// results.
bool can_follow();

// The scope of such a transform.
class Following {
 public:
  Following() { ++detail::followers; }
  Following(const Following&) = delete;
  Following& operator=(const Following&) = delete;
  ~Following() { close(); }

  void close();

 private:
  bool is_open_ = true;
};

struct Shadow;

// While one lives, nothing but the engine touches the memory of arrays. So the arrays that are made meanwhile need not
// be exposed until its end, and those from outside keep their shadows.
class PrivateShadows {
 public:
  PrivateShadows();
  PrivateShadows(const PrivateShadows&) = delete;
  PrivateShadows& operator=(const PrivateShadows&) = delete;
  ~PrivateShadows();

  // Exposes the arrays, which takes memory. The destructor does it too, but cannot say that it failed.
  void end();

  // True for an array that was made during this one, and for its views.
  bool made(PyObject* array) const;

 private:
  friend struct Shadow;

  PrivateShadows* const outer_;
  std::unordered_set<Shadow*> unexposed_;
};

// True for bytes, and for a string with a digit that is not a name in some code. Only these are ever marked.
bool may_spell_numbers(PyObject* object);

}  // namespace rp::capture::numpy
