#include "io/config/config.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "engine/analysis/repeated_derivative.hpp"
#include "engine/ir/print/print_problem.hpp"
#include "engine/transform/adjoint/adjoints.hpp"
#include "engine/transform/draws.hpp"
#include "engine/transform/past_walls.hpp"
#include "engine/transform/pipeline.hpp"
#include "io/config/overrides.hpp"
#include "io/config/reader.hpp"
#include "io/config/stability_watch.hpp"

namespace fp64sim {
namespace {

using yaml::Node;

void drop_unread_history(Config& config) {
  for (Field& field : config.problem.fields) {
    if (std::ssize(field.history) <= field.past_levels) continue;
    const Node& history = *config.tree->find("fields")->find(field.name)->find("history");
    config.warnings.push_back(diagnostic(
        history.items[field.past_levels]->where(), "warning",
        fmt::format("nothing reads {}[t-{}], so this level is not used", field.name, field.past_levels + 1)));
    field.history.resize(field.past_levels);
  }
}

void note_revised_stages(Config& config) {
  for (const auto& [name, where] : adjoints_that_walls_change(config.problem, config.recording.monitors))
    config.facts.add_revision("adjoint." + name, "makes an adjoint the exact transpose at the walls", where);
  if (const std::optional<Position> draw = first_draw_in_a_loop(config.problem))
    config.facts.add_revision("draws", "draws new random numbers in each pass of a loop", *draw);
  if (const std::optional<Position> read = first_read_of_a_past_wall(config.problem))
    config.facts.add_revision("past_walls",
                              "gives a past level's ghosts the wall's value at that level's time", *read);
}

void hint_at_div(Config& config) {
  const Term* outer = first_derivative_of_a_flux(config.problem);
  if (outer == nullptr) return;
  const std::string& name = config.problem.stencils[std::get<term::Convolved>(outer->node).stencil].name;
  config.warnings.push_back(diagnostic(
      outer->where, "warning",
      fmt::format("{0}(k * {0}(u)) leaves out the nearest cells on one side or both, so its flux is wrong "
                  "where k jumps and beside walls",
                  name),
      "write div(k * grad(u)), which takes the flux through each face of the cell"));
}

void read_sections(Config& config) {
  Reader reader(config, config.folder);
  read_config(reader, Section(config.tree.get(), "the config"));
}

void list_settings(const Node& node, const std::string& key, std::vector<Fact>& settings) {
  const auto below = [&](const auto& part) { return fmt::format("{:.200}.{:.200}", key, part); };
  if (node.items.empty() && node.entries.empty()) settings.push_back({key, node.text, node.where()});
  for (const auto& [name, value] : node.entries) list_settings(*value, below(name->text), settings);
  for (std::size_t i = 0; i < node.items.size(); ++i)
    list_settings(*node.items[i], below(std::to_string(i)), settings);
}

void read_tree(Config& config, const std::vector<std::string>& overrides, const GivenArrays& arrays) {
  yaml::NodePtr& tree = config.tree;
  for (const std::string& assignment : overrides) tree = with_override(tree, assignment, arrays.files);
  for (const auto& [field, values] : arrays.inits) tree = with_init(tree, field, values);
  for (const auto& [field, text] : arrays.init_files) tree = with_init(tree, field, text, arrays.files);
  if (arrays.gradient) config.request = *arrays.gradient;
  read_sections(config);
  for (const Param& param : config.problem.params) config.params[param.name] = *param.formula->value();
  note_revised_stages(config);
  hint_at_div(config);
  std::optional<Problem> written = problem_to_test(config);
  lower_problem(config.problem, config.recording.monitors);
  refuse_refreshed_probes(config);
  if (written) watch_stability(config, std::move(*written));
  drop_unread_history(config);
}

}  // namespace

std::vector<Fact> Config::settings() const {
  std::vector<Fact> all;
  for (const auto& [name, value] : tree->entries) {
    if (name->text != "run") list_settings(*value, name->text, all);
  }
  return all;
}

Identity Config::identity() const {
  return facts.identity([](const FileVolume& volume, const ArrayFile&) { return hash_of(volume); });
}

Config parse_config(const SourceFile& source, const std::filesystem::path& folder,
                    const std::vector<std::string>& overrides, const GivenArrays& arrays) {
  if (std::ssize(source.text) > limits::kConfigBytes) {
    throw ConfigError(
        Position{std::make_shared<SourceFile>(SourceFile{source.name, ""}), 1, 1},
        "the config is larger than the limit of 1 MiB",
        "a config is YAML text; volumes and large weights go in .npy or HDF5 files that it names");
  }
  Config config;
  const auto document = std::make_shared<const yaml::Document>(source, arrays.files);
  config.folder = folder;
  config.tree = yaml::parse(document, 0);
  if (config.tree->is_null())
    config.tree->fail("the config is empty", "it needs at least 'grid', 'time', 'fields' and 'step'");
  read_tree(config, overrides, arrays);
  config.text = overrides.empty() && arrays.inits.empty() && arrays.init_files.empty() ? document->text()
                                                                                       : text_as_run(config);
  return config;
}

Config changed_config(const Config& earlier, const std::vector<std::string>& overrides,
                      const GivenArrays& arrays) {
  Config config;
  config.folder = earlier.folder;
  config.tree = earlier.tree;
  config.request = earlier.request;
  read_tree(config, overrides, arrays);
  return config;
}

Config read_as_written(const SourceFile& source) {
  Config config;
  config.tree = yaml::parse(std::make_shared<const yaml::Document>(source), 0);
  read_sections(config);
  return config;
}

// A pass that changes nothing gets only its heading.
std::string dump_passes(const Config& lowered) {
  Config config;
  config.folder = lowered.folder;
  config.tree = lowered.tree;
  config.request = lowered.request;
  read_sections(config);
  std::string last = to_text(config.problem, config.recording.monitors);
  std::string dump = "== as written ==\n" + last;
  for (const CompilerPass& pass : compiler_passes()) {
    pass.run(config.problem, config.recording.monitors);
    std::string text = to_text(config.problem, config.recording.monitors);
    dump += fmt::format("\n== after {} ==\n{}", pass.name, text == last ? "no change\n" : text);
    last = std::move(text);
  }
  return dump;
}

std::string text_as_run(const Config& config) {
  return config.text.empty() ? yaml::emit(*config.tree) : config.text;
}

void check_backend_name(const Config& config, const std::vector<std::string_view>& choices) {
  read_choice(Section(config.tree->find("run"), "run").find("backend"), choices);
}

SourceFile read_config_file(const std::filesystem::path& path) {
  SourceFile source{path.string(), std::string(limits::kConfigBytes + 1, '\0')};
  std::ifstream stream(path, std::ios::binary);
  stream.read(source.text.data(), std::ssize(source.text));
  if (!stream.is_open() || stream.bad()) {
    const std::string reason = std::generic_category().message(errno);
    throw ConfigError(fmt::format("cannot read the config '{}': {}", source.name, reason));
  }
  source.text.resize(stream.gcount());
  return source;
}

}  // namespace fp64sim
