#include "codegen/loops/lanes.h"

#include <algorithm>
#include <utility>

#include "core/one_of.h"

namespace rp::codegen {
namespace {

using Form = Lanes::Form;
using Kind = Terms::Term::Kind;

constexpr std::int64_t most_stride = std::int64_t{1} << 20;
constexpr int most_passings = 4;
constexpr int long_wait = 48;  // In cycles. The processor overlaps trips that take less by itself.
constexpr int most_doubled_terms = 256;

// Costs, in simple instructions.
constexpr float wait_for_sum = 9;
constexpr float lane_move = 1.5F;
constexpr float passing_on = 4;  // Of a vector, to the next lanes.
constexpr float unforeseen_branch = 3;
constexpr float inner_trips = 8;
constexpr float least_gain = 1.4F;

float cost_of(const Instruction& work) {
  if (work.op == Op::CallReal) return 40;
  if (work.op == Op::Gate) return 3;
  return divides(work.op) || is_one_of(work.float_op, FloatOp::Divide, FloatOp::Sqrt) ? 12 : 1;
}

int cycles_of(const Instruction& work) {
  if (work.op != Op::Float) return work.op == Op::Gate ? 5 : 1;
  return is_one_of(work.float_op, FloatOp::Divide, FloatOp::Sqrt) ? 15 : 3;
}

template <class Visit>
void each_needed(const Terms& terms, const Visit& visit) {
  for (int node = Trip::head; node < terms.trip().size(); ++node) {
    for (const Value value : terms.in(node)) {
      if (terms[value].is_needed) visit(value, terms[value]);
    }
  }
}

}  // namespace

Lanes::Lanes(const Nest& nest)
    : nest_(&nest),
      terms_(&nest.terms),
      facts_(nest.terms.size()),
      is_masked_(nest.conditions.size()),
      diverges_(nest.conditions.size()),
      has_all_lanes_(nest.conditions.size(), true) {}

std::optional<Lanes> Lanes::of(const Nest& nest, std::int64_t vector_bytes) {
  Lanes lanes(nest);
  if (vector_bytes == 0 || !nest.stores.empty() || !lanes.choose_dtype()) return std::nullopt;
  lanes.per_vector = static_cast<int>(vector_bytes / item_size(lanes.dtype));
  lanes.choose_direction();
  return lanes.settle() && lanes.choose_forms() && lanes.pays() ? std::optional(std::move(lanes)) : std::nullopt;
}

std::optional<std::int64_t> Lanes::address_stride(const Instruction& access) const {
  const auto [base, index] = std::pair((*this)[access.inputs[0]], (*this)[access.inputs[1]]);
  if (base.form != Form::Steady || index.form != Form::Steady) return std::nullopt;
  return base.stride + access.scale * index.stride;
}

const Nest::Cell* Lanes::partner_of(const Nest::Cell& cell, int side) const {
  const std::int64_t size = item_size(dtype);
  const auto can_pair = [&](const Nest::Cell& each) {
    const Instruction& store = each.store;
    return per_vector > 1 && !each.is_leader && !each.leader && item_size(store.dtype) == size &&
           address_stride(store) == 2 * size && (*this)[store.inputs[2]].form <= Form::Vector &&
           (is_float(store.dtype) || dtype == DType::Float64);
  };
  if (!can_pair(cell)) return nullptr;
  const auto found = std::ranges::find(nest_->cells, cell.address.plus(side * size), &Nest::Cell::address);
  return found != nest_->cells.end() && can_pair(*found) ? &*found : nullptr;
}

bool Lanes::jumps(int node) const {
  const Trip& trip = terms_->trip();
  const int loop = trip[node].loop;
  const auto leaves = [&](int next) { return trip.leaves(node, next); };
  return !is_masked(loop) || (!diverges(loop) && std::ranges::any_of(trip[node].next, leaves));
}

bool Lanes::inherits(int node) const {
  const Trip::Node& each = terms_->trip()[node];
  return each.is_certain || !is_masked(each.loop) || (each.previous == std::vector{each.parent} && jumps(each.parent));
}

bool Lanes::fits(Value value) const {
  return !is_register(value) || dtype == DType::Float64 || terms_->bank_of(value) == Bank::Real;
}

// A float that is only passed along may be of either size, whatever the loop computes with.
bool Lanes::is_computed(Value value, int depth) const {
  if (terms_->is_fixed(value) || depth == 0) return false;
  bool found = (*terms_)[value].kind == Kind::Step;
  (*terms_)[value].each_input([&](Value input) { found = found || is_computed(input, depth - 1); });
  return found;
}

// Returns false if floats of both sizes are used.
bool Lanes::choose_dtype() {
  bool has_singles = false;
  bool has_doubles = false;
  const auto note = [&](const Instruction& work) {
    has_singles = has_singles || is_one_of(DType::Float32, work.dtype, work.source);
    has_doubles = has_doubles || is_one_of(DType::Float64, work.dtype, work.source) || work.op == Op::CallReal;
  };
  each_needed(*terms_, [&](Value /*value*/, const Terms::Term& term) { note(term.instruction); });
  for (const Nest::Cell& cell : nest_->cells) note(cell.store);
  dtype = has_singles ? DType::Float32 : DType::Float64;
  return !has_singles || !has_doubles;
}

void Lanes::choose_direction() {
  int balance = 0;
  const auto weigh = [&](const Sum& address) {
    const std::int64_t growth = address.factor_of(terms_->count());
    balance += growth == item_size(dtype) ? 1 : growth == -item_size(dtype) ? -1 : 0;
  };
  for (const Nest::Cell& cell : nest_->cells) weigh(cell.address);
  for (const Nest::Access& load : nest_->loads) weigh(load.address);
  is_reversed = balance < 0;
}

bool Lanes::is_tally(const Nest::Carried& carried) const {
  if ((*terms_)[carried.term].bank != Bank::Integer || carried.variable == Value::None) return false;
  std::vector<bool> counts(terms_->size());
  const auto is_counted = [&](Value value) { return terms_->is_term(value) && counts[terms_->position(value)]; };
  counts[terms_->position(carried.term)] = true;
  bool only_adds = true;
  each_needed(*terms_, [&](Value value, const Terms::Term& term) {
    term.each_input([&](Value input) { counts[terms_->position(value)] = is_counted(value) || is_counted(input); });
  });
  each_needed(*terms_, [&](Value value, const Terms::Term& term) {
    const Instruction& work = term.instruction;
    const auto counted = std::ranges::count_if(term.incoming, is_counted);
    only_adds = only_adds && counted == (is_counted(value) ? std::ssize(term.incoming) : 0);
    if (term.kind != Kind::Step || !is_counted(value)) return;
    only_adds =
        only_adds && work.op == Op::Add && !term.is_guard() && is_counted(work.inputs[0]) != is_counted(work.inputs[1]);
  });
  const auto stores_it = [&](const Nest::Cell& cell) { return is_counted(cell.store.inputs[2]); };
  const auto carries_it = [&](const Nest::Carried& other) { return is_counted(other.next); };
  return only_adds && is_counted(carried.next) && std::ranges::count_if(nest_->carried, carries_it) == 1 &&
         std::ranges::none_of(nest_->cells, stores_it);
}

// A carried float whose next value does not depend on it is that vector, moved by a lane. The next value is then
// computed first, which only a trip with no branch and no guard allows.
void Lanes::find_delays() {
  bool is_straight =
      std::ranges::none_of(terms_->trip().nodes, [](const Trip::Node& node) { return node.branch.has_value(); });
  each_needed(*terms_,
              [&](Value /*value*/, const Terms::Term& term) { is_straight = is_straight && !term.is_guard(); });
  for (bool found = is_straight; std::exchange(found, false);) {
    std::vector<bool> waits(terms_->size());
    const auto is_waiting = [&](Value value) { return terms_->is_term(value) && waits[terms_->position(value)]; };
    each_needed(*terms_, [&](Value value, const Terms::Term& term) {
      waits[terms_->position(value)] = term.kind == Kind::Carried
                                           ? fact(value).form != Form::Vector
                                           : std::ranges::any_of(term.instruction.inputs, is_waiting);
    });
    for (const Nest::Carried& each : nest_->carried) {
      if (!is_waiting(each.term) || is_waiting(each.next) || (*terms_)[each.term].bank != Bank::Real) continue;
      if (dtype != DType::Float64 && !is_computed(each.next, most_passings)) continue;
      fact(each.term).form = Form::Vector;
      want_vector(each.next);
      found = true;
    }
  }
}

// Whatever is not steady is taken to be a vector until the forms are chosen.
Lanes::Fact Lanes::fact_for(const Terms::Term& term) const {
  const Trip& trip = terms_->trip();
  const Instruction& work = term.instruction;
  Form form = Form::Steady;
  bool is_same = true;
  term.each_input([&](Value input) {
    form = std::max(form, (*this)[input].form);
    is_same = is_same && (*this)[input].is_same();
  });
  if (form != Form::Steady) return {form};
  const auto [a, b] = std::pair((*this)[work.inputs[0]].stride, (*this)[work.inputs[1]].stride);
  if (term.kind == Kind::Merged) {
    const std::int64_t stride = (*this)[term.incoming[0]].stride;
    const auto agrees = [&](Value input) { return (*this)[input].stride == stride; };
    const bool mixes = !trip.is_head(term.node) && is_masked(trip[term.node].loop);
    return mixes || !std::ranges::all_of(term.incoming, agrees) ? Fact{Form::Vector} : Fact{Form::Steady, stride};
  }
  if (term.kind == Kind::Kept) {
    for (int loop = trip[terms_->node_of(work.inputs[0])].loop; !trip.leads_to(loop, term.node);
         loop = trip.outer(loop)) {
      if (diverges(loop)) return {Form::Vector};
    }
    return {Form::Steady, a};
  }
  if (is_same) return {};
  const Sum second = is_constant(work.inputs[1]) ? terms_->sum_of(work.inputs[1]) : Sum{{}, most_stride};
  const bool is_small = second.constant > -most_stride && second.constant < most_stride;
  std::int64_t stride = most_stride;
  if (work.op == Op::Add || work.op == Op::Subtract) stride = work.op == Op::Add ? a + b : a - b;
  if (work.op == Op::Multiply && is_small) stride = a * second.constant;
  if (work.op == Op::ShiftLeft && second.constant >= 0 && second.constant < 32)
    stride = a * (std::int64_t{1} << second.constant);
  if (work.op == Op::Index && b == 0) stride = a;
  return std::abs(stride) < most_stride ? Fact{Form::Steady, stride} : Fact{Form::Vector};
}

// Returns true if anything has changed.
bool Lanes::update_loops() {
  const Trip& trip = terms_->trip();
  bool has_changed = false;
  const auto set = [&](std::vector<bool>& flags, int loop) {
    has_changed = has_changed || !flags[loop];
    flags[loop] = true;
  };
  for (int node = Trip::head; node < trip.size(); ++node) {
    if (!trip[node].branch) continue;
    const int loop = trip[node].loop;
    const bool is_same = this->is_same((*terms_)[nest_->conditions[node]].instruction);
    if (!is_same) set(is_masked_, loop);
    const bool leaves = std::ranges::any_of(trip[node].next, [&](int next) { return trip.leaves(node, next); });
    if (!leaves || !is_masked(loop) || (is_same && trip[node].always_runs)) continue;
    set(diverges_, loop);
    set(is_masked_, trip.outer(loop));
  }
  each_needed(*terms_, [&](Value value, const Terms::Term& term) {
    const bool depends_on_path = term.kind == Kind::Merged || !trip[term.node].always_runs;
    if ((*this)[value].form == Form::Serial && depends_on_path) set(is_masked_, Trip::head);
  });
  return has_changed;
}

// Returns false if trips cannot run together.
bool Lanes::settle() {
  fact(terms_->count()).stride = is_reversed ? -1 : 1;
  for (const Nest::Carried& each : nest_->carried)
    fact(each.term) = is_tally(each) ? Fact{.is_tally = true} : Fact{Form::Serial};
  find_delays();
  // The head of a loop is at first like its entry.
  for (bool is_first = true, has_changed = true; has_changed; is_first = false) {
    has_changed = is_first;
    each_needed(*terms_, [&](Value value, const Terms::Term& term) {
      if (term.kind == Kind::Count || term.kind == Kind::Carried) return;
      const bool is_open = is_first && term.kind == Kind::Merged && terms_->trip().is_head(term.node);
      Fact found = is_open ? Fact{(*this)[term.incoming[0]].form, (*this)[term.incoming[0]].stride} : fact_for(term);
      Fact& known = fact(value);
      if (found.form < known.form) return;
      has_changed = has_changed || found.form != known.form || found.stride != known.stride;
      known = {found.form, found.stride, known.wants_vector};
    });
    has_changed = update_loops() || has_changed;
  }
  const Trip& trip = terms_->trip();
  for (int node = Trip::head; node < trip.size(); ++node) {
    has_all_lanes_[node] = has_all_lanes_[trip[node].parent] && inherits(node) && !diverges(node);
    if (!trip[node].branch) continue;
    const Instruction& branch = (*terms_)[nest_->conditions[node]].instruction;
    const auto [a, b] = std::pair((*this)[branch.inputs[0]], (*this)[branch.inputs[1]]);
    if (a.form == Form::Serial || b.form == Form::Serial) return false;
    // In a triangle, the lanes that have ended would index beyond their arrays.
    const bool leaves = std::ranges::any_of(trip[node].next, [&](int next) { return trip.leaves(node, next); });
    if (leaves && (a.stride != 0 || b.stride != 0)) return false;
  }
  return true;
}

bool Lanes::can_widen(const Terms::Term& term, bool has_all_lanes) const {
  const Instruction& work = term.instruction;
  const auto& in = work.inputs;
  if (work.output != Value::None && term.bank != Bank::Real && dtype != DType::Float64) return false;
  const bool compares = is_same(work) || (fits(in[0]) && fits(in[1]));
  switch (work.op) {
    case Op::Load:
      return address_stride(work) && item_size(work.dtype) == item_size(dtype) && (term.is_safe || has_all_lanes);
    case Op::Compare:
    case Op::Choose:
    case Op::Branch:
      return compares;
    case Op::ShiftLeft:
    case Op::ShiftRightUnsigned:
      return is_constant(in[1]) && static_cast<Word>(terms_->sum_of(in[1]).constant) < 64;
    default:
      return is_one_of(work.op, Op::Float, Op::Gate, Op::Add, Op::Subtract, Op::And, Op::Or, Op::Xor);
  }
}

// Returns false if it has no lanes.
bool Lanes::want_vector(Value value) {
  if (terms_->is_term(value)) fact(value).wants_vector = true;
  return fits(value);
}

// What it takes from a path that some lanes do not is kept in vectors.
bool Lanes::prepare_serial(const Terms::Term& term) {
  const Trip::Node& node = terms_->trip()[term.node];
  const Instruction& work = term.instruction;
  if (node.loop != Trip::head || term.kind == Kind::Kept) return false;
  if (node.always_runs && term.kind != Kind::Merged) return true;
  bool can = term.kind == Kind::Merged || is_one_of(work.op, Op::Add, Op::Subtract) ||
             (work.op == Op::Float && !is_one_of(work.float_op, FloatOp::Lesser, FloatOp::Greater));
  term.each_input([&](Value input) {
    if ((*this)[input].form == Form::Serial) return;
    can = want_vector(input) && can;
  });
  return can;
}

// Returns false if a value that must be a vector cannot.
bool Lanes::choose_forms() {
  const Trip& trip = terms_->trip();
  bool can = true;
  int carried_floats = 0;
  each_needed(*terms_, [&](Value value, const Terms::Term& term) {
    Form& form = fact(value).form;
    const Instruction& work = term.instruction;
    const bool is_condition = value == nest_->conditions[term.node];
    const bool is_passed_on = form != Form::Steady && is_one_of(term.kind, Kind::Merged, Kind::Kept);
    if (is_passed_on && dtype != DType::Float64) can = can && fits(value) && is_computed(value, most_passings);
    if (form == Form::Serial) can = can && prepare_serial(term);
    if (form != Form::Vector) return;
    if (term.kind == Kind::Step && !can_widen(term, has_all_lanes_[term.node])) {
      form = Form::Apart;
      can = can && !is_condition;
      return;
    }
    carried_floats += trip.is_head(term.node) && term.kind == Kind::Merged ? 1 : 0;
    const bool chooses_alike = work.op == Op::Choose && is_same(work);
    for (std::size_t i = chooses_alike ? 2 : 0; i < work.inputs.size() && work.op != Op::Load; ++i)
      want_vector(work.inputs[i]);
    for (const Value input : term.incoming) want_vector(input);
  });
  for (const Nest::Cell& cell : nest_->cells) {
    if (stores_vectors(cell.store) || is_paired(cell)) want_vector(cell.store.inputs[2]);
  }
  // An inner loop mostly waits for its last trip, so it gets as many vectors as the registers hold.
  const bool any_diverges = std::ranges::count(diverges_, true) > 0;
  if (trip.has_inner_loops) vectors = carried_floats <= 2 && !any_diverges && per_vector <= 4 ? max_copies : 2;
  if (!trip.has_inner_loops && waits_long()) vectors = 2;
  return can;
}

// True if each step of a trip mostly waits for the one before.
bool Lanes::waits_long() const {
  std::vector<int> cycles(terms_->size());
  int count = 0;
  bool has_scalars = false;
  each_needed(*terms_, [&](Value value, const Terms::Term& term) {
    ++count;
    has_scalars = has_scalars || (*this)[value].form == Form::Apart;
    if ((*this)[value].form != Form::Vector) return;
    int& own = cycles[terms_->position(value)];
    term.each_input(
        [&](Value input) { own = std::max(own, terms_->is_term(input) ? cycles[terms_->position(input)] : 0); });
    own += cycles_of(term.instruction);
  });
  return !has_scalars && count <= most_doubled_terms && std::ranges::max(cycles) >= long_wait;
}

bool Lanes::pays() const {
  const Trip& trip = terms_->trip();
  std::vector<float> weights(trip.nodes.size(), 1);
  for (int node = Trip::head + 1; node < trip.size(); ++node)
    weights[node] = trip.is_head(node) ? inner_trips * weights[trip.outer(node)] : weights[trip[node].loop];
  const auto lanes = static_cast<float>(per_vector);
  float alone = 2;
  float together = 2 / lanes;
  float waiting = 0;
  each_needed(*terms_, [&](Value value, const Terms::Term& term) {
    const Fact fact = (*this)[value];
    const Instruction& work = term.instruction;
    const bool is_masked = !has_all_lanes_[term.node];
    const float cost = term.kind == Kind::Step ? cost_of(work) : 0;
    const bool is_unforeseen = value == nest_->conditions[term.node] && !fact.is_same();
    const float share = weights[term.node] * (trip[term.node].always_runs ? 1 : 0.5F);
    alone += share * (cost + (is_unforeseen ? unforeseen_branch : 0));
    float moves = 0;
    term.each_input([&](Value input) { moves += (*this)[input].form == Form::Vector ? lane_move : 0; });
    float each = cost + moves + (fact.wants_vector ? 2 * lane_move : 0) + (is_masked ? unforeseen_branch : 0);
    if (fact.form == Form::Steady) each = (cost / static_cast<float>(vectors) + (fact.wants_vector ? 1.0F : 0)) / lanes;
    if (fact.form == Form::Vector) {
      const bool is_strided = work.op == Op::Load && !is_contiguous(work);
      each = (is_strided ? 2 * lanes : std::max(cost, 1.0F) + (term.is_guard() ? 2.0F : 0) + (is_masked ? 1.0F : 0)) /
             lanes;
    }
    // A lane that does not come to a call passes it by.
    together += (work.op == Op::CallReal ? share : weights[term.node]) * each;
    if (fact.form == Form::Serial && work.op == Op::Float) waiting += wait_for_sum;
  });
  for (const Nest::Cell& cell : nest_->cells) {
    alone += 1;
    const float apart = is_paired(cell) ? 2 * lane_move / lanes : 1 + lane_move;
    together += cell.is_leader ? passing_on / lanes : stores_vectors(cell.store) ? 1 / lanes : apart;
  }
  waiting /= static_cast<float>(std::max<std::size_t>(nest_->carried.size(), 1));
  return std::max(alone, waiting) > least_gain * std::max(together, waiting);
}

}  // namespace rp::codegen
