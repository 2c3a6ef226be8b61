#include "capture/link/translation.h"

#include <algorithm>
#include <map>
#include <set>

#include "capture/decode/control_flow.h"
#include "capture/helpers.h"
#include "capture/link/arithmetic.h"
#include "capture/link/arrays.h"
#include "capture/link/graph_run.h"
#include "capture/link/heap.h"
#include "capture/link/numbers.h"
#include "capture/link/texts.h"
#include "capture/model/model.h"
#include "capture/numpy/objects.h"
#include "capture/numpy/prelude_calls.h"
#include "capture/numpy/regrouping.h"
#include "capture/numpy/shadows.h"
#include "capture/numpy/watch.h"
#include "capture/region/container_calls.h"
#include "capture/region/prelude_calls.h"
#include "capture/values.h"

namespace rp::capture {
namespace {

using Kind = Action::Kind;

bool is_mutable(const Object& object) {
  return object.kind != Object::Kind::Tuple && object.kind != Object::Kind::Range && object.maker != PySlice_New;
}

class Translation {
 public:
  Translation(const Region& region, Writer& writer, State& state)
      : region_(region),
        writer_(writer),
        hoister_(writer.hoister),
        state_(state),
        heap_(writer, state),
        terms_(state.slots) {
    terms_.resize(region.register_count);
  }

  void run(std::vector<Appending>& logs) {
    require(region_.suits_transforms() && region_.float_mode == FloatState().mode());
    list_distinct_pairs();
    for (position_ = 0; position_ < region_.prelude.size(); ++position_) {
      const Action& action = region_.prelude[position_];
      writer_.draft.cause = {position_, action.is_guard() || action.kind == Kind::Unpack};
      translate_read(action);
      writer_.draft.cause.is_its_guard = false;
      tell_objects_apart(action);
    }
    writer_.draft.cause = {position_};
    if (region_.watch && region_.watch->always_warns) require_settled(*region_.watch);
    prepare_writes();
    if (region_.replay || region_.fragment) {
      const std::vector<Term> outputs = run_graph(writer_, region_, terms(region_.inputs), terms(region_.scalars));
      for (std::size_t i = 0; i < outputs.size(); ++i) terms_[region_.outputs[i]] = outputs[i];
    }
    tell_views_apart();
    for (const Action& action : region_.epilogue) translate_write(action);
    state_.slots = terms(region_.state);
    state_.for_each_term([&](Term& each) { each = heap_.pointers.resolve(each); });
    for (auto& appended : appended_) appended.second = heap_.pointers.resolve(appended.second);
    if (region_.exit == Region::Exit::Continue) drop_dead_locals(hoister_, region_.frames, state_);
    require_drafts_dead();
    for (const auto& [list, item] : appended_) log(list, item, logs);
  }

 private:
  Term term(Register where) {
    return where >= 0 ? heap_.pointers.resolve(terms_[where]) : hoister_.constant(region_.constants[~where]);
  }
  std::vector<Term> terms(std::span<const Register> registers) {
    std::vector<Term> all;
    all.reserve(registers.size());
    for (const Register where : registers) all.push_back(term(where));
    return all;
  }
  std::vector<Term> operands(const Action& action) {
    return terms(std::span(region_.operands).subspan(action.first, action.count));
  }
  Term truth_constant(bool value) { return hoister_.constant(boolean(value)); }

  void require_settled(numpy::Watch& watch) {
    const Term verdict = hoister_.apply(is_settled, hoister_.constant(checked(PyLong_FromVoidPtr(&watch))));
    writer_.fork(writer_.variable_of(verdict).scalar(), true);
  }

  // A flow cannot finish a draft, so its object must be one that nothing reads again.
  void require_drafts_dead() {
    if (drafted_.empty()) return;
    State kept = state_;
    for (const auto& appended : appended_) kept.slots.push_back(appended.second);
    for (const Term& target : drafted_) {
      if (target.kind != Term::Kind::Object) throw Unlinkable{Refused::ChangesLibraryObject};
      kept.objects[target.index].maker = finish_draft;
    }
    kept.compact();
    if (std::ranges::count(kept.objects, Builtin{finish_draft}, &Object::maker) > 0)
      throw Unlinkable{Refused::KeepsObject};
  }

  bool is_effect(const Action& action) const {
    return static_cast<std::size_t>(region_.epilogue.data() + region_.epilogue.size() - &action) <=
           region_.effect_count;
  }

  void prepare_writes() {
    for (const Action& effect : std::span(region_.epilogue).last(region_.effect_count)) {
      heap_.direct.prepare_write(effect.kind == Kind::Call && effect.count > 0 ? term(region_.operands[effect.first])
                                                                               : term(effect.a));
    }
    heap_.pointers.begin_effects();
  }

  // Equal views share a variable, so that the graph knows them for one. But each is an object of its own.
  void tell_views_apart() {
    std::set<flow::ArrayId> taken;
    std::vector<Register> made = region_.outputs;
    for (const Action& action : region_.prelude) {
      if (is_one_of(action.builtin, &select_view, &regroup_rows)) made.push_back(action.out);
    }
    for (const Register where : made) {
      Term& view = terms_[where];
      if (view.is_view && !taken.insert(view.array()).second) view = another_view(writer_, view);
    }
  }

  void require_same(const Term& a, const Term& b) {
    if (a == b) return;
    if (a.is_fixed() && b.is_fixed()) return hoister_.guard({.kind = Kind::Is, .a = a.index, .b = b.index});
    require(a.kind == Term::Kind::Number && b.is_constant() && writer_.type_of(b) == a.type);
    writer_.fork(a.scalar(), hoister_.value(b) == Py_True || PyObject_IsTrue(hoister_.value(b)) == 1);
  }

  // A pin holds a number that may well differ on the next entry, so the flow checks it.
  void require_equal(const Term& a, const Term& constant, bool pins) {
    const Term number = pins && !a.is_constant() ? writer_.variable_of(a) : a;
    if (number.kind == Term::Kind::Number) return writer_.fork(is_exactly(writer_, number, constant), true);
    if (a.is_fixed()) return hoister_.guard({.kind = Kind::Equal, .a = a.index, .b = constant.index});
    require(heap_.class_of(a) == heap_.class_of(constant) && PyRange_Check(hoister_.value(constant)));
    for (std::int32_t part = 0; part < 3; ++part) {
      const auto offset = static_cast<std::int32_t>(sizeof(PyObject) + part * sizeof(PyObject*));
      require_equal(heap_.field(a, offset), heap_.field(constant, offset), pins);
    }
  }

  void require_type(const Term& a, const Term& type) {
    if (!a.is_fixed()) return require_same(heap_.class_of(a), type);
    hoister_.guard({.kind = Kind::HasType, .a = a.index, .b = type.index});
  }

  // Outside objects that are written to are told apart from all others when the flow is entered.
  void require_distinct(const Action& action) {
    const std::vector<Term> objects = operands(action);
    for (std::int32_t i = 0; i < action.number; ++i) {
      require(std::ranges::count(objects, objects[i]) == 1);
      for (const Term& other : std::span(objects).subspan(i + 1)) {
        if (is_in_place(objects[i]) && is_in_place(other))
          writer_.check(heap_.pointers.are_same(objects[i], other), false);
      }
    }
  }

  // An instance stands for its dict.
  void list_distinct_pairs() {
    if (hoister_.in_place == nullptr || hoister_.in_place->objects.size() == 0) return;
    std::map<Register, Register> owners;
    const auto owner = [&](Register where) { return owners.contains(where) ? owners[where] : where; };
    for (const Action& action : region_.prelude) {
      if (action.builtin == dict_of) owners[action.out] = action.a;
      if (action.kind != Kind::Distinct) continue;
      const std::span objects = std::span(region_.operands).subspan(action.first, action.count);
      for (std::int32_t i = 0; i < action.number; ++i) {
        for (const Register other : objects.subspan(i + 1)) {
          distinct_.emplace(owner(objects[i]), owner(other));
          distinct_.emplace(owner(other), owner(objects[i]));
        }
      }
    }
  }

  // Variants for different aliases share few of their later tests, so they must part as soon as they can.
  void tell_objects_apart(const Action& action) {
    if (action.kind != Kind::HasType || !is_in_place(term(action.a))) return;
    for (auto [pair, end] = distinct_.equal_range(action.a); pair != end; ++pair) {
      if (met_.contains(pair->second)) writer_.fork(heap_.pointers.are_same(term(action.a), term(pair->second)), false);
    }
    met_.insert(action.a);
  }

  bool is_in_place(const Term& term) const { return heap_.pointers.is_in_place(term); }

  // Returns false if it is not about a Pointer.
  bool guard_pointer(const Action& action) {
    Pointers& pointers = heap_.pointers;
    const Term a = term(action.a);
    const Term b = term(action.b);
    if (action.kind == Kind::Is && a != b && (is_in_place(a) || is_in_place(b))) {
      require(a.is_fixed() || a.kind == Term::Kind::Pointer);
      const Term known = pointers.with_identity(a, b);
      if (action.a >= 0) terms_[action.a] = known;
      return true;
    }
    if (a.kind != Term::Kind::Pointer) return false;
    if (action.kind == Kind::HasType) terms_[action.a] = pointers.with_type(a, b);
    if (action.kind == Kind::Equal) terms_[action.a] = pointers.with_value(a, b);
    if (action.kind == Kind::Present && a.type == nullptr)
      writer_.check(writer_.compute(Kernel::Equal, a.scalar(), writer_.integer(0)), false);
    return true;
  }

  // The guard that follows says what to expect.
  Term shadow_of_pointer(const Action& action) {
    const Term expected = term(region_.prelude.at(position_ + 1).b);
    if (hoister_.value(expected) == Py_Ellipsis) heap_.pointers.refuse_array();
    heap_.pointers.with_shadow(term(action.a), hoister_.value(expected) == Py_True);
    return expected;
  }

  Term same_object(const Term& a, const Term& b) {
    if (a.is_fixed() && b.is_fixed()) return hoister_.apply(are_same, a, b);
    if (a.is_view || b.is_view || a.kind == Term::Kind::Number || b.kind == Term::Kind::Number) {
      throw Unlinkable{Refused::AsksIdentity};
    }
    if (a.kind == Term::Kind::Pointer || b.kind == Term::Kind::Pointer) {
      if (a.kind == Term::Kind::Object || b.kind == Term::Kind::Object) return truth_constant(false);
      if (a.kind == Term::Kind::Array || b.kind == Term::Kind::Array) throw Unlinkable{Refused::AsksIdentity};
      return Term::number(heap_.pointers.are_same(a, b), &PyBool_Type);
    }
    return truth_constant(writer_.variable_of(a) == writer_.variable_of(b));
  }

  std::optional<Term> try_hoist(Action action, std::span<const Term> arguments) {
    std::vector<Register> registers;
    for (Register* operand : {&action.a, &action.b, &action.c}) {
      const std::optional<Register> where = heap_.try_hoist(term(*operand));
      if (!where) return std::nullopt;
      *operand = *where;
    }
    for (const Term& argument : arguments) {
      // What it holds may be in place.
      const bool is_nest = argument.is_fixed() && !argument.is_constant() && is_container(hoister_.value(argument));
      if (has_unpacked_in_place_ && (is_nest || argument.kind == Term::Kind::Object)) return std::nullopt;
      const std::optional<Register> where = heap_.try_hoist(argument);
      if (!where) return std::nullopt;
      registers.push_back(*where);
    }
    return hoister_.read(action, registers);
  }

  // The class that a guard expects of the present action's result. Under a transform, other tests of it come first.
  PyTypeObject* recorded_type() const {
    constexpr std::size_t reach = 4;
    for (std::size_t i = position_ + 1; i < std::min(position_ + reach + 1, region_.prelude.size()); ++i) {
      const Action& next = region_.prelude[i];
      if (!next.expects_b() || next.a != region_.prelude[position_].out || next.b >= null_register) continue;
      PyObject* expected = region_.constants[~next.b];
      return next.kind == Kind::HasType ? as<PyTypeObject>(expected) : Py_TYPE(expected);
    }
    return nullptr;
  }

  Term call(const Action& action) {
    const Term callable = term(action.a);
    if (!callable.is_fixed()) throw Unlinkable{Refused::CallsMadeMethod};
    PyObject* function = hoister_.value(callable);
    const std::vector<Term> arguments = operands(action);
    const bool is_known = callable.is_constant() && action.b == null_register && is_arithmetic(function);
    if (is_known && std::ranges::all_of(arguments, &Term::is_constant)) {
      const std::size_t mark = hoister_.mark();
      const std::optional<Term> result = try_hoist(action, arguments);
      hoister_.roll_back(mark);
      if (result) return hoister_.constant(hoister_.value(*result));
    }
    std::optional<Term> result;
    if (!is_known || !belongs_in_flow(function)) result = try_hoist(action, arguments);
    if (!result && is_known) result = compute_call(writer_, state_, function, arguments, recorded_type());
    if (!result) result = try_hoist(action, arguments);
    if (!result && action.b == null_register && hoister_.in_place != nullptr)
      result = compute_on_texts(writer_, state_, heap_.pointers, function, arguments);
    if (result) return *result;
    if (action.number != 0 || !can_call_boxed(function, arguments))
      throw Unlinkable{Refused::CallsOnVarying, name_of_callable(function)};
    return heap_.direct.call(function, arguments, term(action.b));
  }

  // It must run no Python code, which would let other threads in. NumPy's functions may do so to warn.
  bool can_call_boxed(PyObject* function, std::span<const Term> arguments) {
    static PyObject* const sum_numbers = helper("sum_numbers");
    static PyObject* const sum_exactly = helper("sum_exactly");
    static PyObject* const takes_floats = helper("takes_floats");
    const auto is_pythons = [&](const Term& argument) {
      const Term given = writer_.variable_of(argument);
      if (given.kind == Term::Kind::Number && given.type == numpy::scalar_type(DType::Float64))
        return std::ranges::count(items_of(takes_floats), function) > 0;
      return given.type == nullptr || is_python_number(given.type) || given.kind == Term::Kind::Pointer;
    };
    const bool is_native = is_fixed(function) || function == sum_numbers || function == sum_exactly;
    return hoister_.in_place != nullptr && is_native && !numpy::dtype_of_scalar_type(as<PyTypeObject>(function)) &&
           std::ranges::all_of(arguments, is_pythons);
  }

  bool is_container_getter(const Term& descriptor) const {
    return descriptor.is_constant() && PyDescr_TYPE(hoister_.value(descriptor)) == types().deque;
  }

  Term apply(const Action& action) {
    const Term a = term(action.a);
    const Term b = term(action.b);
    const Builtin builtin = action.builtin;
    if (builtin == element_at) return heap_.element(a, b);
    if (builtin == length_plus) return heap_.length(a, b);
    if (builtin == dict_of) return heap_.instance_dict(a);
    if (builtin == generator_slot) return heap_.slot_of_generator(a, b);
    if (builtin == has_key || is_container_query(builtin)) return heap_.query(builtin, a, b);
    if (builtin == has_shadow && a.kind == Term::Kind::Pointer) return shadow_of_pointer(action);
    if (builtin == fetch && is_in_place(b) && is_container_getter(a)) return heap_.direct.apply(builtin, a, b, {});
    if (builtin == are_same) return same_object(a, b);
    std::optional<Term> result = apply_to_array(writer_, heap_, builtin, a, b);
    if (!result && builtin == fetch && b.kind == Term::Kind::Number)
      result = compute_attribute(writer_, hoister_.value(a), b);
    if (!result && builtin == PySlice_New) result = heap_.make(builtin, {a, b, term(action.c)});
    if (!result) result = try_hoist(action, {});
    if (!result) throw Unlinkable{Refused::LooksIntoVarying};
    return *result;
  }

  Term sequence(const Action& action) {
    return state_.add(
        {.kind = action.kind == Kind::Tuple ? Object::Kind::Tuple : Object::Kind::List, .items = operands(action)});
  }

  void translate_read(const Action& action) {
    if ((action.expects_b() || action.kind == Kind::Present) && guard_pointer(action)) return;
    const Term a = term(action.a);
    switch (action.kind) {
      case Kind::Is:
        return require_same(a, term(action.b));
      case Kind::HasType:
        return require_type(a, term(action.b));
      case Kind::Equal:
        return require_equal(a, term(action.b), region_.origins[position_].pins && !unpacked_.contains(action.a));
      case Kind::Present:
        if (a.is_fixed()) hoister_.guard({.kind = Kind::Present, .a = a.index});
        return;
      case Kind::HasWord:
        return require(heap_.has_word(a, action.number, action.word));
      case Kind::Distinct:
        return require_distinct(action);
      case Kind::Unpack:
        has_unpacked_in_place_ = has_unpacked_in_place_ || (is_in_place(a) && writer_.type_of(a) != &PyTuple_Type);
        std::ranges::copy(heap_.unpack(a, action.number), terms_.begin() + action.out);
        for (Register item = action.out; item < action.out + action.number; ++item) unpacked_.insert(item);
        return;
      default:
        terms_[action.out] = read(action, a);
    }
  }

  Term read(const Action& action, const Term& a) {
    switch (action.kind) {
      case Kind::Field:
        return heap_.field(a, action.number);
      case Kind::Item:
        return heap_.item(a, term(action.b));
      case Kind::Apply:
        return apply(action);
      case Kind::Call:
        return call(action);
      default:
        return sequence(action);
    }
  }

  Term call_for_effect(const Action& action) {
    static PyObject* const store = helper("list_setitem");
    PyObject* method = hoister_.value(term(action.a));
    std::vector<Term> given = operands(action);
    if (method == store && hoister_.value(heap_.class_of(given[1])) == object_of(&PyLong_Type)) {
      heap_.set_element(given[0], given[1], given[2]);
      return {};
    }
    const Unlinkable why{Refused::CallsMethod, name_of_callable(method)};
    if (!is_native_method(method) || action.b != null_register) throw Unlinkable(why);
    given[0] = heap_.pointers.put_in_place(given[0], why);
    if (!is_effect(action) && PyDescr_TYPE(method) == &PyDict_Type)
      return heap_.direct.call(method, given, {});  // A view.
    heap_.direct.call_method(method, given);
    return {};
  }

  // The order of one with more members would depend on its history.
  Term small_set(const Action& action) {
    std::vector<Term> members = operands(action);
    const bool is_smallest = members.size() == PySet_MINSIZE && action.word == 0 && action.number == 0;
    std::erase(members, Term());
    if (!is_smallest || members.size() > 1 || hoister_.in_place == nullptr) throw Unlinkable{Refused::KeepsObject};
    PyObject* type = hoister_.value(term(action.b));
    const Term given = Term::pointer(heap_.pointers.address_of_tuple(members), &PyTuple_Type);
    return Term::pointer(heap_.direct.call(type, {&given, 1}, {}).scalar(), as<PyTypeObject>(type));
  }

  Term make(const Action& action) {
    if (action.kind == Kind::Tuple || action.kind == Kind::List) return sequence(action);
    if (action.kind == Kind::Call) return call_for_effect(action);
    if (action.kind == Kind::Set) return small_set(action);
    if (const Mover mover = mover_of(action.builtin)) {
      const Term list = heap_.pointers.put_in_place(term(action.a), Refused::LooksIntoVarying);
      heap_.direct.move(mover, list, term(action.b), term(action.c));
      return {};
    }
    if (action.builtin == finish_draft) {
      drafted_.push_back(term(action.b));
      return {};
    }
    if (action.builtin == set_dict) {
      heap_.set_field(term(action.a), Object::dict_offset, term(action.b));
      return {};
    }
    const std::optional<Term> made = heap_.make(action.builtin, {term(action.a), term(action.b), term(action.c)});
    return made ? *made : throw Unlinkable{Refused::KeepsObject};
  }

  void translate_write(const Action& action) {
    const Term a = term(action.a);
    const std::vector<Term> items = operands(action);
    switch (action.kind) {
      case Kind::SetField:
        return heap_.set_field(a, action.number, term(action.b));
      case Kind::SetItem:
        return heap_.set_item(a, term(action.b), term(action.c));
      case Kind::Update:
        for (std::size_t i = 0; i < items.size(); i += 2) heap_.set_item(a, items[i], items[i + 1]);
        return;
      case Kind::Append:
        for (const Term& item : items) {
          if (heap_.append(a, item)) appended_.emplace_back(a.index, item);
        }
        return;
      case Kind::SetGenerator:
        return heap_.set_generator(a, action, items);
      default:
        terms_[action.out] = make(action);
    }
  }

  // The item is made when the flow ends, so nothing else may be able to change it or to share a part of it.
  void log(Register list, const Term& item, std::vector<Appending>& logs) {
    if (const std::size_t own = count_identities(alone(item)); own > 0) {
      State all = state_;
      for (const auto& other : appended_) all.slots.push_back(other.second);
      State rest = all;
      rest.slots.erase(std::ranges::find(rest.slots.begin() + std::ssize(state_.slots), rest.slots.end(), item));
      if (count_identities(std::move(all)) != count_identities(std::move(rest)) + own) {
        throw Unlinkable{Refused::AppendsKept};
      }
    }
    Appending appending{list, alone(item)};
    appending.item.for_each_term([&](const Term& part) {
      if (may_be_swept(part)) heap_.pointers.perform(at_run_time::hold_to_the_end, {part.scalar()});
    });
    writer_.add(flow::Log{static_cast<std::int32_t>(logs.size()), list_variables(writer_, appending.item)});
    logs.push_back(std::move(appending));
  }

  State alone(const Term& item) const {
    State state{{item}, state_.objects};
    for (Object& object : state.objects) object.origin = null_register;
    state.compact();
    return state;
  }

  static std::size_t count_identities(State state) {
    state.compact();
    std::set<flow::ArrayId> views;
    state.for_each_term([&](const Term& term) {
      if (term.is_view) views.insert(term.array());
    });
    return views.size() + std::ranges::count_if(state.objects, is_mutable);
  }

  const Region& region_;
  Writer& writer_;
  Hoister& hoister_;
  State& state_;
  Heap heap_;
  std::vector<Term> terms_;      // By the region's registers.
  std::set<Register> unpacked_;  // The items of containers, which may be many.
  std::vector<std::pair<Register, Term>> appended_;
  std::vector<Term> drafted_;
  std::multimap<Register, Register> distinct_;
  std::set<Register> met_;  // The objects in place whose classes have been guarded.
  bool has_unpacked_in_place_ = false;
  std::size_t position_ = 0;  // In the prelude.
};

}  // namespace

void translate(const Region& region, Writer& writer, State& state, std::vector<Appending>& logs) {
  Translation(region, writer, state).run(logs);
}

// Objects that may do something when they are freed are kept.
void drop_dead_locals(const Hoister& hoister, const Frames& frames, State& state) {
  for (const Frame& frame : frames) {
    for (int local = 0; local < frame.code->local_count; ++local) {
      Term& term = state.slots[frame.base + Frame::first_local + local];
      if (is_live(*frame.code, frame.pc, local)) continue;
      PyObject* object = term.is_fixed() ? hoister.value(term) : nullptr;
      const bool is_plain = object == nullptr || unbox(object) || is_array(object) || hoister.is_in_place(term) ||
                            PyUnicode_CheckExact(object);
      if (is_plain && !state.reaches(term, [](const Object& part) { return part.kind == Object::Kind::Generator; })) {
        term = {.kind = Term::Kind::Dead};
      }
    }
  }
}

std::vector<flow::Variable> list_variables(const Writer& writer, State& state) {
  std::vector<flow::Variable> variables;
  state.for_each_term([&](Term& term) {
    if (!term.is_variable()) return;
    const std::vector<flow::Variable> parts = writer.parts_of(term.variable());
    const auto place = std::ranges::find(variables, parts[0]) - variables.begin();
    if (place == std::ssize(variables)) variables.insert(variables.end(), parts.begin(), parts.end());
    term.index = static_cast<std::int32_t>(place);
  });
  return variables;
}

}  // namespace rp::capture
