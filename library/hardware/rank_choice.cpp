#include "library/hardware/rank_choice.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/log.hpp"
#include "engine/core/wording.hpp"
#include "engine/exec/placement/rank_count.hpp"
#include "engine/exec/stopping.hpp"
#include "engine/parallel/launcher.hpp"
#include "engine/parallel/world.hpp"
#include "library/hardware/backends.hpp"
#include "library/hardware/gpu_choice.hpp"

namespace fp64sim {
namespace {

// A Slurm step of one task does not count: that is also what an interactive shell is.
bool is_launched(Caller caller) {
  if (world::transport().ranks().use_mpi) return true;
  return caller == Caller::command && (launcher::processes() > 1 || launcher::is_mpirun());
}

void require_launchers_count(const RunSettings& settings, Caller caller) {
  if (settings.ranks.value_or(world::size()) == world::size()) return;
  throw AgreedError(ConfigError(
      settings.ranks_where,
      fmt::format("{} asked for, but {} {}",
                  counted(settings.ranks.value(), "rank") + (settings.ranks == 1 ? " is" : " are"),
                  caller == Caller::command ? "the launcher has joined" : "the communicator has",
                  world::size()),
      caller == Caller::command
          ? "under a launcher each process is one rank: leave out `ranks`, or run without the launcher"
          : "with a communicator each process is one rank: leave out `ranks`, or the communicator"));
}

// If the first card cannot be used, the run says so itself, or goes on to another backend.
int cards_that_pay(const Problem& problem, const Recording& recording, const RunSettings& settings,
                   int visible) try {
  const Plan plan = make_plan(problem, recording);
  constexpr Index kRoomForAnySmallPlan = Index{1} << 30;
  const bool has_room =
      cuda::survey_gpus().gpus.front().free_bytes.value_or(kRoomForAnySmallPlan) >= kRoomForAnySmallPlan;
  if (has_room && !could_gain_from_devices(plan)) return 1;
  const WaitStopper stopper(settings.walltime_seconds);
  const std::optional<int> count = ranks_that_pay(plan, *fastest_device_backend().make(1, 0, {}), visible);
  if (!count) return settings.backend == kAutoBackend ? 1 : visible;  // to go on to the CPU, or to be refused
  log::info(
      fmt::format("taking {} of the {} GPUs that are visible, by the cost model; --devices chooses others",
                  *count, visible));
  return *count;
} catch (const Error& error) {
  if (error.kind() == ErrorKind::config) throw;
  return 1;
}

}  // namespace

bool may_leave_gpu_alone(const RunSettings& settings, Caller caller) {
  return caller == Caller::program && settings.backend == kAutoBackend && !settings.devices;
}

int choose_team_size(const Problem& problem, const Recording& recording, const RunSettings& settings,
                     Caller caller) {
  if (is_launched(caller)) {
    require_launchers_count(settings, caller);
    return 1;
  }
  if (settings.ranks) {
    if (*settings.ranks <= kMostRanksInProcess) return *settings.ranks;
    throw ConfigError(
        settings.ranks_where,
        fmt::format("one process runs up to {} ranks, not {}", kMostRanksInProcess, *settings.ranks),
        "start more with a launcher, such as mpirun");
  }
  if ((caller == Caller::program && !settings.devices) || !would_use_device(settings.backend)) return 1;
  const int cards = count_gpus(settings.devices, settings.devices_where);
  if (settings.devices || cards == 1) return cards;
  if (const auto& split = settings.decomposition) {
    const bool fits = std::ranges::max(*split) <= cards && product(*split) <= cards;
    return fits ? static_cast<int>(product(*split)) : 1;
  }
  return cards_that_pay(problem, recording, settings, cards);
}

}  // namespace fp64sim
