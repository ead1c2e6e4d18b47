#include "engine/core/box.hpp"

#include <algorithm>

namespace fp64sim {

Index3 max_each(const Index3& a, const Index3& b) {
  return {std::max(a[0], b[0]), std::max(a[1], b[1]), std::max(a[2], b[2])};
}

bool Box::contains(const Index3& cell) const {
  for (int axis = 0; axis < 3; ++axis) {
    if (cell[axis] < lo[axis] || cell[axis] >= hi[axis]) return false;
  }
  return true;
}

Box Box::with_range(int axis, Index from, Index to) const {
  Box result = *this;
  result.lo[axis] = from;
  result.hi[axis] = to;
  return result;
}

Box intersect(const Box& a, const Box& b) {
  return {max_each(a.lo, b.lo),
          {std::min(a.hi[0], b.hi[0]), std::min(a.hi[1], b.hi[1]), std::min(a.hi[2], b.hi[2])}};
}

std::vector<Box> subtract(const Box& outer, const Box& inner) {
  const Box hole = intersect(outer, inner);
  std::vector<Box> parts;
  if (hole.empty()) {
    parts.push_back(outer);
  } else {
    Box rest = outer;
    for (int axis = 0; axis < 3; ++axis) {
      parts.push_back(rest.with_range(axis, rest.lo[axis], hole.lo[axis]));
      parts.push_back(rest.with_range(axis, hole.hi[axis], rest.hi[axis]));
      rest = rest.with_range(axis, hole.lo[axis], hole.hi[axis]);
    }
  }
  std::erase_if(parts, [](const Box& part) { return part.empty(); });
  return parts;
}

std::vector<Box> slabs(const Box& box, Index max_cells) {
  if (box.empty()) return {};
  Index3 size{};
  Index room = max_cells;
  for (const int axis : {kX, kY, kZ}) {
    size[axis] = std::clamp<Index>(room, 1, box.extent()[axis]);
    room /= box.extent()[axis];
  }
  std::vector<Box> pieces;
  for (Index z = box.lo[kZ]; z < box.hi[kZ]; z += size[kZ]) {
    for (Index y = box.lo[kY]; y < box.hi[kY]; y += size[kY]) {
      for (Index x = box.lo[kX]; x < box.hi[kX]; x += size[kX]) {
        pieces.push_back(intersect(box, Box{{}, size}.shifted({z, y, x})));
      }
    }
  }
  return pieces;
}

}  // namespace fp64sim
