// The probes' rows on their way from the grid: to the records, into the misfits, and as residuals for the way
// back of a gradient. All calls that are not const are collective.
//
// The root adds up each row in the order of its points, and then the rows in the order of their steps. So no
// split and no stop changes a bit of a misfit.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "engine/exec/points/points.hpp"
#include "engine/exec/scalars.hpp"

namespace fp64sim {

class Observations {
 public:
  Observations(const Plan& plan, Probes& probes, Scalars& scalars);

  void begin_run(const Instant& now);   // before its first rows
  void resume_run(const Instant& now);  // once the scalars hold a checkpoint

  void sample(Sweep& sweep, const Instant& now, Probes::Rows rows);
  // In a step that is taken again. It adds the same nodes, but records nothing, and samples only the rows
  // that a gradient needs and this process lacks. So no file has to hold the residuals.
  void sample_again(Sweep& sweep, const Instant& now, std::span<const double> scalars, bool is_last);

  // Takes in all rows so far, for which it may wait, and sets the misfits' scalars.
  void settle(Sweep& sweep, const Instant& now);
  bool is_misfit_recorded() const;
  // Not after a checkpoint that lacked a misfit, until the steps are taken again from the first.
  bool are_whole(const Instant& now) const;

  std::vector<ProbeRow> take_rows(Sweep& sweep, const Instant& now);  // for the records, on the root
  Index steps_until_full() const { return probes_.steps_until_full(held_values_); }

  // The number of the probe's row at this step, if it has one.
  std::optional<Index> row_at(int probe, const Instant& now, bool is_last) const;

  // Of a probe that the gradient goes back through. Only the root has the contents.
  struct KeptRow {
    std::vector<double> residuals{};  // 0 in a gap; empty if there is no misfit
    std::vector<double> scalars{};    // for the walls, if the probe reads ghosts
    std::vector<double> slopes{};     // as a ProbeRow's
  };
  const std::map<Index, KeptRow>& kept_rows(int probe) const { return tracks_[probe].kept; }

 private:
  struct Track {
    bool has_misfit = false;
    bool keeps_rows = false;
    Index summed_rows = 0;
    double sum = 0;
    double closing = 0;
    std::map<Index, KeptRow> kept{};
  };
  struct Pending {
    int probe;
    Index row;
    bool is_recorded;
    bool is_closing;
    bool is_summed;
  };

  void expect(int probe, const Instant& now, std::span<const double> scalars, bool is_recorded);
  void require_observations(int probe, const Instant& now, Probes::Rows rows) const;
  void compare(const Pending& pending, std::span<const double> values);
  bool is_whole(int probe, const Instant& now) const;
  void show_misfits(const Instant& now);

  const Plan& plan_;
  const std::vector<Probe>& given_;
  Probes& probes_;
  Scalars& scalars_;
  std::vector<Track> tracks_;     // by probe
  std::vector<Pending> pending_;  // one for each row that `probes_` holds
  std::vector<ProbeRow> recorded_;
  Index held_values_ = 0;  // in those, but the same on all ranks
};

}  // namespace fp64sim
