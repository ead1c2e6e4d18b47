// A layer as the cpu backend runs it: by itself, on the built-in kernels.
#pragma once

#include <array>
#include <vector>

#include "kernels/built_in/kernels.hpp"
#include "kernels/codegen/panels.hpp"

namespace fp64sim {

class CpuLayer {
 public:
  explicit CpuLayer(const Pass& pass);
  void run(const Layout& layout, const Launch& launch, int threads);

 private:
  void place_taps(const Layout& layout);
  TapRows rows_of_taps(Index apart) const;
  bool run_by_rows(LayerArguments layer, int team) const;
  void run_by_strips(const LayerArguments& layer, int team) const;

  Panels panels_;
  bool has_lone_outputs_;            // each panel has one, and as many taps as the others
  BoxCopy::Index4 strides_{};        // of the layout that the next two are for
  std::vector<long long> taps_;      // as offsets
  std::array<TapRows, 2> shared_{};  // between the planes, and between the rows
};

}  // namespace fp64sim
