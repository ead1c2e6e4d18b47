// Which cells of a layer's arrays are which cells of its fields.
#pragma once

#include "engine/exec/executor.hpp"
#include "library/conv/conv_problem.hpp"

namespace fp64sim {

// In both, the grid's cell 0 stands for the coarse cell `first`.
CellMap map_to_input(const ConvLayer& layer, const Box& cells, const Index3& first);
CellMap map_to_output(const ConvLayer& layer, const Box& cells, const Index3& first);

// Writes the cells of such a map that are padded with 0. `zero` is on the device.
void clear_padding(const ConvLayer& layer, const CellMap& map, const Index3& tiles, const double* zero,
                   Executor& executor);

}  // namespace fp64sim
