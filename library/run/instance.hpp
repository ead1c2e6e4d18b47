// A problem made ready to run:
//
//   problem -> plan -> backend -> placement -> kernels -> executor
//
// Runs in a folder and in memory, convolutions, `bench` and `check` all go through it.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/exec/executor.hpp"
#include "io/config/config.hpp"
#include "library/hardware/backends.hpp"
#include "library/hardware/gpu_choice.hpp"

namespace fp64sim {

// A run may begin before its kernels are compiled. `check` and `bench` wait for them all.
enum class Purpose { run, check, bench };

// The constructors, `allocate`, `plan_for` and `bind` are collective: all ranks get the same backend and
// depth, or all throw. The problem and the recording must live until the instance ends or is bound to others.
class Instance {
 public:
  // Plans, places and compiles, but allocates no field. Refuses a grid that cannot fit in memory, unless
  // `planned_ranks` says that it is meant for other ranks than these.
  Instance(const Problem& problem, const Recording& recording, const RunSettings& settings,
           Purpose purpose = Purpose::run, std::optional<int> planned_ranks = {});
  explicit Instance(const Config& config, Purpose purpose = Purpose::run,
                    std::optional<int> planned_ranks = {})
      : Instance(config.problem, config.recording, config.run, purpose, planned_ranks) {}
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;

  // Allocates the fields, full of zeros. Once after each binding, and not with `planned_ranks`.
  Executor& allocate();

  // Taking another problem has two steps, so that one which cannot be planned leaves the fields as they are.
  Plan plan_for(const Problem& problem, const Recording& recording) const;
  // Refuses a plan whose grid will not fit these ranks, as far as that shows before the fields are freed.
  void require_room(const Plan& next, const RunSettings& settings) const;
  // Frees the fields. Keeps the backend if the settings ask for the same hardware, and the kernels if the
  // passes and the layout are the same too. After a failure, the instance can only be bound again.
  void bind(Plan plan, const RunSettings& settings);

  // Round each call from outside, since the next may come from another thread.
  void attach();
  void detach() noexcept;

  const Plan& plan() const { return plan_.value(); }
  Backend& backend() const { return *backend_; }
  const Placement& placement() const { return placement_.value(); }
  int threads() const { return threads_; }
  const std::optional<cuda::Gpu>& gpu() const { return gpu_; }
  Executor& executor() { return executor_.value(); }
  const Executor& executor() const { return executor_.value(); }

 private:
  void choose_backend();
  void start_backend(const BackendKind& kind);
  void start_backend(const BackendKind& kind, Compiling compiling);
  void end_backend();
  void place_on_ranks();
  void compile();

  RunSettings settings_;
  Purpose purpose_;
  std::optional<int> planned_ranks_;
  int threads_ = 1;
  bool has_left_gpu_ = false;  // untried, since the plan was small
  std::optional<cuda::Gpu> gpu_;
  // Each of these refers to some above it.
  std::optional<Plan> plan_;
  std::unique_ptr<Backend> backend_;
  std::optional<Placement> placement_;
  std::vector<std::unique_ptr<Kernel>> kernels_;  // none, or those of the plan's passes
  std::optional<Executor> executor_;
};

}  // namespace fp64sim
