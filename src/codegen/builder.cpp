#include "codegen/builder.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "codegen/evaluate.h"
#include "codegen/passes.h"
#include "core/stages.h"

namespace rp::codegen {
namespace {

constexpr int max_mask_depth = 3;

bool commutes(Op op) { return op == Op::Add || op == Op::Multiply || op == Op::And || op == Op::Or || op == Op::Xor; }

Bank bank_of(DType dtype, bool vector = false) {
  return vector ? Bank::Vector : is_float(dtype) ? Bank::Real : Bank::Integer;
}

std::size_t hash_of(const Instruction& instruction) {
  auto hash = static_cast<Word>(instruction.op) + (static_cast<Word>(instruction.float_op) << 8U) +
              (static_cast<Word>(instruction.offset + instruction.lanes) << 16U);
  for (const Value input : instruction.inputs) hash = (hash + static_cast<Word>(input)) * 0x9E3779B97F4A7C15U;
  return hash >> 40U;
}

}  // namespace

Builder::Builder(const Target* target) {
  routine_.vector_bytes = target != nullptr ? target->vector_bytes : 0;
  add_register(Bank::Integer);
  add_register(Bank::Integer);
  begin(label(), 1);
}

Value Builder::constant(std::int64_t bits) {
  const auto [entry, is_new] = constants_.try_emplace(bits, static_cast<Value>(-1 - std::ssize(routine_.constants)));
  if (is_new) routine_.constants.push_back(static_cast<Word>(bits));
  return entry->second;
}

Value Builder::real(double number, DType dtype) {
  return constant(static_cast<std::int64_t>(converted(number, dtype)));
}

std::optional<std::int64_t> Builder::known(Value value) const {
  if (!is_constant(value)) return std::nullopt;
  return static_cast<std::int64_t>(routine_.constants[number_of(value)]);
}

Value Builder::add_register(Bank bank) {
  comparisons_.emplace_back();
  return routine_.add_register(bank);
}

Value Builder::append(Instruction instruction, Bank bank) {
  instruction.output = add_register(bank);
  return code().emplace_back(instruction).output;
}

Value Builder::share(const Instruction& instruction, Bank bank) {
  Recent& recent = recent_[hash_of(instruction) % recent_.size()];
  if (recent.epoch == epoch_ && does_work_of(code()[recent.position], instruction))
    return code()[recent.position].output;
  recent = {epoch_, static_cast<std::uint32_t>(code().size())};
  return append(instruction, bank);
}

// A constant if all the inputs are.
Value Builder::computed(const Instruction& instruction, Bank bank) {
  const auto& in = instruction.inputs;
  if (std::ranges::any_of(in, [](Value input) { return input > Value::None; })) return share(instruction, bank);
  const auto bits = [&](Value input) { return static_cast<Word>(known(input).value_or(0)); };
  return constant(static_cast<std::int64_t>(evaluate(instruction, bits(in[0]), bits(in[1]), bits(in[2]))));
}

Value Builder::variable(DType dtype, bool vector) { return add_register(bank_of(dtype, vector)); }

void Builder::assign(Value variable, Value value) {
  if (variable == value) return;
  code().push_back({.op = Op::Move, .output = variable, .inputs = {value}});
  ++epoch_;
}

// None unless integer arithmetic with a constant comes to an operand or to zero.
Value Builder::simplified(Op op, Value a, Value b) {
  const std::int64_t number = known(b).value_or(2);
  if (number == 0 && (op == Op::Multiply || op == Op::And)) return b;
  const bool scales = op == Op::Multiply || op == Op::Divide;
  return op != Op::MultiplyHigh && number == (scales ? 1 : op == Op::And ? -1 : 0) ? a : Value::None;
}

Value Builder::whole(Op op, Value a, Value b) {
  if (commutes(op) && is_constant(a)) std::swap(a, b);
  if (const Value result = simplified(op, a, b); result != Value::None) return result;
  if (const auto factor = static_cast<Word>(known(b).value_or(0)); op == Op::Multiply && std::has_single_bit(factor)) {
    return whole(Op::ShiftLeft, a, std::countr_zero(factor));
  }
  const Value result = computed({.op = op, .inputs = {a, b}}, Bank::Integer);
  if ((op == Op::And || op == Op::Or) && is_register(result))
    comparisons_[number_of(result)] = {.a = a, .b = b, .op = op};
  return result;
}

Value Builder::checked(Op op, Value a, Value b, Label overflow) {
  if (commutes(op) && is_constant(a)) std::swap(a, b);
  if (const Value result = simplified(op, a, b); result != Value::None) return result;
  if (is_constant(a) && is_constant(b) && !overflows(op, known(a).value_or(0), known(b).value_or(0))) {
    return whole(op, a, b);
  }
  return share({.op = op, .target = overflow, .inputs = {a, b}}, Bank::Integer);
}

Value Builder::convert(DType from, DType to, Value value) {
  if (!is_float(from)) from = DType::Int64;
  if (from == to || (from == DType::Int64 && to == DType::UInt64)) return value;
  return computed({.op = Op::Convert, .dtype = to, .source = from, .inputs = {value}}, bank_of(to));
}

Value Builder::compute(FloatOp op, DType dtype, Value a, Value b, Value c) {
  if (traits(op).commutes && a < b) std::swap(a, b);
  return computed({.op = Op::Float, .dtype = dtype, .float_op = op, .inputs = {a, b, c}},
                  bank_of(dtype, is_vector(a) || is_vector(b) || is_vector(c)));
}

Copies Builder::expand(const cpu::Formula& formula, DType dtype, const std::array<Copies, 3>& inputs, int copies) {
  std::array<Copies, std::tuple_size_v<decltype(formula.terms)>> terms;
  for (int index = 0; index < formula.size; ++index) {
    const auto& [op, from, number] = formula.terms[index];
    terms[index] = op == FloatOp::Input ? inputs[number] : Copies{};
    if (op == FloatOp::Constant) terms[index].fill(constant(static_cast<std::int64_t>(number)));
    for (int copy = 0; copy < copies && traits(op).inputs > 0; ++copy) {
      const auto input = [&](int term) { return term < 0 ? Value::None : terms[term][copy]; };
      terms[index][copy] = compute(op, dtype, input(from[0]), input(from[1]), input(from[2]));
    }
  }
  return terms[formula.size - 1];
}

Value Builder::apply(Kernel kernel, DType dtype, Value a, Value b) {
  if (kernel == Kernel::Gate && !is_vector(a) && !is_vector(b) && !is_constant(b)) {
    return computed({.op = Op::Gate, .dtype = dtype, .inputs = {a, b, real(-0.0, dtype)}}, Bank::Real);
  }
  return expand(*cpu::find_formula(kernel, dtype), dtype, {Copies{a}, Copies{b}}, 1)[0];
}

Value Builder::on_lanes(Op op, DType dtype, int lanes, Value a, Value b, Bank bank) {
  return share({.op = op, .dtype = dtype, .lanes = static_cast<std::uint8_t>(lanes), .inputs = {a, b}}, bank);
}

Value Builder::broadcast(DType dtype, Value value) {
  return on_lanes(Op::Broadcast, dtype, 0, value, Value::None, Bank::Vector);
}

Value Builder::pack(DType dtype, std::span<const Value> elements) {
  Value vector = broadcast(dtype, elements[0]);
  for (int lane = 1; lane < std::ssize(elements); ++lane) {
    if (elements[lane] != elements[lane - 1]) vector = blend(dtype, vector, lane, broadcast(dtype, elements[lane]));
  }
  return vector;
}

std::vector<Value> Builder::unpack(DType dtype, Value vector, std::size_t count) {
  std::vector<Value> elements(count, vector);
  for (int lane = 0; Value & element : elements) element = extract(dtype, vector, lane++);
  return elements;
}

Value Builder::extract(DType dtype, Value vector, int lane) {
  for (int distance = lanes(dtype) / 2; distance > 0; distance /= 2) {
    if ((lane & distance) != 0) vector = swap(dtype, vector, distance);
  }
  return on_lanes(Op::First, dtype, 0, vector, Value::None, bank_of(dtype));
}

Value Builder::swap(DType dtype, Value vector, int distance) {
  return on_lanes(Op::Swap, dtype, distance, vector, Value::None, Bank::Vector);
}

Value Builder::blend(DType dtype, Value first, int count, Value others) {
  return count == lanes(dtype) ? first : on_lanes(Op::Blend, dtype, count, first, others, Bank::Vector);
}

Value Builder::recast(DType from, DType to, Value vector) {
  return share({.op = Op::Recast, .dtype = to, .source = from, .inputs = {vector}}, Bank::Vector);
}

Value Builder::signs(DType dtype, Value vector) {
  return on_lanes(Op::Signs, dtype, 0, vector, Value::None, Bank::Integer);
}

Value Builder::all(Value mask) {
  return compare(Test::Equal, signs(DType::Float32, mask), (std::int64_t{1} << lanes(DType::Float32)) - 1);
}

Value Builder::index(Value position, Value extent, Label out_of_range) {
  const std::optional<std::int64_t> given = known(position);
  const std::optional<std::int64_t> count = known(extent);
  if (given && count && *given >= -*count && *given < *count) return constant(*given < 0 ? *given + *count : *given);
  return share({.op = Op::Index, .target = out_of_range, .inputs = {position, extent}}, Bank::Integer);
}

Value Builder::compare(Test test, DType dtype, Value a, Value b) {
  if (!is_float(dtype) && dtype != DType::UInt64) dtype = DType::Int64;
  if (!is_float(dtype) && is_constant(a) && !is_constant(b)) return compare(traits(test).mirrored, dtype, b, a);
  const Instruction instruction{.op = Op::Compare, .source = dtype, .test = test, .inputs = {a, b}};
  if (a == b && !is_float(dtype)) return constant(static_cast<std::int64_t>(evaluate(instruction, 0, 0)));
  const Value result = computed(instruction, Bank::Integer);
  if (is_register(result)) comparisons_[number_of(result)] = {test, dtype, a, b};
  return result;
}

Builder::Comparison Builder::comparison_of(Value condition) {
  const Comparison made = is_register(condition) ? comparisons_[number_of(condition)] : Comparison{};
  if (made.a != Value::None && made.op == Op::Compare) return made;
  return {Test::NotEqual, DType::Int64, condition, constant(std::int64_t{0})};
}

// None unless the condition is made of comparisons of such floats. A mask saves a trip through the integer registers.
Value Builder::mask_of(Value condition, DType dtype, int depth) {
  if (!is_register(condition) || depth > max_mask_depth) return Value::None;
  const auto [test, compared, a, b, op] = comparisons_[number_of(condition)];
  if (op != Op::Compare) {
    const std::array masks{mask_of(a, dtype, depth + 1), mask_of(b, dtype, depth + 1)};
    if (masks[0] == Value::None || masks[1] == Value::None) return Value::None;
    return compute(op == Op::And ? FloatOp::And : FloatOp::Or, dtype, masks[0], masks[1]);
  }
  if (compared != dtype) return Value::None;
  if (test == Test::NotLess || test == Test::NotLessEqual) {
    return compute(FloatOp::EqualBits, dtype, mask_of(negate(condition), dtype, depth), real(0, dtype));
  }
  if (test == Test::Equal || test == Test::NotEqual)
    return compute(test == Test::Equal ? FloatOp::Equal : FloatOp::NotEqual, dtype, a, b);
  return compute(test == Test::Less ? FloatOp::Less : FloatOp::LessEqual, dtype, a, b);
}

Value Builder::negate(Value condition) {
  const auto [test, dtype, a, b, op] = comparison_of(condition);
  return compare(opposite(test), dtype, a, b);
}

Value Builder::choose(Value condition, DType dtype, Value a, Value b) {
  if (a == b) return a;
  if (const auto holds = known(condition)) return *holds != 0 ? a : b;
  Comparison by = comparison_of(condition);
  if (is_float(dtype)) {
    // As in Python's `min` and `max`.
    if (by.dtype == dtype && by.test == Test::Less && std::minmax(a, b) == std::minmax(by.a, by.b)) {
      return compute(a == by.a ? FloatOp::Lesser : FloatOp::Greater, dtype, a, b);
    }
    if (const Value mask = mask_of(condition, dtype, 0); mask != Value::None)
      return compute(FloatOp::Select, dtype, mask, a, b);
    if (is_float(by.dtype)) by = {Test::NotEqual, DType::Int64, condition, constant(std::int64_t{0})};
  } else {
    dtype = DType::Int64;
  }
  return share({.op = Op::Choose, .dtype = dtype, .source = by.dtype, .test = by.test, .inputs = {by.a, by.b, a, b}},
               bank_of(dtype));
}

Address Builder::advance(Address address, Value count, std::int64_t step) {
  if (step == 0) return address;
  if (const auto steps = known(count)) return address + *steps * step;
  if (address.index != Value::None) {
    address.base = pointer({address.base, address.index, address.scale});
  }
  const bool can_scale = step > 0 && step <= 8 && std::has_single_bit(static_cast<Word>(step));
  if (can_scale) return {address.base, count, static_cast<std::uint8_t>(step), address.offset};
  return {address.base, whole(Op::Multiply, count, step), 1, address.offset};
}

Instruction Builder::at(Op op, Address address, DType dtype, int lanes) {
  if (address.offset != static_cast<std::int32_t>(address.offset)) {
    address.base = whole(Op::Add, address.base, std::exchange(address.offset, 0));
  }
  return {.op = op,
          .dtype = dtype,
          .scale = address.scale,
          .lanes = static_cast<std::uint8_t>(lanes),
          .inputs = {address.base, address.index},
          .offset = address.offset};
}

Value Builder::pointer(const Address& address) {
  if (address.index == Value::None && (address.offset == 0 || is_constant(address.base))) {
    return whole(Op::Add, address.base, address.offset);
  }
  return share(at(Op::Locate, address, DType::Int64), Bank::Integer);
}

Value Builder::load(const Address& address, DType dtype, int lanes) {
  const Value loaded = append(at(Op::Load, address, dtype, lanes), bank_of(dtype, lanes > 0));
  return dtype == DType::Bool ? compare(Test::NotEqual, loaded, 0) : loaded;  // Any byte but 0 is true.
}

void Builder::store(const Address& address, Value value, DType dtype, int lanes) {
  Instruction instruction = at(Op::Store, address, dtype, lanes);
  instruction.inputs[2] = value;
  code().push_back(instruction);
}

Value Builder::load_widened(const Address& address, DType from, DType to, int lanes) {
  Instruction instruction = at(Op::Load, address, to, lanes);
  instruction.source = from;
  return append(instruction, Bank::Vector);
}

Value Builder::spread(const Address& address, DType dtype) {
  return append(at(Op::Spread, address, dtype), Bank::Vector);
}

void Builder::keep_computed(Value value) {
  if (!is_register(value)) return;
  const auto made = std::ranges::find(code().rbegin(), code().rend(), value, &Instruction::output);
  if (made == code().rend()) return;
  if (made->op == Op::Float) made->is_kept = true;
  if (made->op != Op::Compare) return;
  for (const Value side : {made->inputs[0], made->inputs[1]}) keep_computed(side);
}

void Builder::prefetch(const Address& address) {
  const Instruction instruction = at(Op::Prefetch, address, DType::Int64);
  code().push_back(instruction);
}

Value Builder::call(Op op, std::int64_t function, std::initializer_list<Value> arguments) {
  Instruction instruction{.op = op, .offset = function};
  std::ranges::copy(arguments, instruction.inputs.begin());
  return append(instruction, op == Op::Call ? Bank::Integer : Bank::Real);
}

Label Builder::label() {
  routine_.blocks.emplace_back();
  return static_cast<Label>(routine_.blocks.size() - 1);
}

void Builder::begin(Label label, float frequency, bool aside) {
  resume(label);
  routine_.blocks[static_cast<std::size_t>(label)].frequency = frequency;
  (aside ? aside_ : order_).push_back(label);
}

void Builder::begin_next(Label label) {
  routine_.blocks[static_cast<std::size_t>(label)].frequency = frequency();
  for (std::vector<Label>* list : {&order_, &aside_}) {
    const auto found = std::find(list->rbegin(), list->rend(), present_);
    if (found == list->rend()) continue;
    list->insert(found.base(), label);
    break;
  }
  resume(label);
}

void Builder::resume(Label label) {
  present_ = label;
  ++epoch_;
}

void Builder::branch(Value condition, Label target) {
  if (known(condition) == 0) return;
  const auto [test, dtype, a, b, op] = comparison_of(condition);
  code().push_back({.op = Op::Branch, .source = dtype, .test = test, .target = target, .inputs = {a, b}});
}

void Builder::jump(Label target) { code().push_back({.op = Op::Jump, .target = target}); }

void Builder::finish_with(Value result) { code().push_back({.op = Op::Return, .inputs = {result}}); }

Value Builder::copy(Instruction instruction, Bank bank) {
  if (instruction.output != Value::None) return append(instruction, bank);
  return code().emplace_back(instruction).output;
}

Routine& Builder::tidy() {
  order_.insert(order_.end(), aside_.begin(), aside_.end());
  const bool is_first = !std::exchange(is_tidied_, true);
  if (is_first) after_stage("routine", routine_);
  prune(routine_, order_);
  after_stage(is_first ? "pruning" : "copying", routine_);
  aside_.clear();
  order_.resize(routine_.blocks.size());
  for (std::int32_t number = 0; Label & label : order_) label = static_cast<Label>(number++);
  for (const auto pass : {share_across_blocks, fuse_overflow_tests, remove_branches}) {
    if (!is_first || !pass(routine_)) continue;
    prune(routine_, order_);
    order_.resize(routine_.blocks.size());
  }
  if (is_first) after_stage("choices", routine_);
  comparisons_.assign(routine_.banks.size(), {});  // Their operands may have gone.
  present_ = Label::None;
  return routine_;
}

Routine Builder::finish() {
  if (present_ != Label::None) tidy();
  if (const std::vector<Label> order = peel_loops(routine_); !order.empty()) {
    prune(routine_, order);
    after_stage("peeling", routine_);
  }
  split_lives(routine_);
  after_stage("splitting", routine_);
  return std::move(routine_);
}

}  // namespace rp::codegen
