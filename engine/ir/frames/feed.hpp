// A field that a file's frames give its values as the run goes. Those follow from the step and the time
// alone.
#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/ir/frames/frame_source.hpp"
#include "engine/ir/problem.hpp"

namespace fp64sim {

struct Feed {
  enum class Outside { error, hold, periodic };

  // A time that misses a frame's by this share of it, as 3 * 0.1 misses 0.3, is that frame's.
  static constexpr double kRounding = 4 * std::numeric_limits<double>::epsilon();

  std::shared_ptr<const FrameSource> source{};
  Index every = 1;
  double every_time = 0;  // if not 0, in place of `every`
  Outside outside = Outside::error;
  Position where{};

  bool is_interpolated() const { return every_time > 0; }
  // The frame's number, with a fraction between two. If the frames are periodic, it counts on past both ends.
  double place_at(const Instant& instant) const;
  // What is wrong with a run that goes this far, if anything.
  std::optional<ConfigError> overrun_at(const Instant& instant) const;
  Index steps_per_frame(const TimeSpan& span) const;  // about; 1 if that cannot be known

  // The pass `frames` sets the rest.
  bool allows_nan = false;  // the step tests for it, or does not read the field

  // An interpolated field is computed from hidden ones, which hold frames in a row.
  std::vector<int> window{};
  bool is_integrated = false;  // then those reach from the step's start to its end; else they enclose its end
  // These scalars are set before each step.
  int first = 0;  // the number of the window's first frame
  int last = 0;   // these two count from there: its last frame, and the place of the step's end
  int place = 0;

  // Scalars by which a checkpoint knows the file again.
  struct Notes {
    int first = 0;  // the run has read the frames from here up to, not including, `end`
    int end = 0;
    int hash = 0;  // of those
    int tail = 0;  // the hash of the file's last frames
    int stamp = 0;
  };
  Notes notes{};
  static constexpr double kNotNoted = -1;
};

// Those whose present level the terms read.
std::vector<int> interpolated_fields_in(const Problem& problem, std::span<const TermPtr> terms);

// Throws ConfigError if it is certain that the run would pass a file's last frame.
void require_enough_frames(const Problem& problem, const Clock& clock);

}  // namespace fp64sim
