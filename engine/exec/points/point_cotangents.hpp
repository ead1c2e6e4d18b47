// Sources and probes on the way back of a gradient. All calls are collective.
//
// A row is r = P u, so the cotangent of u gains P' r*: each of the probe's points becomes a source. Likewise
// a source adds S a, so the cotangent of its amounts is S' u*, which is sampled as a probe would.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "engine/exec/points/observations.hpp"
#include "engine/exec/points/sources.hpp"

namespace fp64sim {

struct GridRuntime;

class PointCotangents {
 public:
  PointCotangents(GridRuntime& grid, Observations& observations);

  void begin();  // a way back
  // Once the routine `clear` has run: fills in the gradient's `shares_of_sources`.
  void add_shares_of_sources(Sweep& sweep);
  // As [row][point][channel], once the run has reached its end. Only the root's are used.
  void give_rows(int probe, std::span<const double> cotangents);

  // These two come before the step that ended at `end` is taken back, and the first at step 0 too. They add
  // nodes to the sweep, and wait only once in many steps.
  void add_rows(Sweep& sweep, const Instant& end, bool is_last);
  void sample_amounts(Sweep& sweep, const Instant& end);

  // On the root: by source, the cotangents of its amounts so far, as [step][column].
  const std::map<int, std::vector<double>>& amounts(Sweep& sweep);
  void set_amounts(std::map<int, std::vector<double>> amounts);

 private:
  struct ProbeTable {
    AmountTable table;  // a row is [the probe's channel][column]
    Index columns;
    Index first_row = 0;
    std::vector<double> wall_shares{};  // [row][wall slope]: what the rows add to the cotangents of scalars
  };

  double misfit_cotangent(int probe) const;
  std::vector<double> cotangents_of_row(int probe, Index row, double factor) const;
  void spread_over_columns(int probe, Index row, std::span<const double> cotangents,
                           std::span<double> amounts) const;
  void hold_rows_up_to(Sweep& sweep, const Instant& end, int probe, Index row);

  GridRuntime& grid_;
  const Plan& plan_;
  Observations& observations_;
  std::map<int, ProbeTable> tables_;  // these two by probe
  std::map<int, std::vector<double>> given_rows_;
  std::map<int, std::vector<double>> amounts_;
};

}  // namespace fp64sim
