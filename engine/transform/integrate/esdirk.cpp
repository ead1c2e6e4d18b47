#include "engine/transform/integrate/esdirk.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "engine/transform/integrate/newton_step.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim::integrate {
namespace {

using namespace writing;

constexpr int kStages = 6;  // the first is explicit
constexpr double kGamma = 0.25;
using StageWeights = std::array<double, kStages>;
constexpr StageWeights kStageTimes{0, 0.5, 83.0 / 250, 31.0 / 50, 17.0 / 20, 1};
constexpr std::array<StageWeights, kStages> kTableau{{
    {},
    {0.25, kGamma},
    {8611.0 / 62500, -1743.0 / 31250, kGamma},
    {5012029.0 / 34652500, -654441.0 / 2922500, 174375.0 / 388108, kGamma},
    {15267082809.0 / 155376265600, -71443401.0 / 120774400, 730878875.0 / 902184768, 2285395.0 / 8070912,
     kGamma},
    {82889.0 / 524892, 0, 15625.0 / 83664, 69875.0 / 102672, -2260.0 / 8211, kGamma},
}};
constexpr StageWeights kEmbedded{4586570599.0 / 29645900160, 0,
                                 178811875.0 / 945068544,    814220225.0 / 1159782912,
                                 -3700637.0 / 11593932,      61727.0 / 225920};

constexpr int kMostNewtonSteps = 10;
constexpr int kLeastStepsInRetake = 4;  // if the Jacobian is not exact
constexpr double kNewtonShare = 0.01;   // of a substep's error, that a stage may miss its solution by

// Of the slopes, for a first guess at a stage: the polynomial through the start and the last two stages.
std::vector<double> guess_weights(int stage) {
  std::vector<double> weights(stage);
  const int first = std::max(stage - 2, 1);
  for (int known = first; known < stage; ++known) {
    double share = kStageTimes[stage] / kStageTimes[known];
    for (int other = first; other < stage; ++other) {
      if (other != known)
        share *= (kStageTimes[stage] - kStageTimes[other]) / (kStageTimes[known] - kStageTimes[other]);
    }
    for (int slope = 0; slope < stage; ++slope) weights[slope] += share * kTableau[known][slope];
  }
  return weights;
}

class Esdirk {
 public:
  explicit Esdirk(const Substep& substep) : substep_(substep), problem_(substep.problem) {
    for (std::size_t i = 0; i < substep.unknowns.size(); ++i) {
      const Unknown& u = substep.unknowns[i];
      changes_.push_back(u.companion(problem_, "change"));
      knowns_.push_back(u.companion(problem_, "known change"));
      steps_.push_back(u.companion(problem_, "last step"));
      if (!jacobian_.is_exact) residuals_.push_back(u.companion(problem_, "last residual"));
      slopes_.push_back({substep.slopes[i]});
    }
    for (int component = 0; component < std::ssize(jacobian_.rows); ++component) {
      dampings_.push_back(damping_of(component));
      noises_.push_back(scalar());
      if (!jacobian_.is_exact) whole_noises_.push_back(scalar());
    }
  }

  // The stages share one copy of Newton's method.
  EmbeddedPair expand() {
    EmbeddedPair pair{.error_power = 4, .dampings = dampings_};
    Update& start = add_update(pair.stages);
    set(start, stage_, 0);
    set(start, rate_, 1);
    set(start, size_at_rate_, 1);
    if (may_be_hasty()) set(start, pair.was_hasty = was_hasty_ = scalar(), 0);

    Stages body;
    Update& next = add_update(body);
    set(next, stage_, stage_ + 1);
    for (const auto& scalars : {{iterations_, size_}, noises_, whole_noises_}) {
      for (const Expression& each : scalars) set(next, each, 0);
    }
    for (int stage = 1; stage < kStages; ++stage)
      body.emplace_back(
          Conditional{applied(Op::equal, {stage_, Expression(stage)}).term, {begin_stage(stage)}});
    body.emplace_back(Loop{.body = iteration(), .count = kMostNewtonSteps, .until = has_converged_.term});
    pair.stages.emplace_back(Loop{.body = std::move(body), .count = kStages - 1});
    append(pair.stages, substep_.integration.after);

    std::vector<double> weights(kStages);
    for (int i = 0; i < kStages; ++i) weights[i] = kTableau.back()[i] - kEmbedded[i];
    for (std::size_t i = 0; i < slopes_.size(); ++i) {
      slopes_[i].push_back(last_slope(i));
      pair.errors.push_back(substep_.size * combination(weights, slopes_[i]));
      pair.last_slopes.push_back(last_slope(i));
    }
    return pair;
  }

 private:
  Expression scalar() { return held_scalar(problem_); }

  // At rest, one step of Newton's method solves a stage whatever the Jacobian lacks. Its derivative needs
  // more.
  bool may_be_hasty() const { return problem_.gradient && !jacobian_.is_exact; }

  // A stiff cell forgets its noise, but a sum over the cells may not, so an eighth of the stiffness counts.
  // In a level field all cells round alike, and diffusion damps none of that.
  Expression damping_of(int number) const {
    Expression centre = 0, sum = 0;
    bool diffuses = false;
    for (const auto& [column, slope] : jacobian_.rows[number]) {
      if (column.first != number) continue;
      sum = sum + slope;
      if (column.second == Index3{}) centre = slope;
      diffuses |= column.second != Index3{};
    }
    Expression stiffness = size_of(centre);
    if (diffuses) {
      const Component& component = substep_.components[number];
      const Expression u = substep_.part_of(substep_.unknowns, component);
      const Expression is_level = greatest(u) - least(u) <= 1e-11 * component.largest;
      stiffness = where(is_level, larger(size_of(sum), 1e-5 * stiffness), stiffness);
    }
    return 1 + substep_.size / 8 * stiffness;
  }

  // From the stage's equation. An evaluation would multiply what Newton's method left by the stiffness.
  Expression last_slope(std::size_t unknown) const {
    return (changes_[unknown] - knowns_[unknown]) * (1 / weight_);
  }

  // For the same reason, a step's first slope makes no guess.
  Stage begin_stage(int stage) {
    Update update{.time = substep_.time_at(kStageTimes[stage])};
    for (std::size_t i = 0; i < slopes_.size(); ++i) {
      const Unknown& u = substep_.unknowns[i];
      std::vector<Expression> slopes = slopes_[i];
      Expression guess = where(substep_.follows_smoothly, kStageTimes[1], 0) * slopes.front();
      if (stage > 1) {
        const Variable stored = u.companion(problem_, fmt::format("slope {}", stage));
        stored.set(update, last_slope(i));
        slopes_[i].push_back(stored);
        slopes.push_back(last_slope(i));
        guess = combination(guess_weights(stage), slopes);
      }
      const std::vector<double> weights(kTableau[stage].begin(), kTableau[stage].begin() + stage);
      knowns_[i].set(update, substep_.size * combination(weights, slopes));
      changes_[i].set(update, substep_.size * guess);
      u.set(update, substep_.starts[i] + substep_.size * guess);
    }
    return update;
  }

  // `after` changes the unknowns, but not the change that is being solved for. As in an explicit method, the
  // derivative is that of what `after` makes of the value.
  Stages iteration() {
    Stages stages = substep_.integration.after;
    append(stages, substep_.integration.before);
    stages.emplace_back(Conditional{applied(Op::equal, {iterations_, 2}).term, find_noise()});

    std::vector<Expression> whole, residuals;
    for (std::size_t i = 0; i < changes_.size(); ++i)
      whole.push_back(knowns_[i] - changes_[i] + weight_ * substep_.unknowns[i].derivative);
    if (!jacobian_.is_exact) {
      Update& store = add_update(stages);
      for (std::size_t i = 0; i < whole.size(); ++i)
        residuals_[i].set(store, std::exchange(whole[i], residuals_[i]));
    }
    residuals.reserve(substep_.components.size());
    for (const Component& component : substep_.components)
      residuals.push_back(substep_.part_of(whole, component));
    const std::vector<Expression> steps = newton_step(substep_, jacobian_, weight_, residuals, stages);

    Update& update = add_update(stages);
    auto first = steps.begin();
    for (std::size_t i = 0; i < changes_.size(); ++i) {
      const Unknown& u = substep_.unknowns[i];
      const Expression step = stacked({first, first + u.channels()});
      first += u.channels();
      steps_[i].set(update, step);
      changes_[i].set(update, changes_[i] + step);
      u.set(update, substep_.starts[i] + (changes_[i] + step));
    }
    measure(add_update(stages));
    judge(stages);
    return stages;
  }

  // Only a stage that two steps have not solved needs to know where rounding ends the steps.
  Stages find_noise() {
    Stages stages;
    const std::vector<Expression> damped = substep_.noise(dampings_, stages);
    const std::vector<Expression> whole =
        jacobian_.is_exact ? damped : substep_.noise(std::vector<Expression>(dampings_.size(), 1), stages);
    Update& found = add_update(stages);
    for (std::size_t i = 0; i < noises_.size(); ++i) set(found, noises_[i], damped[i]);
    for (std::size_t i = 0; i < whole_noises_.size(); ++i) set(found, whole_noises_[i], whole[i]);
    return stages;
  }

  // The step's size, in units of the tolerance. A Jacobian that leaves something out may be far too stiff,
  // and make small steps though the solution is far off. So then the residual must be small too.
  void measure(Update& stage) const {
    Expression worst = 0;
    for (std::size_t i = 0; i < substep_.components.size(); ++i) {
      const Component& component = substep_.components[i];
      const auto largest = [&](const std::vector<Variable>& values) {
        return substep_.largest_size(component, substep_.part_of(values, component));
      };
      const Expression change = largest(changes_);
      const Expression allowed = larger(substep_.tolerance * larger(component.scale, change), 1 / kHuge);
      const auto count = [&](const Expression& size, const Expression& noise) {
        const Expression floor = noise + kFewRoundings * (component.largest + change);
        worst = larger(worst, where(size <= floor, 0, size / allowed));
      };
      count(largest(steps_), noises_[i]);
      if (!jacobian_.is_exact) count(largest(residuals_), whole_noises_[i]);
    }
    set(stage, last_size_, size_);
    set(stage, size_, worst);
    set(stage, iterations_, iterations_ + 1);
  }

  // What is left is about the last step times the rate of convergence. A first step takes the rate of an
  // earlier stage, which grows with the step in Newton's method; but not in the last stage, which is the
  // result. The goal follows the error that substeps really have, which is far under the tolerance if dt cuts
  // them short.
  void judge(Stages& stages) const {
    const Expression is_first = iterations_ <= 1;
    const Expression measured = larger(ratio(size_, last_size_), kLinearTolerance);
    const Expression inherited = where(stage_ < kStages - 1, rate_ * larger(size_ / size_at_rate_, 1), 1);
    const Expression left =
        jacobian_.is_exact ? size_ * smaller(2 * where(is_first, inherited, measured), 1) : size_;
    const Expression least_error = 1e-3 * smaller(1e-6 / substep_.tolerance, 1);
    const Expression gives_up =
        either(kMostNewtonSteps <= iterations_, both(3 < iterations_, last_size_ <= size_));
    const Expression goal = kNewtonShare * where(gives_up, 1, larger(substep_.last_error, least_error));

    const auto require = [&](const Expression& holds, const char* cause) {
      stages.emplace_back(Requirement{holds.term, size_.term, cause, "", substep_.integration.where});
    };
    require(size_ < HUGE_VAL, "a derivative becomes NaN or infinite");
    require(either(left <= goal, opposite(gives_up)), "Newton's method does not converge");
    Update& verdict = add_update(stages);
    Expression has_converged = left <= goal;
    if (may_be_hasty()) {
      set(verdict, was_hasty_, either(was_hasty_, both(has_converged, is_first)));
      has_converged = both(has_converged, kLeastStepsInRetake * substep_.is_retaken <= iterations_);
    }
    set(verdict, has_converged_, has_converged);
    const Expression is_second = applied(Op::equal, {iterations_, 2});
    set(verdict, rate_, where(is_second, measured, rate_));
    set(verdict, size_at_rate_, where(is_second, larger(last_size_, 1 / kHuge), size_at_rate_));
  }

  const Substep& substep_;
  Problem& problem_;
  Jacobian jacobian_ = jacobian_of(substep_);
  Expression weight_ = kGamma * substep_.size;

  // By unknown.
  std::vector<Variable> changes_, knowns_, steps_;
  std::vector<Variable> residuals_;  // only if the Jacobian is not exact, as `whole_noises_`
  std::vector<std::vector<Expression>> slopes_;
  // By component.
  std::vector<Expression> dampings_, noises_, whole_noises_;

  Expression stage_ = scalar(), iterations_ = scalar(), has_converged_ = scalar();
  Expression size_ = scalar(), last_size_ = scalar(), rate_ = scalar(), size_at_rate_ = scalar();
  Expression was_hasty_ = 0;
};

}  // namespace

EmbeddedPair esdirk(const Substep& substep) { return Esdirk(substep).expand(); }

}  // namespace fp64sim::integrate
