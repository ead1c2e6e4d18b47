// The frames of one field, as all ranks take them together.
//
// To hash a whole film before its run would take as long as the run. So frames are hashed as they are read,
// none is passed over, and the sum is in scalars that checkpoints hold. What the file has beyond them has not
// touched the state yet, and so can be mended before the run continues.
#pragma once

#include <cstdint>

#include "engine/core/limits.hpp"
#include "engine/exec/frames/frame_reader.hpp"
#include "engine/exec/grid_runtime.hpp"

namespace fp64sim {

// Frames have their numbers as in Feed::place_at. All calls but `finish` are collective.
class FrameStream {
 public:
  FrameStream(GridRuntime& grid, const Field& field);

  void begin_at(Index frame);  // the run has no use for unread frames before this one
  void await(Index frame);     // throws FramesFailed
  void move_into(int slot);    // the frame that was awaited last. It ends the sweep
  void read_ahead();
  void finish() const { reader_.finish(); }

  // Throws ConfigError unless the file has what the scalars say. If they say nothing yet, they learn it.
  void recognise_file();

 private:
  FrameReader::Findings read_own(Index frame, Index next);
  std::uint64_t read_together(Index frame, bool allows_nan);
  double hash_of(Index first, Index end, bool allows_nan);
  void add_to_hash(std::uint64_t hash);
  bool is_whole_file_hashed() const {
    return count_of(feed_.notes.end) - count_of(feed_.notes.first) >= count_;
  }

  double noted(int scalar) const { return grid_.scalars.values()[HostCode::kFirstScalar + scalar]; }
  Index count_of(int scalar) const { return static_cast<Index>(noted(scalar)); }
  void note(int scalar, double value) { grid_.scalars.set(HostCode::kFirstScalar + scalar, value); }

  GridRuntime& grid_;
  const Field& field_;
  const Feed& feed_;
  Index count_;
  FrameReader reader_;
  Index latest_ = -limits::kSteps;  // that was awaited
  Index direction_ = 1;
};

}  // namespace fp64sim
