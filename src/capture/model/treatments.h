// The native ways to carry out a call, which rules choose from by name.
#pragma once

#include <span>
#include <string_view>

#include "capture/frames/rule_table.h"

namespace rp::capture {

// Null for the empty name.
Treatment treatment_named(std::string_view name);

struct NamedTreatment {
  std::string_view name;
  Treatment treatment;
};
std::span<const NamedTreatment> general_treatments();
std::span<const NamedTreatment> role_treatments();
std::span<const NamedTreatment> attribute_treatments();
std::span<const NamedTreatment> container_treatments();
std::span<const NamedTreatment> unguarded_treatments();
std::span<const NamedTreatment> tensor_treatments();
std::span<const NamedTreatment> function_treatments();

// Treatments that others build on.
bool call_directly(Model& model, Call& call, const Rule& rule);
bool call_purely(Model& model, Call& call, const Rule& rule);
bool summarise(Model& model, Call& call, const Rule& rule);  // `sum`, `min` or `max` of a list.
bool call_operation(Model& model, Call& call, const Rule& rule);
bool read_value(Model& model, Call& call, const Rule& rule);

}  // namespace rp::capture
