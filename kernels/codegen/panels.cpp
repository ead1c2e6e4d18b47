#include "kernels/codegen/panels.hpp"

#include <algorithm>

#include "engine/core/huge_pages.hpp"
#include "engine/plan/layer.hpp"

namespace fp64sim {

Panels::Panels(const Pass& layer, int width)
    : input_(layer.convolutions.front().inputs.front().buffer), output_(layer.stores.front().buffer) {
  std::vector<Index> first_taps;
  for (const Convolution& each : layer.convolutions) {
    first_taps.push_back(std::ssize(taps_));
    add_taps(each);
  }
  std::vector<const Instruction*> first_sums;  // by panel
  for (const Store& store : layer.stores) {
    const LayerOutput output = layer_output(layer, store).value();
    const Instruction& sum = *output.sum;
    if (store.channel >= std::ssize(bias_uniforms_)) bias_uniforms_.resize(store.channel + 1);
    bias_uniforms_[store.channel] = output.bias;
    if (!panels_.empty()) {
      Panel& last = panels_.back();
      const bool follows = first_sums.back()->index == sum.index &&
                           store.channel == last.first_output + last.outputs &&
                           sum.access.channel == first_sums.back()->access.channel + last.outputs;
      if (follows && last.outputs < last.width) {
        ++last.outputs;
        continue;
      }
    }
    const Table& table = *layer.convolutions[sum.index].table;
    const Panel& panel = panels_.emplace_back(
        Panel{first_taps[sum.index], product(table.shape) * table.inputs, static_cast<Index>(weight_count_),
              table.outputs == 1 ? 1 : width, store.channel, 1});
    weight_count_ += panel.taps * panel.width;
    first_sums.push_back(&sum);
  }

  weights_ = allocate_doubles(weight_count_);
  // Neighbouring panels take turns, so that the lines of the table that they share are fetched once.
  constexpr Index kPanelsAtOnce = 8, kTapsAtOnce = 64;
#pragma omp parallel for schedule(static) if (weight_count_ > 100'000)
  for (Index first = 0; first < std::ssize(panels_); first += kPanelsAtOnce) {
    const auto some = std::span(panels_).subspan(first, std::min(kPanelsAtOnce, std::ssize(panels_) - first));
    const Index most_taps = std::ranges::max(some, {}, &Panel::taps).taps;
    for (Index done = 0; done < most_taps; done += kTapsAtOnce) {
      for (Index i = first; i < first + std::ssize(some); ++i) {
        const Panel& panel = panels_[i];
        const Table& table = *layer.convolutions[first_sums[i]->index].table;
        for (Index tap = done; tap < std::min(done + kTapsAtOnce, Index{panel.taps}); ++tap) {
          const double* from = &table.weights[tap * table.outputs + first_sums[i]->access.channel];
          double* to = weights_.get() + panel.first_weight + tap * panel.width;
          for (Index o = 0; o < panel.width; ++o) to[o] = o < panel.outputs ? from[o] : 0;
        }
      }
    }
  }
}

void Panels::add_taps(const Convolution& convolution) {
  const Table& table = *convolution.table;
  for (Index row = 0; row < table.shape[kZ] * table.shape[kY]; ++row) {
    for (Access tap : convolution.inputs) {
      tap.offset[kZ] += row / table.shape[kY] * table.dilation[kZ];
      tap.offset[kY] += row % table.shape[kY] * table.dilation[kY];
      for (Index x = 0; x < table.shape[kX]; ++x, tap.offset[kX] += table.dilation[kX]) taps_.push_back(tap);
    }
  }
}

std::vector<long long> Panels::taps(const Layout& layout) const {
  std::vector<long long> offsets;
  offsets.reserve(taps_.size());
  for (const Access& tap : taps_)
    offsets.push_back(tap.channel * layout.channel + layout.offset(layout.block.lo + tap.offset));
  return offsets;
}

// Adding -0 leaves every bit as it is, where +0 would turn a -0 into +0.
std::vector<double> Panels::biases(const Launch& launch) const {
  std::vector<double> values;
  values.reserve(bias_uniforms_.size());
  for (const std::optional<int> uniform : bias_uniforms_)
    values.push_back(uniform ? launch.uniforms[*uniform] : -0.0);
  return values;
}

LayerArguments Panels::arguments(const Layout& layout, const Launch& launch) const {
  const Index3 extent = permuted(launch.box.extent(), layout.order);
  const Index first = layout.offset(launch.box.lo);
  return {launch.buffers[input_] + first,
          launch.buffers[output_] + first,
          {extent[0], extent[1], extent[2]},
          layout.plane,
          layout.row,
          layout.channel,
          nullptr,
          std::ssize(panels_),
          nullptr,
          nullptr,
          nullptr};
}

}  // namespace fp64sim
