#include "library/conv/conv_maps.hpp"

#include <algorithm>

namespace fp64sim {
namespace {

constexpr Index kZeroIndex = -1;  // in the input's map, of a cell that is padded with 0

}  // namespace

CellMap map_to_input(const ConvLayer& layer, const Box& cells, const Index3& first) {
  CellMap map;
  for (const int axis : {kZ, kY, kX}) {
    const ConvAxis& along = layer.axes[axis];
    const Index apart = along.input_phases_apart();
    for (Index phase = 0; phase < along.input_phases(); ++phase) {
      StridedRanges& ranges = map[axis].emplace_back();
      StridedRanges zeros;
      for (Index cell = cells.lo[axis]; cell < cells.hi[axis]; ++cell) {
        const Index index = along.input_index(first[axis] + cell, phase);
        if (const auto source = layer.source_of(axis, index); source != index) {
          extend(source ? ranges : zeros, source.value_or(kZeroIndex), cell);
          continue;
        }
        const Index inside = std::min(ceil_div(along.input() - index, apart), cells.hi[axis] - cell);
        ranges.push_back({index, cell, inside, apart, 1});
        cell += inside - 1;
      }
      ranges.insert(ranges.end(), zeros.begin(), zeros.end());
    }
  }
  return map;
}

CellMap map_to_output(const ConvLayer& layer, const Box& cells, const Index3& first) {
  CellMap map;
  for (const int axis : {kZ, kY, kX}) {
    const ConvAxis& along = layer.axes[axis];
    for (Index phase = 0; phase < along.output_phases(); ++phase) {
      map[axis].push_back({{along.output_index(first[axis] + cells.lo[axis], phase), cells.lo[axis],
                            cells.extent()[axis], along.output_phases_apart(), 1}});
    }
  }
  return map;
}

// A field starts as zeros, so only an earlier tile's cells can be in the way. Along an axis with one tile,
// all have the same padding.
void clear_padding(const ConvLayer& layer, const CellMap& map, const Index3& tiles, const double* zero,
                   Executor& executor) {
  Box padding{{}, layer.input_shape()};
  for (const int axis : {kZ, kY, kX}) padding.lo[axis] = tiles[axis] > 1 ? kZeroIndex : 0;
  for (const int axis : {kZ, kY, kX}) {
    if (padding.lo[axis] == 0) continue;
    executor.write(ConvProblem::kInput, map,
                   {zero, padding.with_range(axis, kZeroIndex, 0), {}, Location::device});
    padding.lo[axis] = 0;
  }
}

}  // namespace fp64sim
