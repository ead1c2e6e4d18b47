// Keeps a run's records in its folder, in an order that lets a kill come at any point: records synced,
// checkpoint synced and renamed, old ones pruned, final.h5 linked, summary.json replaced.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/loop/recorder.hpp"
#include "io/folder/csv.hpp"
#include "io/records/xdmf.hpp"
#include "io/state/background_writer.hpp"
#include "io/state/resume.hpp"
#include "io/state/states.hpp"

namespace fp64sim {

// The names and series that a run with these settings writes.
std::set<std::string> files_of(const Problem& problem, const Recording& recording);

class Records : public Recorder {
 public:
  // `folder` is open.
  Records(RunFolder& folder, const StateSaver& saver, const Recording& recording, Machine machine,
          std::optional<Resumed> resumed);

  std::optional<Index> next_due(Index step) const override;
  void begin(const Progress& progress) override;
  void record(const Observation& observed, State& state) override;
  void add_probe_rows(std::span<const ProbeRow> rows) override;
  void checkpoint(const Progress& progress, State& state) override;
  void begin_checkpoint(const Progress& progress, State& state) override;
  bool is_writing() const override { return writer_.is_writing(); }
  std::vector<Written> attend(const Progress& progress, bool waits) override;
  void report(const Progress& progress) override;

  void report_way_back(const Progress& progress);  // of a gradient, after the last `report`

  bool has_saved_steps() const { return has_saved_steps_; }  // that this process took

  // After an error that all ranks know of: finishes the files that are being written, if it can.
  void salvage();

  // Local. Says in summary.json that the run has failed, or was `stopped_by` something while it could write
  // no checkpoint, if the disk still lets it.
  void note_failure(const std::string& stopped_by = {}) noexcept;

 private:
  bool is_missing(std::string_view series, Index step) const;
  void check_disk(const Progress& progress) const;
  bool can_write_in_background();
  void save_snapshot(const disk::Path& path, bool in_background, State& state);

  // These run on the root. What they return finishes their work, in any thread.
  using Rest = std::function<void()>;
  void tidy_checkpoints();
  void open_tables(Index step);
  void flush_tables();
  [[nodiscard]] Rest sync_tables();
  [[nodiscard]] Rest prune();
  [[nodiscard]] Rest summarize();
  void summarize_soon();

  RunFolder& folder_;
  StateSaver saver_;
  const Recording& recording_;
  Machine machine_;
  std::optional<Resumed> resumed_;
  std::optional<CsvTable> monitors_;
  std::vector<CsvTable> probes_;
  std::vector<CsvTable> profiles_;
  std::optional<XdmfSeries> series_;
  std::set<Index> checkpoints_;  // their steps, so that the folder is listed only once
  bool has_saved_steps_ = false;
  Progress progress_;  // the latest heard of
  double last_summary_ = 0;
  bool has_tried_background_ = false;
  bool has_noted_compression_ = false;
  Index last_checkpoint_file_ = 0;  // as `writer_` numbers them
  Worker::Ticket summary_job_ = 0;
  std::vector<Written> written_;  // since the last `attend`
  BackgroundWriter writer_;
};

}  // namespace fp64sim
