// A run whose fields and records stay in memory: what is behind a Simulation.
#pragma once

#include <memory>

#include "engine/backend/box_copy.hpp"
#include "engine/loop/gradient/history.hpp"
#include "engine/loop/step_loop.hpp"
#include "fp64sim/simulation.hpp"
#include "library/run/instance.hpp"
#include "library/run/memory_recorder.hpp"
#include "library/run/packed_run.hpp"

namespace fp64sim {

// Calls that are not const are collective, and need the backend attached.
class MemoryRun {
 public:
  explicit MemoryRun(std::function<void(const Progress&)> show) : show_(std::move(show)) {}

  // For each call from outside, since the next may come from another thread.
  void attach();
  void detach() noexcept;

  // Goes to step 0 of this config. It keeps the backend and the kernels, if they serve it too.
  // With a state that such a config has reached, it goes there instead.
  void start(Config config, const RunState* state = nullptr);
  RunState state();
  void advance(Index steps);

  // For the config's gradient. It refuses a run whose values have been set from outside.
  enum class Readiness { none, at_start, remembering };
  Readiness readiness() const;
  void run_for_gradient();  // if it is ready
  Simulation::ValueAndGradients go_back(const Simulation::Cotangents& cotangents);

  const Config& config() const { return *config_; }
  const MemoryRecorder& records() const;
  Index step() const { return loop_ ? loop_->progress().step : 0; }
  double time() const { return loop_ ? loop_->progress().time : 0; }
  bool is_changed() const { return is_changed_; }
  bool finished() const { return loop_ && is_finished(loop_->progress().status); }

  std::vector<std::string> field_names() const;  // but for scratch fields
  const Field& field(std::string_view name) const;
  NdArray read_whole(std::string_view name, int level);
  NdArray read_on_device(std::string_view name, int level);
  Simulation::Block read_block(std::string_view name, int level);  // of this process
  void write(std::string_view name, int level, const ArrayView& values);
  std::vector<std::string> scalar_names() const;
  double scalar(std::string_view name);
  void set_scalar(std::string_view name, double value);
  void save(const std::filesystem::path& file);

 private:
  Executor& executor() { return instance_.value().executor(); }
  void begin_records();
  void go_to(const RunState& state);
  void note_change();
  void forget_history();
  // Checks the values against the field of this name, for writing them to any of its shape.
  using FieldWriter = std::function<void(int number, int level)>;
  FieldWriter writer_of(std::string_view name, ArrayView values);
  std::function<void()> giving(const Simulation::Cotangents& cotangents);
  int number_of(std::string_view name, int level) const;
  void require_usable() const;
  void prepare_to_read(bool needs_refresh);
  void throw_if_diverged();
  // If `work` throws, the fields are not those of any step, and only `start` makes the run usable again.
  void risking_the_state(const std::function<void()>& work);

  std::function<void(const Progress&)> show_;
  std::unique_ptr<Config> config_;   // the plan refers to it, so it may not move
  std::unique_ptr<Config> refused_;  // by the last `start`, after the instance had taken it
  std::optional<Instance> instance_;
  LoopSettings settings_;
  std::optional<MemoryRecorder> recorder_;
  std::optional<StepLoop> loop_;
  std::optional<History> history_;
  std::optional<Error> failure_;
  bool is_changed_ = false;  // since the start
  bool has_gone_back_ = false;
};

}  // namespace fp64sim
