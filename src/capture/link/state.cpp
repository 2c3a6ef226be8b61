#include "capture/link/state.h"

#include <algorithm>

namespace rp::capture {

Term* Object::find_field(std::int32_t offset) {
  const auto found = std::ranges::find(fields, offset, &std::pair<std::int32_t, Term>::first);
  return found != fields.end() ? &found->second : nullptr;
}

bool Object::include_parts_of(const Object& other) {
  const std::size_t before = fields.size() + items.size();
  for (const auto& field : other.fields) {
    if (find_field(field.first) == nullptr) fields.push_back(field);
  }
  if (kind == Kind::List) items.resize(std::max(items.size(), other.items.size()));
  for (std::size_t i = 0; kind == Kind::Dict && i < other.items.size(); i += 2) {
    std::size_t known = 0;
    while (known < items.size() && items[known] != other.items[i]) known += 2;
    if (known == items.size()) items.insert(items.end(), {other.items[i], Term()});
  }
  return fields.size() + items.size() > before;
}

Term State::add(Object object) {
  objects.push_back(std::move(object));
  return {.kind = Term::Kind::Object, .index = static_cast<std::int32_t>(objects.size() - 1)};
}

Object* State::find_outside(const Term& term) {
  if (!term.is_fixed() || term.is_constant()) return nullptr;
  const auto found = std::ranges::find(objects, term.index, &Object::origin);
  return found != objects.end() ? &*found : nullptr;
}

void State::compact() {
  std::vector<std::int32_t> places(objects.size(), -1);
  std::vector<Object> kept;
  kept.reserve(objects.size());
  const auto keep = [&](std::size_t index) {
    if (places[index] < 0) {
      places[index] = static_cast<std::int32_t>(kept.size());
      kept.push_back(std::move(objects[index]));
    }
    return places[index];
  };
  const auto renumber = [&](Term& term) {
    if (term.kind == Term::Kind::Object) term.index = keep(term.index);
  };
  for (std::size_t i = 0; i < objects.size(); ++i) {
    if (objects[i].origin != null_register) keep(i);
  }
  for (Term& slot : slots) renumber(slot);
  for (std::size_t i = 0; i < kept.size(); ++i) kept[i].for_each_term(renumber);  // NOLINT(modernize-loop-convert)
  objects = std::move(kept);
}

bool State::reaches(const Term& term, bool (*test)(const Object&)) {
  if (term.kind != Term::Kind::Object) return false;
  std::vector<std::int32_t> found{term.index};
  for (std::size_t next = 0; next < found.size(); ++next) {
    Object& object = objects[found[next]];
    if (test(object)) return true;
    object.for_each_term([&](const Term& part) {
      if (part.kind == Term::Kind::Object && std::ranges::count(found, part.index) == 0) found.push_back(part.index);
    });
  }
  return false;
}

}  // namespace rp::capture
