// What to compute, where, and how to report on it.
#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fp64sim/array.hpp"

namespace fp64sim {

// A config. With `text`, no file is read: `path` then only names it in messages, and gives the folder that
// relative paths start from.
struct Yaml {
  std::filesystem::path path;
  std::optional<std::string> text{};
};

struct Changes {
  std::vector<std::string> set{};             // each is "a.b=VALUE", as --set takes it
  std::map<std::string, ArrayView> fields{};  // replace those fields' `init`
  std::map<std::string, ArrayView> arrays{};  // stand for files: `{file: NAME}` in the config or in `set`
  // As `fields`, with keys that say how the array lies. Each is YAML: "{file: NAME, axes: xyz}".
  std::map<std::string, std::string> field_files{};
};

struct ProgressReport {
  std::int64_t first_step;
  std::int64_t step;
  std::int64_t last_step;  // -1 while a varying dt keeps it unknown
  std::string text;        // "step 250 of 1000 (25%), 1.2 Gpoints/s, 3 min 20 s left"
  double fraction_done = 0;
};

struct Options {
  // As the command's options of these names. Each wins over the config's key under `run`.
  std::optional<std::string> backend{};
  std::optional<std::string> devices{};
  std::optional<int> threads{};
  std::optional<std::array<std::int64_t, 3>> decomposition{};

  // MPI_Comm_c2f of the ranks that share the work, which then all make the same calls. The caller starts and
  // ends MPI. Without it, MPI is not used.
  std::optional<int> communicator{};

  // These are called on the caller's thread, and must not throw. Only rank 0 logs and shows progress.
  std::function<void(Severity, std::string_view)> log{};  // without it, notes and warnings go to stderr
  std::function<void(const ProgressReport&)> progress{};  // about once a second
  // Asked very often. To stop the call, return the number of the signal that was caught; otherwise 0.
  std::function<int()> caught_signal{};

  // Splits the grid over so many ranks in this process, as --ranks does. Without it, each of `devices` gets a
  // rank, and without those there is one.
  std::optional<int> ranks{};
};

FP64SIM_API std::string_view version();

}  // namespace fp64sim
