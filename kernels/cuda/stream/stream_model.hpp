// What a march asks of the card, for one shape of tile: whether it fits, and roughly how long it takes.
#pragma once

#include <memory>
#include <utility>

#include "kernels/cuda/driver/device.hpp"
#include "kernels/cuda/stream/pipeline.hpp"

namespace fp64sim::cuda {

struct TileShape {
  int threads_y;
  int threads_x;
  int rows;  // of a thread's patch, which is two cells wide

  int threads() const { return threads_y * threads_x; }
  int cells() const { return 2 * rows; }
  int height() const { return threads_y * rows; }
  int width() const { return 2 * threads_x; }
};

// How a move gets its planes from memory.
enum class Fetching : std::uint8_t {
  ahead,    // into registers, a move before their use
  ring,     // into shared memory, two moves before
  at_once,  // in a move so long that one wait matters little. Its loop is not unrolled
};

// Extents here are in the kernel's axes.
class StreamModel {
 public:
  StreamModel(const Traits& traits, std::shared_ptr<const Pipeline> pipeline, const TileShape& shape,
              Fetching fetching);

  const Pipeline& pipeline() const { return *pipeline_; }
  const TileShape& shape() const { return shape_; }
  bool has_ring() const { return fetching_ == Fetching::ring; }
  bool is_long() const { return fetching_ == Fetching::at_once; }
  int moves_per_round() const;

  bool fits() const;
  int resident_blocks() const { return resident_; }
  Index shared_bytes() const;
  Index padding() const;  // the most threads between one and its farthest neighbour
  int accumulations() const { return static_cast<int>(pipeline_->levels.back().accumulations.size()); }
  int copies_of_totals() const;
  int listed_ghosts() const;
  int warm_up() const;
  int drain() const { return pipeline_->levels.back().lag; }
  Index3 rim() const;                   // before the part of a tile that is written
  Index3 own_part(Index planes) const;  // that part

  struct Chunks {
    double clocks;
    Index planes;  // in each
  };
  Chunks best_chunks(const Index3& extent) const;

 private:
  Index bytes_per_cell() const;
  int registers() const;
  double clocks_per_move(int sharing_blocks) const;

  const Traits& traits_;
  std::shared_ptr<const Pipeline> pipeline_;
  TileShape shape_;
  Fetching fetching_;
  // For one thread and move:
  double fp64_instructions_ = 0;
  double other_instructions_ = 0;
  int shared_reads_ = 0;
  int most_shared_reads_ = 0;  // of one level
  int operations_ = 0;
  int longest_level_ = 0;  // in operations for one cell
  int resident_ = 0;
};

}  // namespace fp64sim::cuda
