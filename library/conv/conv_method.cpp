// Costs are in the time that a CPU takes over one FMA of a product of matrices. They leave out the copies in
// and out, which all methods share.
#include "library/conv/conv_method.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/analysis/method.hpp"
#include "engine/core/error.hpp"
#include "engine/ir/weights.hpp"

namespace fp64sim {
namespace {

constexpr double kSharedTapCost = 1.2, kLoneTapCost = 2;  // as taps share their loads or not
constexpr double kCostOfAPass = 10;
constexpr double kStageCost = 2.2;         // of a cell, for each halving of a transform's length
constexpr double kFftCopiesCost = 18;      // of a cell, into the padded array or out of it
constexpr double kFftProductCost = 30;     // of a cell, for a pair of channels
constexpr double kFftStartCost = 200'000;  // of each channel or pair, however small
constexpr Index kLinesInATransform = 8;

// log2, by straight lines between the powers of 2, since libraries round it differently.
double halvings(Index length) {
  int exponent = 0;
  const double fraction = std::frexp(static_cast<double>(length), &exponent);
  return exponent + 2 * fraction - 2;
}

int wide_axes(const ConvLayer& layer) {
  return static_cast<int>(
      std::ranges::count_if(layer.axes, [](const ConvAxis& axis) { return axis.span() > 1; }));
}

struct AxisCut {
  Index length;  // of a block's transform
  Index blocks;
  double cells;  // in all, as they count for the cost
};

// A short block wastes its overlap, and a long one leaves the cache. Lines are transformed side by side, so a
// signal needs several blocks.
AxisCut cheapest_cut(const ConvLayer& layer, int axis) {
  constexpr std::array<Index, 4> kLongestInCache{0, 4096, 256, 96};  // by the count of transformed axes
  constexpr Index kShortest = 32, kLengthThatClashes = 512;  // whose blocks all start in the same cache set
  constexpr double kLossForEachDoubling = 0.1, kLossByClashes = 0.3, kRestOfTheWork = 20;
  const Index cells = layer.axes[axis].cells(), overlap = layer.axes[axis].span() - 1;
  if (overlap == 0) return {1, cells, static_cast<double>(cells)};
  const Index lines = wide_axes(layer) == 1 ? product(layer.cells()) / cells : kLinesInATransform;
  const auto cut = [&](Index length, Index blocks) {
    const Index paid =
        lines < kLinesInATransform ? round_up(blocks * lines, kLinesInATransform) / lines : blocks;
    const double excess = std::max(0.0, halvings(length) - halvings(kLongestInCache[wide_axes(layer)]));
    const double clashes = blocks > 1 && length % kLengthThatClashes == 0 ? kLossByClashes : 0;
    return AxisCut{length, blocks,
                   static_cast<double>(paid * length) * (1 + kLossForEachDoubling * excess + clashes)};
  };
  const auto cost = [&](const AxisCut& of) { return of.cells * (kRestOfTheWork + halvings(of.length)); };
  const auto even_length = [](Index least) { return 2 * fft_length(ceil_div(least, 2)); };

  AxisCut best = cut(even_length(cells + (layer.boundary == Rule::zero ? overlap / 2 : overlap)), 1);
  for (Index length = even_length(std::max(overlap + 1, kShortest)); length - overlap < cells;
       length = even_length(length + 1 + length / 64)) {
    const AxisCut next = cut(length, ceil_div(cells, length - overlap));
    if (cost(next) < cost(best)) best = next;
  }
  return best;
}

double cost_by_fft(const Stencil& stencil, const ConvLayer& layer) {
  double cells = 1, block = 1, stages = 0;
  for (const int axis : {kZ, kY, kX}) {
    const AxisCut cut = cheapest_cut(layer, axis);
    cells *= cut.cells;
    block *= static_cast<double>(cut.length);
    stages += halvings(cut.length);
  }
  const double transform = kFftCopiesCost + kStageCost * stages;
  const double channels = stencil.inputs + stencil.outputs;
  const double pairs = stencil.mixes_channels ? static_cast<double>(channel_pairs(stencil).size()) : 1;
  const double spectrum =
      std::min(cells, wide_axes(layer) > 1 ? block : kLinesInATransform * block) * transform;
  return channels * (kFftStartCost + cells * transform) +
         pairs * (kFftStartCost + spectrum + (stencil.mixes_channels ? cells * kFftProductCost : 0));
}

double cost_directly(const Stencil& stencil, const ConvLayer& layer) {
  const auto needed = static_cast<double>(non_zero_weights(stencil));
  const double all = stencil.lists.empty() ? static_cast<double>(stencil.weights.size()) : needed;
  const bool shares = stencil.lists.empty() ? stencil.outputs > 1 || stencil.shape[kZ] * stencil.shape[kY] > 2
                                            : stencil.lists.front().outputs > 1;
  const double taps = std::min(all * (shares ? kSharedTapCost : kLoneTapCost), 4 * kLoneTapCost * needed);
  return static_cast<double>(product(layer.cells())) * (kCostOfAPass + taps);
}

// The passes go along x, y and z, and each is computed as far beyond the grid as the later ones read.
double cost_by_axes(const ConvLayer& layer) {
  double cost = 0;
  auto cells = static_cast<double>(product(layer.cells()));
  for (const int axis : {kZ, kY, kX}) {
    const ConvAxis& along = layer.axes[axis];
    const auto taps = static_cast<double>(along.taps().size());
    if (taps > 1) cost += cells * (kCostOfAPass + taps * (axis == kX ? kLoneTapCost : kSharedTapCost));
    cells *= 1 + static_cast<double>(along.span() - 1) / static_cast<double>(along.cells());
  }
  return cost;
}

}  // namespace

// The lines cross at the largest weight.
std::optional<Factors> factors_of(const Index3& shape, const WeightArgument& weights) {
  constexpr double kTolerance = 0x1p-48;  // of the sum of the errors, as a share of that of the weights
  const auto at = [&](const Index3& tap) { return *weights.at(weight_place(tap, 0, 0)); };
  const auto all_taps = [&](const auto& holds) {
    for (Index z = 0; z < shape[kZ]; ++z) {
      for (Index y = 0; y < shape[kY]; ++y) {
        for (Index x = 0; x < shape[kX]; ++x) {
          if (!holds(Index3{z, y, x})) return false;
        }
      }
    }
    return true;
  };
  Index3 peak{};
  double sum = 0, largest = 0;
  all_taps([&](const Index3& tap) {
    const double size = std::abs(at(tap));
    sum += size;
    if (size > largest) largest = size, peak = tap;
    return true;
  });
  if (!std::isnormal(sum)) return std::nullopt;

  Factors lines;
  double scale = 1;  // one line has the weights' size
  for (const int axis : {kZ, kY, kX}) {
    lines[axis].assign(shape[axis], 1);
    if (shape[axis] == 1) continue;
    for (Index3 tap = Box{peak, {}}.with_range(axis, 0, 0).lo; tap[axis] < shape[axis]; ++tap[axis])
      lines[axis][tap[axis]] = at(tap) / scale;
    scale = at(peak);
  }
  double error = 0;
  const bool agrees = all_taps([&](const Index3& tap) {
    error += std::abs(lines[kZ][tap[kZ]] * lines[kY][tap[kY]] * lines[kX][tap[kX]] - at(tap));
    return error <= kTolerance * sum;
  });
  return agrees ? std::optional(std::move(lines)) : std::nullopt;
}

bool could_be_separable(const Stencil& stencil) {
  constexpr Index kTapsWorthAxes = 40;
  return !stencil.mixes_channels && std::ranges::count(stencil.shape, 1) < 2 &&
         product(stencil.shape) >= kTapsWorthAxes;
}

Index3 choose_fft_blocks(const ConvLayer& layer) {
  Index3 steps{};
  for (const int axis : {kZ, kY, kX}) {
    const AxisCut cut = cheapest_cut(layer, axis);
    if (cut.length > 1 && cut.blocks > 1) steps[axis] = cut.length - layer.axes[axis].span() + 1;
  }
  return steps;
}

std::optional<std::string> choose_method(ConvProblem& lowered, const ConvLayer& layer, AskedMethod asked,
                                         Index reach_of_weights) {
  constexpr Index kTapsThatAreQuick = 125, kTapsThatAreQuickest = 27;  // an estimate would be a waste of time
  const Stencil& stencil = lowered.stencil();
  if (asked == AskedMethod::fft) lowered.use_fft(layer, choose_fft_blocks(layer));
  if (asked == AskedMethod::fft || asked == AskedMethod::direct ||
      product(stencil.shape) <= (asked == AskedMethod::none ? kTapsThatAreQuick : kTapsThatAreQuickest)) {
    return std::nullopt;
  }

  const double direct = cost_directly(stencil, layer), by_fft = cost_by_fft(stencil, layer);
  if (asked == AskedMethod::cheapest) {
    std::optional<Factors> lines;
    if (could_be_separable(stencil) && cost_by_axes(layer) < std::min(direct, by_fft)) {
      lowered.seeks_factors = true;
      lines = factors_of(
          stencil.shape,
          {0, stencil.weights.data(), {stencil.shape[kY] * stencil.shape[kX], stencil.shape[kX], 1}});
    }
    if (lines) {
      lowered.problem.stencils.front().factors = std::move(lines);
    } else if (by_fft < direct) {
      lowered.use_fft(layer, choose_fft_blocks(layer));
    }
    return std::nullopt;
  }

  // The same weights are refused as in a config.
  if (const double gain = gain_from_fft(stencil, layer.cells()); needs_a_method(reach_of_weights, gain)) {
    throw ConfigError(
        fmt::format("these weights need a method: applied directly, they would take an estimated {:.0f} "
                    "times as long as by FFT",
                    gain),
        "choose --method fft, which blurs exact zeros and small values with rounding, or --method direct");
  }
  if (direct <= kGainWorthANote * by_fft) return std::nullopt;
  return diagnostic(
      {}, "note", fmt::format("by FFT, this would be an estimated {:.0f} times as fast", direct / by_fft),
      "choose the method fft, which rounds differently, or direct to keep exact zeros and whole numbers");
}

}  // namespace fp64sim
