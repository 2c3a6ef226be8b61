#include "flow/lowering.h"

#include <algorithm>
#include <cstddef>

#include "core/fail.h"
#include "core/stages.h"
#include "flow/adjoint/taping.h"
#include "flow/lower/binding.h"
#include "flow/lower/checked.h"
#include "flow/lower/draws.h"
#include "flow/lower/graph_emitter.h"
#include "flow/lower/selection.h"
#include "flow/lower/variables.h"
#include "graph/text.h"
#include "graph/verify.h"

namespace rp::flow {
namespace {

// A temporary that only ever holds a copy of a large constant becomes that constant, so no trip copies or saves it.
void keep_tables_constant(Graph& graph) {
  constexpr std::int64_t least_elements = 17;
  const std::vector<graph::Usage> usage = find_usage(graph);
  std::erase_if(graph.nodes, [&](const Node& step) {
    if (step.kernel != Kernel::Copy || step.call != nullptr || !step.output.is_fixed()) return false;
    const Buffer& source = graph.buffers[step.inputs[0].buffer];
    Buffer& table = graph.buffers[step.output.buffer];
    View same = step.output;
    same.buffer = step.inputs[0].buffer;
    if (source.role != Role::Constant || table.role != Role::Temporary || usage[step.output.buffer].writes != 1 ||
        table.size < least_elements || source.dtype != table.dtype || source.size != table.size ||
        same != step.inputs[0]) {
      return false;
    }
    table = source;
    return true;
  });
}

// In guessed nanoseconds.
constexpr std::int64_t time_between_clock_reads = 50'000;
constexpr std::int64_t time_between_polls = 16;
constexpr std::int64_t time_of_a_call = 64;
// A larger result is made where the caller can keep it, so that it need not be copied out.
constexpr std::int64_t most_copied_bytes = 1024;
constexpr std::int64_t most_gathered_words = 256;

std::int64_t full_fuel(FrameHeader* header) noexcept {
  const FlagStop* flag_stop = header->host != nullptr ? header->host->flag_stop : nullptr;
  return flag_stop != nullptr && flag_stop->is_alert() ? 1 : time_between_clock_reads;
}

// Gives none if the run is to stop.
std::int64_t refuel(FrameHeader* header) noexcept {
  if (header->host == nullptr) return time_between_clock_reads;
  FlagStop* flag_stop = header->host->flag_stop;
  return (flag_stop == nullptr || flag_stop->report()) && header->host->has_time() ? full_fuel(header) : 0;
}

class Lowering {
 public:
  Lowering(const Flow& flow, const Control& control, const Sources& sources, const FrameLayout& layout,
           Emitter& emitter, Taping* taping, std::list<SharedLoop>& shared_loops)
      : flow_(flow),
        control_(control),
        sources_(sources),
        layout_(layout),
        emitter_(emitter),
        taping_(taping),
        shared_loops_(shared_loops),
        held_(flow, control, sources, emitter, taping == nullptr),
        variables_(flow, control, emitter),
        in_cells_(variable_count(flow)),
        slots_(sources.slot_count) {}

  std::vector<Slot> run() {
    enter();
    for (const BlockId id : control_.order) {
      const std::size_t first_register = emitter_.register_count();
      if (variables_.begin(id) && taping_ != nullptr) taping_->begin(id, first_register);
      for (const Instruction& instruction : flow_[id].instructions) {
        if (taping_ != nullptr) variables_.origin = taping_->point();
        fails_to_ = instruction.fails_to;
        if (!std::holds_alternative<Check>(instruction.operation)) failure_ = variables_.failure(fails_to_);
        std::visit([&](const auto& operation) { lower(operation); }, instruction.operation);
        emitter_.release_scratch();
      }
      if (const auto* jump = std::get_if<Jump>(&flow_[id].end)) {
        if (taping_ != nullptr) variables_.origin = taping_->jump(*jump);
        variables_.assign(*jump, held_);
        for (const SharedLoop& each : shared_loops_) {
          if (each.loop.head == jump->target && !control_[jump->target].members.contains(number_of(id))) share(each);
        }
        variables_.jump(jump->target);
      } else {
        fill_cells(std::get<Exit>(flow_[id].end).variables);
        if (taping_ != nullptr) taping_->exit();
        emitter_.finish_with(emitter_.constant(static_cast<std::int64_t>(id)));
      }
    }
    taping_ != nullptr ? taping_->finish(variables_) : variables_.finish();
    return std::move(slots_);
  }

 private:
  Value value_of(ScalarId scalar) { return scalar == ScalarId::None ? Value::None : variables_[scalar].element.value; }
  Value slot_value(std::size_t slot) { return emitter_.constant(static_cast<std::int64_t>(slot)); }
  Place start_of(Value slot, const Address& address) {
    return {address, {}, slot, taping_ != nullptr ? emitter_.constant(std::int64_t{0}) : Value::None};
  }

  // The trips of a loop that draws cannot run in vectors, which would be quicker than any table.
  bool draws_and_takes_exponentials() const {
    bool draws = false;
    bool takes = false;
    each_operation<Compute>(flow_, control_, [&](const Compute& compute) { takes |= compute.kernel == Kernel::Exp; });
    each_operation<Run>(flow_, control_, [&](const Run& run) {
      draws |= has_draws(run.graph);
      takes |= std::ranges::count(run.graph.nodes, Kernel::Exp, &Node::kernel) > 0;
    });
    return draws && takes;
  }

  void enter() {
    emitter_.assign(emitter_.fuel, emitter_.is_self_contained ? emitter_.constant(time_between_clock_reads)
                                                              : emitter_.call(full_fuel, {Value::Frame}));
    if (emitter_.is_native && draws_and_takes_exponentials())
      emitter_.exponentials.begin(emitter_, emitter_.reserve(Exponentials::bytes));
    if (flow_.log_count > 0) {
      words_ = emitter_.reserve(most_gathered_words * sizeof(LoggedWord));
      emitter_.store(in_frame(offsetof(FrameHeader, words)), emitter_.pointer(words_));
      emitter_.store(in_frame(offsetof(FrameHeader, word_count)), emitter_.constant(nullptr));
    }
    for (std::size_t source = 0; source < sources_.all.size(); ++source) {
      const Source& each = sources_.all[source];
      std::fill_n(slots_.begin() + static_cast<std::ptrdiff_t>(each.first_slot), each.viewers.size() + 1, Slot{source});
    }
    for (const Variable variable : flow_.entry) {
      const Address cell = in_frame(layout_.cell(variable));
      if (const auto* array = std::get_if<ArrayId>(&variable)) {
        variables_[variable] = start_of(slot_value(sources_.defined_by[number_of(*array)]), {emitter_.load(cell)});
        held_.load(*array, variables_[variable]);
        for (const ScalarId extent : flow_[*array].extents) {
          if (extent != ScalarId::None) variables_[extent].element = {emitter_.load(in_frame(layout_.cell(extent)))};
        }
      } else {
        variables_[variable] = {{}, load_element(emitter_, cell, flow_[std::get<ScalarId>(variable)].dtype)};
      }
      if (!control_.assigned.contains(number_of(flow_, variable))) in_cells_.insert(number_of(flow_, variable));
    }
    for (SharedLoop& each : shared_loops_) each.gate = emitter_.reserve(sizeof(std::int64_t)).offset;
    variables_.jump(BlockId{0});
  }

  void fill_cell(ScalarId id) {
    if (id == ScalarId::None || flow_[id].is_constant || in_cells_.contains(number_of(id))) return;
    store_element(emitter_, in_frame(layout_.cell(id)), variables_.settled(id), flow_[id].dtype);
  }

  void fill_cell(ArrayId id) {
    if (in_cells_.contains(number_of(flow_, id))) return;
    const Address cell = in_frame(layout_.cell(id));
    held_.store(id, variables_[id]);
    emitter_.store(cell + offsetof(ArrayCell, first), emitter_.pointer(variables_[id].address));
    emitter_.store(cell + offsetof(ArrayCell, slot), variables_[id].slot);
    for (const ScalarId extent : flow_[id].extents) fill_cell(extent);
  }

  void fill_cells(const std::vector<Variable>& variables) {
    for (const Variable variable : variables) std::visit([&](auto id) { fill_cell(id); }, variable);
  }

  // On the way into a loop.
  void share(const SharedLoop& shared) {
    const IndependentLoop& loop = shared.loop;
    std::vector<ScalarId> moved = loop.tallies;
    moved.push_back(loop.counter);
    std::vector<Value> registers;
    for (const ScalarId scalar : moved)
      emitter_.assign(registers.emplace_back(emitter_.variable(DType::Int64)), value_of(scalar));
    const Value trips = emitter_.whole(Op::Subtract, value_of(loop.stop), value_of(loop.counter));
    emitter_.rarely(emitter_.compare(Test::NotLess, trips, emitter_.load(in_frame(shared.gate))), [&] {
      fill_cells(loop.inputs);
      emitter_.assign(emitter_.fuel,
                      emitter_.call(SharedLoop::share, {emitter_.constant(&shared), Value::Frame, emitter_.fuel}));
      for (std::size_t i = 0; i < moved.size(); ++i)
        emitter_.assign(registers[i], emitter_.load(in_frame(layout_.cell(moved[i]))));
    });
    for (std::size_t i = 0; i < moved.size(); ++i) variables_[moved[i]].element.value = registers[i];
  }

  void lower(const Compute& instruction) {
    Operation operation{instruction.kernel, 0, {}, flow_[instruction.output].dtype};
    Elements inputs;
    for (const ScalarId input : instruction.inputs) {
      if (input == ScalarId::None) break;
      inputs[operation.count] = variables_[input].element;
      operation.inputs[operation.count++] = flow_[input].dtype;
    }
    Element& output = variables_[instruction.output].element;
    if (may_refuse(operation.kernel, operation.output) && !(instruction.checked && operation.output == DType::Int64)) {
      output = compute_whole_power(emitter_, operation.output, inputs, failure_);
    } else {
      output = instruction.checked ? compute_checked(emitter_, operation, inputs, failure_)
                                   : compute(emitter_, operation, inputs);
    }
  }

  void lower(const Check& check) { variables_.check(check.condition, check.expected, fails_to_); }

  void lower(const Select& select) {
    std::vector<SubscriptValues> subscripts;
    subscripts.reserve(select.subscripts.size());
    for (int axis = 0; const Select::Subscript& subscript : select.subscripts) {
      SubscriptValues& values =
          subscripts.emplace_back(SubscriptValues{value_of(subscript.start), value_of(subscript.stop)});
      if (subscript.kind != Select::Subscript::Kind::NewAxis) values.extent = variables_.extent(select.source, axis++);
    }
    emitter_.mark(variables_[select.source].address, sources_.marks(select.source));
    std::vector<Value> extents;
    variables_[select.output] =
        emit_selection(emitter_, flow_, select, variables_[select.source], subscripts, extents, failure_);
    variables_[select.output].held.clear();
    for (std::size_t axis = 0; const ScalarId extent : flow_[select.output].extents) {
      if (extent != ScalarId::None) require(extent, extents[axis]);
      ++axis;
    }
  }

  void lower(const Review& review) {
    variables_[review.output] = advanced(emitter_, variables_[review.source], emitter_.constant(review.offset),
                                         item_size(flow_[review.source].dtype));
    variables_[review.output].held.clear();
  }

  void lower(const Load& load) {
    const std::size_t first_register = emitter_.register_count();
    variables_[load.output].element = held_.first_element(load.source, variables_[load.source]);
    if (taping_ != nullptr) taping_->note_read(load.source, variables_[load.source], first_register);
  }

  void lower(const Log& log) {
    if (emitter_.is_self_contained) fail<ValueError>("flow: a self-contained flow cannot keep a log");
    const auto* scalar = log.row.size() == 1 ? std::get_if<ScalarId>(log.row.data()) : nullptr;
    if (scalar != nullptr && item_size(flow_[*scalar].dtype) <= std::int64_t{sizeof(LoggedWord::bits)})
      return log_word(log.log, *scalar);
    fill_cells(log.row);
    emitter_.require_memory(emitter_.call(call_host<&Host::log, const Log&>, {Value::Frame, emitter_.constant(&log)}),
                            emitter_.nowhere());
  }

  void log_word(std::int32_t log, ScalarId scalar) {
    const Address count = in_frame(offsetof(FrameHeader, word_count));
    const Value position = emitter_.load(count);
    const Address word = emitter_.advance(words_, position, sizeof(LoggedWord));
    const Value next = emitter_.whole(Op::Add, position, 1);
    emitter_.store(word + offsetof(LoggedWord, log), emitter_.constant(log));
    if (item_size(flow_[scalar].dtype) < std::int64_t{sizeof(LoggedWord::bits)})
      emitter_.store(word + offsetof(LoggedWord, bits), emitter_.constant(nullptr));
    store_element(emitter_, word + offsetof(LoggedWord, bits), variables_.settled(scalar), flow_[scalar].dtype);
    emitter_.store(count, next);
    emitter_.rarely(emitter_.compare(Test::Equal, next, most_gathered_words), [&] {
      emitter_.require_memory(emitter_.call(call_host<&Host::take_words>, {Value::Frame}), emitter_.nowhere());
      emitter_.store(count, emitter_.constant(nullptr));
    });
  }

  void lower(const Peek& peek) {
    const Address address = Address{value_of(peek.address)} + peek.offset;
    variables_[peek.output].element = load_element(emitter_, address, flow_[peek.output].dtype);
  }

  Value word_for(ScalarId input) {
    if (input == ScalarId::None || flow_[input].dtype == DType::Int64) return value_of(input);
    const Address place = emitter_.scratch(max_item_size);
    store_element(emitter_, place, variables_[input].element, flow_[input].dtype);
    return emitter_.pointer(place);
  }

  Value invoke(const Invoke& call) {
    const auto& [a, b, c, d] = call.inputs;
    const Value result = emitter_.call(call.function, {word_for(a), word_for(b), word_for(c), word_for(d)});
    emitter_.spend(emitter_.constant(time_of_a_call));
    emitter_.require_memory(emitter_.whole(Op::Xor, result, Invoke::failed), failure_);
    return result;
  }

  void lower(const Invoke& call) {
    Value& result = variables_[call.output].element.value;
    if (call.shortcut == nullptr || !emitter_.is_native) {
      result = invoke(call);
      return;
    }
    const auto& [a, b, c, d] = call.inputs;
    const Label otherwise = emitter_.label();
    const Label after = emitter_.label();
    const float usual = emitter_.frequency();
    result = emitter_.variable(DType::Int64);
    emitter_.assign(result,
                    call.shortcut(emitter_, std::array{value_of(a), value_of(b), value_of(c), value_of(d)}, otherwise));
    emitter_.jump(after);
    emitter_.begin(otherwise, usual * codegen::seldom, true);
    emitter_.assign(result, invoke(call));
    emitter_.jump(after);
    emitter_.begin(after, usual);
  }

  void lower(const Poll& /*poll*/) {
    emitter_.spend(emitter_.constant(time_between_polls));
    emitter_.rarely(emitter_.compare(Test::Less, emitter_.fuel, 0), [&] {
      if (taping_ != nullptr) taping_->show_records();
      emitter_.assign(emitter_.fuel, emitter_.call(refuel, {Value::Frame}));
      emitter_.branch(emitter_.compare(Test::Equal, emitter_.fuel, 0), failure_);
    });
  }

  // An extent that has no value yet gets this one.
  void require(ScalarId extent, Value value) {
    Value& held = variables_[extent].element.value;
    if (held == Value::None) held = value;
    emitter_.require(emitter_.compare(Test::Equal, held, value), failure_);
  }

  void require(const graph::Requirement& requirement) {
    const auto& [extent, same_as, least, most] = requirement;
    if (same_as != ScalarId::None) return require(extent, value_of(same_as));
    if (least == most) return require(extent, emitter_.constant(least));
    const Value excess = emitter_.whole(Op::Subtract, value_of(extent), least);
    emitter_.require(emitter_.compare(Test::LessEqual, DType::UInt64, excess, emitter_.constant(most - least)),
                     failure_);
  }

  // Chooses the first slot that no live variable views.
  Place place_result(ArrayId array) {
    const std::size_t position = sources_.defined_by[number_of(array)];
    const Source& source = sources_.all[position];
    std::vector<Value> viewers;
    for (const ArrayId viewer : source.viewers) {
      const Value slot = variables_[viewer].slot;
      if (held_.needs_one_slot(array)) break;
      if (slot != Value::None && std::ranges::find(viewers, slot) == viewers.end()) viewers.push_back(slot);
    }
    Value slot = slot_value(source.first_slot);
    for (std::size_t round = 0; round < viewers.size(); ++round) {
      for (const Value viewer : viewers)
        slot = emitter_.whole(Op::Add, slot, emitter_.compare(Test::Equal, viewer, slot));
    }
    const std::span<Slot> slots(&slots_[source.first_slot], viewers.size() + 1);
    const std::int64_t bytes = (source.size * item_size(flow_[array].dtype) / max_item_size + 1) * max_item_size;
    if (!emitter_.is_self_contained && (bytes > most_copied_bytes || sources_.logged.contains(position))) {
      for (Slot& each : slots) each.is_lent = true;
      return start_of(slot, {borrow(source, slot)});
    }
    const std::int64_t vector = std::max<std::int64_t>(emitter_.lanes(DType::UInt8), max_item_size);
    const std::int64_t step = bytes < vector ? bytes : divide_up(bytes, vector) * vector;
    const Address first = emitter_.reserve(step * std::ssize(slots));
    for (std::int64_t i = 0; Slot & each : slots) each.offset = first.offset + step * i++;
    const Address address = emitter_.advance(first + -step * static_cast<std::int64_t>(source.first_slot), slot, step);
    return start_of(slot, address);
  }

  // A result whose extents vary takes twice what it needs now, and again once it has outgrown that. One that may
  // have an adjoint takes the most that it can need, as that does.
  Value borrow(const Source& source, Value slot) {
    const Address start =
        emitter_.advance(in_frame(layout_.slot(0)), slot, sizeof(SlotState)) + offsetof(SlotState, start);
    const Array& array = flow_[source.array];
    const bool is_sized = taping_ == nullptr && !array.extents.empty();
    Value count = emitter_.constant(source.size);
    Address capacity;
    if (is_sized) {
      constexpr std::int64_t word = sizeof(std::int64_t);
      const Address capacities = emitter_.reserve(word * (std::ssize(source.viewers) + 1));
      capacity = emitter_.advance(capacities + -word * static_cast<std::int64_t>(source.first_slot), slot, word);
      const int outermost = graph::outermost_axis({.shape = array.shape, .strides = array.strides});
      const Value needed =
          emitter_.whole(Op::Multiply, variables_.extent(source.array, outermost), array.strides[outermost]);
      count = emitter_.least(
          count, emitter_.whole(Op::Add, emitter_.whole(Op::Add, needed, needed), array.strides[outermost]));
      emitter_.rarely(emitter_.compare(Test::Less, emitter_.load(capacity), needed),
                      [&] { emitter_.store(start, emitter_.constant(nullptr)); });
    }
    emitter_.rarely(emitter_.compare(Test::Equal, emitter_.load(start), 0), [&] {
      if (taping_ != nullptr) taping_->show_records();
      const auto lend = call_host<&Host::lend, std::size_t, std::int64_t>;
      emitter_.require_memory(emitter_.call(lend, {Value::Frame, slot, count}), failure_);
      if (is_sized) emitter_.store(capacity, count);
    });
    return emitter_.load(start);
  }

  bool is_steady(ArrayId array) const {
    bool is_steady = true;
    sources_.viewed_by(array).each([&](std::size_t source) {
      is_steady = is_steady && source < sources_.entry_count && !sources_.written.contains(source);
    });
    return is_steady;
  }

  // The passes that a graph goes through in a flow. A large one then goes through those of a schedule too.
  void lower(const Run& run) {
    auto [graph, variables, varying] = bind(flow_, run, sources_, control_.live_after.at(&run), taping_ != nullptr);
    after_stage("bind", graph);
    prepare(graph);
    after_stage("prepare", graph);
    const graph::Extents extents = stretch(graph, varying, run.elastic, {.has_sole_lengths = run.has_sole_lengths});
    after_stage("stretch", graph);
    keep_tables_constant(graph);
    remove_dead_nodes(graph);
    after_stage("prune", graph);
    std::optional<Adjoint> adjoint;
    if (taping_ != nullptr) {
      adjoint = taping_->differentiate(graph, variables);
      after_stage("forward", graph);
      after_stage("backward", adjoint->graph);
    }
    emit(std::move(graph), variables, extents, std::move(adjoint));
  }

  void emit(Graph graph, std::span<const std::optional<Variable>> variables, const graph::Extents& extents,
            std::optional<Adjoint> adjoint) {
    for (const graph::Requirement& requirement : extents.requirements) require(requirement);
    std::vector<Value> symbols;
    for (const ScalarId extent : extents.scalars) symbols.push_back(value_of(extent));
    std::vector<Place> places(graph.buffers.size());
    std::vector<std::pair<Variable, std::size_t>> results;  // Those that are left in registers.
    for (std::size_t id = 0; id < variables.size(); ++id) {
      if (!variables[id]) continue;
      const Variable variable = *variables[id];
      const bool is_result = graph.buffers[id].role == Role::Result;
      const auto* array = std::get_if<ArrayId>(&variable);
      if (is_result && array != nullptr) variables_[variable] = place_result(*array);
      if (!is_result || array != nullptr) places[id] = variables_[variable];
      if (is_result && (array == nullptr || held_.holds(*array))) results.emplace_back(variable, id);
      if (array == nullptr) continue;
      emitter_.mark(places[id].address, sources_.marks(*array));
      places[id].lanes = lane_axis_of(emitter_, flow_[*array]);
      places[id].is_steady = is_steady(*array);
      if (!held_.holds(*array)) continue;
      places[id].address = {};
      graph.buffers[id].size = element_count(flow_[*array].shape);
      graph.buffers[id].alias_sets = 0;
    }
    const bool may_warn = std::ranges::any_of(graph.nodes, [](const Node& step) { return step.watched >= 0; });
    if (adjoint) {
      taping_->emit(std::move(graph), std::move(*adjoint), variables, places, symbols, failure_);
    } else {
      emit_graph(emitter_, std::move(graph), places, symbols, failure_);
    }
    for (const auto& [variable, buffer] : results) {
      variables_[variable].element = places[buffer].element;
      if (may_warn) emitter_.keep_computed(places[buffer].element.value);
      variables_[variable].held = std::move(places[buffer].held);
    }
  }

  const Flow& flow_;
  const Control& control_;
  const Sources& sources_;
  const FrameLayout& layout_;
  Emitter& emitter_;
  Taping* taping_;
  std::list<SharedLoop>& shared_loops_;
  const HeldArrays held_;
  Variables variables_;
  BitSet in_cells_;  // The variables whose cells always hold them.
  std::vector<Slot> slots_;
  Address words_;
  // Of the present instruction.
  BlockId fails_to_ = BlockId::None;
  Label failure_ = Label::None;
};

}  // namespace

std::vector<Slot> lower(const Flow& flow, const Control& control, const Sources& sources, const FrameLayout& layout,
                        Emitter& emitter, Taping* taping, std::list<SharedLoop>& shared_loops) {
  return Lowering(flow, control, sources, layout, emitter, taping, shared_loops).run();
}

}  // namespace rp::flow
