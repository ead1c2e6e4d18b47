// What samples a field at points: its probes or, from a cotangent, the transposes of its sources.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/exec/points/point_weights.hpp"
#include "engine/exec/points/probe_row.hpp"
#include "engine/exec/sweep/sweep.hpp"

namespace fp64sim {

// Ranks sample cells, and the root interpolates, so that the order of the sum does not depend on the split.
class Probes {
 public:
  // Rows are held until they are taken. Past this many values in them, that should be done.
  static constexpr Index kMostHeldValues = 1 << 18;
  static constexpr Index kMostHeldOnWayBack = 1 << 21;  // where none is written out

  enum class Of { fields, cotangents };  // for the second, a probe's number is that of a source
  Probes(const Plan& plan, const Decomposition& decomposition, Storage& storage, Backend& backend, Of what);

  enum class Rows { regular, closing };  // a closing row is there only because the run ends
  static bool is_due(const Probe& probe, const Instant& now, Rows rows);
  // It adds the same nodes, whichever probes are `due`.
  void sample(Sweep& sweep, const Instant& now, std::span<const double> scalars,
              const std::vector<bool>& due);
  // `place` says where the values of this many cells go, or gives null to leave the sampling out.
  std::vector<Sample> samples(int field,
                              const std::function<double*(const Sampling&, Index cells)>& place) const;

  bool has_ghosts(int probe) const { return cells_[probe].has_ghosts; }
  Index held_values() const { return held_values_; }
  // How many steps from this one on it takes until the rows, with `more` values elsewhere, are that many. The
  // same on all ranks.
  Index steps_until_full(Index more) const;
  // Collective. On the root, in the order in which they were sampled; elsewhere, nothing.
  std::vector<ProbeRow> take_rows(Sweep& sweep);

 private:
  struct Share {
    std::size_t cell;  // its place among `numbers`
    double weight;
  };
  struct Cells {
    std::vector<Index> numbers;  // of all of a probe's cells, in array order
    std::vector<int> owners;     // the rank with each; on the root only
    CellList own;
    bool has_ghosts = false;
    // On the root, for as many points as there is room for: their shares in a row, and where each one's end.
    std::vector<Share> shares;
    std::vector<std::size_t> ends;
  };
  struct Sampled {
    int probe;
    Instant when;
    std::vector<double> scalars{};  // for the walls, if the probe has ghosts
  };

  PointWeights weights_of(const Probe& probe, const Point& point) const;
  void add_shares(const PointWeights& weights, const Cells& cells, std::vector<Share>& shares) const;
  void keep_shares();
  Index values_in_row(int probe) const;
  void fetch(Sweep& sweep);
  ProbeRow interpolate(const Sampled& sampled, std::vector<const char*>& next_by_rank) const;

  const Plan& plan_;
  Storage& storage_;
  Of what_;
  std::vector<Probe> of_sources_;
  std::span<const Probe> probes_;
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
