#include "flow/adjoint/taping.h"

#include <algorithm>
#include <utility>

#include "flow/lower/graph_emitter.h"
#include "tensor/layout.h"

namespace rp::flow {
namespace {

// Each run may have to copy an array that it keeps, or compare it with an earlier copy.
constexpr std::int64_t most_cheap_bytes = 512 << 10;
constexpr std::uint64_t tape_mark = std::uint64_t{1} << 63;  // The one that the fewest flows have an array with.

}  // namespace

Taping::Taping(const Flow& flow, const Sources& sources, Activity activity, Emitter& emitter)
    : flow_(flow),
      sources_(sources),
      emitter_(emitter),
      backward_(new Backward{std::move(activity), BitSet(sources.all.size())}),
      top_(emitter.variable(DType::Int64)),
      end_(emitter.variable(DType::Int64)),
      prologue_{Trail::none, emitter.present(), emitter.label()} {
  trail_.points.push_back({0, 1});
  for (const Value bound : {top_, end_}) emitter.assign(bound, emitter.constant(nullptr));
  emitter.mark({top_}, tape_mark);
  emitter.begin_next(prologue_.next);
}

void Taping::begin(BlockId block, std::size_t first_register) {
  trail_.points.push_back({first_register, emitter_.frequency()});
  points_[block] = point();
}

bool Taping::is_unchanging(ArrayId array) const {
  bool changes = sources_.viewed_by(array).meets(sources_.written);
  sources_.viewed_by(array).each([&](std::size_t source) { changes |= source >= sources_.entry_count; });
  return !changes;
}

// One that has an adjoint costs each run a pass over it anyway.
bool Taping::is_cheap_to_keep(ArrayId array) const {
  bool is_cheap = is_unchanging(array);
  sources_.viewed_by(array).each([&](std::size_t source) {
    const Array& whole = flow_[sources_.all[source].array];
    const ops::Span span = ops::span_of({whole.shape, whole.strides});
    is_cheap &= backward_->activity.active.contains(source) ||
                span.high - span.low <= most_cheap_bytes / item_size(whole.dtype);
  });
  return is_cheap;
}

Adjoint Taping::differentiate(Graph& graph, std::span<const std::optional<Variable>> variables) {
  const BitSet none(graph.buffers.size());
  BufferSets sets{none, none, none};
  for (std::size_t buffer = 0; buffer < variables.size(); ++buffer) {
    const std::optional<Variable>& variable = variables[buffer];
    if (!variable) continue;
    if (backward_->activity.reaches(flow_, sources_, *variable)) sets.active.insert(buffer);
    const auto* array = std::get_if<ArrayId>(&*variable);
    if (array != nullptr && is_unchanging(*array)) sets.unchanging.insert(buffer);
    if (array != nullptr && is_cheap_to_keep(*array)) sets.cheap_to_keep.insert(buffer);
  }
  return flow::differentiate(graph, sets, rules_);
}

void Taping::leave_gap(std::size_t to) {
  gaps_.push_back({trail_.ways.size(), emitter_.present(), emitter_.label()});
  trail_.ways.push_back({point(), to});
  emitter_.begin_next(gaps_.back().next);
}

void Taping::add_step(Step step) {
  leave_gap(point() + 1);
  trail_.points.push_back({emitter_.register_count(), emitter_.frequency(), true});
  steps_[point()] = std::move(step);
}

void Taping::show_records() { emitter_.store(in_frame(offsetof(FrameHeader, tape_top)), top_); }

// Gives the top after so many more bytes.
Value Taping::make_room(Value bytes, Label failure) {
  const Label full = emitter_.label();
  const Label ready = emitter_.label();
  emitter_.branch(emitter_.compare(Test::Less, end_, emitter_.whole(Op::Add, top_, bytes)), full);
  emitter_.jump(ready);
  emitter_.begin_next(ready);
  emitter_.begin(full, emitter_.frequency() * codegen::seldom, true);
  show_records();
  emitter_.require_memory(emitter_.call(call_host<&Host::extend_tape, std::int64_t>, {Value::Frame, bytes}), failure);
  emitter_.assign(top_, emitter_.load(in_frame(offsetof(FrameHeader, tape_top))));
  emitter_.assign(end_, emitter_.load(in_frame(offsetof(FrameHeader, tape_end))));
  emitter_.jump(ready);
  emitter_.resume(ready);
  return emitter_.whole(Op::Add, top_, bytes);
}

void Taping::emit(Graph graph, Adjoint adjoint, std::span<const std::optional<Variable>> variables,
                  std::vector<Place>& places, std::span<const Value> extents, Label failure) {
  const RecordLayout record(emitter_, adjoint, extents);
  BitSet written(graph.buffers.size());
  for (const Node& node : graph.nodes) {
    if (!is_check(node)) written.insert(node.output.buffer);
  }
  Step step{std::move(adjoint), {}, {extents.begin(), extents.end()}};
  for (std::size_t i = 0; const Adjoint::Link& link : step.adjoint.links) {
    const bool is_saved = link.kind == Adjoint::Link::Kind::Saved;
    const Step::Operand& operand = step.operands.emplace_back(Step::Operand{
        is_saved ? std::nullopt : variables[link.forward], {}, graph.buffers[link.forward].role == Role::Result});
    // The gradient of a logged result is added to its adjoint at a place in the records.
    const auto* array = operand.variable ? std::get_if<ArrayId>(&*operand.variable) : nullptr;
    const bool is_logged = array != nullptr && operand.is_result && sources_.viewed_by(*array).meets(sources_.logged);
    step.has_record |= record.offsets[i++] != Value::None || is_logged;
    step.writes_arrays |= array != nullptr && written.contains(link.forward);
  }
  const Value after = step.has_record ? make_room(record.bytes, failure) : Value::None;
  for (std::size_t i = 0; i < step.operands.size(); ++i) {
    if (record.offsets[i] != Value::None)
      places[step.adjoint.links[i].forward].address = emitter_.advance({top_}, record.offsets[i], 1);
  }
  const std::size_t first_register = emitter_.register_count();
  emit_graph(emitter_, std::move(graph), places, extents, failure);
  for (std::size_t buffer = 0; buffer < variables.size(); ++buffer) {
    const std::optional<Variable>& variable = variables[buffer];
    if (const auto* array = variable ? std::get_if<ArrayId>(&*variable) : nullptr)
      note_read(*array, places[buffer], first_register);
  }
  if (step.adjoint.graph.nodes.empty()) return;
  for (std::size_t i = 0; i < step.operands.size(); ++i) step.operands[i].place = places[step.adjoint.links[i].forward];
  if (step.has_record) {
    emitter_.store(Address{after} + -tape_word, emitter_.constant(static_cast<std::int64_t>(point())));
    emitter_.assign(top_, after);
  }
  add_step(std::move(step));
}

void Taping::note_read(ArrayId array, const Place& place, std::size_t first_register) {
  if (is_cheap_to_keep(array)) readings_.push_back({array, place, first_register, emitter_.register_count()});
}

std::size_t Taping::jump(const Jump& jump) {
  Step step;
  for (const Jump::Assignment& assignment : jump.assignments) {
    const bool is_followed = backward_->activity.followed.contains(number_of(flow_, assignment.target));
    if (is_followed && assignment.target != assignment.source) step.assignments.push_back(assignment);
  }
  if (!step.assignments.empty()) add_step(std::move(step));
  return point();
}

void Taping::exit() {
  show_records();
  leave_gap(Trail::none);
}

// Addresses come first, since an index that they need may also give values.
void Taping::list_needs(Recovery& recovery) const {
  for (const auto& [point, step] : steps_) {
    std::vector<std::pair<Value, DType>> values;
    for (const Value extent : step.extents) recovery.need(point, extent);
    for (std::size_t i = 0; i < step.operands.size(); ++i) {
      const auto& [variable, place, is_result] = step.operands[i];
      const Adjoint::Link& link = step.adjoint.links[i];
      const DType dtype = real_type(step.adjoint.graph.buffers[link.backward].dtype);
      if (!variable) values.insert(values.end(), {{place.element.value, dtype}, {place.element.imaginary, dtype}});
      recovery.need(point, place.slot);
      recovery.need(point, place.offset);
    }
    std::ranges::sort(values);
    for (const auto& [value, dtype] : values) recovery.need(point, value, dtype);
  }
}

void Taping::push(const Trail::Way& way) {
  const Trail::Point& point = trail_.points[way.to];
  const std::int64_t bytes = tape_word * way.word_count();
  const bool is_on_tape = point.ending == Trail::none && bytes > 0;
  const Value after = is_on_tape ? make_room(emitter_.constant(bytes), emitter_.nowhere()) : Value::None;
  Address word = is_on_tape
                     ? Address{top_}
                     : in_frame(backward_->ending_offset + tape_word * static_cast<std::int64_t>(point.ending) - bytes);
  for (const std::size_t position : way.pushed) {
    const auto [value, dtype] = trail_.held[position];
    emitter_.store(word, value, dtype);
    // A run from a checkpoint is compared with the first by whole words.
    if (dtype == DType::Float32) emitter_.store(word + item_size(dtype), emitter_.constant(nullptr), DType::Int32);
    word = word + tape_word;
  }
  if (way.number != Trail::none) emitter_.store(word, emitter_.constant(static_cast<std::int64_t>(way.number)));
  if (is_on_tape) emitter_.assign(top_, after);
  if (point.counter == Trail::none) return;
  const Value counter = trail_.held[point.counter].value;
  const bool is_counted = &way == &trail_.ways[point.ways_in[0]];
  emitter_.assign(counter, is_counted ? emitter_.whole(Op::Add, counter, 1) : emitter_.constant(std::int64_t{0}));
}

void Taping::finish(Variables& variables) {
  trail_.points.push_back({emitter_.register_count(), 1});
  for (Trail::Way& way : trail_.ways) way.to = std::min(way.to, point());
  const std::size_t first_edge = trail_.ways.size();
  const std::vector<Variables::Crossing> crossings = variables.crossings();
  for (const Variables::Crossing& crossing : crossings) {
    Trail::Way& way = trail_.ways.emplace_back(Trail::Way{crossing.origin, points_.at(crossing.target)});
    for (const auto& [to, from] : crossing.moves) way.moves.push_back({to, from});
  }
  trail_.connect();
  Recovery recovery(emitter_, trail_, std::move(readings_));
  for (std::size_t edge = first_edge; const Variables::Crossing& crossing : crossings) {
    Trail::Way& way = trail_.ways[edge++];
    const auto step = steps_.find(way.from);
    const auto tests_counters = [&](const auto& check) { return recovery.tests_counters(check.first); };
    if (step != steps_.end() && way.from >= way.to && std::ranges::all_of(crossing.checked, tests_counters))
      way.regular_work = 1 + step->second.operands.size();
  }
  list_needs(recovery);
  trail_.place_pushes(emitter_);
  backward_->ending_bytes = tape_word * static_cast<std::int64_t>(trail_.ending_words);
  backward_->ending_offset = emitter_.reserve(backward_->ending_bytes).offset;

  emitter_.resume(prologue_.block);
  for (const Trail::Point& point : trail_.points) {  // A loop may have another way in than its head.
    if (point.counter != Trail::none)
      emitter_.assign(trail_.held[point.counter].value, emitter_.constant(std::int64_t{0}));
  }
  emitter_.jump(prologue_.next);
  for (const Gap& gap : gaps_) {
    emitter_.resume(gap.block);
    push(trail_.ways[gap.way]);
    emitter_.jump(gap.next);
  }
  variables.finish([&](std::size_t crossing) { push(trail_.ways[first_edge + crossing]); });
  write_backward(*backward_, flow_, sources_, trail_, recovery, std::move(steps_), emitter_.is_native);
}

}  // namespace rp::flow
