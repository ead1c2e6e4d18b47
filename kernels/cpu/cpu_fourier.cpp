#include "kernels/cpu/cpu_fourier.hpp"

#include <algorithm>

#include "engine/core/float_mode.hpp"
#include "engine/plan/layout.hpp"
#include "kernels/codegen/print_pass.hpp"

namespace fp64sim {
namespace {

constexpr Index kElementsWorthAThread = 2000;  // of whole tiles

// One element of a tile: the real parts of its lines, then the imaginary ones.
struct alignas(8 * Layout::kAlignment) Element {
  std::array<double, 2 * Layout::kAlignment> parts;
};

std::string fourier_source() {
  std::string source;
  for (const char* name : {"fourier_lines.hpp", "cpu_vector.hpp", "fourier.hpp", "cpu_fourier.hpp"})
    source += template_text(name);
  return source;
}

}  // namespace

CpuFourier::CpuFourier()
    : library_(fourier_source()),
      function_(reinterpret_cast<decltype(function_)>(library_.symbol("transform_tiles"))) {}

void CpuFourier::run(const FourierLines& lines, int threads) const {
  const Index tiles = lines.count[0] * ceil_div(lines.count[1], Layout::kAlignment);
  if (tiles == 0) return;
  const Index team =
      std::clamp<Index>(tiles * lines.length / kElementsWorthAThread, 1, std::min<Index>(threads, tiles));
  const auto room = std::make_unique_for_overwrite<Element[]>(team * lines.length);
#pragma omp parallel for num_threads(team) schedule(static)
  for (Index share = 0; share < team; ++share) {
    const DefaultFloatMode mode;
    function_(lines, tiles * share / team, tiles * (share + 1) / team,
              room[share * lines.length].parts.data());
  }
}

}  // namespace fp64sim
