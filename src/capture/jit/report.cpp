#include "capture/jit/report.h"

#include <algorithm>
#include <map>

#include "capture/jit/loop_head.h"
#include "capture/jit/time_report.h"

namespace rp::capture {
namespace {

Ref text(std::string_view value) {
  return checked(PyUnicode_DecodeUTF8(value.data(), static_cast<Py_ssize_t>(value.size()), "replace"));
}

Ref count(std::size_t value) { return checked(PyLong_FromSize_t(value)); }

template <class Range, class Convert>
Ref list(const Range& range, const Convert& convert) {
  Ref result = checked(PyList_New(0));
  for (const auto& item : range) check(PyList_Append(result, convert(item)));
  return result;
}

Ref describe_steps(const Region& region) {
  return list(region.replay ? region.replay->summary() : std::vector<schedule::StepSummary>(), [](const auto& step) {
    return tuple(text(step.kind), list(step.shape, integer), list(step.kernels, text), list(step.after, integer));
  });
}

Ref describe(const Cache& cache, std::size_t position, const Variant& variant) {
  using enum Region::Exit;
  const Region& region = *variant.region;
  const auto index_of = [&](const Position* successor) {
    return integer(std::find(cache.positions().begin(), cache.positions().end(), successor) -
                   cache.positions().begin());
  };
  const auto guards = std::ranges::count_if(region.prelude, &Action::is_guard);
  return tuple(count(position), list(variant.successors, index_of), describe(region.start),
               text(region.exit == Return  ? "return"
                    : region.exit == Raise ? "raise"
                                           : "continue"),
               region.interruption ? describe(*region.interruption, region.end) : none(), integer(variant.runs),
               integer(guards), count(region.effect_count), describe_steps(region));
}

}  // namespace

Ref describe(const Location& location) { return tuple(location.code ? location.code : none(), integer(location.line)); }

Ref describe(const Interruption& interruption, const Location& location) {
  return tuple(text(name_of(interruption.reason)), text(interruption.subject), describe(location));
}

Ref describe(const Cache& cache) {
  using enum Event::Kind;
  static const std::map<Event::Kind, const char*> kinds{
      {Rerecorded, "rerecorded"}, {Refused, "refused"}, {Bounded, "bounded"},           {Rested, "rested"},
      {Unlinked, "unlinked"},     {Costly, "costly"},   {Unaffordable, "unaffordable"}, {Widened, "widened"}};
  const CollectorPause pause;  // A finaliser might call the function, and add to the cache.
  const Ref regions = checked(PyList_New(0));
  for (std::size_t i = 0; i < cache.positions().size(); ++i) {
    for (std::size_t k = 0; k < cache.positions()[i]->variants.size(); ++k) {
      const Variant& variant = cache.positions()[i]->variants[k];
      if (!variant.retired) check(PyList_Append(regions, describe(cache, i, variant)));
    }
  }
  const Ref loops = checked(PyList_New(0));
  for (const Position* position : cache.positions()) {
    const LoopHead* head = position->head.get();
    if (head == nullptr || head->passages == 0) continue;
    check(PyList_Append(loops, tuple(describe(locate(position->frames)), integer(head->passages), integer(head->trips),
                                     boolean(head->is_native()))));
  }
  return tuple(regions, loops,
               list(cache.events,
                    [](const Event& event) {
                      return tuple(text(kinds.at(event.kind)), text(event.refusal ? event.refusal.name() : ""),
                                   text(event.refusal.text()), describe(event.location));
                    }),
               describe_time(cache));
}

Ref describe_decoding(PyObject* function) {
  const Code& code = decode(PyFunction_GET_CODE(function), PyFunction_GET_GLOBALS(function));
  if (code.obstacle) return none();
  return list(code.instructions, [](const Instruction& instruction) {
    return tuple(integer(instruction.offset), integer(stack_effect(instruction)),
                 instruction.jumps() ? integer(instruction.a) : none(), boolean(instruction.falls_through()));
  });
}

}  // namespace rp::capture
