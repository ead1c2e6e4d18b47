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

  const std::vector<Panel>& panels() const { return panels_; }
  std::span<const double> weights() const { return {weights_.get(), weight_count_}; }
  std::vector<long long> taps(const Layout& layout) const;
  std::vector<double> biases(const Launch& launch) const;

  // All but the four tables above, which a backend keeps in its own memory.
  LayerArguments arguments(const Layout& layout, const Launch& launch) const;

 private:
  void add_taps(const Convolution& convolution);

  int input_;  // among the pass's buffers
  int output_;
  std::vector<Panel> panels_;
  std::vector<Access> taps_;
  std::vector<std::optional<int>> bias_uniforms_;  // by the output's channel
  std::shared_ptr<double> weights_;
  std::size_t weight_count_ = 0;
};

}  // namespace fp64sim
