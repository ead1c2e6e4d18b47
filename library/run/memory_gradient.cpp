// The gradient of a run in memory.
#include <fmt/core.h>

#include <algorithm>

#include "engine/core/limits.hpp"
#include "engine/core/wording.hpp"
#include "engine/exec/points/point_cotangents.hpp"
#include "engine/loop/gradient/way_back.hpp"
#include "library/arrays.hpp"
#include "library/gradient/results.hpp"
#include "library/run/memory_run.hpp"

namespace fp64sim {

MemoryRun::Readiness MemoryRun::readiness() const {
  if (is_changed_) {
    throw ConfigError(
        "a gradient is of the run from its starting values, but a field or a scalar has been assigned to "
        "since",
        "give the new values to reset instead: reset(fields={...}, set={...})");
  }
  if (failure_) return Readiness::none;
  if (history_) return Readiness::remembering;
  // The way back reads the starting values again, so the steps must not go by what a file held earlier.
  const bool reads_files = std::ranges::any_of(
      config().facts.inputs(), [](const Input& input) { return !input.array.notes().files.empty(); });
  return step() == 0 && !has_gone_back_ && !reads_files ? Readiness::at_start : Readiness::none;
}

void MemoryRun::run_for_gradient() {
  if (!history_) {
    history_.emplace(executor(), agreed_budget(instance_.value().plan(), instance_->placement(),
                                               instance_->backend(), true));
    loop_->expect_way_back();
  }
  advance(limits::kSteps);
}

void MemoryRun::forget_history() {
  if (history_) history_->restore_last_state();
  history_.reset();
}

// Checks them all now, so that a mistake costs nothing.
std::function<void()> MemoryRun::giving(const Simulation::Cotangents& cotangents) {
  const Gradient::Cotangents& places = config().problem.gradient.value().between_steps;
  std::vector<std::function<void()>> writes;
  for (const auto& entry : cotangents.fields) {
    const auto place = places.fields.find(number_of(entry.first, 0));
    const FieldWriter write_field = writer_of(entry.first, entry.second);
    if (place != places.fields.end())
      writes.emplace_back([write_field, place] { write_field(place->second, 0); });
  }
  for (const auto& entry : cotangents.scalars) {
    const auto place = places.scalars.find(static_cast<int>(place_of(entry.first, scalar_names(), "scalar")));
    if (place != places.scalars.end())
      writes.emplace_back(
          [this, place, value = entry.second] { executor().set_scalar(place->second, value); });
  }
  const std::vector<Probe>& probes = config().recording.probes;
  for (const auto& entry : cotangents.probes) {
    const auto number =
        static_cast<int>(std::ranges::find(probes, entry.first, &Probe::name) - probes.begin());
    if (const Extents shape = records().probe_shape(number); entry.second.shape != shape) {
      throw ConfigError(fmt::format("the probe {} has the shape {}, but its cotangent has {}",
                                    in_quotes(entry.first), shape_text(shape),
                                    shape_text(entry.second.shape)));
    }
    writes.emplace_back([this, number, rows = borrowed_array(entry.second)] {
      executor().point_cotangents().give_rows(number,
                                              world::is_root() ? rows.values() : std::vector<double>());
    });
  }
  return [writes] {
    for (const std::function<void()>& write : writes) write();
  };
}

// The last state is put back whatever the gradient comes to, but not if a step or the machine has broken off.
Simulation::ValueAndGradients MemoryRun::go_back(const Simulation::Cotangents& cotangents) {
  std::function<void()> give;
  world::agree([&] { give = giving(cotangents); });
  has_gone_back_ = true;
  Simulation::ValueAndGradients result{};
  std::optional<Error> stop;
  risking_the_state([&] {
    try {
      const Progress end =
          WayBack(executor(), history_.value(), settings_, loop_->progress(), nullptr).run(give);
      if (const std::optional<double> objective = end.back.value().objective) {
        result = {*objective, whole_gradients(config(), executor())};
      } else {
        stop.emplace(ErrorKind::interrupted, fmt::format("stopped by {} on the way back, at step {}",
                                                         end.stopped_by, end.back->step));
      }
    } catch (const AgreedError& error) {
      if (error.kind() != ErrorKind::diverged && error.kind() != ErrorKind::config) throw;
      stop = error;
    }
    forget_history();
  });
  if (stop) throw AgreedError(*stop);
  return result;
}

}  // namespace fp64sim
