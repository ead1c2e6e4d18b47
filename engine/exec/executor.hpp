// Walks a plan on one backend. All calls but State's are collective.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/backend/backend.hpp"
#include "engine/backend/view.hpp"
#include "engine/exec/loop_watch.hpp"
#include "engine/exec/placement/placement.hpp"
#include "engine/exec/points/probe_row.hpp"
#include "engine/exec/results.hpp"
#include "engine/exec/state.hpp"
#include "engine/plan/plan.hpp"

namespace fp64sim {

class Exchanger;
class Observations;
class PointCotangents;
struct GridRuntime;

class Executor : public State {
 public:
  // `kernels` are the backend's for `plan.passes`, and outlive the executor. Allocates every buffer.
  Executor(const Plan& plan, const Placement& placement, Backend& backend,
           std::span<const std::unique_ptr<Kernel>> kernels);
  Executor(const Plan&, const Placement&, Backend&, std::vector<std::unique_ptr<Kernel>>&&) = delete;
  ~Executor() override;

  // Gives every level its starting values and runs `setup`. A run that loads a whole checkpoint skips this.
  void initialize(LoopWatch* watch = nullptr);
  // Says which step the fields hold. At first that is step 0, at time 0. Fields from frames get that
  // instant's values, past levels too.
  void set_time(const Clock& clock, const Instant& now);
  Index step() const { return now().step; }

  // Takes `steps` steps, and samples the probes that are due. It stops sooner where a varying dt reaches the
  // end, and where a record is due by its time. The backend may still be busy on return.
  // The watch may end the steps early too, or throw out of one; so do a loop that has Diverged and a
  // Breakdown. `step` is then the last whole one, but the fields are not those of any step.
  void advance(Index steps, LoopWatch* watch = nullptr);
  void wait();

  // For a run that can continue from its checkpoints, before `set_time`. Throws ConfigError if a file of
  // frames is not the one that the scalars tell of.
  void recognise_frames();
  void finish_reading();  // local. No other thread reads frames until the next step

  // If there is a backup, a step that was given up can be undone: the steps since `back_up` are taken again.
  bool has_backup() const;
  void back_up();
  void undo_broken_step();

  std::vector<LoopTally> loop_tallies() const;

  // For a gradient (engine/exec/tape). The first two record nothing, and leave the tallies as they are.
  void start_again(LoopWatch* watch);  // from step 0, but the way back keeps what it carries
  void repeat_step(LoopWatch* watch);  // which may be left in the sweep
  void move_to(const Instant& now);
  void call_before_each_step(std::function<void()> call);  // of `advance`. It may be null
  GridRuntime& grid();
  Observations& observations();
  PointCotangents& point_cotangents();

  // Samples the probes that are due at the present step: for the first step of a run, which no `advance` ends
  // at.
  void sample_probes();
  void resume_probes();          // in its place, for a run that goes on from its checkpoint
  void sample_closing_probes();  // those that ask for the last step, and are not due at it anyway
  // The samples since the last call, each probe's in step order, on the root; elsewhere, nothing.
  std::vector<ProbeRow> take_probe_rows();
  // Rows take memory, and time to write. After this many more steps they should be taken.
  Index steps_until_probes_are_full() const;

  // Lets `read` and `scalar` show what `before` sets as it is now. Probes and monitors see to it themselves.
  void refresh();

  std::vector<double> monitors();
  bool stop_condition(std::span<const double> monitor_values) const;  // false without `stop_when`
  double next_dt();
  // A row for each profile. It is empty unless the profile is due, or this is the run's last step.
  std::vector<std::vector<double>> profiles(bool is_last);
  void compute_defines(std::span<const int> fields);  // those of these fields that stand for defines

  Survey survey();  // of the written fields
  std::optional<NonFinite> find_non_finite() { return survey().non_finite; }
  // The first cell that holds each value, by field. The fields must be watched for stability, and finite.
  std::map<int, NonFinite> find_values(const std::map<int, double>& values);
  std::optional<Error> find_non_finite_scalar() const;

  Instant now() const override;
  double scalar(int number) const override;
  void set_scalar(int number, double value) override;
  bool is_fresh() const override;
  double carried_scalar(int number) const override;
  Box block() const override;
  void read(int field, int level, const Box& box, std::span<double> values) override;
  void write(int field, int level, const Box& box, std::span<const double> values) override;

  // The same for values in any order. A view on a device is in use until `wait`.
  void read(int field, int level, const View& to);
  void write(int field, int level, const ConstView& from);
  // Those cells of a map that lie in the view's box, and in the block or its halo. The others are skipped.
  void read(int field, const CellMap& map, const View& to);
  void write(int field, const CellMap& map, const ConstView& from);

  // What the Correlations have added up for a stencil's weights, in their order, on every rank. They start at
  // 0, and `initialize` clears them. Without a Correlation of that stencil they are all 0.
  std::vector<double> weight_sums(int stencil);
  void set_weight_sums(int stencil, std::span<const double> sums);
  void clear_weight_sums();

 private:
  struct Parts;
  std::unique_ptr<Exchanger> exchanger_;
  std::unique_ptr<Parts> parts_;
};

}  // namespace fp64sim
