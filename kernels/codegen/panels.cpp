#include "kernels/codegen/panels.hpp"

#include <algorithm>

#include "engine/core/huge_pages.hpp"
#include "engine/plan/layer.hpp"

namespace fp64sim {
namespace {

// From each entry, the panel's weights from `first` on.
void gather_weights(std::span<const double* const> entries, Index first, Index apart, const Panel& panel,
                    double* to) {
  const Index width = panel.width, outputs = panel.outputs, in_fours = outputs - outputs % 4;
  for (Index o = 0; o < in_fours; o += 4) {
    double* four = to + o;
    for (const double* entry : entries) {
      const double* from = entry + first + o * apart;
      const double a = from[0], b = from[apart], c = from[2 * apart], d = from[3 * apart];
      four[0] = a, four[1] = b, four[2] = c, four[3] = d;
      four += width;
    }
  }
  for (Index o = in_fours; o < width; ++o) {
    for (Index tap = 0; tap < std::ssize(entries); ++tap)
      to[tap * width + o] = o < outputs ? entries[tap][first + o * apart] : 0;
  }
}

}  // namespace

Panels::Panels(const Pass& layer, int width)
    : input_(layer.convolutions.front().inputs.front().buffer), output_(layer.stores.front().buffer) {
  std::vector<Index> first_taps;
  for (const Convolution& each : layer.convolutions) {
    first_taps.push_back(std::ssize(taps_));
    add_taps(each);
  }
  int last_convolution = 0;
  Index room = 0;  // in the last panel
  for (const Store& store : layer.stores) {
    const LayerOutput output = layer_output(layer, store).value();
    const Instruction& sum = *output.sum;
    if (store.channel >= std::ssize(bias_uniforms_)) bias_uniforms_.resize(store.channel + 1);
    bias_uniforms_[store.channel] = output.bias;
    if (room-- > 0) {
      Panel& last = panels_.back();
      if (last_convolution == sum.index && store.channel == last.first_output + last.outputs &&
          sum.access.channel == sources_.back().first_output + last.outputs) {
        ++last.outputs;
        continue;
      }
    }
    const Table& table = *layer.convolutions[sum.index].table;
    const Panel& panel = panels_.emplace_back(
        Panel{first_taps[sum.index], product(table.shape) * table.inputs, static_cast<Index>(weight_count_),
              table.outputs == 1 ? 1 : width, store.channel, 1, table.start});
    weight_count_ += panel.taps * panel.width;
    sources_.push_back({&table, sum.access.channel});
    last_convolution = sum.index;
    const Index left = table.outputs - sum.access.channel;
    room = ceil_div(left, ceil_div(left, width)) - 1;  // 9 outputs are 3, 3 and 3, not 4, 4 and 1
  }
  weights_ = allocate_doubles(weight_count_);
  copy_weights();
}

bool Panels::follow_argument() {
  if (sources_.front().table->revision() == revision_) return false;
  copy_weights();
  return true;
}

void Panels::copy_weights() {
  revision_ = sources_.front().table->revision();
  std::vector<const double*> entries;
  for (std::size_t first = 0, end = 0; first < panels_.size(); first = end) {
    const Table& table = *sources_[first].table;
    while (end < panels_.size() && sources_[end].table == &table) ++end;
    entries.resize(panels_[first].taps);
    for (Index tap = 0; tap < std::ssize(entries); ++tap) entries[tap] = table.weights_of(tap);
    copy_weights(std::span(panels_).subspan(first, end - first), &sources_[first], entries);
  }
}

// For panels of one table. If its outputs lie side by side, neighbouring panels take turns, so that the cache
// lines that they share are fetched once.
void Panels::copy_weights(std::span<const Panel> some, const Source* sources,
                          const std::vector<const double*>& entries) {
  constexpr Index kTapsAtOnce = 64, kWeightsWorthThreads = 100'000;
  const Index apart = sources->table->output_stride(), taps = std::ssize(entries);
  const double* const lowest = std::ranges::min(entries);
  const Index together = apart == 1 ? 8 : 1;
  const auto copy_from = [&](Index first) {
    for (Index done = 0; done < taps; done += kTapsAtOnce) {
      const std::span part = std::span(entries).subspan(done, std::min(kTapsAtOnce, taps - done));
      for (Index i = first; i < std::min(first + together, std::ssize(some)); ++i) {
        const Panel& panel = some[i];
        if (apart == taps) {  // the next panel's weights are one run, but are needed out of order
          const double* next =
              lowest + (sources[i].first_output + panel.outputs) * apart + done * panel.width;
          for (Index k = 0; k < kTapsAtOnce * panel.width; k += Layout::kAlignment)
            __builtin_prefetch(next + k, 0, 2);
        }
        gather_weights(part, sources[i].first_output * apart, apart, panel,
                       weights_.get() + panel.first_weight + done * panel.width);
      }
    }
  };
  if (std::ssize(some) * taps * some.front().width < kWeightsWorthThreads) {
    for (Index first = 0; first < std::ssize(some); first += together) copy_from(first);
    return;
  }
#pragma omp parallel for schedule(static)
  for (Index first = 0; first < std::ssize(some); first += together) copy_from(first);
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
