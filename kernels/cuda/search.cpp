#include "kernels/cuda/search.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <map>

#include "engine/core/log.hpp"
#include "kernels/jit/cache.hpp"

namespace fp64sim::cuda {
namespace {

constexpr double kClocksWorthTiming = 1e5;  // about ten times the cost of a launch
constexpr double kShareWorthTiming = 0.2;
constexpr double kWorstEstimateError = 2;
constexpr std::size_t kMostFinalists = 4;

// A verdict for each finalist, as the cache keeps them.
constexpr char kChosen = '+', kNotChosen = '.', kWrongBits = '!';

struct Outcome {
  std::uint64_t fingerprint;
  std::vector<Total> totals;
  bool operator==(const Outcome&) const = default;
};

// Runs on random inputs, since a run's own may be all zeros, on which a wrong kernel can be right. The
// outputs get other numbers, so that a cell which the kernel leaves out shows too.
// Awkward values show a lost sign of zero or a flushed subnormal, but may turn most results into NaN, so
// there is a run on ordinary ones too.
std::vector<Outcome> run_on_random_data(CopyKernels& copy_kernels, const Trial& trial,
                                        Trial::Region Trial::Result::*side,
                                        const std::function<void()>& run) {
  std::vector<Trial::Region> results;
  for (const Trial::Result& result : trial.results) results.push_back(result.*side);
  std::vector<Outcome> outcomes;
  for (const auto values : {CopyKernels::Values::awkward, CopyKernels::Values::near_one}) {
    copy_kernels.scramble(results, side == &Trial::Result::fused ? 1 : 2);
    copy_kernels.scramble(trial.inputs, 3, values);
    run();
    outcomes.push_back({copy_kernels.fingerprint(results), trial.take_totals()});
  }
  return outcomes;
}

double best_seconds(Device& device, const std::function<void()>& run) {
  constexpr int kMostRuns = 5;
  constexpr double kEnoughSeconds = 0.02;
  double least = std::numeric_limits<double>::infinity();
  for (int runs = 0; runs == 0 || (runs < kMostRuns && runs * least < kEnoughSeconds); ++runs)
    least = std::min(least, device.seconds_for(run));
  return least;
}

}  // namespace

Search::Finalists Search::finalists(const Schedules& schedules, const Index3& extent, double share) const {
  std::vector<Schedule*> ranked;
  for (const auto& schedule : schedules) ranked.push_back(schedule.get());
  const auto clocks = [&](const Schedule* schedule) { return schedule->clocks(extent); };
  std::ranges::stable_sort(ranked, {}, clocks);
  if (tries_all_ && share >= kShareWorthTiming) return {ranked, true};

  const double least = clocks(ranked.front());
  std::erase_if(ranked,
                [&](const Schedule* schedule) { return clocks(schedule) > kWorstEstimateError * least; });
  std::map<int, int> seen;  // by family
  std::map<const Schedule*, int> places;
  for (const Schedule* schedule : ranked) places[schedule] = seen[schedule->family()]++;
  std::ranges::stable_sort(ranked, {}, [&](const Schedule* schedule) { return places[schedule]; });
  ranked.resize(std::min(ranked.size(), kMostFinalists));
  return {ranked, least >= kClocksWorthTiming && share >= kShareWorthTiming && ranked.size() > 1};
}

std::vector<Candidate> Search::run_trials(const Finalists& finalists, const Fusion& fusion,
                                          const Index3& extent, const Trial& trial) {
  const auto right = run_on_random_data(copy_kernels_, trial, &Trial::Result::unfused, trial.run_unfused);
  std::vector<Candidate> tried;
  std::optional<std::size_t> best;
  for (Schedule* schedule : finalists.schedules) {
    const auto run = [&] { trial.run_fused(*schedule); };
    Candidate candidate{schedule->name(), fusion.steps(), fusion.bytes_per_cell(),
                        schedule->clocks(extent) / device_.traits().clocks_per_second, std::nullopt};
    candidate.has_right_bits = run_on_random_data(copy_kernels_, trial, &Trial::Result::fused, run) == right;
    if (finalists.are_timed) {
      candidate.measured_seconds = best_seconds(device_, run);
      trial.take_totals();
    }
    if (candidate.has_right_bits && (!best || candidate.measured_seconds < tried[*best].measured_seconds))
      best = tried.size();
    tried.push_back(candidate);
    if (best && !finalists.are_timed) break;
  }
  if (best) tried[*best].is_chosen = true;
  return tried;
}

Schedule* Search::choose(const Finalists& finalists, const Fusion& fusion, const Index3& extent,
                         const std::function<Trial()>& set_up) {
  const auto search = [&] {
    std::string verdicts;
    for (const Candidate& each : run_trials(finalists, fusion, extent, set_up())) {
      verdicts += each.is_chosen ? kChosen : (each.has_right_bits ? kNotChosen : kWrongBits);
      candidates_.push_back(each);
    }
    return verdicts;
  };
  CacheKey key{"",
               fmt::format("{} on {} with {} for {}x{}x{}", finalists.are_timed ? "timed" : "tried",
                           device_.traits().name, driver_version(), extent[kZ], extent[kY], extent[kX]),
               nvrtc_version()};
  for (const Schedule* schedule : finalists.schedules) key.source += schedule->subject();
  const std::string verdicts = tries_all_ ? search() : cached(key, search);

  Schedule* chosen = nullptr;
  for (std::size_t i = 0; i < verdicts.size(); ++i) {
    if (verdicts[i] == kChosen) chosen = finalists.schedules.at(i);
    if (verdicts[i] != kWrongBits) continue;
    log::warning(fmt::format(
        "the kernel {} gave other bits than the plain one in a trial, so this run does without it\n"
        "  the results are right, but please report this with the config and these names: {}, {}, {}",
        finalists.schedules.at(i)->name(), device_.traits().name, driver_version(), nvrtc_version()));
  }
  return chosen;
}

}  // namespace fp64sim::cuda
