// Whatever can refuse the run comes before the first change to its folder.
#include "library/run/folder_run.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "engine/core/timings.hpp"
#include "engine/core/units.hpp"
#include "engine/core/version.hpp"
#include "engine/core/wording.hpp"
#include "engine/exec/signals.hpp"
#include "engine/exec/stopping.hpp"
#include "engine/ir/frames/feed.hpp"
#include "engine/loop/step_loop.hpp"
#include "engine/parallel/world.hpp"
#include "io/folder/names.hpp"
#include "io/records/early_checks.hpp"
#include "io/records/records.hpp"
#include "io/state/restart.hpp"
#include "library/agreement.hpp"
#include "library/gradient/folder_gradient.hpp"
#include "library/run/instance.hpp"
#include "library/run/starting.hpp"
#include "library/team.hpp"

namespace fp64sim {
namespace {

using Show = std::function<void(const Progress&)>;

bool starts_fresh(const FolderOptions& options) {
  const char* requeues = std::getenv("SLURM_RESTART_COUNT");
  if (!options.fresh || requeues == nullptr || std::string_view(requeues) == "0") return options.fresh;
  log::notice("ignoring --fresh, since Slurm has requeued this job");
  return false;
}

// Sees that the folder can take this run, and returns the run's clock.
Clock admit(const Config& config, const FolderOptions& options, RunFolder& folder) {
  if (options.restart && config.problem.gradient) {
    throw AgreedError(ConfigError(config.problem.gradient->where,
                                  "a gradient goes back to step 0, so its run cannot have --restart",
                                  "read the checkpoint as the fields' files, or add --set gradient="));
  }
  const Identity identity = agreed_identity(config);
  Clock clock;
  world::on_root([&] {
    folder.look();
    for (const auto& [file, array] : config.facts.inputs()) {
      for (const std::filesystem::path& path : array.notes().files) folder.require_kept(path, file.where);
    }
    std::optional<Origin> origin;
    if (options.restart) origin = read_origin(*options.restart, folder, config.problem);
    folder.admit(identity, origin, files_of(config.problem, config.recording));
    clock = clock_from(origin, config.problem);
  });
  world::broadcast_bytes(std::as_writable_bytes(std::span(&clock, 1)));
  folder.share_digest();
  require_earlier_run_on_all_ranks(folder);
  return clock;
}

void require_not_passed(const TimeSpan& span, const Clock& clock, const Instant& now, std::string_view hint) {
  if (!span.is_past_end(clock, now)) return;
  const std::optional<Index> last = span.last_step(clock);
  throw AgreedError(ConfigError(
      span.where,
      last ? fmt::format("the run is to end at step {}, but is already at step {}", *last, now.step)
           : fmt::format("the run is to end at the time {}, but is already at {}", span.end, now.time),
      hint));
}

// Of the config in an old checkpoint, with its inputs looked for where this config's are.
std::optional<Identity> identity_of(const std::string& text, const Config& config) try {
  Config old;
  world::agree([&] { old = parse_config({"/config", text}, config.folder); });
  return agreed_identity(old);
} catch (const AgreedError& error) {
  if (error.kind() != ErrorKind::config) throw;
  return std::nullopt;
}

std::optional<Resumed> load_first_state(const Config& config, const FolderOptions& options,
                                        const RunFolder& folder, const Clock& clock, Executor& executor) {
  const timings::Scope timed(timings::kStartingValues);
  const Problem& problem = config.problem;
  std::optional<Resumed> resumed = load_newest(
      folder, problem, [&](const std::string& text) { return identity_of(text, config); }, executor);
  Instant now = clock.at(resumed ? resumed->step : clock.first_step);
  if (resumed) {
    if (problem.time.varies) now = resumed->instant;
    require_not_passed(problem.time, clock, now,
                       "let it end later, or start over with --fresh, or elsewhere with --out DIR");
  } else {
    initialize(config, executor);
    const Instant origin = options.restart ? load_origin(*options.restart, problem, executor) : now;
    if (problem.time.varies) now = origin;
  }
  if (now.is_shortened && !problem.time.is_end(clock, now)) {
    log::notice(
        fmt::format("step {} was shortened to land on the old end, {}, so the results will differ "
                    "slightly from those of one longer run",
                    now.step, now.time));
  }
  executor.recognise_frames();
  executor.set_time(clock, now);
  return resumed;
}

void announce(const Config& config, const Machine& machine, const RunFolder& folder,
              const LoopSettings& settings, Index step) {
  log::info(fmt::format("fp64sim {}: {} cells on the {} backend ({}), {}{}", release(),
                        shape_text(config.problem.grid.shape), machine.backend, machine.device,
                        counted(world::size(), "rank"),
                        world::size() > 1 ? " split " + shape_text(machine.decomposition) : ""));
  if (settings.resumed) {
    log::info(fmt::format("continuing {} from its checkpoint of step {}", folder.path().string(), step));
  } else if (folder.earlier() != nullptr) {
    log::notice(fmt::format("{} has no checkpoint, so its run starts again", folder.path().string()));
  }
}

void point_to_pictures(const Config& config, const RunFolder& folder, Index step) {
  if (!config.recording.images) return;
  for (const int field : config.recording.images->fields) {
    const std::string& name = config.problem.fields[field].name;
    log::info(fmt::format("the last picture of {} is {}", name,
                          (folder / names::at_step(names::images(name), step)).string()));
  }
}

void conclude(const Progress& progress, const LoopSettings& settings, const RunFolder& folder) {
  if (progress.steps_taken > 0) {
    log::info(fmt::format("took {} in {}: {}", counted(progress.steps_taken, "step"),
                          format_duration(progress.step_seconds),
                          format_si(progress.points_per_second(), "points/s")));
  }
  const bool went_back = progress.back && progress.back->seconds > 0;
  if (went_back) {
    log::info(fmt::format("went back over {} in {}, and took {} again for that",
                          counted(progress.back->steps_taken, "step"),
                          format_duration(progress.back->seconds), progress.back->steps_repeated));
  }
  if (progress.back && progress.back->objective) {
    log::info(fmt::format("the objective is {}, and its gradient is in {}", *progress.back->objective,
                          (folder / names::kGradient).string()));
  }
  if (progress.status == Status::interrupted) return log::notice(interruption_text(progress));
  const std::string state = fmt::format("{} at step {}; the results are in {}", status_name(progress.status),
                                        progress.step, folder.path().string());
  if (settings.resumed && progress.steps_taken == 0 && !went_back) {
    log::notice("nothing to do: the run is already " + state);
  } else {
    log::info(state);
  }
}

// What ends a run that has given up a wait. Without a step, exit code 75 would requeue the job for ever.
Error after_giving_up(const Error& stop, bool has_saved_steps) {
  if (caught_signal() != 0 || has_saved_steps) {
    return {ErrorKind::interrupted, fmt::format("note: {}; the same command continues the run", stop.what())};
  }
  return MachineError(
      fmt::format("no step was finished in time: the run was {}", stop.what()),
      "give it a longer walltime; `fp64sim check` with the same options compiles its kernels beforehand");
}

// Leaves word of the error that ends the run in its folder.
void record_end(const Error& error, Records& records, RunLog& run_log, const RunFolder& folder) {
  if (error.kind() == ErrorKind::interrupted) {
    records.note_failure(caught_signal() != 0 ? signal_name(caught_signal()) : "walltime");
  } else if (error.kind() != ErrorKind::diverged) {
    records.note_failure();
  }
  run_log.append_error(error.what(), folder / names::kLog);
}

Progress carry_out(const Config& config, const FolderOptions& options, RunLog& run_log, const Show& show,
                   TimedRun& timed_run, bool& has_saved_steps) {
  const Problem& problem = config.problem;
  const WaitStopper stopper(config.run.walltime_seconds);
  RunFolder folder(config.run.out.value(), starts_fresh(options));
  const Clock clock = admit(config, options, folder);
  require_not_passed(problem.time, clock, clock.at(clock.first_step),
                     "a restarted run counts on from its checkpoint's step");
  world::agree([&] { require_enough_frames(problem, clock); });

  Instance instance(config);
  Executor& executor = instance.allocate();
  const DeviceTiming on_device(instance.backend());
  const timings::Scope timed(timings::kOtherFiles);
  const std::optional<Resumed> resumed = load_first_state(config, options, folder, clock, executor);
  std::optional<FolderGradient> gradient;
  if (problem.gradient) gradient.emplace(config, instance, folder);

  const auto write_log = [&] { world::on_root([&] { run_log.append_to(folder / names::kLog); }); };
  const LoopSettings settings{clock,
                              resumed.has_value(),
                              instance.placement().depth,
                              config.run.walltime_seconds,
                              [&](const Progress& progress) {
                                show(progress);
                                write_log();
                              },
                              resumed && resumed->lacks_refresh,
                              gradient.has_value()};
  const Machine machine{instance.backend().name(), instance.backend().description(),
                        instance.placement().decomposition.split(), instance.threads()};
  announce(config, machine, folder, settings, executor.step());
  log_gpus_of_ranks(instance.gpu());
  world::on_root([&] { folder.open(machine.backend); });

  Records records(folder, {problem, config.text, folder.digest()}, config.recording, machine, resumed);
  try {
    write_log();
    Progress progress = simulate(problem, config.recording, settings, executor, records);
    if (progress.non_finite) {
      throw AgreedError(divergence(config, progress.step, *progress.non_finite,
                                   "; after changing the config, run it with --fresh"));
    }
    if (progress.breakdown) throw AgreedError(*progress.breakdown);
    warn_if_never_stopped(config, progress);
    if (gradient && is_finished(progress.status)) progress = gradient->go_back(progress, settings, records);
    conclude(progress, settings, folder);
    if (is_finished(progress.status)) point_to_pictures(config, folder, progress.step);
    timed_run.report(true);
    write_log();
    world::on_root([&] { folder.close(); });
    return progress;
  } catch (const Error& error) {
    if (world::size() == 1 || dynamic_cast<const AgreedError*>(&error) != nullptr) {
      records.salvage();
      // Only the root can tell that the folder has gone. Another rank may have missed a file first.
      if (error.kind() == ErrorKind::machine) world::on_root([&] { folder.require_still_own(); });
    }
    has_saved_steps = records.has_saved_steps() || (gradient && gradient->has_saved());
    timed_run.report_after(error, true);
    const bool gave_up = error.kind() == ErrorKind::interrupted;
    record_end(gave_up ? after_giving_up(error, has_saved_steps) : error, records, run_log, folder);
    throw;
  }
}

Progress run_on_rank(const Config& config, const FolderOptions& options, RunLog& run_log, const Show& show,
                     const ShowTimings& show_timings) {
  TimedRun timed_run(show_timings, static_cast<double>(product(config.problem.grid.shape)));
  bool has_saved_steps = false;
  try {
    return carry_out(config, options, run_log, show, timed_run, has_saved_steps);
  } catch (const Error& error) {
    timed_run.report_after(error, false);
    if (error.kind() != ErrorKind::interrupted) throw;
    if (dynamic_cast<const AgreedError*>(&error) == nullptr) throw after_giving_up(error, has_saved_steps);
    adopt_signal(static_cast<int>(world::all_reduce(caught_signal(), world::Combine::max)));
    throw AgreedError(after_giving_up(error, has_saved_steps));
  }
}

}  // namespace

std::string interruption_text(const Progress& progress) {
  if (progress.back) {
    return fmt::format(
        "stopped by {} on the way back, with a checkpoint at step {}; the same command continues the run",
        progress.stopped_by, progress.back->step);
  }
  return fmt::format("stopped by {} with a checkpoint of step {}; the same command continues the run",
                     progress.stopped_by, progress.step);
}

Progress run_in_folder(Config config, Caller caller, const FolderOptions& options, RunLog& run_log,
                       const Show& show, const ShowTimings& show_timings) {
  config.run.leaves_gpu_if_small = may_leave_gpu_alone(config.run, caller);
  Progress end;
  Team(choose_team_size(config, caller)).run([&](int member) {
    const Progress own = run_on_rank(config_for_each_rank(config), options, run_log, show, show_timings);
    if (member == 0) end = own;
  });
  return end;
}

}  // namespace fp64sim
