#include "io/config/stability_watch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <memory>
#include <string>
#include <utility>

#include "engine/transform/calculus/calculus.hpp"
#include "engine/transform/calculus/walls.hpp"
#include "engine/transform/integrate/integrators.hpp"
#include "io/config/overrides.hpp"
#include "io/config/reader.hpp"

namespace fp64sim {
namespace {

bool mentions_dt(const yaml::Node* node) {
  if (node == nullptr) return false;
  const std::string& text = node->text;
  const auto is_in_name = [&](std::size_t at) {
    return at < text.size() && (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
  };
  for (std::size_t at = text.find("dt"); at != std::string::npos; at = text.find("dt", at + 1)) {
    if (!is_in_name(at - 1) && !is_in_name(at + 2)) return true;
  }
  return std::ranges::any_of(node->items,
                             [](const yaml::NodePtr& item) { return mentions_dt(item.get()); }) ||
         std::ranges::any_of(node->entries,
                             [](const yaml::Entry& entry) { return mentions_dt(entry.value.get()); });
}

std::shared_ptr<const Problem> without_integrations(Problem problem) {
  Monitors none;
  write_out_calculus(problem, none);
  write_out_walls(problem, none);
  expand_integrators_for_stability(problem);
  return std::make_shared<const Problem>(std::move(problem));
}

// Params and kernels may depend on dt in any way, so the config is read again for each one that is tried.
std::shared_ptr<const Problem> read_with_dt(double dt, const yaml::NodePtr& root,
                                            const std::filesystem::path& folder,
                                            const std::vector<Source>& sources) try {
  Config trial;
  trial.request.is_off = true;
  Reader reader(trial, folder);
  yaml::NodePtr tree = with_override(root, fmt::format("time.dt={}", dt));
  tree = with_override(tree, "time.steps=0");
  read_up_to_step(reader, Section(tree.get(), "the config"));
  trial.problem.sources = sources;  // they only tell which fields change
  return without_integrations(std::move(trial.problem));
} catch (const ConfigError&) {
  return nullptr;  // the config allows only some time steps
}

}  // namespace

std::optional<Problem> problem_to_test(const Config& config) {
  const yaml::Node& top = *config.tree;
  if (const yaml::Node* flag = top.find("time")->find("check_stability"); flag != nullptr && !read_flag(flag))
    return std::nullopt;
  const auto integrates = [](const Stage& stage) { return std::holds_alternative<Integration>(stage); };
  const auto reads_dt = [&](std::string_view section) { return mentions_dt(top.find(section)); };
  if (std::ranges::any_of(config.problem.step, integrates) ||
      std::ranges::any_of(Words{"step", "define", "params", "kernels", "fields", "scalars", "setup"},
                          reads_dt))
    return config.problem;
  return std::nullopt;
}

void watch_stability(Config& config, Problem written) {
  Problem& problem = config.problem;
  const auto add_scalar = [&](std::string name, double start, Scalar::Kind kind) {
    problem.scalars.push_back({std::move(name), start, kind});
    return static_cast<int>(problem.scalars.size()) - 1;
  };
  StabilityWatch& watch = problem.stability.emplace();
  watch.has_euler_dt = std::ranges::any_of(written.step, [](const Stage& stage) {
    const auto* integration = std::get_if<Integration>(&stage);
    return integration != nullptr && integration->euler_dt;
  });
  watch.problem_at = [own = without_integrations(std::move(written)), tree = config.tree,
                      folder = std::filesystem::absolute(config.folder / ".")](double dt) {
    return own->time.varies || dt == own->time.dt ? own : read_with_dt(dt, tree, folder, own->sources);
  };
  for (int number = 0; number < std::ssize(problem.fields); ++number) {
    const Field& field = problem.fields[number];
    if (!field.written || field.scratch || field.feed) continue;
    const auto note = [&](std::string_view what, double start) {
      return add_scalar(fmt::format("{}({})", what, field.name), start, Scalar::Kind::note);
    };
    watch.notes[number] = {note("lowest", 0), note("highest", 0), note("step of range", -1),
                           add_scalar("", HUGE_VAL, Scalar::Kind::temporary)};
  }
}

}  // namespace fp64sim
