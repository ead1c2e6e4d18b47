#pragma once

#include <functional>
#include <string>
#include <variant>

#include "engine/schedule/collector.hpp"
#include "io/config/config.hpp"

namespace fp64sim {

inline const std::string kHeat = "step: {u: u + 0.1 * lap(u)}\n";

// A plan on a small grid, and the rules of a backend that fuses. Tests change those before they collect.
struct Swept {
  using Edit = std::function<void(Problem&)>;

  explicit Swept(const std::string& rest, const Edit& edit = {})
      : config(edited(rest, edit)), plan(make_plan(config.problem, config.recording)) {
    rules.depth = 4;
    rules.fuses = true;
    rules.slots = plan.slots;
  }

  void add(Collector& collector, const Actions& actions) const {
    for (const Action& action : actions) {
      if (const auto* swap = std::get_if<Swap>(&action.node)) {
        collector.swap(*swap);
      } else {
        collector.add(std::get<Compute>(action.node));
      }
    }
  }

  // As one sweep, whether it has room or not. Sources add to the first field.
  SweepGraph steps(int count) const {
    Collector collector(plan, rules);
    for (int step = 0; step < count; ++step) {
      add(collector, plan.step);
      collector.end_stages();
      if (!plan.problem.sources.empty()) collector.add_points(Node::Kind::sources, 0);
      collector.next_step();
    }
    return collector.take();
  }

  static Config edited(const std::string& rest, const Edit& edit) {
    const std::string fields = rest.starts_with("fields:") ? "" : "fields: {u: x, v: y}\n";
    Config config = parse_config({"test.yaml", R"(grid: {shape: 8}
time: {steps: 100}
boundary: reflect
kernels:
  lap: {type: laplacian}
  table: {radius: 2, profile: 1 + r}
  blur: {type: box, radius: 2}
  fft: {radius: 2, profile: 1 + r, method: fft}
)" + fields + rest});
    if (edit) edit(config.problem);
    return config;
  }

  Config config;
  Plan plan;
  SweepRules rules;
};

inline Swept::Edit box_on_stage(int stage) {
  return [stage](Problem& problem) { std::get<Update>(problem.step[stage]).box = Box{{0, 0, 0}, {2, 8, 8}}; };
}

}  // namespace fp64sim
