// The exceptions that Reprise throws. Python sees each as the exception of the same name.
#pragma once

#include <stdexcept>

namespace rp {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};
struct ValueError : Error {
  using Error::Error;
};
struct LinAlgError : ValueError {
  using ValueError::ValueError;
};
struct ZeroDivisionError : Error {
  using Error::Error;
};
struct TypeError : Error {
  using Error::Error;
};
struct IndexError : Error {
  using Error::Error;
};
struct AxisError : Error {
  using Error::Error;
};
struct KeyError : Error {
  using Error::Error;
};
struct OverflowError : Error {
  using Error::Error;
};
struct NotImplementedError : Error {
  using Error::Error;
};

}  // namespace rp
