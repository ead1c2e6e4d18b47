// Sources and probes: points between cell centres, shared among the nearest cells.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/exec/points/probe_row.hpp"
#include "engine/exec/sweep/sweep.hpp"

namespace fp64sim {

class Sources {
 public:
  Sources(const Plan& plan, const SweepRules& rules, Storage& storage);

  void add_to(Sweep& sweep, std::span<const double> scalars) const;  // with this step's amounts
  std::vector<Inject> injects(int field, const std::function<double(const Injection::Term&)>& amount) const;

 private:
  const Plan& plan_;
  std::vector<std::vector<CellList>>
      lists_;  // by field and injection: the cells in this rank's block and halo
};

// Ranks sample cells, and the root interpolates, so that the order of the sum does not depend on the split.
class Probes {
 public:
  // Rows are held until they are taken. Past this many values in them, that should be done.
  static constexpr Index kMostHeldValues = 1 << 18;

  Probes(const Plan& plan, const Decomposition& decomposition, Storage& storage, Backend& backend);

  enum class Rows { regular, closing };  // a closing row is there only because the run ends
  static bool is_due(const Probe& probe, const Instant& now, Rows rows);
  void sample_due(Sweep& sweep, const Instant& now, std::span<const double> scalars, Rows due);
  // `place` says where the values of this many cells go, or gives null to leave the sampling out.
  std::vector<Sample> samples(int field,
                              const std::function<double*(const Sampling&, Index cells)>& place) const;

  // How many steps from this one on it takes until the rows are that many; the same on all ranks.
  Index steps_until_full() const;
  std::vector<ProbeRow> take_rows(Sweep& sweep);  // collective

 private:
  struct Cells {
    std::vector<Index> numbers;  // of all of a probe's cells, in array order
    std::vector<int> owners;     // the rank with each; on the root only
    CellList own;
    bool has_ghosts = false;
  };
  struct Sampled {
    int probe;
    Instant when;
    std::vector<double> scalars{};  // for the walls, if the probe has ghosts
  };

  Index values_in_row(int probe) const;
  void fetch(Sweep& sweep);
  ProbeRow interpolate(const Sampled& sampled, std::vector<const char*>& next_by_rank) const;

  const Plan& plan_;
  Storage& storage_;
  std::vector<Cells> cells_;
  Index capacity_ = 0;
  Buffer on_device_;
  Index used_ = 0;
  Index reserved_ = 0;  // what all ranks together have used
  std::string fetched_;
  std::vector<Sampled> sampled_;
  Index held_values_ = 0;
};

// About the most memory that a run's probes and sinc sources take on any rank.
double probe_bytes(const Problem& problem, const Recording& recording);

}  // namespace fp64sim
