#include "kernels/cuda/choice.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "kernels/codegen/print_pass.hpp"
#include "kernels/jit/cache.hpp"

namespace fp64sim::cuda {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
constexpr double kClocksWorthTiming = 1e5;  // about ten times the cost of a launch
constexpr double kWorstEstimateError = 2;
constexpr std::size_t kMostFinalists = 4;

// The stretches of memory that a launch both reads and writes, which a trial has to put back.
std::vector<std::span<double>> updated_in_place(const Layout& layout, const Launch& launch) {
  const Pass& pass = launch.kernel->pass;
  const std::vector<Footprint> uses = footprints(pass);
  const Index first = layout.offset(launch.box.lo);
  const Index past = layout.offset(launch.box.hi - Index3{1, 1, 1}) + 1;
  std::vector<std::span<double>> stretches;
  for (const Store& store : pass.stores) {
    double* channel = launch.buffers[store.buffer] + store.channel * layout.channel;
    if (uses[store.buffer].read) stretches.emplace_back(channel + first, channel + past);
  }
  return stretches;
}

void copy_doubles(Device& device, const double* from, double* to, std::size_t count) {
  check(driver().cuMemcpyDtoDAsync(address_of(to), address_of(from), count * sizeof(double),
                                   device.stream(Lane::compute)),
        "copying");
}

double time_schedule(Device& device, Schedule& schedule, const Layout& layout, Steps steps) {
  constexpr int kMostTrials = 5;
  constexpr double kEnoughSeconds = 0.02;
  schedule.run(layout, steps);  // warms the caches
  double least = kNever;
  for (int trials = 0; trials == 0 || (trials < kMostTrials && trials * least < kEnoughSeconds); ++trials) {
    least = std::min(least, device.seconds_for([&] { schedule.run(layout, steps); }));
  }
  return least;
}

}  // namespace

std::vector<Schedule*> Choice::Ranking::finalists() const {
  std::vector<Schedule*> best;
  for (const auto& [clocks, schedule] : by_estimate) {
    const double least = by_estimate.front().first;
    if (least < kClocksWorthTiming || clocks > kWorstEstimateError * least || best.size() == kMostFinalists)
      break;
    best.push_back(schedule);
  }
  return best;
}

Choice::Ranking& Choice::ranking(const Index3& extent) {
  const auto [entry, is_new] = rankings_.try_emplace(extent);
  auto& ranked = entry->second.by_estimate;
  if (is_new) {
    for (const auto& schedule : schedules_) ranked.emplace_back(schedule->clocks(extent), schedule.get());
    std::ranges::stable_sort(ranked, {}, &std::pair<double, Schedule*>::first);
  }
  return entry->second;
}

double Choice::clocks(const Index3& extent) {
  return schedules_.empty() ? kNever : ranking(extent).by_estimate.front().first;
}

void Choice::compile_finalists(const Index3& extent) {
  for (Schedule* schedule : ranking(extent).finalists()) schedule->compile();
}

Schedule& Choice::fastest(const Layout& layout, Steps steps) {
  Ranking& ranked = ranking(steps.back()->box.extent());
  if (ranked.fastest == nullptr) ranked.fastest = search(ranked, layout, steps);
  return *ranked.fastest;
}

Schedule* Choice::search(const Ranking& ranking, const Layout& layout, Steps steps) {
  const std::vector<Schedule*> finalists = ranking.finalists();
  const std::vector<std::span<double>> updated = updated_in_place(layout, *steps.back());
  const Index each = updated.empty() ? 0 : std::ssize(updated.front());
  const Index to_save = each * std::ssize(updated);
  if (finalists.size() <= 1 || 2 * to_save * Index{sizeof(double)} > device_.free_bytes()) {
    return ranking.by_estimate.front().second;
  }

  const Index3 extent = steps.back()->box.extent();
  CacheKey key{
      print_pass(steps.back()->kernel->pass, "Pass"),
      fmt::format("fastest on {} for {}x{}x{} of", device_.traits().name, extent[kZ], extent[kY], extent[kX]),
      nvrtc_version()};
  for (const Schedule* schedule : finalists) key.target += " " + schedule->name();
  const std::string winner = cached(key, [&] {
    const Buffer saved = device_.allocate(to_save, Memory::device);
    for (Index i = 0; i < std::ssize(updated); ++i)
      copy_doubles(device_, updated[i].data(), saved.get() + i * each, each);
    std::pair<double, std::string> best{kNever, ""};
    for (Schedule* schedule : finalists) {
      best = std::min(best, {time_schedule(device_, *schedule, layout, steps), schedule->name()});
    }
    for (Index i = 0; i < std::ssize(updated); ++i)
      copy_doubles(device_, saved.get() + i * each, updated[i].data(), each);
    return best.second;
  });
  return *std::ranges::find(finalists, winner, &Schedule::name);
}

}  // namespace fp64sim::cuda
