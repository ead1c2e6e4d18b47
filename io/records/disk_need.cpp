#include "io/records/disk_need.hpp"

#include <algorithm>
#include <cmath>

#include "engine/loop/step_loop.hpp"
#include "io/records/picture.hpp"
#include "io/state/states.hpp"

namespace fp64sim {
namespace {

constexpr double kBytesPerNumberAsText = 22;

double cells_of(const Index3& shape) {
  return static_cast<double>(shape[kZ]) * static_cast<double>(shape[kY]) * static_cast<double>(shape[kX]);
}

double row_bytes(std::size_t values) { return kBytesPerNumberAsText * static_cast<double>(values + 2); }

}  // namespace

DiskNeed disk_need(const Problem& problem, const Recording& recording, Index first_step,
                   std::optional<Index> last_step, Index checkpoints_there) {
  const TimeSpan& span = problem.time;
  const auto multiples = [&](const Cadence& every) {
    if (every.time == 0) {
      const Index count = last_step ? *last_step / every.steps - ceil_div(first_step, every.steps) + 1 : 1;
      return static_cast<double>(count);
    }
    if (!last_step) return std::floor(span.end / every.time) + 1;
    return std::floor(static_cast<double>(*last_step - first_step) * std::min(span.dt / every.time, 1.0)) + 1;
  };
  const auto with_last = [&](const Cadence& every) {
    const bool is_due_there = last_step && every.time == 0 && *last_step % every.steps == 0;
    return multiples(every) + (is_due_there ? 0 : 1);
  };
  DiskNeed need;

  // An old checkpoint goes only once the new one is whole.
  auto files = static_cast<double>(std::max<Index>(recording.checkpoints.keep - checkpoints_there, 0) + 1);
  if (const auto& every = recording.checkpoints.every; every && !recording.checkpoints.interval_seconds) {
    files = std::min(files, with_last(*every));
  }
  need.checkpoints = files * checkpoint_bytes(problem);

  if (const auto& settings = recording.snapshots) {
    for (const int field : settings->fields) need.snapshots += problem.fields[field].channels;
    need.snapshots *= (settings->single_precision ? 4 : 8) * with_last(settings->every) *
                      cells_of(strided(problem.grid, settings->stride).shape);
  }
  if (const auto& settings = recording.images) {
    for (const int field : settings->fields)
      need.images += with_last(settings->every) * picture_pixels(outline_of(problem, *settings, field));
  }
  const Monitors& monitors = recording.monitors;
  if (!monitors.values.empty()) need.tables = with_last(monitors.every) * row_bytes(monitors.values.size());
  for (const Profile& profile : monitors.profiles)
    need.tables += with_last(profile.every) * row_bytes(problem.grid.shape[profile.axis]);
  for (const Probe& probe : recording.probes) {
    const double rows = probe.last ? with_last(probe.every) : multiples(probe.every);
    need.tables += rows * row_bytes(probe.points.size() * probe.channels.size());
  }
  return need;
}

}  // namespace fp64sim
