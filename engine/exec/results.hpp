// What a run finds out about its own numerics.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "engine/core/box.hpp"
#include "engine/ir/problem.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {

struct NonFinite {
  int field;
  int channel;
  Index3 cell;                  // the first in array order
  std::optional<int> fft_of{};  // the stencil whose FFT was about to spread it
  Position loop{};              // the config's loop that made it, after a pass that did not

  // From `cell * channels + channel`. None for infinity.
  static std::optional<NonFinite> at(const Problem& problem, int field, double place) {
    if (!std::isfinite(place)) return std::nullopt;
    const Index channels = problem.fields[field].channels;
    const auto whole = static_cast<Index>(place);
    return NonFinite{field, static_cast<int>(whole % channels),
                     cell_at(whole / channels, problem.grid.shape)};
  }
};

struct FieldRange {
  int field;
  double lowest;
  double highest;
};

// What one pass over the fields finds.
struct Survey {
  std::optional<NonFinite> non_finite;
  std::vector<FieldRange> ranges;  // if the problem's stability is watched
};

// Thrown on all ranks from inside a loop, so that the rest of its iterations are not spent on NaN, or by a
// FFT convolution.
class Diverged : public AgreedError {
 public:
  explicit Diverged(const NonFinite& first)
      : AgreedError(ErrorKind::diverged, Position(), "diverged: a loop met NaN or infinity"), found(first) {}

  NonFinite found;
};

// Thrown on all ranks when the numerics cannot go on, though no field need hold NaN.
class Breakdown : public AgreedError {
 public:
  Breakdown(const Position& where, const std::string& cause, std::string_view hint)
      : AgreedError(ErrorKind::diverged, where, "diverged: " + cause, hint) {}
};

// Thrown on all ranks between two steps, when the frames for the next cannot be had. The state is whole.
class FramesFailed : public AgreedError {
 public:
  explicit FramesFailed(const Error& error) : AgreedError(error) {}
};

// Of a loop with `until`, in this process.
struct LoopTally {
  Position where;
  Index runs = 0;
  Index iterations = 0;
  Index ran_out = 0;  // runs whose last iteration left the condition unmet; these count from the run's start
};

}  // namespace fp64sim
