// `fp64sim run`. Whatever can refuse the run comes before the first change to its folder.
#include <fmt/core.h>

#include <cstdlib>

#include "app/agreement.hpp"
#include "app/commands.hpp"
#include "app/console.hpp"
#include "app/prepare.hpp"
#include "engine/core/units.hpp"
#include "engine/core/version.hpp"
#include "engine/core/wording.hpp"
#include "engine/parallel/communicator.hpp"
#include "engine/run/signals.hpp"
#include "engine/run/simulation.hpp"
#include "engine/run/stopping.hpp"
#include "io/records/early_checks.hpp"
#include "io/records/names.hpp"
#include "io/records/records.hpp"
#include "io/records/restart.hpp"

namespace fp64sim {
namespace {

bool starts_fresh(const RunOptions& options) {
  const char* requeues = std::getenv("SLURM_RESTART_COUNT");
  if (!options.fresh || requeues == nullptr || std::string_view(requeues) == "0") return options.fresh;
  log::notice("ignoring --fresh, since Slurm has requeued this job");
  return false;
}

// Sees that the folder can take this run, and returns the run's clock.
Clock admit(const Config& config, const RunOptions& options, RunFolder& folder) {
  const Identity identity = agreed_identity(config);
  Clock clock;
  world::on_root([&] {
    folder.look();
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

void require_not_passed(const TimeSpan& span, const Clock& clock, Index step, std::string_view hint) {
  if (span.last_step(clock) >= step) return;
  throw AgreedError(ConfigError(
      span.where,
      fmt::format("the run is to end at step {}, but is already at step {}", span.last_step(clock), step),
      hint));
}

// Of the config in an old checkpoint, with its inputs looked for where this config's are.
std::optional<Identity> identity_of(const std::string& text, const RunOptions& options) try {
  Config old;
  world::agree([&] {
    old = parse_config({"/config", text}, std::filesystem::path(options.config).parent_path(), {},
                       {world::rank(), world::size()});
  });
  return agreed_identity(old);
} catch (const AgreedError& error) {
  if (error.kind() != ErrorKind::config) throw;
  return std::nullopt;
}

Error divergence(const Config& config, Index step, const NonFinite& found) {
  const Field& field = config.problem.fields[found.field];
  const std::string cause =
      fmt::format("diverged: {}{} is NaN or infinite at step {}, first in cell z={}, y={}, x={}", field.name,
                  field.channels > 1 ? fmt::format("[{}]", found.channel) : "", step, found.cell[kZ],
                  found.cell[kY], found.cell[kX]);
  if (step == 0) return {ErrorKind::diverged, Position(), cause, "see to its starting values"};
  std::string hint =
      "the usual cause is a time step too large for the scheme; after changing the config, run it with "
      "--fresh";
  if (!config.instability.warning.empty()) hint += "\n" + config.instability.warning;
  return {ErrorKind::diverged, Position(), cause, hint};
}

// Nothing has been saved yet, so a signal ends `setup` at once.
void initialize(const Config& config, Executor& executor) {
  constexpr double kLongestSilenceSeconds = 600;
  double next_line = 5;
  LoopWatch watch([&](std::optional<Index>, Index passes) {
    if (seconds_since_start() < next_line) return;
    next_line += std::min(next_line, kLongestSilenceSeconds);
    log::info(fmt::format("the loops of `setup` have taken {} passes", passes));
  });
  watch.begin_stride({.give_up = latest_to_leave(config.run.walltime_seconds)});
  try {
    executor.initialize(&watch);
  } catch (const Diverged& error) {
    throw AgreedError(divergence(config, 0, error.found));
  }
}

std::optional<Resumed> load_first_state(const Config& config, const RunOptions& options,
                                        const RunFolder& folder, const Clock& clock, Executor& executor) {
  const Problem& problem = config.problem;
  std::optional<Resumed> resumed = load_newest(
      folder, problem, [&](const std::string& text) { return identity_of(text, options); }, executor);
  if (resumed) {
    require_not_passed(problem.time, clock, resumed->step,
                       "let it end later, or start over with --fresh, or elsewhere with --out DIR");
  } else {
    initialize(config, executor);
    if (options.restart) load_origin(*options.restart, problem, executor);
  }
  executor.set_time(clock, resumed ? resumed->step : clock.first_step);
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

ExitCode conclude(const Progress& progress, const LoopSettings& settings, const RunFolder& folder) {
  if (progress.steps_taken > 0) {
    log::info(fmt::format("took {} in {}: {}", counted(progress.steps_taken, "step"),
                          format_duration(progress.step_seconds),
                          format_si(progress.points_per_second(), "points/s")));
  }
  if (progress.status == Status::interrupted) {
    log::notice(fmt::format("stopped by {} with a checkpoint of step {}; the same command continues the run",
                            progress.stopped_by, progress.step));
    return ExitCode::interrupted;
  }
  const std::string state = fmt::format("{} at step {}; the results are in {}", status_name(progress.status),
                                        progress.step, folder.path().string());
  if (settings.resumed && progress.steps_taken == 0) {
    log::notice("nothing to do: the run is already " + state);
  } else {
    log::info(state);
  }
  return ExitCode::success;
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
void record_end(const Error& error, Records& records, Console& console, const RunFolder& folder) {
  if (error.kind() == ErrorKind::interrupted) {
    records.note_failure(caught_signal() != 0 ? signal_name(caught_signal()) : "walltime");
  } else if (error.kind() != ErrorKind::diverged) {
    records.note_failure();
  }
  console.keep_last_words(error.what(), folder / names::kLog);
}

ExitCode carry_out(const Config& config, const RunOptions& options, Console& console, bool& has_saved_steps) {
  const Problem& problem = config.problem;
  const WaitStopper stopper(config.run.walltime_seconds);
  RunFolder folder(config.run.out.value(), starts_fresh(options));
  const Clock clock = admit(config, options, folder);
  require_not_passed(problem.time, clock, clock.first_step,
                     "a restarted run counts on from its checkpoint's step");

  const Plan plan = agreed_plan(config);
  Prepared prepared = prepare(plan, config.run);
  Executor executor(plan, prepared.placement, *prepared.backend, std::move(prepared.kernels));
  const std::optional<Resumed> resumed = load_first_state(config, options, folder, clock, executor);

  const auto write_log = [&] { world::on_root([&] { console.append_to(folder / names::kLog); }); };
  const LoopSettings settings{clock, resumed.has_value(), prepared.placement.depth,
                              config.run.walltime_seconds, [&](const Progress& progress) {
                                console.show(progress);
                                write_log();
                              }};
  const Machine machine{prepared.backend->name(), prepared.backend->description(),
                        prepared.placement.decomposition.split(), prepared.threads};
  announce(config, machine, folder, settings, executor.step());
  log_gpus_of_ranks(prepared.gpu);
  world::on_root([&] { folder.open(machine.backend); });

  Records records(folder, {problem, config.text, clock, folder.digest()}, config.recording, machine, resumed);
  try {
    write_log();
    const Progress progress = simulate(problem, config.recording, settings, executor, records);
    if (progress.non_finite) throw AgreedError(divergence(config, progress.step, *progress.non_finite));
    if (progress.status == Status::complete && config.recording.monitors.stop_when) {
      log::warning(fmt::format("the run reached its last step, {}, and stop_when never held", progress.step));
    }
    const ExitCode code = conclude(progress, settings, folder);
    if (code == ExitCode::success) point_to_pictures(config, folder, progress.step);
    write_log();
    world::on_root([&] { folder.close(); });
    return code;
  } catch (const Error& error) {
    has_saved_steps = records.has_saved_steps();
    const bool gave_up = error.kind() == ErrorKind::interrupted;
    record_end(gave_up ? after_giving_up(error, has_saved_steps) : error, records, console, folder);
    throw;
  }
}

}  // namespace

ExitCode run_command(const RunOptions& options) {
  Console console;
  const Config config = configure(options);
  console.set_quiet(config.run.quiet);
  bool has_saved_steps = false;
  try {
    return carry_out(config, options, console, has_saved_steps);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::interrupted) throw;
    if (dynamic_cast<const AgreedError*>(&error) == nullptr) throw after_giving_up(error, has_saved_steps);
    adopt_signal(static_cast<int>(world::all_reduce(caught_signal(), world::Combine::max)));
    throw AgreedError(after_giving_up(error, has_saved_steps));
  }
}

}  // namespace fp64sim
