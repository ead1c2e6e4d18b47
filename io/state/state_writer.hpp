#pragma once

#include <filesystem>
#include <functional>
#include <span>

#include "io/state/state_format.hpp"

namespace fp64sim {

// One rank's share of the arrays of a state file. `block` may be empty.
struct ArrayShare {
  Box block;
  // Fills `values` with a box of the header's array number `array`.
  std::function<void(std::size_t array, const Box& box, std::span<double> values)> read;
  std::vector<Box> blocks{};  // by array, if they differ
};

struct StateContents {
  StateHeader header;  // without its checksums
  ArrayShare share;
};

// Collective. The checksums in `header` are ignored. The file gets its name once it is whole and on disk; if
// that fails, all ranks throw, and nothing is left.
void write_state_file(const std::filesystem::path& path, const StateHeader& header, const ArrayShare& share,
                      bool compress = false);

}  // namespace fp64sim
