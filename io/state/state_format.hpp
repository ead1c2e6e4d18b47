// What a checkpoint or a snapshot holds, and the parts of the format that its writer and its reader share.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/ir/clock.hpp"
#include "io/arrays/hdf5/hdf5.hpp"

namespace fp64sim {

inline constexpr Index kStateFormatVersion = 2;       // the newest
inline constexpr Index kSlabValues = Index{1} << 20;  // 8 MB: long for a disk, and still in the cache

struct StoredArray {
  // In place of a level, for an array of a gradient that is no volume under /fields. Then `field` is its
  // path. If it is read, its values count as one row.
  static constexpr int kOther = -2;

  std::string field;
  int level = 0;  // k in u[t-k], State::kCarried or kOther
  Index3 shape{};
  int channels = 1;
  bool single_precision = false;
  std::uint64_t checksum = 0;
  std::vector<Index> lengths{};  // of the dataset's axes, if it was read

  std::string dataset() const;  // its path in the file
  std::string label() const;    // "u" or "u[t-1]"
  std::vector<hsize_t> dimensions(const Index3& extent) const;
  Index place_of(const Index3& cell) const;  // of its first channel, in the flattened array
};

std::string carried_name(std::string_view name);  // under which a scalar's carried value is stored

inline constexpr std::string_view kObjectiveNote = "objective";  // which the files of a gradient have

struct StoredScalar {
  std::string name;
  double value = 0;
};

// An array of any shape, which the root has whole.
struct StoredTable {
  std::string path;  // under /fields, /params, /kernels or /sources, without the first slash
  std::vector<Index> shape;
  std::span<const double> values;
};

struct StateHeader {
  Index step = 0;
  double time = 0;
  double dt = 1;
  Real3 spacing{};
  Real3 origin{};
  std::string config;
  std::vector<StoredArray> arrays;
  std::string digest{};  // of the run's problem; release 0.1.0 wrote none
  // Only a checkpoint has these. They take format 2.
  std::vector<StoredScalar> scalars{};
  std::optional<bool> is_shortened{};  // if dt varies: whether the step was changed to land on the end
  // What the engine has noted about the run. A reader that does not know them loses no result.
  std::vector<StoredScalar> notes{};
  std::vector<StoredTable> tables{};  // to write. The reader lists them among the arrays

  Index format_version() const { return scalars.empty() && !is_shortened ? 1 : 2; }
  Instant instant() const {
    return {step, time, step == 0 ? 0 : dt, time - dt, is_shortened.value_or(false)};
  }
  const StoredArray* find(std::string_view field, int level) const;
  std::optional<double> scalar(std::string_view name) const;
};

// A box of an array, as H5Dread and H5Dwrite take it.
struct Selection {
  Selection(const StoredArray& array, const Box& box);
  hdf5::Handle in_memory;
  hdf5::Handle in_file;
};

// The system's words, if it was a system call that failed and not the file's content.
std::optional<std::string> system_reason(const hdf5::Failure& failure);

}  // namespace fp64sim
