// Runs a convolution's problem, and says which cells of the arrays are which cells of its fields.
#pragma once

#include <functional>
#include <vector>

#include "engine/backend/view.hpp"
#include "library/conv/conv_job.hpp"
#include "library/run/instance.hpp"

namespace fp64sim {

// All calls but `fetch` are collective, and each takes one item of the batch.
class ConvRun {
 public:
  // With `in_tiles`, one rank takes a large input a part at a time, and so reads some cells twice.
  ConvRun(ConvJob& job, bool in_tiles);

  Backend& backend() const { return instance_.backend(); }

  // Each rank has the whole input, and writes its own cells of the output.
  void convolve(const ConstView& input, const View& output);

  // Without tiles: reads what this rank needs, and returns the cells of the output that it can then fetch.
  Box compute(const FileVolume& input);
  void fetch(const View& output);

 private:
  std::vector<Index3> tiles() const;  // the first coarse cell of each
  CellMap input_map() const;
  CellMap output_map() const;
  void clear_padding(const CellMap& map);
  Box compute_tile(const Index3& tile, const std::function<void(const CellMap&)>& write_input);

  const ConvLayer& layer_;
  const ConvProblem& lowered_;
  Recording nothing_;
  Instance instance_;
  Executor& executor_;
  Buffer zero_;        // on the device, if there are several tiles
  Buffer gap_values_;  // pinned; for each output, an empty sum plus the bias
  Index3 tile_{};
};

}  // namespace fp64sim
