// Keeps the rows of monitors, probes and profiles in memory, on every rank.
#pragma once

#include "engine/loop/recorder.hpp"
#include "fp64sim/array.hpp"

namespace fp64sim {

class MemoryRecorder : public Recorder {
 public:
  struct Rows {
    std::vector<Index> steps;
    std::vector<double> times;
    std::vector<double> values;

    void add(Index step, double time, std::span<const double> row);
  };

  explicit MemoryRecorder(const Recording& recording)
      : recording_(recording),
        probes_(recording.probes.size()),
        profiles_(recording.monitors.profiles.size()) {}

  std::optional<Index> next_due(Index) const override { return std::nullopt; }
  void begin(const Progress&) override {}
  void record(const Observation& observed, State&) override;
  void add_probe_rows(std::span<const ProbeRow> rows) override;
  void checkpoint(const Progress&, State&) override {}
  void report(const Progress&) override {}

  Series monitor(std::size_t number) const;
  Series probe(std::size_t number) const;
  std::vector<Index> probe_shape(std::size_t number) const;
  Series profile(std::size_t number, const Grid& grid) const;

  std::vector<Rows> rows() const;  // of each probe, of each profile, and of the monitors
  void set_rows(std::vector<Rows> rows);

 private:
  Series series_of(const Rows& rows, std::vector<Index> shape_of_a_row) const;  // with its values not set

  const Recording& recording_;
  Rows monitors_;
  std::vector<Rows> probes_;
  std::vector<Rows> profiles_;
};

}  // namespace fp64sim
