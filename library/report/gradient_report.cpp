#include "library/report/gradient_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/loop/gradient/way_back.hpp"
#include "engine/schedule/dry_run.hpp"
#include "engine/transform/integrate/retake.hpp"
#include "io/state/checksum.hpp"
#include "library/agreement.hpp"
#include "library/configure.hpp"
#include "library/gradient/field_gradient.hpp"
#include "library/hardware/rank_choice.hpp"
#include "library/run/memory_run.hpp"
#include "library/run/starting.hpp"
#include "library/team.hpp"

namespace fp64sim {
namespace {

// Rounding and the tolerance of a solve ask for long steps, curvature and kinks for short ones.
constexpr std::array kTrialSteps{1e-4, 1e-5, 1e-3, 1e-6, 1e-2, 1e-7, 1e-8};
constexpr double kGoodAgreement = 1e-7, kPoorAgreement = 1e-4;
constexpr double kRoundingsOfObjective = 100 * std::numeric_limits<double>::epsilon();

// An input's values on this rank, as [z][y][x][channel] for a field.
struct Samples {
  std::vector<double> values;
  std::vector<Index> places;  // in the gradient
  std::vector<bool> counts;   // false for a copy of one that does
};

// Between 0.5 and 1 in size, with either sign.
double seeded(Index place) {
  const double one = 1;
  const std::uint64_t bits = checksum({&one, 1}, place);
  return ((bits & 1) != 0 ? -1 : 1) * (0.5 + std::ldexp(static_cast<double>(bits >> 11), -54));
}

// Each entry is scaled by the values' spread, so that an offset does not count. If they have one sign, it is
// also within its own value, so that a small coefficient beside a large one keeps its sign, and a mask its
// zeros.
std::vector<double> direction_for(const Samples& input, std::span<const double> gradient, double objective) {
  std::array<Total, 3> totals;
  for (std::size_t i = 0; i < input.values.size(); ++i) {
    if (!std::isfinite(input.values[i])) continue;
    totals[0].add_to_min(input.values[i]);
    totals[1].add_to_max(input.values[i]);
    if (input.counts[i]) totals[2].add_to_sum(gradient[input.places[i]] * gradient[input.places[i]]);
  }
  world::all_reduce(totals);
  const double lowest = totals[0].min(), highest = totals[1].max(), norm = std::sqrt(totals[2].sum());
  const bool is_zero = lowest == 0 && highest == 0;
  double spread = highest > lowest ? highest - lowest : std::abs(highest);
  if (is_zero) spread = norm > 0 && objective != 0 ? std::abs(objective) / norm : 1;
  std::vector<double> direction;
  for (std::size_t i = 0; i < input.values.size(); ++i) {
    const bool keeps_sign = !is_zero && (lowest >= 0 || highest <= 0);
    const double scale = keeps_sign ? std::min(spread, std::abs(input.values[i])) : spread;
    direction.push_back(std::isfinite(input.values[i]) ? seeded(input.places[i]) * scale : 0);
  }
  return direction;
}

class GradientCheck {
 public:
  explicit GradientCheck(Config config) {
    MemoryRun run([](const Progress&) {});
    integrate::follow_retakes(config.problem);
    run.start(std::move(config));
    run.run_for_gradient();
    found_ = run.go_back({});
    config_ = run.config();
    last_step_ = run.step();
  }

  GradientReport report() {
    GradientReport report{found_.value, {}};
    objective_with({}, {}, [&](Executor& executor, const Start& start) {
      if (start.level == 0 && is_input(start.field)) starts_[start.field] = block_of(executor, start);
      block_ = executor.block();
    });
    for (const GradientInput& input : config_.gradient.inputs) report.inputs.push_back(compare(input));
    return report;
  }

 private:
  using AfterStart = std::function<void(Executor&, const Start&)>;

  bool is_input(int field) const {
    return std::ranges::count(config_.problem.gradient.value().inputs.fields, field) > 0;
  }

  std::vector<double> block_of(Executor& executor, const Start& start) const {
    std::vector<double> values(executor.block().cells() * config_.problem.fields[start.field].channels);
    executor.read(start.field, start.level, executor.block(), values);
    return values;
  }

  // The first of these runs makes the choices for the others.
  double objective_with(const std::vector<std::string>& set,
                        std::map<std::string, std::vector<double>> replaced, const AfterStart& after_start) {
    Config config;
    world::agree([&] {
      config = changed_config(config_, set,
                              {.files = {},
                               .inits = {},
                               .gradient = GradientRequest{.inputs = std::vector<std::string>(),
                                                           .replaced = std::move(replaced)}});
    });
    config.run = config_.run;
    integrate::follow_retakes(config.problem);
    Instance instance(config);
    Executor& executor = instance.allocate();
    choices_.begin_run();
    executor.grid().runner.value().choices = &choices_;
    if (after_start) executor.grid().after_start = [&](const Start& start) { after_start(executor, start); };
    initialize(config, executor);
    const Clock clock{config.problem.time.dt};
    executor.set_time(clock, clock.at(0));
    executor.sample_probes();
    while (executor.step() < last_step_) {
      if (poll().signal != 0) throw AgreedError(ErrorKind::interrupted, "stopped by a signal");
      executor.advance(
          std::min({last_step_ - executor.step(), std::max<Index>(executor.steps_until_probes_are_full(), 1),
                    kFiniteCheckEvery}));
      executor.take_probe_rows();
    }
    executor.sample_closing_probes();
    return evaluate_objective(executor, nullptr);
  }

  Samples samples_of(const GradientInput& input) {
    Samples samples;
    if (input.kind != GradientInput::Kind::field) {
      for (Index place = 0; place < std::ssize(input.values); ++place) samples.places.push_back(place);
      return {input.values, samples.places, std::vector(input.values.size(), world::is_root())};
    }
    const FieldGradient order(config_.problem, input.number, true);
    samples.values = starts_[input.number];
    const int channels = config_.problem.fields[input.number].channels;
    for (Index i = 0; i < std::ssize(samples.values); ++i) {
      const auto channel = static_cast<int>(i % channels);
      samples.places.push_back(order.place_of(block_.lo + cell_at(i / channels, block_.extent()), channel));
      samples.counts.push_back(channel < order.channels());
    }
    return samples;
  }

  // A field is moved where `fields=` would set it: in each level that has no history, and before other fields
  // read it.
  double objective_at(const GradientInput& input, const std::vector<double>& direction, double step) {
    const auto moved = [&](std::vector<double> values) {
      for (std::size_t i = 0; i < values.size(); ++i) values[i] += step * direction[i];
      return values;
    };
    using Kind = GradientInput::Kind;
    if (input.kind == Kind::field) {
      return objective_with({}, {}, [&](Executor& executor, const Start& start) {
        if (start.field == input.number &&
            (start.level == 0 || start.level > std::ssize(config_.problem.fields[start.field].history)))
          executor.write(start.field, start.level, executor.block(), moved(block_of(executor, start)));
      });
    }
    const std::vector<double> values = moved(input.values);
    if (input.kind == Kind::kernel || input.kind == Kind::source)
      return objective_with({}, {{input.key(), values}}, {});
    const std::string text = input.shape.empty() ? fmt::format("{}", values.front())
                                                 : fmt::format("[{}]", fmt::join(values, ", "));
    return objective_with(
        {fmt::format("{}.{}={}", input.kind == Kind::param ? "params" : "scalars", input.name, text)}, {},
        {});
  }

  GradientReport::Input compare(const GradientInput& input) {
    const Samples samples = samples_of(input);
    const std::span<const double> gradient = found_.gradients.at(input.key()).values();
    const std::vector<double> direction = direction_for(samples, gradient, found_.value);
    GradientReport::Input best{input.key()};
    for (const double step : kTrialSteps) {
      std::array<Total, 1> change;  // over the values as they are rounded
      for (std::size_t i = 0; i < direction.size(); ++i) {
        const double value = samples.values[i], shift = step * direction[i];
        if (samples.counts[i] && shift != 0)
          change[0].add_to_sum(gradient[samples.places[i]] * ((value + shift) - (value - shift)));
      }
      world::all_reduce(change);
      double difference = NAN;
      try {
        difference = objective_at(input, direction, step) - objective_at(input, direction, -step);
      } catch (const AgreedError& error) {
        if (error.kind() != ErrorKind::diverged && error.kind() != ErrorKind::config) throw;
      }
      if (!std::isfinite(difference)) continue;
      const double expected = change[0].sum();
      const double larger = std::max(std::abs(expected), std::abs(difference));
      // No difference can show a slope that even the longest step leaves within the objective's rounding.
      const bool is_flat =
          step == std::ranges::max(kTrialSteps) && larger <= kRoundingsOfObjective * std::abs(found_.value);
      const double error = is_flat ? 0 : (larger > 0 ? std::abs(expected - difference) / larger : 1);
      if (best.step == 0 || error < best.error)
        best = {input.key(), expected / (2 * step),  difference / (2 * step), step,
                error,       error <= kPoorAgreement};
      if (error <= kGoodAgreement) break;
    }
    return best;
  }

  Config config_;
  Simulation::ValueAndGradients found_;
  Index last_step_ = 0;
  Choices choices_;
  Box block_;
  std::map<int, std::vector<double>> starts_;  // of the fields among the inputs, in the block
};

}  // namespace

GradientReport check_gradient(const RunRequest& request) {
  Config config = configure(request);
  if (!config.problem.gradient) {
    throw AgreedError(ConfigError("--gradient needs a config with a section 'gradient'",
                                  "add one, as in gradient: {of: sum(u^2), for: [u]}"));
  }
  config.run.leaves_gpu_if_small = may_leave_gpu_alone(config.run, Caller::command);
  GradientReport report;
  Team(choose_team_size(config, Caller::command)).run([&](int member) {
    GradientReport own = GradientCheck(config_for_each_rank(config)).report();
    if (member == 0) report = std::move(own);
  });
  return report;
}

}  // namespace fp64sim
