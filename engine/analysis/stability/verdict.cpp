#include "engine/analysis/stability/verdict.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "engine/analysis/stability/lumped_problem.hpp"
#include "engine/analysis/stability/numerical_growth.hpp"
#include "engine/core/wording.hpp"
#include "engine/ir/walls/wall_terms.hpp"

namespace fp64sim::stability {
namespace {

constexpr Index kMostPatchSteps = 400;
constexpr Index kMostSampledCells = 128;
constexpr Index kMostSamplingWork = 30'000;
constexpr double kViolentRate = 0.2;
constexpr double kVisibleGrowth = 1.25;
constexpr double kMarkedGrowth = 2.5;
constexpr const char* kParasiticAdvice =
    "they change sign in each step, and grow at any dt, as when leapfrog is used for damping or diffusion. "
    "Take "
    "those terms at the oldest level, or use 'integrate'";

// Spreads cells evenly, from the middle on, and puts each in new planes, so that thin layers are seen.
Index3 sampled_cell(const Index3& shape, Index number) {
  constexpr Real3 kStrides{0.8191725134, 0.6710436067, 0.5497004779};  // 1/g, 1/g^2, 1/g^3, where g^4 = g + 1
  Index3 cell{};
  for (const int axis : {kZ, kY, kX}) {
    const double share = std::fmod(0.5 + static_cast<double>(number) * kStrides[axis], 1);
    cell[axis] = static_cast<Index>(share * static_cast<double>(shape[axis]));
  }
  return cell;
}

// A wave would take a wall's terms for a sink in every cell, and so ask for too small a dt.
Index3 clear_of_wall_terms(Index3 cell, const std::array<std::array<Index, 2>, 3>& depths,
                           const Index3& shape) {
  for (const int axis : {kZ, kY, kX}) {
    const auto [low, high] = depths[axis];
    if (low + high < shape[axis]) cell[axis] = std::clamp(cell[axis], low, shape[axis] - 1 - high);
  }
  return cell;
}

// The one with the largest coefficients. A product over the rows does not depend on the fields' units.
Index3 likeliest_cell(TangentStep& step) {
  const Index3& shape = step.problem().grid.shape;
  std::vector<const Term*> terms;
  for (const TermPtr& term : terms_in(step.problem().step)) terms.push_back(term.get());
  const auto depths = depths_of_wall_terms(parts_of(terms), shape);
  Index3 likeliest = sampled_cell(shape, 0);
  double largest = -HUGE_VAL;
  for (Index number = 0, work = 0; number < kMostSampledCells && work < kMostSamplingWork; ++number) {
    const Index3 cell = clear_of_wall_terms(sampled_cell(shape, number), depths, shape);
    double size = 0;
    for (const std::vector<JacobianRow>& stage : step.at(cell)) {
      for (const JacobianRow& row : stage) {
        double sum = 1;
        for (const Coupling& each : row.couplings.value_or(Couplings())) sum += std::abs(each.weight);
        size += std::log(sum);
      }
    }
    if (size > largest) std::tie(largest, likeliest) = std::pair(size, cell);
    if (!step.varies_in_space()) break;
    work += step.last_work();
  }
  return likeliest;
}

double steps_of_run(TimeSpan span, double dt) {
  span.dt = dt;
  span.varies = false;
  return static_cast<double>(span.last_step({.dt = dt}).value());
}

// Whether the value stands out from its neighbours by a good part of the field's range, as a short wave does.
bool is_jagged(const Grid& grid, const RunState& run, const Widening& seen) {
  for (const int axis : {kZ, kY, kX}) {
    if (grid.shape[axis] == 1) continue;
    double bend = 0;
    for (const Index side : {-1, 1}) {
      Index3 beside = run.near;
      beside[axis] += side;
      if (!grid.box().contains(beside)) beside[axis] -= 2 * side;
      bend += run.fields(seen.component, beside) - run.fields(seen.component, run.near);
    }
    if (std::abs(bend) > seen.width / 4) return true;
  }
  return false;
}

// Whether the values go up and down from cell to cell, by enough to matter. That is what a step that bounds
// its fields leaves of a wave that grew.
bool zigzags(const Grid& grid, const RunState& run, const Widening& seen) {
  constexpr Index kReach = 8;
  constexpr int kTurns = 5;
  constexpr double kLeastSwing = 0.01;
  for (const int axis : {kZ, kY, kX}) {
    int turns = 0;
    double last_swing = 0;
    Index3 cell = run.near;
    cell[axis] = std::max<Index>(run.near[axis] - kReach, 0);
    while (cell[axis] < std::min(run.near[axis] + kReach, grid.shape[axis] - 1)) {
      const double before = run.fields(seen.component, cell);
      ++cell[axis];
      const double change = (run.fields(seen.component, cell) - before) / seen.width;
      const double swing = std::abs(change) > kLeastSwing ? change : 0;
      if (swing * std::exchange(last_swing, swing) < 0) ++turns;
    }
    if (turns >= kTurns) return true;
  }
  return false;
}

std::string cell_text(const Index3& cell) {
  return fmt::format("cell z={}, y={}, x={}", cell[kZ], cell[kY], cell[kX]);
}

std::string growth_text(const Problem& problem, const Question& question, const Growth& growth) {
  return fmt::format(
      "the step is unstable at dt = {:g}: some waves in {} grow by a factor of {:.6g} in each step",
      question.dt, in_quotes(problem.fields[growth.field].name), growth.factor);
}

std::string cure_text(const Problem& problem, const std::string& advice) {
  return fmt::format("{}{}. If the growth is meant, set time.check_stability: false", advice,
                     problem.stability.value().has_euler_dt ? "; or else 'euler_dt' is too large" : "");
}

// What the field looks like. Its range may widen for good reasons, above all from rest.
struct Signs {
  Signs(const Grid& grid, const RunState& run, const Widening& seen)
      : was_at_rest(seen.earlier_width == 0),
        has_widened(seen.width > kVisibleGrowth * seen.earlier_width),
        has_swollen(!was_at_rest && seen.width >= kMarkedGrowth * seen.earlier_width),
        has_grown(!was_at_rest && seen.width >= kTellingGrowth * seen.earlier_width),
        has_spike(has_widened && is_jagged(grid, run, seen)),
        has_zigzag(zigzags(grid, run, seen)) {}

  bool show_a_wave() const { return has_swollen || has_spike || has_zigzag; }
  bool leave_little_doubt() const { return has_spike && (has_grown || has_zigzag); }

  bool was_at_rest;
  bool has_widened;
  bool has_swollen;
  bool has_grown;
  bool has_spike;
  bool has_zigzag;
};

struct Finding {
  std::string cause;
  std::string advice;
};

// A cell may be unstable by itself, so those round it must bear the test out.
std::optional<Finding> test_values(const Problem& problem, const RunState& run, const Widening& seen,
                                   const Signs& signs) {
  GrowthTest test(problem, &run);
  // Where the range has grown tenfold, the present rate need explain only most of that.
  const double tolerated = std::log(signs.has_grown ? 0.7 * kTellingGrowth : kTellingGrowth);
  Question question{
      test.dt(), run.near, static_cast<double>(seen.steps), tolerated, seen.component.field, signs.has_grown};
  const std::optional<Growth> growth = test.worst_wave(question);
  if (!growth) return std::nullopt;
  const bool is_violent = growth->rate > kViolentRate;
  if (!signs.show_a_wave() && !(is_violent && test.grows_when_uniform(question))) return std::nullopt;
  if (!(signs.has_widened && (is_violent || !signs.was_at_rest) && test.holds_round(question, *growth)) &&
      !test.holds_on_patch(question, *growth, kMostPatchSteps))
    return std::nullopt;

  const std::string cause =
      fmt::format("{}, round {}", growth_text(problem, question, *growth), cell_text(run.near));
  if (growth->is_parasitic) return Finding{cause, kParasiticAdvice};
  question.tolerated = std::log(kTellingGrowth);
  const std::optional<double> passing = test.largest_dt(question, [&](double dt) {
    return std::max(static_cast<double>(seen.steps), steps_of_run(problem.time, dt));
  });
  return Finding{
      cause, passing
                 ? fmt::format("with the present values, the largest dt that passes there is {}", *passing)
                 : "take a smaller dt"};
}

// The cause of a wave may not show in its furthest cell. So these have the fields made level round that cell,
// since a large wave distorts the coefficients; the next cell, which has the other sign; and earlier times.
std::vector<RunState> other_views(const Problem& problem, const RunState& run, const Widening& seen) {
  constexpr Index kStepsBetweenViews = 20, kEarlierViews = 4;
  std::vector<RunState> views{run};
  views.back().fields = [&](const Component& read, const Index3& cell) {
    return run.fields(read, problem.fields[read.field].written ? run.near : cell);
  };
  for (const int axis : {kZ, kY, kX}) {
    if (problem.grid.shape[axis] > 1) views.emplace_back(run).near[axis] += run.near[axis] > 0 ? -1 : 1;
  }
  const auto reads_time = [](const TermPtr& term) { return term->contains<term::Time, term::StepNumber>(); };
  if (std::ranges::none_of(terms_in(problem.step), reads_time)) return views;
  for (Index back = kStepsBetweenViews; back <= std::min(seen.steps, kEarlierViews * kStepsBetweenViews);
       back += kStepsBetweenViews) {
    Instant& then = views.emplace_back(run).now;
    then.step -= back;
    then.time -= static_cast<double>(back) * then.dt;
  }
  return views;
}

void refuse_certain_growth(const Problem& problem, const Monitors& monitors, bool is_lumped) {
  const auto steps_at = [&](double dt) {
    const double steps = steps_of_run(problem.time, dt);
    return monitors.stop_when ? std::min(steps, static_cast<double>(monitors.every.steps)) : steps;
  };
  GrowthTest test(problem, nullptr);
  Question question{test.dt(), likeliest_cell(test.step()), steps_at(test.dt()), std::log(kTellingGrowth)};
  question.only_uniform = is_lumped;
  const std::optional<Growth> growth = question.steps > 0 ? test.worst_wave(question) : std::nullopt;
  if (!growth) return;
  const bool varies = test.step().varies_in_space();
  if (varies && is_lumped) return;
  if (varies &&
      !test.holds_on_patch(question, *growth, std::min(static_cast<Index>(question.steps), kMostPatchSteps)))
    return;

  std::string advice = "take a smaller dt";
  if (growth->is_parasitic) {
    advice = kParasiticAdvice;
  } else if (const std::optional<double> passing = test.largest_dt(question, steps_at)) {
    advice = fmt::format("the largest dt that passes{} is {}", varies ? " there" : "", *passing);
    question.tolerated = 0;
    question.takes_any_wave = true;
    const std::optional<double> stable = test.largest_dt(question, steps_at);
    if (stable && *stable<*passing&& * stable> * passing / 2)
      advice += fmt::format(", and up to {} no wave grows", *stable);
  }
  throw ConfigError(
      problem.time.dt_where,
      growth_text(problem, question, *growth) + (varies ? ", round " + cell_text(question.cell) : ""),
      cure_text(problem, advice));
}

}  // namespace

void require_stable_dt(const Problem& problem, const Monitors& monitors) {
  if (!problem.stability || problem.time.varies) return;
  refuse_certain_growth(problem, monitors, false);
  if (const std::optional<Problem> lumped = lumped_problem(problem, problem.time.dt))
    refuse_certain_growth(*lumped, monitors, true);
}

std::optional<Error> judge_growth(const Problem& problem, const RunState& run, const Widening& seen) {
  const Signs signs(problem.grid, run, seen);
  if (!signs.show_a_wave() && !signs.was_at_rest) return std::nullopt;
  std::optional<Finding> found = test_values(problem, run, seen, signs);
  if (signs.leave_little_doubt()) {
    for (const RunState& view : other_views(problem, run, seen)) {
      if (!found) found = test_values(problem, view, seen, signs);
    }
  }
  if (!found) return std::nullopt;
  const std::string sign = signs.has_widened ? fmt::format("its range has grown from {:.3g} to {:.3g}",
                                                           seen.earlier_width, seen.width)
                                             : "its values zigzag there";
  return Error(ErrorKind::diverged, problem.time.dt_where,
               fmt::format("diverged: {}. At step {}, {}", found->cause, run.now.step, sign),
               cure_text(problem, found->advice));
}

}  // namespace fp64sim::stability
