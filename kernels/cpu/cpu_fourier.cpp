#include "kernels/cpu/cpu_fourier.hpp"

#include <algorithm>
#include <memory>

#include "engine/core/float_mode.hpp"
#include "engine/plan/layout.hpp"
#include "kernels/cpu/built_in.hpp"

namespace fp64sim {
namespace {

constexpr Index kElementsWorthAThread = 2000;  // of whole tiles

// One element of a tile: the real parts of its lines, then the imaginary ones.
struct alignas(8 * Layout::kAlignment) Element {
  std::array<double, 2 * Layout::kAlignment> parts;
};

template <class Lines, class Function>
void share_out_tiles(Function function, const Lines& given, const FourierLines& lines, int threads) {
  const Index tiles = lines.count[0] * ceil_div(lines.count[1], Layout::kAlignment);
  if (tiles == 0) return;
  const Index team =
      std::clamp<Index>(tiles * lines.length / kElementsWorthAThread, 1, std::min<Index>(threads, tiles));
  const Index elements = lines.length + RealLines::kSpareElements;
  const auto room = std::make_unique_for_overwrite<Element[]>(team * elements);
#pragma omp parallel for num_threads(team) schedule(static)
  for (Index share = 0; share < team; ++share) {
    const DefaultFloatMode mode;
    function(given, tiles * share / team, tiles * (share + 1) / team, room[share * elements].parts.data());
  }
}

}  // namespace

void transform_on_cpu(const FourierLines& lines, int threads) {
  share_out_tiles(built_in_kernels().transform, lines, lines, threads);
}

void transform_on_cpu(const RealLines& real, int threads) {
  share_out_tiles(built_in_kernels().transform_real, real, real.lines, threads);
}

}  // namespace fp64sim
