#include "kernels/cpu/cpu_fourier.hpp"

#include <algorithm>
#include <type_traits>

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

std::string fourier_source(bool is_real) {
  std::string source(template_text("fourier_lines.hpp"));
  source += is_real ? "using Lines = fp64sim::RealLines;\n" : "using Lines = fp64sim::FourierLines;\n";
  for (const char* name : {"cpu_vector.hpp", "fourier.hpp", "real_fourier.hpp", "cpu_fourier.hpp"})
    source += template_text(name);
  return source;
}

const FourierLines& plane_of(const FourierLines& lines) { return lines; }
const FourierLines& plane_of(const RealLines& real) { return real.lines; }

}  // namespace

template <class Lines>
CpuFourier<Lines>::CpuFourier()
    : library_(fourier_source(std::is_same_v<Lines, RealLines>)),
      function_(reinterpret_cast<decltype(function_)>(library_.symbol("transform_tiles"))) {}

template <class Lines>
void CpuFourier<Lines>::run(const Lines& given, int threads) const {
  const FourierLines& lines = plane_of(given);
  const Index tiles = lines.count[0] * ceil_div(lines.count[1], Layout::kAlignment);
  if (tiles == 0) return;
  const Index team =
      std::clamp<Index>(tiles * lines.length / kElementsWorthAThread, 1, std::min<Index>(threads, tiles));
  const Index elements = lines.length + RealLines::kSpareElements;
  const auto room = std::make_unique_for_overwrite<Element[]>(team * elements);
#pragma omp parallel for num_threads(team) schedule(static)
  for (Index share = 0; share < team; ++share) {
    const DefaultFloatMode mode;
    function_(given, tiles * share / team, tiles * (share + 1) / team, room[share * elements].parts.data());
  }
}

template class CpuFourier<FourierLines>;
template class CpuFourier<RealLines>;

}  // namespace fp64sim
