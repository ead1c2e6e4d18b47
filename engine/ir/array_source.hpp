#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <span>

#include "engine/core/box.hpp"

namespace fp64sim {

// One of several equal parts of some work: a rank's.
struct Share {
  Index number = 0;
  Index count = 1;
};

// A volume in a file, which each rank reads a box at a time, on its own.
class ArraySource {
 public:
  virtual ~ArraySource() = default;
  virtual Index3 shape() const = 0;
  virtual int channels() const = 0;
  // Fills `values` as [z][y][x][channel].
  virtual void read(const Box& box, std::span<double> values) const = 0;

  // If the values lie in a GPU's memory. A run on that GPU copies them there, and need not `read` them.
  struct OnGpu {
    int ordinal;
    const double* data;            // channel 0 of the first cell
    std::array<Index, 4> strides;  // in doubles, by channel, z, y and x
  };
  virtual std::optional<OnGpu> on_gpu() const { return std::nullopt; }

  // Cuts a box to suit the file, into tiles of about `max_cells`, or larger where the file can only be read
  // so. Slabs along z would decompress a chunk many times, and pick a Fortran-order file apart value by
  // value.
  virtual std::vector<Box> tiles(const Box& box, Index max_cells) const { return slabs(box, max_cells); }

  // Reads a large box tile by tile, in pieces of at most `max_cells`.
  using Consumer = std::function<void(const Box& piece, std::span<const double> values)>;
  virtual void scan(const Box& box, Index max_cells, const Consumer& consume) const {
    std::vector<double> values;
    for (const Box& piece : slabs(box, max_cells)) {
      values.resize(piece.cells() * channels());
      read(piece, values);
      consume(piece, values);
    }
  }

  // Tiles of the whole volume. The shares hold each cell once, and no chunk is in two of them.
  std::vector<Box> tiles_of(Share share, Index max_cells) const {
    constexpr Index kTilesInAShare = 8;  // so that the shares come out nearly equal
    const Index fair =
        share.count == 1 ? max_cells : ceil_div(product(shape()), kTilesInAShare * share.count);
    const std::vector<Box> all = tiles({{}, shape()}, std::min(fair, max_cells));
    const auto start = [&](Index number) { return all.begin() + std::ssize(all) * number / share.count; };
    return {start(share.number), start(share.number + 1)};
  }
};

}  // namespace fp64sim
