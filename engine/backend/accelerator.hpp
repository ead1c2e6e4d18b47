// What a backend offers if its launches run apart from the host, as a GPU's do: kernels that fuse several
// nodes of a sweep, and arithmetic on the results of reductions, so that the host need not wait for them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/backend/backend.hpp"
#include "engine/backend/peer_port.hpp"
#include "engine/plan/device_formula.hpp"
#include "engine/schedule/partition.hpp"

namespace fp64sim {

// The run-time values of a Fusion.
struct FusedLaunch {
  Box box;                       // that all its outputs are written on
  std::vector<double*> buffers;  // by array; those that are neither input nor output are not touched
  std::vector<double> uniforms;  // as its UniformList orders them
  std::vector<Inject> injects;   // of all its nodes in turn; their buffers are not used
  std::vector<Sample> samples;
  DeviceScalars scalars{};
};

class FusedKernel {
 public:
  virtual ~FusedKernel() = default;
  virtual std::string name() const = 0;  // as a profiler shows it
  // A thinner box takes as long as one of this extent.
  virtual Index3 least_extent() const = 0;
  virtual void run(const Layout& layout, const FusedLaunch& launch) = 0;  // on the compute lane
};

// A fusion set up on the run's own buffers, before they hold anything, to compare kernels for it.
struct Trial {
  struct Region {
    double* first;
    BoxCopy::Index4 strides;
    BoxCopy::Index4 extent;
  };
  struct Result {
    Region unfused;
    Region fused;
  };
  std::vector<Region> inputs;
  std::vector<Result> results;
  std::function<void()> run_unfused;
  std::function<void(FusedKernel&)> run_fused;
  std::function<std::vector<Total>()> take_totals;  // of the last run, carried; it waits
};

// How one kernel did in a trial.
struct Candidate {
  std::string kernel;
  int steps = 0;
  Index bytes_per_cell = 0;
  double estimated_seconds = 0;
  std::optional<double> measured_seconds;
  bool has_right_bits = false;
  bool is_chosen = false;
};

// How far a loop has got that the device tests by itself. All are doubles, so that they travel like values.
struct LoopState {
  double stopped = 0;
  double passes = 0;      // since the host last looked
  double holds = 0;       // the condition, at the last of them
  double non_finite = 0;  // one of its reductions was, at the last of them
};

// Rounds the totals, clears them for the next use, and computes a formula of them.
struct Derivation {
  const Kernel* formula;
  Total* totals;
  std::vector<double> uniforms;
  double* values;
  const double* stopped = nullptr;  // as in DeviceScalars
  // If the first value is a loop's condition:
  LoopState* loop = nullptr;
  Index passes = 0;
  bool stops_if_non_finite = false;
};

// Runs many small passes and copies in one launch. Backends derive from it.
struct SequenceKernel {
  virtual ~SequenceKernel() = default;
};

// The code that a run is about to ask for.
struct KernelNeeds {
  struct Fused {
    Fusion fusion;  // one that `fused_clocks` has a figure for
    Layout layout;
    double share;  // of the run's steps that it takes
  };
  std::span<const Pass> passes{};  // for Backend::compile
  std::vector<Fused> fusions{};    // for `choose`
  std::vector<std::vector<Pass>> sequences{};
};

class Accelerator : public CostModel {
 public:
  // Estimates, as the cost model's: to move so many bytes in the device's memory, and to another device.
  virtual double memory_clocks(double bytes) const = 0;
  virtual double link_clocks(double bytes) const = 0;

  // For peers that are all in this process, or all in others. A backend has one port for its whole life.
  virtual PeerPort& peer_port(bool across_processes) = 0;

  // Compiles all of it, as much at a time as there are cores for.
  virtual void compile_ahead(const KernelNeeds& needs) = 0;

  // The fastest kernel that gives the bits of the unfused nodes, or null. It lives until `forget_plan`.
  // `set_up` is not called if an earlier run has made the same choice.
  virtual FusedKernel* choose(const Fusion& fusion, const Layout& layout, double share,
                              const std::function<Trial()>& set_up) = 0;

  // From now on `choose` times every kernel that fits the run's main fusions, whatever was chosen before.
  virtual void try_all_candidates() = 0;
  virtual const std::vector<Candidate>& candidates() const = 0;  // of all trials so far

  // Before a plan ends and the backend takes another: drops the fused kernels and the trials, which refer to
  // it. Code that the next plan shares with it is not loaded again.
  virtual void forget_plan() = 0;

  // For passes that only store, and have no convolutions.
  virtual std::unique_ptr<SequenceKernel> compile_sequence(std::span<const Pass> passes) = 0;
  // `work` only runs those passes and copies within the device, on the compute lane and on a few thousand
  // cells each. All of that becomes one launch.
  virtual void run_as_one(SequenceKernel& kernel, const std::function<void()>& work) = 0;

  // The formulas outlive the kernels.
  virtual std::vector<std::unique_ptr<Kernel>> compile(std::span<const DeviceFormula> formulas) = 0;
  virtual void derive(const Derivation& derivation) = 0;  // on the compute lane
};

}  // namespace fp64sim
