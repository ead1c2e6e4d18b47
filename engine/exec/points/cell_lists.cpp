#include "engine/exec/points/cell_lists.hpp"

#include <algorithm>
#include <utility>

namespace fp64sim {

std::vector<CellWeight> images_in(const Box& box, std::vector<CellWeight> shares, const Index3& shape,
                                  const std::array<bool, 3>& periodic) {
  for (int axis = 0; axis < 3; ++axis) {
    std::vector<CellWeight> images;
    for (const CellWeight& original : shares) {
      CellWeight image = original;
      Index& index = image.cell[axis];
      for (index = box.lo[axis] + wrap(index - box.lo[axis], shape[axis]); index < box.hi[axis];
           index += shape[axis]) {
        if (periodic[axis] || image.cell == original.cell) images.push_back(image);
      }
    }
    shares = std::move(images);
  }
  return shares;
}

CellList make_cell_list(std::vector<Index3> cells, Storage& storage) {
  CellList list;
  if (cells.empty()) return list;
  list.bounds = {cells.front(), cells.front()};
  std::vector<double> offsets;
  offsets.reserve(cells.size());
  for (const Index3& cell : cells) {
    for (int axis = 0; axis < 3; ++axis) list.bounds.lo[axis] = std::min(list.bounds.lo[axis], cell[axis]);
    list.bounds.hi = max_each(list.bounds.hi, cell + Index3{1, 1, 1});
    offsets.push_back(static_cast<double>(storage.layout().offset(cell)));
  }
  list.cells = std::move(cells);
  list.offsets = storage.upload(offsets);
  return list;
}

CellList make_cell_list(std::vector<CellWeight> shares, Storage& storage) {
  if (shares.empty()) return {};
  std::ranges::stable_sort(shares, {}, &CellWeight::cell);
  std::vector<Index3> cells;
  std::vector<double> weights;
  std::vector<double> sources;
  for (const auto& [cell, weight, source] : shares) {
    cells.push_back(cell);
    weights.push_back(weight);
    sources.push_back(source);
  }
  CellList list = make_cell_list(std::move(cells), storage);
  list.weights = storage.upload(weights);
  list.sources = storage.upload(sources);
  return list;
}

}  // namespace fp64sim
