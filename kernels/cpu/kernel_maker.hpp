// Chooses the general and the tuned kernel of each piece, and when they are compiled.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/cpu/compiled_pass.hpp"
#include "kernels/cpu/cpu_backend.hpp"

namespace fp64sim {

class KernelMaker {
 public:
  // A piece that touches more than `streamed_bytes` may store past the caches.
  KernelMaker(Compiling compiling, Index streamed_bytes);

  // Without a layout, there are only general kernels.
  std::vector<std::unique_ptr<Kernel>> make(std::span<const Pass> passes, const Layout* layout) const;

 private:
  bool is_schedule_forced() const { return forced_block_ || forced_streaming_; }
  void read_forced_kernels();
  std::optional<KernelChoice> tuned(const Piece& piece, const Layout& layout) const;
  std::optional<KernelChoice> tuned_if_worthwhile(const Piece& piece, const Layout& layout) const;
  void compile_all(PlanFunctions& functions) const;

  Compiling compiling_;
  Index streamed_bytes_;
  bool only_interprets_ = false;
  std::optional<RegisterBlock> forced_block_;
  std::optional<bool> forced_streaming_;
};

}  // namespace fp64sim
