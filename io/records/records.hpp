// Keeps a run's records in its folder, in an order that lets a kill come at any point: records synced,
// checkpoint synced and renamed, old ones pruned, final.h5 linked, summary.json replaced.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/run/recorder.hpp"
#include "io/records/csv.hpp"
#include "io/records/resume.hpp"
#include "io/records/states.hpp"
#include "io/records/xdmf.hpp"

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
  void report(const Progress& progress) override;

  bool has_saved_steps() const { return has_saved_steps_; }  // that this process took

  // Local. Says in summary.json that the run has failed, or was `stopped_by` something while it could write
  // no checkpoint, if the disk still lets it.
  void note_failure(const std::string& stopped_by = {}) noexcept;

 private:
  bool is_missing(std::string_view series, Index step) const;
  void check_disk(const Progress& progress) const;

  // These run on the root.
  void tidy_checkpoints();
  void open_tables(Index step);
  void write_tables(bool durably);
  void prune();
  void summarize(const Progress& progress);

  RunFolder& folder_;
  StateSaver saver_;
  const Recording& recording_;
  Machine machine_;
  std::optional<Resumed> resumed_;
  std::optional<CsvTable> monitors_;
  std::vector<CsvTable> probes_;
  std::optional<XdmfSeries> series_;
  std::set<Index> checkpoints_;  // their steps, so that the folder is listed only once
  bool has_saved_steps_ = false;
  Progress progress_;  // the latest heard of
  double last_summary_ = 0;
};

}  // namespace fp64sim
