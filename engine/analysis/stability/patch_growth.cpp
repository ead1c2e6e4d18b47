#include "engine/analysis/stability/patch_growth.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

namespace fp64sim::stability {
namespace {

constexpr Index kMostPatchCells = 1728;
constexpr Index kMostPatchWork = 1'500'000;

// As near to a cube as the grid allows.
Box patch_round(const Index3& middle, const Index3& shape, Index most_cells) {
  Index3 extent{1, 1, 1};
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (const int axis : {kX, kY, kZ}) {
      if (extent[axis] == shape[axis] || product(extent) / extent[axis] * (extent[axis] + 1) > most_cells)
        continue;
      ++extent[axis];
      has_grown = true;
    }
  }
  Index3 corner{};
  for (const int axis : {kZ, kY, kX})
    corner[axis] = std::clamp<Index>(middle[axis] - extent[axis] / 2, 0, shape[axis] - extent[axis]);
  return {corner, corner + extent};
}

// A sparse matrix, over values that are stored as [variable][cell].
struct PatchStage {
  struct Entry {
    Index from;
    double weight;
  };
  std::vector<Index> targets;
  std::vector<std::size_t> ends;  // of each target's entries
  std::vector<Entry> entries;

  void apply_to(std::vector<double>& values) const {
    std::vector<double> sums(targets.size());
    for (std::size_t row = 0, entry = 0; row < targets.size(); ++row) {
      for (; entry < ends[row]; ++entry) sums[row] += entries[entry].weight * values[entries[entry].from];
    }
    for (std::size_t row = 0; row < targets.size(); ++row) values[targets[row]] = sums[row];
  }
};

std::vector<PatchStage> stages_on(TangentStep& step, const Box& patch) {
  const Index cells = patch.cells();
  const Index3 extent = patch.extent();
  std::vector<PatchStage> stages;
  for (Index place = 0; place < cells; ++place) {
    const CellJacobians jacobians = step.at(patch.lo + cell_at(place, extent));
    stages.resize(jacobians.size());
    for (std::size_t number = 0; number < stages.size(); ++number) {
      PatchStage& stage = stages[number];
      for (const auto& [variable, couplings, is_equation] : jacobians[number]) {
        if (!couplings || is_equation) stage.entries.push_back({0, kUnknown});
        for (const Coupling& each : couplings.value_or(Couplings())) {
          const MirrorImage image = step.walls().image_of(step.variables()[each.variable], each.cell);
          if (!patch.contains(image.cell)) continue;
          const auto [z, y, x] = image.cell - patch.lo;
          stage.entries.push_back(
              {each.variable * cells + (z * extent[kY] + y) * extent[kX] + x, each.weight * image.factor});
        }
        stage.targets.push_back(variable * cells + place);
        stage.ends.push_back(stage.entries.size());
      }
    }
  }
  return stages;
}

}  // namespace

double growth_on_patch(TangentStep& step, const Index3& middle, const Wave& wave, int field, Index steps) {
  step.at(middle);
  const Index most_cells = std::min(kMostPatchCells, kMostPatchWork / std::max<Index>(step.last_work(), 1));
  const Box patch = patch_round(middle, step.problem().grid.shape, most_cells);
  const std::vector<PatchStage> stages = stages_on(step, patch);
  const Index cells = patch.cells();

  std::vector<double> values(step.variables().size() * cells);
  for (Index i = 0; i < step.carried() * cells; ++i) {
    const Index3 offset = patch.lo + cell_at(i % cells, patch.extent()) - middle;
    double angle = 0;
    for (const int axis : {kZ, kY, kX}) angle += wave[axis] * static_cast<double>(offset[axis]);
    values[i] = std::cos(angle) + apply(Op::philox, 0, static_cast<double>(i), 0) - 0.5;
  }

  std::array<double, 2> peaks{-HUGE_VAL, -HUGE_VAL};  // of the logarithm, in each half
  double log_scale = 0;
  for (Index taken = 0; taken <= steps; ++taken) {
    double size = 0;
    for (int variable = 0; variable < step.carried(); ++variable) {
      if (step.variables()[variable].field != field) continue;
      for (Index place = 0; place < cells; ++place) size += std::abs(values[variable * cells + place]);
    }
    if (!std::isnormal(size)) return std::isinf(size) ? size : kUnknown;
    log_scale += std::log(size);
    double& peak = peaks[2 * taken > steps ? 1 : 0];
    peak = std::max(peak, log_scale);
    for (double& value : values) value /= size;

    const std::vector<double> before = values;
    for (const PatchStage& stage : stages) stage.apply_to(values);
    for (int variable = 0; variable < step.carried(); ++variable) {
      if (const std::optional<int> younger = step.younger(variable))
        std::copy_n(before.begin() + *younger * cells, cells, values.begin() + variable * cells);
    }
  }
  return peaks[1] - peaks[0];
}

}  // namespace fp64sim::stability
