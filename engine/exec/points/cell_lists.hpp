// The cells of sources and probes, as a backend takes them.
#pragma once

#include <array>
#include <vector>

#include "engine/exec/storage.hpp"

namespace fp64sim {

struct CellWeight {
  Index3 cell;
  double weight;
  int source = 0;  // which of the amounts it is a share of
};

// The shares that lie in `box`, with their copies across the `periodic` faces.
std::vector<CellWeight> images_in(const Box& box, std::vector<CellWeight> shares, const Index3& shape,
                                  const std::array<bool, 3>& periodic);

CellList make_cell_list(std::vector<Index3> cells, Storage& storage);       // of cells in array order
CellList make_cell_list(std::vector<CellWeight> shares, Storage& storage);  // a cell's keep their order

}  // namespace fp64sim
