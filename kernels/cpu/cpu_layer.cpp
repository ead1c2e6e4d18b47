#include "kernels/cpu/cpu_layer.hpp"

#include <algorithm>
#include <utility>

#include "engine/backend/box_copy.hpp"
#include "engine/core/float_mode.hpp"
#include "kernels/cpu/built_in.hpp"

namespace fp64sim {
namespace {

constexpr Index kLayerWorkWorthThreads = 200'000;  // FMAs of vectors
constexpr Index kWorkOfAStore = 6;

// Even a team of one costs as much as a small layer.
template <class Work>
void share_out(Index parts, int team, const Work& work) {
  if (team == 1) {
    const DefaultFloatMode mode;
    for (Index part = 0; part < parts; ++part) work(part);
    return;
  }
#pragma omp parallel num_threads(team)
  {
    const DefaultFloatMode mode;
#pragma omp for schedule(guided) nowait
    for (Index part = 0; part < parts; ++part) work(part);
  }
}

Index vectors_in_row(const LayerArguments& layer) { return ceil_div(layer.extent[2], cpu_target().lanes); }

}  // namespace

CpuLayer::CpuLayer(const Pass& pass)
    : panels_(pass, built_in_kernels().panel),
      has_lone_outputs_(std::ranges::all_of(panels_.panels(), [&](const Panel& panel) {
        return panel.width == 1 && panel.taps == panels_.panels().front().taps;
      })) {}

void CpuLayer::run(const Layout& layout, const Launch& launch, int threads) {
  panels_.follow_argument();
  if (strides_ != strides_of(layout)) place_taps(layout);
  const std::vector<double> biases = panels_.biases(launch);
  LayerArguments layer = panels_.arguments(layout, launch);
  layer.panels = panels_.panels().data();
  layer.taps = taps_.data();
  layer.weights = panels_.weights().data();
  layer.biases = biases.data();

  const Index work = layer.extent[0] * layer.extent[1] * vectors_in_row(layer) *
                     (std::ssize(panels_.weights()) + kWorkOfAStore * std::ssize(biases));
  const int team = work < kLayerWorkWorthThreads ? 1 : threads;
  if (!has_lone_outputs_ || !run_by_rows(layer, team)) run_by_strips(layer, team);
}

void CpuLayer::place_taps(const Layout& layout) {
  strides_ = strides_of(layout);
  taps_ = panels_.taps(layout);
  if (has_lone_outputs_) shared_ = {rows_of_taps(layout.plane), rows_of_taps(layout.row)};
}

// The rows that the taps of all panels form, if there are enough to share loads. Else they are one row.
TapRows CpuLayer::rows_of_taps(Index apart) const {
  const Panel& first = panels_.panels().front();
  const std::span taps(&taps_[first.first_tap], first.taps);
  const TapRows one{1, 1, first.taps};
  const Index length = std::find(taps.begin() + 1, taps.end(), taps.front() + apart) - taps.begin();
  Index rows = 1;
  while (rows * length < first.taps && taps[rows * length] == taps.front() + rows * apart) ++rows;
  if (rows < BuiltInKernels::kSharingRows || first.taps % (rows * length) != 0) return one;
  for (const Panel& panel : panels_.panels()) {
    const long long* own = &taps_[panel.first_tap];
    for (Index i = 0; i < panel.taps; ++i) {
      if (i / length % rows > 0 && own[i] != own[i - length] + apart) return one;
    }
  }
  return {first.taps / (rows * length), rows, length};
}

// False if the rows are too short for its blocks.
bool CpuLayer::run_by_rows(LayerArguments layer, int team) const {
  const auto can_share = [&](int axis) {
    return shared_[axis].rows > 1 && layer.extent[axis] >= BuiltInKernels::kSharingRows;
  };
  TapRows taps{1, 1, layer.panels->taps};
  if (can_share(1)) {
    taps = shared_[1];
  } else if (can_share(0)) {
    taps = shared_[0];
    std::swap(layer.extent[0], layer.extent[1]);
    std::swap(layer.plane, layer.row);
  }
  const Index rows = taps.rows > 1 ? BuiltInKernels::kSharingRows : 1;
  const Index width = taps.rows > 1 ? BuiltInKernels::kSharingVectors : BuiltInKernels::kLoneRowVectors;
  const Index vectors = vectors_in_row(layer);
  if (4 * vectors < (taps.rows > 1 ? 2 : 3) * round_up(vectors, width)) return false;

  const Index blocks =
      layer.panel_count * layer.extent[0] * ceil_div(layer.extent[1], rows) * ceil_div(vectors, width);
  const Index parts = team == 1 ? 1 : std::min<Index>(4 * team, blocks);
  const auto run_rows = built_in_kernels().run_rows;
  share_out(parts, team,
            [&](Index part) { run_rows(layer, taps, blocks * part / parts, blocks * (part + 1) / parts); });
  return true;
}

// Every thread gets as many chunks as the others, of whole strips. With too few cells for that, each takes
// some of the panels, and so reads only their weights.
void CpuLayer::run_by_strips(const LayerArguments& layer, int team) const {
  constexpr Index kStrip = BuiltInKernels::kStrip, kLeastPanels = 4;
  const BuiltInKernels& kernels = built_in_kernels();
  const Index vectors = layer.extent[0] * layer.extent[1] * vectors_in_row(layer);
  const Index strips = ceil_div(vectors, kStrip), least = ceil_div(vectors, kernels.chunk);
  const Index groups = std::clamp<Index>(team / least, 1, ceil_div(layer.panel_count, kLeastPanels));
  const Index chunks = std::min(round_up(least, team / groups), strips);
  share_out(chunks * groups, team, [&](Index part) {
    const Index i = part / groups, group = part % groups;
    LayerArguments own = layer;
    own.panels += layer.panel_count * group / groups;
    own.panel_count = layer.panel_count * (group + 1) / groups - layer.panel_count * group / groups;
    kernels.run_layer(own, strips * i / chunks * kStrip,
                      std::min(strips * (i + 1) / chunks * kStrip, vectors));
  });
}

}  // namespace fp64sim
