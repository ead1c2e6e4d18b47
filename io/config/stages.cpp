// setup, step and sources.
#include <fmt/core.h>

#include "engine/core/wording.hpp"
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

std::vector<double> read_series(Reader& reader, const Node& node, const std::string& key) {
  const ArrayFile file = reader.array_file(Section(&node, "a source's file"));
  const Array array = open_array(file);
  const Index count = element_count(array.shape());
  if (std::count(array.shape().begin(), array.shape().end(), count) == 0) {
    file.refuse(fmt::format("has the shape {}, but a source takes one value for each step",
                            shape_text(array.shape())),
                "save an array with one axis");
  }
  if (count > limits::kSourceValues) {
    file.refuse(fmt::format("holds {} values; the limit for a source is {}", count, limits::kSourceValues));
  }
  reader.warn(array.findings().warnings);
  std::vector<double> values = reader.finite_values(array, file);
  reader.facts.add(key, content_text(std::array{count}, values), node.where(), {file, array});
  return values;
}

Source read_source(Reader& reader, const Node& node, const std::string& key) {
  const Section section(&node, "a source");
  const auto [index, channels] = reader.stored_channels(section.require("field"));
  const Field& field = reader.problem.fields[index];
  const Numbers3 at = reader.point(section.require("at"));
  reader.facts.add(key + ".field", field.name + shape_text(Extents(channels.begin(), channels.end())),
                   node.where());
  reader.facts.add(key + ".at", numbers_text(at), section.require("at").where());

  Source source{index, channels, reader.between_centres(values_of(at), index), nullptr};
  section.refuse_both("add", "rate");
  const std::string how = section.find("rate") != nullptr ? "rate" : "add";
  const Node& amount =
      section.require(how, "give the amount per step as 'add', or per time and volume as 'rate'");
  if (amount.is_map()) {
    source.amount = read_series(reader, amount, key + "." + how);
  } else {
    Resolver resolver(reader.names, Place::source);
    source.amount = reader.field_value(resolver, amount, field, channels, key + "." + how);
  }
  const Real3& spacing = reader.problem.grid.spacing;
  if (how == "rate") source.scale = reader.problem.time.dt / (spacing[kX] * spacing[kY] * spacing[kZ]);
  return source;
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

void read_sources(Reader& reader, const Node* sources) {
  if (sources == nullptr || (sources->is_map() && sources->entries.empty())) return;
  for (const Node* node : one_or_many(*sources)) {
    const std::string key = fmt::format("sources.{}", reader.problem.sources.size());
    reader.problem.sources.push_back(read_source(reader, *node, key));
  }
}

}  // namespace fp64sim
