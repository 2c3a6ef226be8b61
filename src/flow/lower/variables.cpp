#include "flow/lower/variables.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace rp::flow {
namespace {

constexpr float guessed_trips = 8;
constexpr int most_counted_depth = 6;
constexpr std::size_t most_remembered_checks = 8;

}  // namespace

Variables::Variables(const Flow& flow, const Control& control, Emitter& emitter)
    : flow_(flow), control_(control), emitter_(emitter), held_(variable_count(flow)), targets_(flow.blocks.size()) {
  for (const BlockId block : control.order) {
    control[block].live.each([&](std::size_t variable) {
      if (control.assigned.contains(variable)) targets_[number_of(block)].carried.push_back(variable);
    });
  }
}

Place& Variables::operator[](Variable variable) {
  Place& held = held_[number_of(flow_, variable)];
  if (const auto* id = std::get_if<ScalarId>(&variable); id != nullptr && held.element.value == Value::None) {
    const Scalar& scalar = flow_[*id];
    if (scalar.is_constant) held.element = constant_element(emitter_, scalar.value.data(), scalar.dtype);
  }
  return held;
}

Value Variables::extent(ArrayId array, int axis) {
  const Array& described = flow_[array];
  return described.varies(axis) ? (*this)[described.extents[axis]].element.value
                                : emitter_.constant(described.shape[axis]);
}

Variables::Edge Variables::edge_to(const Target& target, Label label, bool has_begun) const {
  Edge edge{label, emitter_.frequency() / 2, has_begun, origin, checked_};
  edge.values.reserve(target.carried.size());
  for (const std::size_t variable : target.carried) edge.values.push_back(held_[variable]);
  return edge;
}

Place Variables::fresh_registers(std::size_t variable, const Place& like) {
  if (variable >= flow_.scalars.size()) {
    const Array& array = flow_.arrays[variable - flow_.scalars.size()];
    const bool has_vectors = lane_axis_of(emitter_, array).extent > 0;
    Place place{
        .address = {emitter_.variable(DType::Int64)}, .slot = emitter_.variable(DType::Int64), .held = like.held};
    if (like.offset != Value::None) place.offset = emitter_.variable(DType::Int64);
    for (Value& value : place.held) value = emitter_.variable(array.dtype, has_vectors);
    return place;
  }
  const DType dtype = flow_.scalars[variable].dtype;
  return {{},
          {emitter_.variable(real_type(dtype)), is_complex(dtype) ? emitter_.variable(real_type(dtype)) : Value::None}};
}

bool Variables::begin(BlockId block) {
  const Control::Facts& facts = control_[block];
  Target& target = targets_[number_of(block)];
  const float frequency = std::pow(guessed_trips, static_cast<float>(std::min(facts.depth, most_counted_depth)));
  present_ = block;
  const bool follows = std::exchange(jumped_to_, BlockId::None) == block;
  if (follows && target.edges.size() == 1 && !facts.heads_loop) {
    target.edges.clear();
    return false;
  }
  checked_ = facts.heads_loop ? Checked() : target.edges.front().checked;
  for (const Edge& edge : target.edges) {
    std::erase_if(checked_, [&](const auto& known) { return std::ranges::count(edge.checked, known) == 0; });
  }
  target.values = target.edges.front().values;
  for (std::size_t i = 0; i < target.carried.size(); ++i) {
    const std::size_t variable = target.carried[i];
    const bool differs =
        std::ranges::any_of(target.edges, [&](const Edge& edge) { return edge.values[i] != target.values[i]; });
    if (differs || (facts.heads_loop && facts.assigned_in_loop.contains(variable))) {
      target.values[i] = fresh_registers(variable, target.values[i]);
    }
    held_[variable] = target.values[i];
  }
  const bool is_usual = facts.heads_loop || std::ranges::any_of(target.edges, &Edge::has_begun);
  const bool ends = std::holds_alternative<Exit>(flow_[block].end);
  target.label = emitter_.label();
  emitter_.begin(target.label, ends ? 1.0F / guessed_trips : is_usual ? frequency : frequency / 2, ends);
  return true;
}

Label Variables::failure(BlockId block) {
  if (block == BlockId::None) return emitter_.nowhere();
  Target& target = targets_[number_of(block)];
  if (const std::pair here(present_, origin); std::exchange(target.failed_from, here) != here) {
    target.failure = emitter_.label();
    target.edges.push_back(edge_to(target, target.failure, false));
  }
  return target.failure;
}

void Variables::check(ScalarId condition, bool expected, BlockId block) {
  const Value value = settled(condition).value;
  if (checked_.size() == most_remembered_checks) checked_.erase(checked_.begin());
  checked_.emplace_back(value, !expected);
  const Label label = block == BlockId::None ? emitter_.nowhere() : emitter_.label();
  if (block != BlockId::None)
    targets_[number_of(block)].edges.push_back(edge_to(targets_[number_of(block)], label, false));
  emitter_.branch(expected ? emitter_.negate(value) : value, label);
  checked_.back().second = expected;
}

Element Variables::settled(ScalarId scalar) {
  const Element& element = (*this)[scalar].element;
  const auto known = std::ranges::find(checked_, element.value, &Checked::value_type::first);
  if (known == checked_.end() || is_constant(element.value)) return element;
  return {emitter_.constant(std::int64_t{known->second})};
}

void Variables::assign(const Jump& jump, const HeldArrays& held) {
  std::vector<std::pair<Variable, Place>> values;
  values.reserve(jump.assignments.size());
  for (const auto& [to, from] : jump.assignments) {
    values.emplace_back(to, (*this)[from]);
    const auto* array = std::get_if<ArrayId>(&to);
    if (array != nullptr && control_[jump.target].live.contains(number_of(flow_, to)))
      held.load(*array, values.back().second);
    for (int axis = 0; array != nullptr && axis < std::ssize(flow_[*array].extents); ++axis) {
      if (!flow_[*array].varies(axis)) continue;
      values.emplace_back(flow_[*array].extents[axis], Place{{}, {extent(std::get<ArrayId>(from), axis)}});
    }
  }
  for (const auto& [variable, value] : values) (*this)[variable] = value;
}

void Variables::jump(BlockId block) {
  Target& target = targets_[number_of(block)];
  target.edges.push_back(edge_to(target, emitter_.present(), true));
  jumped_to_ = block;
}

void Variables::move(const Edge& edge, const Target& target) {
  struct Move {
    Value to;
    Value from;
    DType dtype;
  };
  std::vector<Move> moves;
  const auto add = [&](Value to, Value from, DType dtype) {
    if (to != from && from != Value::None) moves.push_back({to, from, dtype});
  };
  for (std::size_t i = 0; i < target.carried.size(); ++i) {
    const Place& to = target.values[i];
    const Place& from = edge.values[i];
    if (to == from) continue;
    const bool is_scalar = target.carried[i] < flow_.scalars.size();
    const DType dtype = is_scalar ? real_type(flow_.scalars[target.carried[i]].dtype) : DType::Int64;
    add(to.element.value, from.element.value, dtype);
    add(to.element.imaginary, from.element.imaginary, dtype);
    add(to.slot, from.slot, dtype);
    add(to.offset, from.offset, dtype);
    for (std::size_t k = 0; k < to.held.size(); ++k)
      add(to.held[k], from.held[k], flow_.arrays[target.carried[i] - flow_.scalars.size()].dtype);
    if (from.address.base != Value::None) add(to.address.base, emitter_.pointer(from.address), dtype);
  }
  for (auto move = moves.begin(); move != moves.end(); ++move) {
    if (std::ranges::find(moves.begin(), move, move->from, &Move::to) == move) continue;
    const Value kept = emitter_.variable(move->dtype, emitter_.is_vector(move->to));
    emitter_.assign(kept, std::exchange(move->from, kept));
  }
  for (const Move& move : moves) emitter_.assign(move.to, move.from);
}

std::vector<Variables::Crossing> Variables::crossings() const {
  std::vector<Crossing> all;
  for (std::size_t block = 0; block < targets_.size(); ++block) {
    for (const Edge& edge : targets_[block].edges) {
      auto& moves = all.emplace_back(Crossing{edge.origin, static_cast<BlockId>(block), edge.checked}).moves;
      for (std::size_t i = 0; const Place& to : targets_[block].values) {
        const Place& from = edge.values[i++];
        moves.insert(moves.end(), {{to.element.value, from.element.value},
                                   {to.element.imaginary, from.element.imaginary},
                                   {to.slot, from.slot},
                                   {to.offset, from.offset}});
      }
      std::erase_if(moves, [](const auto& move) { return move.first == move.second || move.second == Value::None; });
    }
  }
  return all;
}

void Variables::finish(const std::function<void(std::size_t)>& cross) {
  for (std::size_t position = 0; const Target& target : targets_) {
    for (const Edge& edge : target.edges) {
      edge.has_begun ? emitter_.resume(edge.label) : emitter_.begin(edge.label, edge.frequency, true);
      if (cross) cross(position++);
      move(edge, target);
      emitter_.jump(target.label);
    }
  }
}

}  // namespace rp::flow
