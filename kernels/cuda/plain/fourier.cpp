#include "kernels/cuda/plain/fourier.hpp"

#include <algorithm>

#include "engine/core/error.hpp"
#include "kernels/codegen/print_pass.hpp"

namespace fp64sim::cuda {
namespace {

constexpr int kFourierThreads = 256;
constexpr Index kMostTileLines = 16;
constexpr int kResidentTiles = 3;                // so that some load while others compute
constexpr Index kSharedDoubles = 48 * 1024 / 8;  // which leaves room for several blocks on any card
constexpr Index kLongestLine = Index{1} << 31;   // the kernel counts a tile's elements in 32 bits

std::string kernel_name(Fourier::Kind kind) { return kind == Fourier::Kind::real ? "waves" : "fourier"; }

std::string fourier_source(Fourier::Kind kind) {
  std::string source = module_text({"fourier_lines.hpp"}) + "#define FP64SIM_UNROLLED _Pragma(\"unroll\")\n";
  for (const char* name : {"fourier.hpp", "real_fourier.hpp", "fourier.cuh"}) source += template_text(name);
  const char* arguments = kind == Fourier::Kind::real ? "FourierArguments<fp64sim::RealLines>"
                                                      : "FourierArguments<fp64sim::FourierLines>";
  return source +
         print_kernel(kernel_name(kind), "transform_tiles<true>", arguments, kFourierThreads,
                      kResidentTiles) +
         print_kernel(kernel_name(kind) + "_long", "transform_tiles<false>", arguments, kFourierThreads);
}

}  // namespace

Fourier::Fourier(Device& device, Kind kind)
    : device_(device),
      module_(device, fourier_source(kind)),
      in_shared_memory_(module_.function(kernel_name(kind), device.traits().shared_bytes_per_block)),
      in_room_(module_.function(kernel_name(kind) + "_long")) {}

void Fourier::launch(Arguments arguments, const FourierLines& lines, Index elements) {
  if (lines.count[0] * lines.count[1] == 0) return;
  if (lines.length > kLongestLine) throw MachineError("a GPU cannot transform an axis of over 2^31 cells");
  Index tile_lines = kMostTileLines;
  const auto tile_doubles = [&] { return 2 * (tile_lines | 1) * elements; };
  while (tile_lines > 1 && tile_doubles() > kSharedDoubles) tile_lines /= 2;
  Index blocks = lines.count[0] * ceil_div(lines.count[1], tile_lines);
  const bool is_shared = 8 * tile_doubles() <= in_shared_memory_.shared_bytes;  // one line may take it all
  if (!is_shared) blocks = std::min<Index>(blocks, device_.traits().multiprocessors);
  if (!is_shared && room_doubles_ < blocks * tile_doubles())
    room_ = device_.allocate(room_doubles_ = blocks * tile_doubles(), Memory::device);

  Function sized = is_shared ? in_shared_memory_ : in_room_;
  sized.shared_bytes = is_shared ? 8 * tile_doubles() : 0;
  sized.launch(blocks, {1, 1, kFourierThreads},
               arguments.add(tile_lines).add(is_shared ? nullptr : room_.get()),
               device_.stream(Lane::compute));
}

}  // namespace fp64sim::cuda
