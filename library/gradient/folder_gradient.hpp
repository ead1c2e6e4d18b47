// The gradient of a run in a folder, whose way back may take several processes. All calls are collective.
#pragma once

#include <map>
#include <string>

#include "engine/loop/gradient/way_back.hpp"
#include "io/records/records.hpp"
#include "library/run/instance.hpp"

namespace fp64sim {

class FolderGradient : private WayBackStore {
 public:
  // Before the steps. It changes no file, and refuses too little memory.
  FolderGradient(const Config& config, Instance& instance, const RunFolder& folder);

  // After them, if the run is finished. The result is that again, or `interrupted`.
  Progress go_back(Progress progress, const LoopSettings& run_settings, Records& records);
  bool has_saved() const { return has_saved_; }

 private:
  std::optional<Standing> load(Executor& executor) override;
  void save(const Standing& standing, Executor& executor) override;
  void save_state(Executor& executor) override;
  bool load_state_between(Index after, Index before, Executor& executor) override;

  StateHeader header_for(const Standing& standing, std::string digest) const;
  std::string digest_of_way_back() const;
  std::optional<double> finished_objective() const;
  void list_states();
  void remove_states_from(Index step);

  const Config& config_;
  Executor& executor_;
  const RunFolder& folder_;
  History history_;
  Instant end_;
  std::string digest_;                   // of all that the gradient follows from
  std::map<Index, const char*> states_;  // the series that has each step
  bool has_saved_ = false;
};

}  // namespace fp64sim
