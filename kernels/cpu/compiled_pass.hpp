// A pass as the cpu backend runs it: its pieces, each with the best code that there is for it so far.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "engine/backend/backend.hpp"
#include "kernels/cpu/cpu_layer.hpp"
#include "kernels/cpu/interpreted_piece.hpp"
#include "kernels/cpu/source/cpu_source.hpp"
#include "kernels/jit/function_set.hpp"
#include "kernels/templates/cpu/cpu_arguments.hpp"

namespace fp64sim {

// The functions that the passes of one plan share.
struct PlanFunctions {
  explicit PlanFunctions(const Layout* layout);

  jit::FunctionSet general;
  jit::FunctionSet tuned;      // for that layout alone
  bool skips_general = false;  // where there is a tuned function to compile
};

class CompiledPass : public Kernel {
 public:
  CompiledPass(const Pass& source, const StorageOrder& order, bool wraps_rows,
               std::shared_ptr<PlanFunctions> functions);

  // Each piece gets a function, unless there is no choice for it. Equal pieces share one.
  void add_general(const std::function<RegisterBlock(const Piece&)>& choose);
  void add_tuned(const std::function<std::optional<KernelChoice>(const Piece&)>& choose);

  // Before the tasks run, and on the thread that they are given to. Counts what they will lose for want of
  // compiled code, and takes in what has been compiled since.
  static void prepare(std::span<const Task> tasks, const Layout& layout, int threads);
  bool is_interpreted() const;  // in part, at least

  // What one call works on, in storage order.
  struct Part {
    Box cells;
    bool is_alone = false;                   // no other pass works on them while they are in the cache
    std::span<const double* const> ahead{};  // rows to prefetch meanwhile
  };
  // `stored` is the layout as stored. `totals` are this thread's own.
  void run(const Launch& launch, const Layout& stored, const Part& part, Total* totals) const;

  std::vector<int> first_channels;  // that it uses, by buffer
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
    std::unique_ptr<InterpretedPiece> interpreted{};
    jit::FunctionSet::Function* general = nullptr;
    jit::FunctionSet::Function* tuned = nullptr;

    CpuKernel best_code() const;  // or null
  };

  bool wraps_rows_of(const Piece& piece) const { return wraps_rows_ && !piece.pass.has_own_layout; }
  void fit_block(const RegisterBlock& block);
  bool count_losses(const Index3& extent) const;

  bool wraps_rows_;
  std::shared_ptr<PlanFunctions> functions_;
  std::vector<CompiledPiece> pieces_;
  mutable bool has_run_ = false;
};

inline const CompiledPass& compiled(const Launch& launch) {
  return static_cast<const CompiledPass&>(*launch.kernel);
}

}  // namespace fp64sim
