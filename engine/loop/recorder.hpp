// What keeps a run's results. All calls but `next_due` are collective.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/exec/executor.hpp"
#include "engine/loop/progress.hpp"

namespace fp64sim {

// A step at which the loop has stopped.
struct Observation {
  Instant now;
  bool last = false;                            // the run is complete or has converged
  std::vector<double> monitors;                 // empty unless they are due
  bool in_background = false;                   // its files may be written while the steps go on
  std::vector<std::vector<double>> profiles{};  // a row for each, which is empty unless it is due
};

// A state file that was written in the background, and now has its name.
struct Written {
  Index step = 0;
  bool is_checkpoint = false;
  double seconds = 0;  // of work on this rank
};

class Recorder {
 public:
  virtual ~Recorder() = default;

  // The first step after `step` at which `record` wants the fields, as far as its number tells. None if it
  // never does.
  virtual std::optional<Index> next_due(Index step) const = 0;

  // Comes first, once. Drops what an earlier process recorded after the state that this one starts from.
  virtual void begin(const Progress& progress) = 0;

  // Records what is due, and is not on record yet.
  virtual void record(const Observation& observed, State& state) = 0;
  virtual void add_probe_rows(std::span<const ProbeRow> rows) = 0;

  // Makes the records so far durable, then the state.
  virtual void checkpoint(const Progress& progress, State& state) = 0;

  // The same, but it may return once the state is copied, and leave the rest to `attend`.
  virtual void begin_checkpoint(const Progress& progress, State& state) { checkpoint(progress, state); }
  virtual bool is_writing() const { return false; }  // local, but the same on all ranks
  // Brings on the files that are being written, to their end if it `waits`.
  virtual std::vector<Written> attend(const Progress&, bool /*waits*/) { return {}; }

  // Comes about once a second, and last of all with the final status.
  virtual void report(const Progress& progress) = 0;
};

}  // namespace fp64sim
