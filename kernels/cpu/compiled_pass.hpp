// A pass as the cpu backend runs it: its pieces, each with its compiled function.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "engine/backend/backend.hpp"
#include "kernels/cpu/cpu_layer.hpp"
#include "kernels/cpu/cpu_source.hpp"
#include "kernels/jit/host_compiler.hpp"
#include "kernels/templates/cpu/cpu_arguments.hpp"

namespace fp64sim {

class CompiledPass : public Kernel {
 public:
  CompiledPass(const Pass& source, const StorageOrder& order);

  // Gives a function to each piece that there is a choice for. Equal pieces share one. With a layout, the
  // functions serve no other.
  static void compile(std::span<const std::unique_ptr<Kernel>> kernels, const Layout* layout,
                      const std::function<std::optional<KernelChoice>(const Piece&)>& choose);

  // What one call works on, in storage order.
  struct Part {
    Box cells;
    bool is_alone = false;                   // no other pass works on them while they are in the cache
    std::span<const double* const> ahead{};  // rows to prefetch meanwhile
  };
  // `stored` is the layout as stored. `totals` are this thread's own.
  void run(const Launch& launch, const Layout& stored, const Part& part, Total* totals) const;

  std::vector<Footprint> uses;      // in storage order
  std::unique_ptr<CpuLayer> layer;  // in place of pieces
  std::optional<int> wall_axis;
  std::optional<int> kept_axis;
  Index columns =
      1;  // the totals that `run` fills for each accumulation: one for each x of its part, if x is kept
  Index work = 0;        // for a cell, roughly in instructions
  Index block_rows = 1;  // that its kernels take at once: a multiple of each piece's
  Index block_planes = 1;
  bool reads_cells_once = fp64sim::reads_cells_once(pass);

 private:
  struct CompiledPiece : Piece {
    std::vector<const double*> tables{};
    std::optional<HostLibrary> library{};
    CpuKernel function = nullptr;
  };
  std::vector<CompiledPiece> pieces_;
};

}  // namespace fp64sim
