#include "capture/link/variants.h"

#include <algorithm>

#include "capture/values.h"

namespace rp::capture {
namespace {

class Preludes {
 public:
  Preludes(const Region& first, const Region& second) : first_(first), second_(second) {}

  bool agree_at(std::size_t position) const {
    const Action& x = first_.prelude[position];
    const Action& y = second_.prelude[position];
    const auto same = [&](Register a, Register b) { return is_same(a, b); };
    return x.kind == y.kind && x.out == y.out && x.number == y.number && x.word == y.word && x.builtin == y.builtin &&
           same(x.a, y.a) && same(x.b, y.b) && same(x.c, y.c) &&
           std::ranges::equal(std::span(first_.operands).subspan(x.first, x.count),
                              std::span(second_.operands).subspan(y.first, y.count), same);
  }

  // They have agreed so far, and do not here.
  bool contradict_at(std::size_t position) const {
    const Action& x = first_.prelude[position];
    const Action& y = second_.prelude[position];
    if (!x.expects_b() || !y.expects_b() || !is_same(x.a, y.a)) return false;
    return (x.kind == y.kind && x.b < 0 && y.b < 0) || x.b == null_register || y.b == null_register;
  }

 private:
  bool is_same(Register a, Register b) const {
    if (a >= null_register || b >= null_register) return a == b;
    PyObject* x = first_.constants[~a];
    PyObject* y = second_.constants[~b];
    return x == y || (is_atom(x) && same_atom(x, y));
  }

  const Region& first_;
  const Region& second_;
};

bool may_apply_beyond(const Region& region, const Writer::Fork& fork, const Region& other) {
  const Preludes both(region, other);
  const std::size_t shared = std::min(region.prelude.size(), other.prelude.size());
  for (std::size_t position = 0; position < shared; ++position) {
    if (!both.agree_at(position)) return position >= fork.cause.action || !both.contradict_at(position);
    if (position == fork.cause.action) return !fork.cause.is_its_guard;
  }
  return true;
}

}  // namespace

std::vector<const Region*> variants_beyond(const Region& region, const Writer::Fork& fork,
                                           std::span<const Region* const> others) {
  std::vector<const Region*> left;
  std::ranges::copy_if(others, std::back_inserter(left),
                       [&](const Region* other) { return may_apply_beyond(region, fork, *other); });
  return left;
}

}  // namespace rp::capture
