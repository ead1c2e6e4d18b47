// setup and step.
#include <fmt/core.h>

#include "io/config/reader.hpp"

namespace fp64sim {
namespace {

using yaml::Node;

Stage read_assignments(Reader& reader, const Node& node, const std::string& key) {
  Stage stage;
  Resolver resolver(reader.names, Place::stage);
  for (const auto& [name, value] : named_entries(&node, "u: u + dt * lap(u)")) {
    const int index = reader.field_named(*name);
    const Field& field = reader.problem.fields[index];
    stage.assignments.push_back(
        {index,
         reader.field_value(resolver, *value, field, all_channels(field.channels), key + "." + field.name)});
  }
  if (stage.assignments.empty()) node.fail("this stage sets no field");
  return stage;
}

Stage read_loop(Reader& reader, const Node& node, const std::string& key) {
  const Section section(&node, "a loop");
  Stage stage;
  stage.repeat = reader.integer(section.require("repeat"), "the number of passes", {.least = 0});
  reader.facts.add(key + ".repeat", std::to_string(stage.repeat), node.where());
  const Node& body = section.require("do", "the stages to repeat go under 'do'");
  if (body.is_list() && body.items.empty()) body.fail("this loop has no stages");
  stage.body = read_stages(reader, &body, key + ".do");
  if (const Node* until = section.find("until")) {
    const Syntax condition = until->expression();
    Resolver resolver(reader.names, Place::monitor);
    stage.until = reader.single_value(resolver, condition);
    reader.facts.add(key + ".until", canonical_text(condition), until->where());
  }
  return stage;
}

bool is_loop(Reader& reader, const Node& stage) {
  return stage.entry("repeat") != nullptr ||
         (stage.entry("do") != nullptr && reader.names.find("do") == nullptr);
}

}  // namespace

std::vector<Stage> read_stages(Reader& reader, const Node* stages, const std::string& key) {
  std::vector<Stage> result;
  if (stages == nullptr || (stages->is_map() && stages->entries.empty())) return result;
  int number = 0;
  for (const Node* node : one_or_many(*stages)) {
    const std::string own_key = fmt::format("{}.{}", key, number++);
    Stage stage =
        is_loop(reader, *node) ? read_loop(reader, *node, own_key) : read_assignments(reader, *node, own_key);
    const bool does_something = !stage.assignments.empty() || (stage.repeat > 0 && !stage.body.empty());
    if (does_something) result.push_back(std::move(stage));
  }
  return result;
}

}  // namespace fp64sim
