// Runs that keep their records in a folder, as `fp64sim run` does, and reading such a folder.
#pragma once

#include "fp64sim/options.hpp"

namespace fp64sim {

// As the command's options of these names.
struct FolderOptions {
  std::optional<std::filesystem::path> out{};
  bool fresh = false;
  std::optional<std::filesystem::path> restart{};
  std::optional<double> walltime_seconds{};  // from the start of the call
};

// A checkpoint or a snapshot. Each field is read when it is asked for, and its checksum is verified.
class FP64SIM_API SavedState {
 public:
  explicit SavedState(const std::filesystem::path& file);

  std::int64_t step() const;
  double time() const;
  std::vector<std::string> field_names() const;
  int past_levels(std::string_view field) const;
  NdArray field(std::string_view name, int level = 0) const;  // throws if the file has changed since
  std::vector<std::string> scalar_names() const;              // a snapshot has none
  double scalar(std::string_view name) const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

// A run folder, as it was when this was made.
class FP64SIM_API Results {
 public:
  explicit Results(const std::filesystem::path& folder);

  const std::filesystem::path& folder() const;
  const std::string& summary() const;  // the text of summary.json
  SavedState last_state() const;       // final.h5, or else the newest checkpoint
  std::vector<std::int64_t> snapshot_steps() const;
  SavedState snapshot(std::int64_t step) const;
  Gradients gradient() const;  // reads gradient.h5

  std::vector<std::string> monitor_names() const;
  std::vector<std::string> probe_names() const;
  std::vector<std::string> profile_names() const;
  Series monitor(std::string_view name) const;
  Series probe(std::string_view name) const;
  Series profile(std::string_view name) const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

// Runs the config, or continues its run. If a signal or the walltime stops it, it throws InterruptedError,
// and the same call continues it.
FP64SIM_API Results run(const Yaml& config, const FolderOptions& folder = {}, const Changes& changes = {},
                        const Options& options = {});

}  // namespace fp64sim
