// A problem's fields as state files: which arrays a checkpoint or a snapshot holds.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "engine/exec/state.hpp"
#include "engine/ir/recording.hpp"
#include "io/state/state_reader.hpp"
#include "io/state/state_writer.hpp"

namespace fp64sim {

// What one run's state files hold. The contents read from the state when they are written.
struct StateSaver {
  const Problem& problem;
  const std::string& config;
  std::string digest;

  StateHeader checkpoint_header(const Instant& now) const;  // without the scalars and what is carried
  StateContents checkpoint(State& state) const;
  StateContents snapshot(const Snapshots& settings, State& state) const;        // collective
  void save_checkpoint(const std::filesystem::path& path, State& state) const;  // collective
};

// What one of so many ranks sets aside to write checkpoints and snapshots in the background.
double background_bytes(const Problem& problem, const Recording& recording, int ranks);

// Local. Throws a ConfigError with `hint` unless the file has each past level of the field that is read.
void require_past_levels(const StateFile& file, const Field& field, std::string_view hint);

// Collective. With its past levels. Where the problem refreshes it, these two take the carried value.
void load_field(const StateFile& file, const Problem& problem, const Field& field, State& state);
std::optional<double> stored_scalar(const StateHeader& header, const Problem& problem, int number);

// Whether the file has what `before` sets as the step left it, where a record shows it refreshed.
bool lacks_refresh(const StateHeader& header, const Problem& problem);

// The grid of the cells 0, s, 2s, ..., with their centres where they were.
Grid strided(const Grid& grid, const Index3& stride);

int field_number(const Problem& problem, std::string_view name);

}  // namespace fp64sim
