// A layer's tables, rearranged for the kernels that run it.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/backend/backend.hpp"
#include "kernels/templates/common/layer_arguments.hpp"

namespace fp64sim {

class Panels {
 public:
  Panels(const Pass& layer, int width);

  bool follow_argument();  // takes its new weights, and says whether it had any

  const std::vector<Panel>& panels() const { return panels_; }
  std::span<const double> weights() const { return {weights_.get(), weight_count_}; }
  std::vector<long long> taps(const Layout& layout) const;
  std::vector<double> biases(const Launch& launch) const;

  // All but the four tables above, which a backend keeps in its own memory.
  LayerArguments arguments(const Layout& layout, const Launch& launch) const;

 private:
  struct Source {  // of a panel's weights
    const Table* table;
    int first_output;
  };

  void add_taps(const Convolution& convolution);
  void copy_weights();
  void copy_weights(std::span<const Panel> some, const Source* sources,
                    const std::vector<const double*>& entries);

  int input_;  // among the pass's buffers
  int output_;
  std::vector<Panel> panels_;
  std::vector<Source> sources_;
  std::vector<Access> taps_;
  std::vector<std::optional<int>> bias_uniforms_;  // by the output's channel
  std::shared_ptr<double> weights_;
  std::size_t weight_count_ = 0;
  Index revision_ = 0;
};

}  // namespace fp64sim
