#include "io/records/records.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/core/limits.hpp"
#include "engine/core/log.hpp"
#include "engine/core/units.hpp"
#include "engine/exec/signals.hpp"
#include "engine/loop/step_loop.hpp"
#include "engine/parallel/world.hpp"
#include "io/folder/names.hpp"
#include "io/records/early_checks.hpp"
#include "io/records/picture.hpp"

namespace fp64sim {
namespace {

constexpr double kSummarySeconds = 10;

std::vector<std::string> columns_of(const Probe& probe) {
  std::vector<std::string> columns;
  for (std::size_t point = 0; point < probe.points.size(); ++point) {
    for (const int channel : probe.channels) {
      columns.push_back(probe.channels.size() > 1 ? fmt::format("p{}c{}", point, channel)
                                                  : fmt::format("p{}", point));
    }
  }
  return columns;
}

std::vector<std::string> columns_of(const Profile& profile, const Grid& grid) {
  std::vector<std::string> columns(grid.shape[profile.axis]);
  for (std::size_t cell = 0; cell < columns.size(); ++cell)
    columns[cell] = fmt::format("{}{}", kAxisNames[profile.axis], cell);
  return columns;
}

std::set<std::string> closing_probes(const Recording& recording, const Instant& last) {
  std::set<std::string> files;
  for (const Probe& probe : recording.probes) {
    if (probe.last && !probe.every.is_due(last)) files.insert(names::probe(probe.name));
  }
  return files;
}

disk::Path prepared(const disk::Path& path) {
  world::on_root([&] { disk::make_folder(path.parent_path()); });
  return path;
}

}  // namespace

std::set<std::string> files_of(const Problem& problem, const Recording& recording) {
  std::set<std::string> files{
      names::kConfig,    names::kLog,         names::kSummary,           names::kFinal,
      names::kFinalXdmf, names::kCheckpoints, names::kDamagedCheckpoints};
  if (!recording.monitors.values.empty()) files.insert(names::kMonitors);
  for (const Probe& probe : recording.probes) files.insert(names::probe(probe.name));
  for (const Profile& profile : recording.monitors.profiles) files.insert(names::profile(profile.name));
  if (problem.gradient)
    files.insert({names::kGradient, names::kGradientXdmf, names::kWayBack, names::kStatesOnWayBack});
  if (recording.snapshots) files.insert({names::kSnapshots, names::kSnapshotsXdmf});
  if (recording.images) {
    for (const int field : recording.images->fields) files.insert(names::images(problem.fields[field].name));
  }
  return files;
}

Records::Records(RunFolder& folder, const StateSaver& saver, const Recording& recording, Machine machine,
                 std::optional<Resumed> resumed)
    : folder_(folder),
      saver_(saver),
      recording_(recording),
      machine_(std::move(machine)),
      resumed_(std::move(resumed)) {}

std::optional<Index> Records::next_due(Index step) const {
  std::optional<Index> due;
  if (recording_.snapshots) due = recording_.snapshots->every.next_step(step);
  if (recording_.images) {
    const Index next = recording_.images->every.next_step(step);
    due = std::min(due.value_or(next), next);
  }
  return due;
}

void Records::begin(const Progress& progress) {
  progress_ = progress;
  const bool over = resumed_ && is_finished(progress.status);
  world::on_root([&] {
    const Index kept = resumed_ ? progress.step : -1;
    disk::replace(folder_ / names::kConfig, saver_.config);
    tidy_checkpoints();
    for (const Index step : folder_.steps(names::kCheckpoints)) checkpoints_.insert(step);
    if (!over) {
      disk::remove(folder_ / names::kFinalXdmf);
      disk::remove(folder_ / names::kFinal);
      for (const char* name : {names::kGradientXdmf, names::kGradient}) {
        if (folder_.manifest().files.contains(name)) disk::remove(folder_ / name);
      }
    }
    folder_.rewind(kept, over);
    open_tables(kept);
    const Manifest* earlier = folder_.earlier();
    if (recording_.snapshots || (earlier != nullptr && earlier->files.contains(names::kSnapshots))) {
      series_.emplace(folder_);
    }
    if (!over) {
      progress_.status = Status::running;  // even with no step to take, until its files are there
      summarize()();
      flush_tables();  // making a table takes syncs, which the steps should not wait for
    }
  });
  if (!over) check_disk(progress);
}

void Records::check_disk(const Progress& progress) const {
  try_checkpoint(folder_, folder_ / names::at_step(names::kCheckpoints, progress.step),
                 checkpoint_bytes(saver_.problem) + static_cast<double>(saver_.config.size()));
  world::on_root([&] {
    const Index first =
        std::min(progress.step + (resumed_ ? 1 : 0), progress.last_step.value_or(limits::kSteps));
    warn_if_disk_may_fill(
        folder_, disk_need(saver_.problem, recording_, first, progress.last_step, std::ssize(checkpoints_)));
  });
}

void Records::tidy_checkpoints() {
  if (!resumed_) return;
  for (const Index step : resumed_->damaged) {
    disk::rename(folder_ / names::at_step(names::kCheckpoints, step),
                 folder_ / names::at_step(names::kDamagedCheckpoints, step));
  }
  if (resumed_->from_final) {
    const disk::Path path = folder_ / names::at_step(names::kCheckpoints, resumed_->step);
    disk::make_folder(path.parent_path());
    disk::rename(folder_ / names::kFinal, path);
  }
}

void Records::open_tables(Index step) {
  std::vector<std::string> columns;
  for (const Monitor& monitor : recording_.monitors.values) columns.push_back(monitor.name);
  if (!columns.empty()) monitors_.emplace(folder_, names::kMonitors, columns, step);
  for (const Probe& probe : recording_.probes) {
    probes_.emplace_back(folder_, names::probe(probe.name), columns_of(probe), step);
  }
  for (const Profile& profile : recording_.monitors.profiles)
    profiles_.emplace_back(folder_, names::profile(profile.name), columns_of(profile, saver_.problem.grid),
                           step);
}

bool Records::is_missing(std::string_view series, Index step) const {
  bool present = false;
  world::on_root([&] { present = disk::exists(folder_ / names::at_step(series, step)); });
  return world::all_reduce(present ? 1 : 0, world::Combine::max) == 0;
}

void Records::record(const Observation& observed, State& state) {
  const Instant& now = observed.now;
  const Index step = now.step;
  const double time = now.time;
  // The checkpoint came after this step's records, unless the run has only now been told to end here.
  const bool again = resumed_ && resumed_->step == step;
  if (again && !observed.last) return;

  std::set<std::string> closing;
  const auto is_due = [&](const std::string& series, const Cadence& every) {
    if (!every.is_due(now) && !observed.last) return false;
    if (again && !is_missing(series, step)) return false;
    if (!every.is_due(now)) closing.insert(series);
    return true;
  };
  const auto& snapshots = recording_.snapshots;
  const bool snapshot = snapshots && is_due(names::kSnapshots, snapshots->every);
  const auto& images = recording_.images;
  std::vector<std::pair<int, std::string>> pictures;  // a field and its series
  if (images) {
    for (const int field : images->fields) {
      const std::string series = names::images(saver_.problem.fields[field].name);
      if (is_due(series, images->every)) pictures.emplace_back(field, series);
    }
  }
  bool monitor = !observed.monitors.empty();
  std::vector<std::size_t> profiles;  // that get a row. Only the root has their tables
  for (std::size_t i = 0; i < profiles_.size(); ++i) {
    if (observed.profiles[i].empty() || profiles_[i].has_row_at(step)) continue;
    profiles.push_back(i);
    const Profile& profile = recording_.monitors.profiles[i];
    if (!profile.every.is_due(now)) closing.insert(names::profile(profile.name));
  }
  if (observed.last) {
    world::on_root([&] {
      if (again) monitor = monitors_ && !monitors_->has_row_at(step);
      if (monitor && !recording_.monitors.every.is_due(now)) closing.insert(names::kMonitors);
      closing.merge(closing_probes(recording_, now));
      folder_.note_closing(step, closing);
    });
  }

  const auto path_in = [&](std::string_view series) {
    return prepared(folder_ / names::at_step(series, step));
  };
  if (monitor && monitors_) monitors_->add(step, time, observed.monitors);
  if (!std::ranges::all_of(observed.profiles, [](const auto& row) { return row.empty(); })) {
    world::on_root([&] {  // a long row may go to the disk at once
      for (const std::size_t i : profiles) profiles_[i].add(step, time, observed.profiles[i]);
    });
  }
  if (snapshot) save_snapshot(path_in(names::kSnapshots), observed.in_background, state);
  if (!images) return;
  for (const auto& [field, series] : pictures) {
    const Slice slice = gather_slice(saver_.problem, *images, field, state);
    const disk::Path path = path_in(series);
    world::on_root([&] { disk::replace(path, picture_png(slice, images->range, step, time)); });
  }
}

// Decided when first needed, by when the steps have taken all the memory that they will.
bool Records::can_write_in_background() {
  if (std::exchange(has_tried_background_, true)) return writer_.is_allocated();
  const double bytes = background_bytes(saver_.problem, recording_, world::size());
  if (writer_.allocate(bytes / sizeof(double))) return true;
  log::notice(
      fmt::format("there is no memory for a copy of the fields, {} on each rank, so the steps wait while "
                  "checkpoints and snapshots are written",
                  format_si(bytes, "B")));
  return false;
}

void Records::save_snapshot(const disk::Path& path, bool in_background, State& state) {
  const Snapshots& settings = recording_.snapshots.value();
  const StateContents contents = saver_.snapshot(settings, state);
  const auto list = [this, header = contents.header] { world::on_root([&] { series_->add(header); }); };
  if (in_background && !settings.compress && can_write_in_background()) {
    writer_.start(path, contents, {{}, [this, list, step = contents.header.step](double seconds) {
                                     list();
                                     written_.push_back({step, false, seconds});
                                   }});
    return;
  }
  if (in_background && settings.compress && !std::exchange(has_noted_compression_, true))
    log::notice("the steps wait while compressed snapshots are written; plain ones go in the background");
  write_state_file(path, contents.header, contents.share, settings.compress);
  list();
}

void Records::add_probe_rows(std::span<const ProbeRow> rows) {
  world::on_root([&] {
    for (const ProbeRow& row : rows) {
      // A finished run that is started again has its closing row already.
      CsvTable& table = probes_[row.probe];
      if (!table.has_row_at(row.step)) table.add(row.step, row.time, row.values);
    }
  });
}

void Records::flush_tables() {
  if (monitors_) monitors_->flush();
  for (CsvTable& table : probes_) table.flush();
  for (CsvTable& table : profiles_) table.flush();
}

Records::Rest Records::sync_tables() {
  std::vector<Rest> syncs;
  if (monitors_) syncs.push_back(monitors_->begin_sync());
  for (CsvTable& table : probes_) syncs.push_back(table.begin_sync());
  for (CsvTable& table : profiles_) syncs.push_back(table.begin_sync());
  return [syncs] {
    for (const Rest& sync : syncs) sync();
  };
}

void Records::checkpoint(const Progress& progress, State& state) {
  progress_ = progress;
  writer_.finish();
  world::on_root([&] { sync_tables()(); });
  const disk::Path path = prepared(folder_ / names::at_step(names::kCheckpoints, progress.step));
  saver_.save_checkpoint(path, state);
  has_saved_steps_ = progress.steps_taken > 0;
  world::on_root([&] {
    checkpoints_.insert(progress.step);
    prune()();
    if (progress.status == Status::running) summarize_soon();
  });
}

void Records::begin_checkpoint(const Progress& progress, State& state) {
  if (!can_write_in_background()) return checkpoint(progress, state);
  progress_ = progress;
  writer_.advance(last_checkpoint_file_);  // or the disk would need room for one more
  Rest syncing;
  BackgroundWriter::Completion completion{{}, [this, step = progress.step](double seconds) {
                                            has_saved_steps_ = true;
                                            written_.push_back({step, true, seconds});
                                          }};
  world::on_root([&] {
    syncing = sync_tables();
    checkpoints_.insert(progress.step);
    completion.on_disk = prune();
  });
  const disk::Path path = prepared(folder_ / names::at_step(names::kCheckpoints, progress.step));
  last_checkpoint_file_ = writer_.start(path, saver_.checkpoint(state), std::move(completion));
  if (syncing) writer_.worker().post(syncing);  // which is before the job that names the checkpoint
}

std::vector<Written> Records::attend(const Progress& progress, bool waits) {
  progress_ = progress;
  if (waits) {
    writer_.finish();
  } else {
    writer_.advance();
  }
  if (progress.status == Status::running && std::ranges::any_of(written_, &Written::is_checkpoint))
    world::on_root([&] { summarize_soon(); });
  return std::exchange(written_, {});
}

void Records::salvage() {
  try {
    writer_.finish();
  } catch (const AgreedError&) {
    return;  // the first failure is the one to report
  }
}

Records::Rest Records::prune() {
  std::vector<disk::Path> surplus;
  for (; std::ssize(checkpoints_) > recording_.checkpoints.keep; checkpoints_.erase(checkpoints_.begin()))
    surplus.push_back(folder_ / names::at_step(names::kCheckpoints, *checkpoints_.begin()));
  return [surplus] {
    for (const disk::Path& path : surplus) disk::remove(path);
  };
}

void Records::report(const Progress& progress) {
  progress_ = progress;
  world::on_root([&] {
    folder_.require_still_own();  // even with nothing to write, lest the run compute in vain
    const bool running = progress.status == Status::running;
    Worker& worker = writer_.worker();
    worker.wait(running ? 0 : worker.last_ticket());  // throws if a job has failed
    if (running) {
      flush_tables();
      if (seconds_since_start() - last_summary_ >= kSummarySeconds && worker.has_done(summary_job_))
        summarize_soon();
      return;
    }
    sync_tables()();
    if (is_finished(progress.status)) {
      prune()();
      disk::link(folder_ / names::at_step(names::kCheckpoints, progress.step), folder_ / names::kFinal);
      disk::replace(folder_ / names::kFinalXdmf,
                    xdmf_document(saver_.checkpoint_header({progress.step, progress.time}), names::kFinal));
      // With nothing left to do, the figures of the process that did it are worth more.
      if (progress.steps_taken == 0 &&
          summary_says(folder_ / names::kSummary, progress.status, progress.step))
        return;
    }
    summarize()();
  });
}

void Records::report_way_back(const Progress& progress) {
  const bool is_news = !progress_.back || progress.whole_status() != Status::running;
  progress_ = progress;
  world::on_root([&] {
    folder_.require_still_own();
    if (is_news || seconds_since_start() - last_summary_ >= kSummarySeconds) summarize()();
  });
}

Records::Rest Records::summarize() {
  Summary summary{progress_, {}, machine_};
  if (monitors_ && monitors_->last_values().size() == recording_.monitors.values.size()) {
    for (const double value : monitors_->last_values()) {
      summary.monitors.emplace_back(recording_.monitors.values[summary.monitors.size()].name, value);
    }
  }
  last_summary_ = seconds_since_start();
  return [path = folder_ / names::kSummary, summary] { write_summary(path, summary); };
}

void Records::summarize_soon() {
  if (!writer_.is_allocated()) return summarize()();
  summary_job_ = writer_.worker().post(summarize());
}

void Records::note_failure(const std::string& stopped_by) noexcept {
  writer_.abandon();
  if (!world::is_root()) return;
  progress_.status = stopped_by.empty() ? Status::failed : Status::interrupted;
  progress_.stopped_by = stopped_by;
  try {
    summarize()();
  } catch (const std::exception&) {
    return;  // the first failure is the one to report
  }
}

}  // namespace fp64sim
