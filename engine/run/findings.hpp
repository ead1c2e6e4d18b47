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
// filter.
class Diverged : public AgreedError {
 public:
  explicit Diverged(const NonFinite& first)
      : AgreedError(ErrorKind::diverged, Position(), "diverged: a loop met NaN or infinity"), found(first) {}

  NonFinite found;
};

// Of a loop with `until`, in this process.
struct LoopTally {
  Position where;
  Index runs = 0;
  Index iterations = 0;
  Index ran_out = 0;  // runs whose last iteration left the condition unmet
};

}  // namespace fp64sim
