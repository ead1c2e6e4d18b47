// Sources and probes: points between cell centres, shared among the nearest cells by trilinear weights.
#pragma once

#include <span>
#include <vector>

#include "engine/run/probe_row.hpp"
#include "engine/run/sweep.hpp"

namespace fp64sim {

class Sources {
 public:
  Sources(const Plan& plan, Storage& storage);

  // Adds this step's amounts, in the config's order.
  void add_to(Sweep& sweep, std::span<const double> scalars);

 private:
  const Plan& plan_;
  Storage& storage_;
  std::vector<CellList> lists_;  // the cells in this rank's block and halo
};

// Ranks sample cells, and the root interpolates, so that the order of the sum does not depend on the split.
class Probes {
 public:
  Probes(const Plan& plan, const Decomposition& decomposition, Storage& storage, Backend& backend);

  void sample_due(Sweep& sweep, Index step);
  std::vector<ProbeRow> take_rows(Sweep& sweep);  // collective

 private:
  struct Share {
    std::size_t cell;  // in `owners`
    double weight;
  };
  struct Cells {
    std::vector<int> owners;                 // the rank with each of a probe's cells, in array order
    std::vector<std::vector<Share>> points;  // what each point takes from them
    CellList own;
  };

  void fetch(Sweep& sweep);
  ProbeRow interpolate(int probe, Index step, std::vector<const char*>& next_by_rank) const;

  const Plan& plan_;
  Storage& storage_;
  std::vector<Cells> cells_;
  Index capacity_ = 0;
  Buffer on_device_;
  Index used_ = 0;
  Index reserved_ = 0;  // what all ranks together have used
  std::string fetched_;
  std::vector<std::pair<int, Index>> sampled_;  // probe and step
};

}  // namespace fp64sim
