// A filter spends more on the copies into the fields and out of them than on its few taps. Where the arrays
// lie as two fields could, a tile that reads no padding runs on the arrays themselves. Most of a signal does.
#pragma once

#include <memory>
#include <vector>

#include "engine/backend/view.hpp"
#include "library/conv/conv_problem.hpp"
#include "library/run/instance.hpp"

namespace fp64sim {

class InPlaceFilter {
 public:
  // Null unless the plan is one pass over one channel, on the host.
  static std::unique_ptr<InPlaceFilter> of(const ConvLayer& layer, const ConvProblem& lowered,
                                           Instance& instance);

  InPlaceFilter(const ConvLayer& layer, const ConvProblem& lowered, Instance& instance);

  // `read` are the cells of the input that `output` needs. False if they have to be copied.
  bool run(const ConstView& input, const Box& read, const View& output) const;

 private:
  Instance& instance_;
  const Call& call_;
  std::vector<std::unique_ptr<Kernel>> kernels_;  // its own, since a kernel keeps its taps for one layout
  Index3 shift_{};  // from a cell of the output to the input's under the stencil
};

}  // namespace fp64sim
