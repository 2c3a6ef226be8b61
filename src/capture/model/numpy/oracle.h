// Has NumPy make a call of the table, and give that call's warnings as it would without capture.
#pragma once

#include "capture/model/numpy/arguments.h"

namespace rp::capture::numpy {

// The call may still be left to NumPy when its body runs. So its warnings are held back, and drawn from a second call.
class Oracle {
 public:
  // It makes the call. Unless the errstate `is_quiet`, that gives all that it has to at once.
  Oracle(Model& model, Call& call, const Entry& entry, const Arguments& arguments, bool is_quiet);

  const Ref& example() const { return example_; }

  // Call these before and after the body.
  void prepare();
  void finish();

 private:
  Ref ask(const Arguments& arguments, bool is_aloud);
  void give_warnings();
  void add_doubt();

  Model& model_;
  Call& call_;
  const Entry& entry_;
  const Arguments& arguments_;
  const bool is_mute_;  // NumPy sees one example of a batch, or a path that an export has been steered into.
  const bool is_quiet_;
  Ref example_;
  Verdict verdict_;
  bool is_doubted_ = false;
  std::size_t first_node_ = 0;
};

// Whether its function obeys `scipy.special.errstate`.
bool is_special(const Entry& entry);

// Guards that neither NumPy's errstate nor SciPy's asks more of this entry's calls than a warning.
bool is_quiet(Model& model, const Entry& entry);

}  // namespace rp::capture::numpy
