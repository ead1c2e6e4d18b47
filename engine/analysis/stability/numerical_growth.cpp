#include "engine/analysis/stability/numerical_growth.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numbers>
#include <string>

#include "engine/analysis/stability/patch_growth.hpp"

namespace fp64sim::stability {
namespace {

using std::numbers::pi;

constexpr double kRateOfRounding = 1e-6;    // well above the error of a double root
constexpr double kRateOfDoubleRoot = 1e-7;  // that rounding may give one
constexpr double kResolvedRate = 1e-5;      // of a step that hardly changes the wave
constexpr double kShrink = 16;
constexpr int kMostShrinks = 14;
// A scheme may get the equation's own growth wrong, as an implicit one does, without being unstable.
constexpr double kPhysicalAllowance = 2;
// No step follows an equation that grows by e^30 within it. A run gets there by blowing up.
constexpr double kMostPhysicalRate = 30;

constexpr Index kMostWaves = 512;
constexpr Index kMostWorkForAllWaves = 1'000'000;

double to_four_digits(double value, Index added) {
  const int exponent = static_cast<int>(std::floor(std::log10(value))) - 3;
  const std::string text =
      fmt::format("{}e{}", static_cast<Index>(value / std::pow(10, exponent)) + added, exponent);
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

}  // namespace

GrowthTest::GrowthTest(const Problem& problem, const RunState* run)
    : problem_(problem), run_(run), dt_(run != nullptr ? run->now.dt : problem.time.dt) {}

TangentStep* GrowthTest::step_at(double dt) {
  const auto [entry, is_new] = steps_.try_emplace(dt);
  if (!is_new) return entry->second.get();
  std::shared_ptr<const Problem> problem = problem_.stability.value().problem_at(dt);
  if (!problem || problem->grid.shape != problem_.grid.shape) return nullptr;
  TangentStep* actual = dt == dt_ ? nullptr : &step();
  auto made = std::make_unique<TangentStep>(std::move(problem), dt, run_, actual);
  if (actual == nullptr || made->carried() == actual->carried()) entry->second = std::move(made);
  return entry->second.get();
}

Amplification* GrowthTest::amplification_at(double dt, const Index3& cell) {
  TangentStep* step = step_at(dt);
  return step != nullptr ? &amplifications_.try_emplace({dt, cell}, *step, cell).first->second : nullptr;
}

// Infinite if the growth does not depend on dt, or that cannot be told. A filter damps a wave in each step,
// however short. What the equation adds to that is the slope of the rate.
GrowthTest::Limit GrowthTest::physical_rate(const Question& question, const Wave& wave, int variable,
                                            double rate) {
  double dt =
      std::pow(4, std::floor(std::log2(question.dt) / 2) - 1);  // so that questions share their trials
  double last_dt = question.dt, last = rate, lead = 0;
  for (int shrinks = 0; shrinks < kMostShrinks; ++shrinks) {
    Amplification* trial = amplification_at(dt, question.cell);
    const Amplification::Block* block = trial != nullptr ? trial->block_of(variable) : nullptr;
    if (block == nullptr) break;
    trial->set_wave(wave);
    const double found = trial->rate(*block);
    if (shrinks > 0 && std::abs(last - found) <= kResolvedRate) {
      if (found > kResolvedRate) break;
      const double slope = (last - found) / (last_dt - dt);
      const double of_equation = std::max(slope, 0.0) * question.dt;
      const bool is_parasitic = of_equation > rate / 4 && last > kRateOfDoubleRoot && lead > last / 2;
      if (is_parasitic) return {of_equation * std::max(1 - lead / last, 0.0), true};
      return {of_equation + std::max(found - slope * dt, 0.0)};
    }
    lead = found > 0 && found < 2 * kResolvedRate ? trial->lead_of_alternating(*block) : 0;
    if (found == rate && std::isfinite(std::exp(rate + 1))) break;
    // Far past the limit, the factor goes as a power of dt, which tells how far there is to go.
    const double power = (last - found) / std::log(last_dt / dt);
    const double leaps = power > 0.5 ? std::floor(found / power / std::log(kShrink)) : 1;
    last = found;
    last_dt = std::exchange(dt, dt / std::pow(kShrink, std::max(leaps, 1.0)));
    if (!std::isnormal(dt)) break;
  }
  return {last < 0 ? 0 : HUGE_VAL};
}

bool GrowthTest::is_periodic(int axis) const {
  return std::ranges::none_of(problem_.fields, [&](const Field& field) {
    const Rule rule = field.faces[axis][0].rule;
    return field.written && !field.hidden && rule != Rule::periodic && rule != Rule::none;
  });
}

// Between walls, the longest and the shortest wave fit only under some rules.
double GrowthTest::nearest_wave(const Question& question, int axis, double wavenumber) const {
  const auto length = static_cast<double>(problem_.grid.shape[axis]);
  if (is_periodic(axis)) return std::round(wavenumber * length / (2 * pi)) * (2 * pi) / length;
  if (question.takes_any_wave) return wavenumber;
  const double halves = std::clamp(std::round(std::abs(wavenumber) * length / pi), 1.0, length - 1);
  return std::copysign(halves * pi / length, wavenumber);
}

// A wave that is carried along may leave the grid before it has grown. Its speed is the slope of the phase.
double GrowthTest::steps_to_wall(Amplification& amplification, const Amplification::Block& block,
                                 const Wave& wave) const {
  constexpr double kNudge = 1e-4;
  double steps = HUGE_VAL;
  const Complex trace = amplification.trace(block);
  for (const int axis : {kZ, kY, kX}) {
    if (!amplification.has_shifts(axis) || is_periodic(axis)) continue;
    Wave nudged = wave;
    nudged[axis] += kNudge;
    amplification.set_wave(nudged);
    const double speed = std::abs(std::arg(amplification.trace(block) / trace)) / kNudge;
    if (speed > 0) steps = std::min(steps, static_cast<double>(problem_.grid.shape[axis]) / 2 / speed);
  }
  return steps;
}

Growth GrowthTest::growth_of(const Question& question, const Wave& wave) {
  Growth worst{.total = -HUGE_VAL, .wave = wave};
  Amplification* amplification = amplification_at(question.dt, question.cell);
  if (amplification == nullptr) return worst;
  const auto field_of = [&](int variable) { return step().variables()[variable].field; };
  for (const Amplification::Block& block : amplification->blocks()) {
    if (question.field && std::ranges::count(block, *question.field, field_of) == 0) continue;
    amplification->set_wave(wave);
    const double whole = amplification->rate(block);
    double rate = whole, steps = question.steps;
    Limit limit{0};
    if (rate > kRateOfRounding && rate * steps > question.tolerated) {
      limit = physical_rate(question, wave, block[0], whole);
      const bool is_past_following =
          run_ != nullptr && limit.rate > kMostPhysicalRate && limit.rate < HUGE_VAL;
      if (!is_past_following) rate -= kPhysicalAllowance * limit.rate;
      if (run_ == nullptr) steps = std::min(steps, steps_to_wall(*amplification, block, wave));
    }
    if (rate > 0 && rate <= kRateOfRounding) rate = 0;
    if (rate * steps > worst.total)
      worst = {rate,
               rate * steps,
               std::exp(whole),
               wave,
               block[0],
               question.field.value_or(field_of(block[0])),
               limit.is_parasitic};
  }
  return worst;
}

// A lattice of waves, and then a climb from the worst of them.
std::optional<Growth> GrowthTest::worst_wave(const Question& question) {
  const Amplification* amplification = amplification_at(question.dt, question.cell);
  if (amplification == nullptr || amplification->blocks().empty()) return std::nullopt;
  std::vector<int> axes;
  for (const int axis : {kZ, kY, kX}) {
    if (amplification->has_shifts(axis) && !question.only_uniform) axes.push_back(axis);
  }
  const auto waves_in = [&](Index each) { return static_cast<Index>(std::pow(each, axes.size())); };
  const Index affordable = kMostWorkForAllWaves / amplification->work_for_a_wave();
  Index each = 32;
  while (each > 2 && waves_in(each) > std::min(kMostWaves, 2 * affordable)) each /= 2;

  Growth worst{.total = -HUGE_VAL};
  const auto try_wave = [&](Wave wave) {
    for (const int axis : axes) wave[axis] = nearest_wave(question, axis, std::remainder(wave[axis], 2 * pi));
    const Growth found = growth_of(question, wave);
    if (found.total > worst.total + kRateOfRounding) worst = found;
  };
  const double gap = 2 * pi / static_cast<double>(each);
  for (Index number = 0; number < waves_in(each); ++number) {
    Wave wave{};
    Index rest = number;
    for (const int axis : axes)
      wave[axis] = gap * static_cast<double>(std::exchange(rest, rest / each) % each);
    if (number % each <= each / 2) try_wave(wave);  // -k grows as k does
  }
  const int halvings = static_cast<int>(std::clamp<Index>(affordable / 6, 1, 10));
  for (int halving = 1; halving <= halvings; ++halving) {
    const double stride = std::ldexp(gap, -halving);
    for (const int axis : axes) {
      if (2 * stride * static_cast<double>(problem_.grid.shape[axis]) < pi) continue;
      const Wave from = worst.wave;
      for (const double move : {stride, -stride}) {
        Wave wave = from;
        wave[axis] += move;
        try_wave(wave);
      }
    }
  }
  return worst.total > question.tolerated ? std::optional(worst) : std::nullopt;
}

bool GrowthTest::holds_on_patch(const Question& question, const Growth& growth, Index steps) {
  const double physical = std::log(growth.factor) - growth.rate;
  return growth_on_patch(step(), question.cell, growth.wave, growth.field, steps) >
         std::numbers::ln10 + physical * static_cast<double>(steps) / 2;
}

bool GrowthTest::holds_round(const Question& question, const Growth& growth) {
  for (const int axis : {kZ, kY, kX}) {
    for (const Index distance : {-2, -1, 1, 2}) {
      Question beside = question;
      beside.cell[axis] += distance;
      if (problem_.grid.box().contains(beside.cell) &&
          growth_of(beside, growth.wave).total <= question.tolerated)
        return false;
    }
  }
  return true;
}

std::optional<double> GrowthTest::largest_dt(Question question,
                                             const std::function<double(double)>& steps_at) {
  const auto passes = [&](double dt) {
    question.dt = dt;
    question.steps = steps_at(dt);
    return !worst_wave(question);
  };
  double high = question.dt, low = high / kShrink;
  for (int shrinks = 0; !passes(low); ++shrinks) {
    if (shrinks == kMostShrinks) return std::nullopt;
    high = std::exchange(low, low / kShrink);
  }
  low = to_four_digits(low, 0);
  while (true) {
    double middle = to_four_digits(low * std::sqrt(high / low), 0);
    for (Index added = 1; middle <= low; ++added) middle = to_four_digits(low, added);
    if (middle >= high) break;
    (passes(middle) ? low : high) = middle;
  }
  return step_at(low) != nullptr ? std::optional(low) : std::nullopt;
}

}  // namespace fp64sim::stability
