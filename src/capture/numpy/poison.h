// Keeps a call that capture cannot see into from silently cutting a transform of NumPy code.
#pragma once

#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "capture/cpython.h"
#include "capture/decode/code.h"
#include "reprise/tensor.h"

namespace rp::capture::numpy {

// Looks at all that such a call can reach, before it and after it. If that includes a value which a transform follows,
// the floats that the call returns or changes are poisoned: a derivative that reaches them is an error.
class Quarantine {
 public:
  // `reachable` is what the instruction takes from the stack.
  Quarantine(const Instruction& instruction, std::span<PyObject* const> reachable);

  bool is_needed() const { return !witnesses_.empty(); }

  // `call` is a phrase such as "scipy.linalg.expm, at model.py:12". This throws if vmap follows any of those values.
  void refuse_batch(const std::string& call) const;
  // `result` may be null.
  void poison(PyObject* result, const std::string& call);

 private:
  struct Before {
    Ref array;
    Ref copy;
  };
  struct Suspects {
    std::unordered_set<PyObject*> written;
    bool is_lookup = false;
  };

  Suspects suspects(PyObject* result) const;
  std::vector<Ref> reach(std::vector<Ref> pending, std::unordered_set<PyObject*>& seen) const;
  Tensor poisoned(const Tensor& value, const std::string& call) const;
  void poison_array(PyObject* array, const std::string& call) const;
  void poison_object(PyObject* object, const std::string& call) const;

  const Instruction& instruction_;
  std::vector<Ref> roots_;
  std::vector<Ref> known_;
  std::vector<Before> arrays_;
  Tensors witnesses_;  // Followed values, which tie the poison to their transforms.
};

}  // namespace rp::capture::numpy
