// What a run finds out about its own numerics.
#pragma once

#include <optional>

#include "engine/core/box.hpp"
#include "engine/parallel/communicator.hpp"

namespace fp64sim {

struct NonFinite {
  int field;
  int channel;
  Index3 cell;                  // the first in array order
  std::optional<int> fft_of{};  // the stencil whose FFT was about to spread it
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

// Of a loop with `until`, in this process.
struct LoopTally {
  Position where;
  Index runs = 0;
  Index iterations = 0;
  Index ran_out = 0;  // runs whose last iteration left the condition unmet
};

}  // namespace fp64sim
