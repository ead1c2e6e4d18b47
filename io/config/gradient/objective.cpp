// The rest of the section `gradient`: what it is taken of, and the paths that it cannot follow.
#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "engine/core/units.hpp"
#include "engine/core/wording.hpp"
#include "engine/ir/term_walk.hpp"
#include "io/config/reader.hpp"

namespace fp64sim {
namespace {

using yaml::Node;

// Returns its text.
std::string read_objective(Reader& reader, const Section& section) {
  const GradientRequest& request = reader.config.request;
  if (!request.of && reader.problem.gradient.value().where.file == nullptr)
    throw ConfigError("nothing says what the gradient is of",
                      "pass of=\"...\", or give the config a 'gradient' section");
  const yaml::NodePtr argument = request.of ? node_of_argument("of", *request.of) : nullptr;
  const Node& node =
      argument
          ? *argument
          : section.require("of", "it is what a monitor may be, as in of: sum(u^2) or misfit(receivers)");
  std::vector<Monitor>& monitors = reader.config.recording.monitors.values;
  Resolver resolver(reader.names, Context::monitor);
  for (int number = 0; const Monitor& monitor : monitors) resolver.offer(monitor.name, number++);
  const Syntax syntax = node.expression();
  monitors.push_back({"gradient.of", reader.single_value(resolver, syntax), node.where()});
  if (Position& where = reader.problem.gradient->where; where.file == nullptr) where = node.where();
  return canonical_text(syntax);
}

// Also through the monitors that the last one reads.
std::set<int> scalars_in_last(const std::vector<Monitor>& monitors) {
  std::set<int> scalars, reached{static_cast<int>(monitors.size()) - 1};
  for (auto number = static_cast<int>(monitors.size()); number-- > 0;) {
    if (!reached.contains(number)) continue;
    for (const Term* part : parts_of(*monitors[number].value)) {
      if (const auto* read = std::get_if<term::ScalarRead>(&part->node)) scalars.insert(read->scalar);
      if (const auto* read = std::get_if<term::MonitorValue>(&part->node)) reached.insert(read->monitor);
    }
  }
  return scalars;
}

template <class Named, class Test>
int place_of_output(const std::string& name, const std::vector<Named>& all, std::string_view noun,
                    const Test& counts) {
  std::vector<std::string_view> names;
  for (int place = 0; place < std::ssize(all); ++place) {
    if (!counts(all[place])) continue;
    if (all[place].name == name) return place;
    names.push_back(all[place].name);
  }
  throw ConfigError(
      fmt::format("a cotangent is given for {}, but there is no such {}", in_quotes(name), noun),
      names.empty() ? "the config has none" : "the choices are " + listed(names));
}

void choose_outputs(Reader& reader) {
  const GradientRequest& request = reader.config.request;
  const Problem& problem = reader.problem;
  Gradient& gradient = reader.problem.gradient.value();
  for (const std::string& name : request.fields) {
    gradient.given_fields.push_back(place_of_output(name, problem.fields, "stored field",
                                                    [](const Field& each) { return !each.scratch; }));
  }
  for (const std::string& name : request.scalars) {
    gradient.given_scalars.push_back(place_of_output(name, problem.scalars, "scalar", [](const Scalar& each) {
      return each.kind == Scalar::Kind::declared;
    }));
  }
  const std::vector<Probe>& probes = reader.config.recording.probes;
  std::set<int> given;
  for (const std::string& name : request.probes)
    given.insert(place_of_output(name, probes, "probe", [](const Probe&) { return true; }));
  const std::set<int> read =
      gradient.has_objective ? scalars_in_last(reader.config.recording.monitors.values) : std::set<int>();
  for (int number = 0; number < std::ssize(probes); ++number) {
    const std::optional<Observed>& observed = probes[number].observed;
    if (observed && read.contains(observed->misfit)) {
      gradient.probes.push_back({number, probes[number].field, observed->misfit});
    } else if (given.contains(number)) {
      gradient.probes.push_back({number, probes[number].field});
    }
  }
}

// The key whose value holds this position.
std::string key_at(const Config& config, const Position& where) {
  const auto place = [](const Position& each) { return std::tuple(each.line, each.column); };
  std::optional<Fact> nearest;
  for (Fact& setting : config.settings()) {
    if (setting.where.file != where.file || place(where) < place(setting.where)) continue;
    if (!nearest || place(nearest->where) < place(setting.where)) nearest = std::move(setting);
  }
  return nearest ? nearest->key : "gradient.of";
}

void refuse_varied_params_in(const Reader& reader, const Term& formula, const Position& where) {
  for (const std::string& name : params_named_in(formula)) {
    const auto found = reader.varied_by.find(name);
    if (found == reader.varied_by.end()) continue;
    const std::string& input = found->second;
    throw ConfigError(
        where,
        fmt::format("a gradient cannot be taken for {}, since it reaches {}{}", in_quotes(input),
                    key_at(reader.config, where), name == input ? "" : " through " + in_quotes(name)),
        fmt::format(
            "the grid, dt, counts, indices, positions and other such numbers are held fixed; write a number "
            "here, or another param such as {}_max, which does not follow {}",
            input, in_quotes(input)));
  }
}

bool reads_refreshed_wall(const Problem& problem, const Gradient::Probed& probed) {
  const auto is_refreshed_read = [&](const Term& part) {
    const auto* read = std::get_if<term::ScalarRead>(&part.node);
    return read != nullptr && is_refreshed_scalar(problem, read->scalar);
  };
  return std::ranges::any_of(probed.walls, [&](const std::pair<int, int>& wall) {
    const Face& face = problem.fields[probed.field].faces[wall.first][wall.second];
    return (face.value && any_part(*face.value, is_refreshed_read)) ||
           (face.transfer && any_part(*face.transfer, is_refreshed_read));
  });
}

// The run's identity leaves out its end and its records, and may leave out defines that no stage reads.
std::string digest_of_gradient(const Reader& reader, const std::string& objective) {
  const Config& config = reader.config;
  const Monitors& monitors = config.recording.monitors;
  const Gradient& gradient = config.problem.gradient.value();
  const bool reads_monitors =
      monitors.stop_when ||
      (gradient.has_objective && monitors.values.back().value->contains<term::MonitorValue>());
  std::vector<std::string> parts{
      objective, fmt::format("{} {}", config.problem.time.steps.value_or(-1), config.problem.time.end)};
  for (const GradientInput& input : config.gradient.inputs) parts.push_back(input.key());
  for (const Gradient::Probed& probed : gradient.probes)
    parts.push_back(digest_of(config.problem, config.recording.probes[probed.probe]));
  for (const Fact& setting : config.settings()) {
    if (setting.key.starts_with("define.") || (reads_monitors && setting.key.starts_with("monitors.")))
      parts.push_back(setting.key + "=" + setting.value);
  }
  return digest_text(parts);
}

}  // namespace

void read_gradient(Reader& reader, const Section& top) {
  Problem& problem = reader.problem;
  if (!problem.gradient) return;
  const Section section(top.find("gradient"), "gradient");
  describe_inputs(reader);
  problem.gradient->has_objective = !reader.config.request.is_vjp || reader.config.request.of;
  const std::string objective = problem.gradient->has_objective ? read_objective(reader, section) : "";
  choose_outputs(reader);
  if (const Node* memory = section.find("memory")) {
    problem.gradient->memory = parse_bytes(memory->text);
    if (!problem.gradient->memory)
      memory->expected("an amount of memory", "write it with its unit, as 8GB or 500MB");
  }
  for (const auto& [formula, where] : reader.names.folded) refuse_varied_params_in(reader, *formula, where);
  if (problem.time.formula) refuse_varied_params_in(reader, *problem.time.formula, problem.time.dt_where);
  for (Gradient::Probed& probed : problem.gradient->probes)
    probed.walls = walls_read_by(problem, reader.config.recording.probes[probed.probe]);
  reader.config.gradient.digest = digest_of_gradient(reader, objective);
}

void refuse_refreshed_probes(const Config& config) {
  if (!config.problem.gradient) return;
  for (const Gradient::Probed& probed : config.problem.gradient->probes) {
    if (!is_refreshed(config.problem, probed.field) && !reads_refreshed_wall(config.problem, probed))
      continue;
    const std::string& name = config.recording.probes[probed.probe].name;
    throw ConfigError(config.tree->find("probes")->entry(name)->key->where(),
                      fmt::format("a gradient cannot go back through the probe {}, since an integration's "
                                  "'before' sets {} or its wall",
                                  in_quotes(name), in_quotes(config.problem.fields[probed.field].name)),
                      "let a stage after the integration compute it into another field, and probe that one");
  }
}

}  // namespace fp64sim
