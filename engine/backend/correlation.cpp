#include "engine/backend/correlation.hpp"

#include <algorithm>

namespace fp64sim {

std::vector<SumPatch> TiledCorrelation::patches_of_at_most(Index most_taps, Index most_outputs) const {
  std::vector<SumPatch> pieces;
  for (const SumPatch& whole : patches) {
    for (Index tap = 0; tap < whole.taps; tap += most_taps) {
      for (Index output = 0; output < whole.outputs; output += most_outputs) {
        pieces.push_back({whole.first_tap + tap, std::min<Index>(most_taps, whole.taps - tap),
                          whole.first_output + output, std::min<Index>(most_outputs, whole.outputs - output),
                          whole.first_sum + tap * whole.apart + output, whole.apart});
      }
    }
  }
  return pieces;
}

}  // namespace fp64sim
