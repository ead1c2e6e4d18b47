// A state file under its partial name. The root alone calls HDF5, to lay out the structure and reserve the
// space. Any rank, or a thread that works for it, then writes values straight to their bytes. That needs no
// parallel HDF5, whose collective calls can hang on a failing disk or report success for data that they lost.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "io/folder/disk.hpp"
#include "io/state/state_format.hpp"

namespace fp64sim {

inline constexpr Index kChunkValues = Index{1} << 17;  // 1 MB, which fits a reader's default chunk cache
inline constexpr int kDeflateLevel = 1;                // higher levels gain little on floating-point numbers

// Collective. Makes the draft of `path` with all but the arrays' values. Returns the byte at which each array
// starts, unless they are to be compressed.
std::vector<std::int64_t> lay_out_draft(const disk::Path& path, const StateHeader& header,
                                        bool compress = false);

// `place` is that of the first value in the flattened array, which begins at the byte `start`.
void write_values(disk::File& draft, std::int64_t start, Index place, std::span<const double> values,
                  bool single_precision);

// For the root, to add what was not known when the draft was laid out.
class DraftEditor {
 public:
  DraftEditor(disk::Path path, const StateHeader& header);

  void write_chunk(std::size_t array, const Index3& first_cell, const std::string& compressed);
  void finish(std::span<const std::int64_t> checksums);  // by array

 private:
  hid_t dataset(std::size_t array);

  disk::Path path_;
  const StateHeader& header_;
  hdf5::Handle file_;
  hdf5::Handle dataset_;
  std::size_t array_of_dataset_;
};

}  // namespace fp64sim
