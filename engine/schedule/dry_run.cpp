#include "engine/schedule/dry_run.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <span>

#include "engine/core/limits.hpp"
#include "engine/ir/frames/feed.hpp"
#include "engine/plan/cost.hpp"
#include "engine/plan/walk.hpp"
#include "engine/schedule/collector.hpp"

namespace fp64sim {
namespace {

constexpr Index kTypicalPasses = 32;
constexpr int kStopsLookedAt = 64;

Index typical_passes(const Repeat& loop) {
  const auto inverts = [](const Action& action) { return std::holds_alternative<Invert>(action.node); };
  if (std::ranges::any_of(loop.body, inverts)) return 1;  // a direct solve seldom needs a second round
  return loop.until ? std::min(loop.count, kTypicalPasses) : loop.count;
}

void count_cycles(const Actions& actions, double times, std::vector<double>& cycles) {
  for_each_action(
      actions, [&](const CoarseVisit& visit) { cycles[visit.grid] += visit.returned ? times : 0; },
      [&](const Repeat& loop) {
        count_cycles(loop.body, times * static_cast<double>(typical_passes(loop)), cycles);
      },
      Skip<Compute, Swap, Assign, Require, Invert, Correlate, Push, Pop>());
}

// How many steps the run takes between two stops, with the share of its steps that each length takes.
std::map<Index, double> strides_of(const Plan& plan) {
  const TimeSpan& span = plan.problem.time;
  std::vector<Index> periods{kFiniteCheckEvery};
  for (const Cadence& cadence : plan.recording.pauses()) periods.push_back(cadence.steps);
  for (const Field& field : plan.problem.fields) {
    if (field.feed) periods.push_back(field.feed->steps_per_frame(span));
  }
  const Index last_step = span.last_step({span.dt}).value_or(limits::kSteps);

  std::map<Index, double> strides;
  Index step = 0;
  for (int stops = 0; stops < kStopsLookedAt && step < last_step; ++stops) {
    Index stride = last_step - step;
    for (const Index period : periods) stride = std::min(stride, period - step % period);
    strides[stride] += static_cast<double>(stride);
    step += stride;
  }
  for (auto& entry : strides) entry.second /= static_cast<double>(step);
  return strides;
}

class DryRun {
 public:
  DryRun(const Plan& plan, const SweepRules& rules)
      : plan_(plan), rules_(rules), depth_(std::max(rules.depth, 1)), collector_(plan, rules) {}

  std::vector<ExpectedSweep> run() {
    if (plan_.problem.is_coarse()) {
      add_rounds([&] { add(std::span(cycle_of(plan_)).subspan(rules_.gets_sums ? 1 : 0)); }, 1, 1);
      return std::move(sweeps_);
    }
    const auto step = [&] { add_step(); };
    for (const auto& [stride, share] : strides_of(plan_))
      add_rounds(step, stride, share / static_cast<double>(stride));
    add_rounds(step, 1, 0);
    add_loops(plan_.step, 1);
    add_rounds([&] { add(plan_.setup); }, 1, 0);
    add_loops(plan_.setup, 0);
    if (plan_.has_way_back()) add_gradient();
    std::ranges::stable_sort(sweeps_, std::greater<>(), &ExpectedSweep::per_step);
    return std::move(sweeps_);
  }

 private:
  void end_sweep() {
    SweepGraph graph = collector_.take();
    if (graph.nodes.empty()) return;
    const auto [entry, is_new] = places_.try_emplace(graph, sweeps_.size());
    if (is_new) sweeps_.push_back({std::move(graph)});
    ExpectedSweep& sweep = sweeps_[entry->second];
    (has_tape_ ? sweep.for_gradient : sweep.per_step) += weight_;
  }

  // The stretches between checkpoints have any length. What whole sweeps leave over is taken step by step.
  void add_gradient() {
    const auto add_steps = [&](const std::function<void()>& step, const Actions& actions) {
      add_rounds(step, 2 * depth_, 0.5 / static_cast<double>(depth_));
      add_rounds(step, 1, 0);
      add_loops(actions, 1);
    };
    has_tape_ = true;
    add_steps([&] { add_step(); }, plan_.step);
    collector_.turn(true);
    add_steps([&] { add_step_back(); }, plan_.routines[Gradient::step_back]);
  }

  void add_step_back() {
    collector_.add_points_of_step(true);
    add(plan_.routines[Gradient::step_back]);
    collector_.end_stages();
    collector_.next_step();
  }

  void add(const Push& push) {
    if (!has_tape_) return;
    add(push.passes);
    for (const int slot : push.slots) collector_.trade(slot, true);
  }

  void add(const Pop& pop) {
    for (const int slot : pop.slots) collector_.trade(slot, false);
    collector_.next_step();
  }

  void add(const Compute& stage) {
    if (!collector_.has_room_for(stage)) end_sweep();
    collector_.add(stage);
    if (!stage.results.empty()) end_sweep();
  }

  void add(const Assign& assign) {
    if (assign.formula.reductions) add(*assign.formula.reductions);
    collector_.next_step();
  }

  // A loop only ends the sweep here. Its own sweeps are the same wherever it is entered.
  void add(std::span<const Action> actions) {
    for_each_action(
        actions, [&](const Compute& stage) { add(stage); }, [&](const Swap& swap) { collector_.swap(swap); },
        [&](const Assign& assign) { add(assign); }, [&](const Repeat&) { end_sweep(); },
        [&](const CoarseVisit&) { end_sweep(); }, [&](const Invert&) { end_sweep(); },
        [&](const Correlate&) { end_sweep(); }, [&](const Push& push) { add(push); },
        [&](const Pop& pop) { add(pop); }, Skip<Require>());
  }

  void add_step() {
    add(plan_.before_dt);
    if (plan_.varying_dt && plan_.varying_dt->reductions) add(*plan_.varying_dt->reductions);
    add(plan_.step);
    collector_.end_stages();
    collector_.add_points_of_step(false);
    collector_.next_step();
  }

  // `count` steps or passes in a row, `times` in each step. Two sweeps' worth stand for any number of them:
  // the second shows how one round joins the next where reductions end the sweeps.
  void add_rounds(const std::function<void()>& round, Index count, double times) {
    const auto walk = [&](Index rounds, double weight) {
      weight_ = weight;
      for (Index i = 0; i < rounds; ++i) round();
      end_sweep();
    };
    const Index sweeps = count / depth_;
    const Index walked = std::min<Index>(sweeps, 2);
    if (sweeps > 0) walk(walked * depth_, times * static_cast<double>(sweeps) / static_cast<double>(walked));
    walk(count % depth_, times);
  }

  void add_loops(const Actions& actions, double times) {
    for_each_action(
        actions, [&](const Repeat& loop) { add_loop(loop, times); },
        Skip<Compute, Swap, Assign, Require, CoarseVisit, Invert, Correlate, Push, Pop>());
  }

  void add_loop(const Repeat& loop, double times) {
    const Index passes = typical_passes(loop);
    const auto pass = [&] {
      add(loop.body);
      if (loop.until && loop.until->reductions) add(*loop.until->reductions);
    };
    collector_.enter(loop);
    add_rounds(pass, passes, times);
    add_loops(loop.body, times * static_cast<double>(passes));
    collector_.leave_loop();
  }

  const Plan& plan_;
  const SweepRules& rules_;
  Index depth_;
  Collector collector_;
  bool has_tape_ = false;
  double weight_ = 0;
  std::vector<ExpectedSweep> sweeps_;
  std::map<SweepGraph, std::size_t> places_;
};

}  // namespace

std::vector<ExpectedSweep> dry_run(const Plan& plan, const SweepRules& rules) {
  return DryRun(plan, rules).run();
}

std::vector<double> cycles_per_step(const Plan& plan) {
  std::vector<double> cycles(plan.coarse.size());
  count_cycles(plan.before_dt, 1, cycles);
  count_cycles(plan.problem.is_coarse() ? cycle_of(plan) : plan.step, 1, cycles);
  return cycles;
}

}  // namespace fp64sim
