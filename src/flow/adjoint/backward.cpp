#include "flow/adjoint/backward.h"

#include <algorithm>

#include "flow/adjoint/shortcuts.h"
#include "flow/lower/graph_emitter.h"

namespace rp::flow {
namespace {

class BackwardWriter {
 public:
  BackwardWriter(Backward& backward, const Flow& flow, const Sources& sources, const Trail& trail,
                 const Recovery& recovery, std::map<std::size_t, Step> steps, bool is_native)
      : backward_(backward),
        flow_(flow),
        sources_(sources),
        trail_(trail),
        recovery_(recovery),
        steps_(std::move(steps)),
        back_(is_native, false, slot_table + sources.slot_count * sizeof(SlotAddresses)),
        top_(back_.variable(DType::Int64)),
        bottom_(back_.variable(DType::Int64)),
        ending_(back_.load(in_frame(offsetof(BackwardHeader, ending)))),
        prologue_(back_.present()),
        are_slots_(trail.held.size()) {
    for (const Trail::Held& held : trail.held) dtypes_.push_back(held.dtype);
    dtypes_.resize(2 * trail.held.size(), DType::Int64);
    list_adjoints();
    find_live_adjoints();
    homes_.resize(dtypes_.size(), Value::None);
    find_joins();
  }

  void run() {
    read_stretch();
    back_.mark({top_}, 0);
    const Label start = back_.label();
    back_.begin(start, 1);
    State state(dtypes_.size(), Value::None);
    each_parameter([&](ArrayId array, const Address& address) {
      set_adjoint(state, array, load_element(back_, address, flow_[array].dtype));
    });
    follow({trail_.points.size() - 1, 0, std::move(state)});
    for (std::size_t point = labels_.size(); point-- > 0;) {
      if (labels_[point] == Label::None) continue;
      back_.begin(labels_[point], trail_.points[point].frequency);
      State arrived(dtypes_.size(), Value::None);
      each_carried(point, [&](std::size_t item) { arrived[item] = home_of(item); });
      follow({point, 0, std::move(arrived)});
    }
    back_.resume(prologue_);
    back_.jump(start);
    backward_.code = back_.finish();
  }

 private:
  static constexpr std::int64_t slot_table = sizeof(BackwardHeader);

  // By item: first what the trail holds, then the starts of the adjoints of those that are slots, and then the parts of
  // each adjoint that is in registers. None stands for a strong zero.
  using State = std::vector<Value>;

  // A place to go on from, by one of the point's ways in that is no earlier than `way`.
  struct Position {
    std::size_t point;
    std::size_t way;
    State state;
    Label label = Label::None;
  };

  // Adjoints in registers.

  DType dtype_of(Variable variable) const {
    return std::visit([&](auto id) { return flow_[id].dtype; }, variable);
  }
  bool is_followed(Variable variable) const { return backward_.activity.followed.contains(number_of(flow_, variable)); }

  void list_adjoints() {
    backward_.activity.followed.each([&](std::size_t number) {
      const std::size_t scalars = flow_.scalars.size();
      const Variable variable =
          number < scalars ? Variable(static_cast<ScalarId>(number)) : static_cast<ArrayId>(number - scalars);
      items_[variable] = dtypes_.size();
      dtypes_.resize(dtypes_.size() + (is_complex(dtype_of(variable)) ? 2 : 1), real_type(dtype_of(variable)));
    });
    for (const auto& [point, step] : steps_) {
      for (std::size_t i = 0; i < step.operands.size(); ++i) {
        const std::size_t slot = trail_.position_of(step.operands[i].place.slot);
        if (step.adjoint.links[i].kind == Adjoint::Link::Kind::Mirror && slot != Trail::none) are_slots_.insert(slot);
      }
    }
  }

  template <class Visit>
  void each_parameter(const Visit& visit) {
    for (const auto& [variable, item] : items_) {
      const auto* array = std::get_if<ArrayId>(&variable);
      if (array == nullptr) continue;
      const auto slot = static_cast<std::int64_t>(sources_.defined_by[number_of(*array)]);
      visit(*array, start_of(back_.constant(slot), offsetof(SlotAddresses, adjoint)));
    }
  }

  // Those that may be other than strong zeros where a point's ways out part.
  void find_live_adjoints() {
    live_.assign(trail_.points.size(), BitSet(dtypes_.size()));
    const auto mark = [&](BitSet& set, Variable variable, bool is_live) {
      if (!is_followed(variable)) return;
      for (std::size_t part = 0; part < (is_complex(dtype_of(variable)) ? 2U : 1U); ++part)
        is_live ? set.insert(items_.at(variable) + part) : set.erase(items_.at(variable) + part);
    };
    for (const auto& [variable, item] : items_) mark(live_.back(), variable, std::holds_alternative<ArrayId>(variable));
    for (bool grew = true; std::exchange(grew, false);) {
      for (std::size_t point = live_.size(); point-- > 0;) {
        BitSet before = live_[point];
        if (const auto found = steps_.find(point); found != steps_.end()) {
          const Step& step = found->second;
          for (const auto& [target, source] : step.assignments) mark(before, target, false);
          for (const auto& [target, source] : step.assignments) mark(before, source, true);
          for (const Step::Operand& operand : step.operands) {
            if (operand.variable) mark(before, *operand.variable, !operand.is_result);
          }
        }
        for (const std::size_t way : trail_.points[point].ways_in) grew |= live_[trail_.ways[way].from].merge(before);
      }
    }
  }

  Value or_zero(const State& state, std::size_t item) {
    return state[item] != Value::None ? state[item] : back_.real(-0.0, dtypes_[item]);
  }

  Element adjoint_of(const State& state, Variable variable) {
    const std::size_t item = items_.at(variable);
    return {or_zero(state, item), is_complex(dtype_of(variable)) ? or_zero(state, item + 1) : Value::None};
  }

  void set_adjoint(State& state, Variable variable, const Element& adjoint) {
    const std::size_t item = items_.at(variable);
    state[item] = adjoint.value;
    if (is_complex(dtype_of(variable))) state[item + 1] = adjoint.imaginary;
  }

  bool is_strong_zero(const State& state, Variable variable) {
    const Element adjoint = adjoint_of(state, variable);
    const Value zero = back_.real(-0.0, real_type(dtype_of(variable)));
    return adjoint.value == zero && (adjoint.imaginary == zero || adjoint.imaginary == Value::None);
  }

  // Memory.

  // A loop finds the addresses of a known slot in registers.
  Address start_of(Value slot, std::int64_t field) {
    const Address cell = back_.advance(in_frame(slot_table + field), slot, sizeof(SlotAddresses));
    if (!is_constant(slot) || back_.frequency() <= 1) return {back_.load(cell)};
    Value& start = starts_[cell.offset];
    if (start == Value::None) {
      const Label present = back_.present();
      back_.resume(prologue_);
      start = back_.load(cell);
      back_.resume(present);
    }
    return {start};
  }

  void set_held(State& state, std::size_t item, Value value) {
    state[item] = value;
    if (are_slots_.contains(item))
      state[trail_.held.size() + item] = start_of(value, offsetof(SlotAddresses, adjoint)).base;
  }

  void read_stretch() {
    back_.assign(top_, back_.load(in_frame(offsetof(FrameHeader, tape_top))));
    back_.assign(bottom_, back_.load(in_frame(offsetof(FrameHeader, tape_end))));
  }

  // Once what was popped has been read.
  void rewind_if_done() {
    back_.rarely(back_.compare(Test::LessEqual, top_, bottom_), [&] {
      back_.require_memory(back_.call(call_host<&Host::rewind_tape>, {Value::Frame}), back_.nowhere());
      read_stretch();
    });
  }

  Address end_of_pushes(const Trail::Point& point) const {
    return point.ending != Trail::none ? Address{ending_} + tape_word * static_cast<std::int64_t>(point.ending)
                                       : Address{top_};
  }

  void pop(const Trail::Way& way, State& state) {
    const Trail::Point& point = trail_.points[way.to];
    const std::int64_t bytes = tape_word * way.word_count();
    for (std::int64_t i = 0; const std::size_t item : way.pushed)
      set_held(state, item, back_.load(end_of_pushes(point) + (tape_word * i++ - bytes), dtypes_[item]));
    if (bytes == 0 || point.ending != Trail::none) return;
    back_.assign(top_, back_.whole(Op::Subtract, top_, bytes));
    rewind_if_done();
  }

  // Steps.

  void reverse_assignments(const Step& step, State& state) {
    const State before = state;
    for (const auto& [target, source] : step.assignments) set_adjoint(state, target, {});
    for (const auto& [target, source] : step.assignments) {
      if (!is_followed(source)) continue;
      const DType dtype = dtype_of(source);
      const Element g = adjoint_of(before, target);
      set_adjoint(state, source,
                  is_strong_zero(state, source)
                      ? g
                      : compute(back_, {Kernel::Add, 2, {dtype, dtype}, dtype}, {adjoint_of(state, source), g}));
    }
  }

  void reverse_run(std::size_t point, Step& step, State& state) {
    using Kind = Adjoint::Link::Kind;
    Recovery::Values values(recovery_, point, back_, state, [&](ArrayId array, Value slot) {
      backward_.kept.merge(sources_.viewed_by(array));
      const Address start = start_of(slot, offsetof(SlotAddresses, kept));
      back_.mark(start, 0);
      return start;
    });
    for (Value& extent : step.extents) extent = values[extent];
    Graph& graph = step.adjoint.graph;
    const RecordLayout record(back_, step.adjoint, step.extents);
    const Value first = step.has_record ? back_.whole(Op::Subtract, top_, record.bytes) : Value::None;
    back_.mark({first}, 0);
    std::vector<Place> places(graph.buffers.size());
    BitSet zeros(graph.buffers.size());
    for (std::size_t i = 0; i < step.operands.size(); ++i) {
      const auto& [variable, was, is_result] = step.operands[i];
      const Adjoint::Link& link = step.adjoint.links[i];
      Place& place = places[link.backward];
      place.lanes = was.lanes;
      if (record.offsets[i] != Value::None) {
        place.address = back_.advance({first}, record.offsets[i], 1);
      } else if (!variable) {
        place.element = {values[was.element.value], values[was.element.imaginary]};
      } else if (link.kind == Kind::Kept) {
        place.address = values.address_of(std::get<ArrayId>(*variable), was);
        place.is_steady = true;
      } else if (is_followed(*variable)) {
        place.element = adjoint_of(state, *variable);
        graph.buffers[link.backward].alias_sets = 0;
        if (is_strong_zero(state, *variable)) zeros.insert(link.backward);
      } else {
        const Value slot = values[was.slot];
        const std::size_t item = trail_.position_of(was.slot);
        const bool is_held = item != Trail::none && state[item] == slot;
        const Address start =
            is_held ? Address{state[trail_.held.size() + item]} : start_of(slot, offsetof(SlotAddresses, adjoint));
        back_.mark(start, sources_.marks(std::get<ArrayId>(*variable)));
        place.address = values.advance(start, was.offset);
      }
    }
    skip_additions_to_zero(graph, std::move(zeros));
    emit_graph(back_, std::move(graph), places, step.extents, back_.nowhere());
    for (std::size_t i = 0; i < step.operands.size(); ++i) {
      const Adjoint::Link& link = step.adjoint.links[i];
      const std::optional<Variable>& variable = step.operands[i].variable;
      if (link.kind == Kind::Mirror && variable && is_followed(*variable))
        set_adjoint(state, *variable, places[link.backward].element);
    }
    if (!step.has_record) return;
    back_.assign(top_, first);
    rewind_if_done();
  }

  // Control.

  // Null unless it is a Run that has nothing to do where the adjoints of its results are strong zeros.
  const Step* step_on_numbers(std::size_t point) const {
    const auto found = steps_.find(point);
    if (found == steps_.end()) return nullptr;
    const Step& step = found->second;
    return step.assignments.empty() && !step.has_record && !step.writes_arrays ? &step : nullptr;
  }

  bool can_skip(std::size_t point, const State& state) {
    const Step* step = step_on_numbers(point);
    return step != nullptr && std::ranges::all_of(step->operands, [&](const Step::Operand& operand) {
             return !operand.variable || !operand.is_result || is_strong_zero(state, *operand.variable);
           });
  }

  // A path that skips a step joins the others at the point before.
  void find_joins() {
    labels_.resize(trail_.points.size(), Label::None);
    BitSet are_joins(labels_.size());
    for (std::size_t point = labels_.size(); point-- > 0;) {
      if (trail_.points[point].ways_out.size() <= 1 && !are_joins.contains(point)) continue;
      labels_[point] = back_.label();
      if (step_on_numbers(point) != nullptr) are_joins.insert(trail_.ways[trail_.points[point].ways_in[0]].from);
    }
  }

  // What has a register of its own where the ways out of a point part.
  template <class Visit>
  void each_carried(std::size_t point, const Visit& visit) const {
    trail_.points[point].holds.each([&](std::size_t item) {
      visit(item);
      if (are_slots_.contains(item)) visit(trail_.held.size() + item);
    });
    live_[point].each(visit);
  }

  Value home_of(std::size_t item) {
    if (homes_[item] == Value::None) homes_[item] = back_.variable(dtypes_[item]);
    return homes_[item];
  }

  void join(std::size_t point, const State& state) {
    std::vector<std::pair<Value, Value>> moves;
    each_carried(point, [&](std::size_t item) {
      Value value = or_zero(state, item);
      if (value == home_of(item)) return;
      if (std::ranges::count(moves, value, &std::pair<Value, Value>::first) > 0) {
        const Value kept = back_.variable(dtypes_[item]);
        back_.assign(kept, std::exchange(value, kept));
      }
      moves.emplace_back(home_of(item), value);
    });
    for (const auto& [home, value] : moves) back_.assign(home, value);
    back_.jump(labels_[point]);
  }

  // Leaves for later the runs that came by a later way.
  void choose_way(const Position& at) {
    const Trail::Point& point = trail_.points[at.point];
    if (at.way + 1 == point.ways_in.size()) return;
    const Value came_otherwise = at.way == 0 && point.counter != Trail::none
                                     ? back_.compare(Test::LessEqual, at.state[point.counter], 0)
                                     : back_.compare(Test::NotEqual, back_.load(end_of_pushes(point) + -tape_word),
                                                     static_cast<std::int64_t>(at.way));
    pending_.push_back({at.point, at.way + 1, at.state, back_.label()});
    back_.branch(came_otherwise, pending_.back().label);
  }

  void retrace(Position at) {
    while (!trail_.points[at.point].ways_in.empty()) {
      choose_way(at);
      const Trail::Way& way = trail_.ways[trail_.points[at.point].ways_in[at.way]];
      pop(way, at.state);
      if (const auto found = steps_.find(at.point); found != steps_.end() && !can_skip(at.point, at.state)) {
        Step& step = found->second;
        step.assignments.empty() ? reverse_run(at.point, step, at.state) : reverse_assignments(step, at.state);
      }
      for (const Trail::Move& move : way.undone) {
        Recovery::Values values(recovery_, at.point, back_, at.state, {});
        const std::size_t item = trail_.position_of(move.to);
        set_held(at.state, item, back_.whole(move.undoing, at.state[item], values[move.step]));
      }
      at.point = way.from;
      at.way = 0;
      if (labels_[at.point] != Label::None && !can_skip(at.point, at.state)) return join(at.point, at.state);
    }
    each_parameter([&](ArrayId array, const Address& address) {
      store_element(back_, address, adjoint_of(at.state, array), flow_[array].dtype);
    });
    back_.finish_with(back_.constant(std::int64_t{0}));
  }

  void follow(Position start) {
    retrace(std::move(start));
    while (!pending_.empty()) {
      Position next = std::move(pending_.back());
      pending_.pop_back();
      const Trail::Point& point = trail_.points[next.point];
      const float frequency =
          std::min(point.frequency, trail_.points[trail_.ways[point.ways_in[next.way]].from].frequency);
      back_.begin(next.label, frequency, point.ending != Trail::none);
      retrace(std::move(next));
    }
  }

  Backward& backward_;
  const Flow& flow_;
  const Sources& sources_;
  const Trail& trail_;
  const Recovery& recovery_;
  std::map<std::size_t, Step> steps_;
  Emitter back_;
  const Value top_;
  const Value bottom_;
  const Value ending_;
  const Label prologue_;
  std::map<std::int64_t, Value> starts_;  // By their places in the frame.
  BitSet are_slots_;
  std::map<Variable, std::size_t> items_;  // The first of each adjoint.
  // By item.
  std::vector<DType> dtypes_;
  std::vector<Value> homes_;
  // By point.
  std::vector<BitSet> live_;
  std::vector<Label> labels_;  // None unless paths join there.
  std::vector<Position> pending_;
};

}  // namespace

RecordLayout::RecordLayout(Emitter& emitter, const Adjoint& adjoint, std::span<const Value> extents)
    : bytes(emitter.constant(std::int64_t{0})) {
  const GraphMemory memory(emitter, adjoint.graph, {}, extents);
  for (const Adjoint::Link& link : adjoint.links) {
    const bool is_array = link.kind == Adjoint::Link::Kind::Saved && adjoint.graph.buffers[link.backward].size != 1;
    offsets.push_back(is_array ? bytes : Value::None);
    if (!is_array) continue;
    const Value size = emitter.whole(Op::Add, memory.bytes_in_use(link.backward), tape_word - 1);
    bytes = emitter.whole(Op::Add, bytes, emitter.whole(Op::And, size, -tape_word));
  }
  bytes = emitter.whole(Op::Add, bytes, tape_word);
}

void write_backward(Backward& backward, const Flow& flow, const Sources& sources, const Trail& trail,
                    const Recovery& recovery, std::map<std::size_t, Step> steps, bool is_native) {
  BackwardWriter(backward, flow, sources, trail, recovery, std::move(steps), is_native).run();
}

}  // namespace rp::flow
