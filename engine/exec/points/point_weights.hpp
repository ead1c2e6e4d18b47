// How a point between cell centres is shared among the cells round it.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <utility>

#include "engine/ir/problem.hpp"

namespace fp64sim {

class PointWeights {
 public:
  static constexpr Index kSincRadius = 4;

  // Between a wall and the first centre, a source gives all to that cell. A probe reads the ghost too.
  enum class Use { source, probe };
  PointWeights(const Grid& grid, const Field& field, const Point& point, Interpolation interpolation,
               Use use);

  bool has_ghosts() const { return has_ghosts_; }

  // Calls visit(cell, weight), and leaves out cells of weight 0. On a short periodic axis a cell may recur.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (const auto& [z, along_z] : along(kZ)) {
      for (const auto& [y, along_y] : along(kY)) {
        for (const auto& [x, along_x] : along(kX)) visit(Index3{z, y, x}, along_z * along_y * along_x);
      }
    }
  }

 private:
  using Part = std::pair<Index, double>;  // a cell's index, and its weight

  void split(int axis, double place, Index radius, std::optional<Index> period);
  std::span<const Part> along(int axis) const { return std::span(parts_[axis]).first(counts_[axis]); }

  std::array<std::array<Part, 2 * kSincRadius>, 3> parts_{};  // by rising index
  std::array<std::size_t, 3> counts_{};
  bool has_ghosts_ = false;
};

double most_cells_of_a_point(const Grid& grid, Interpolation interpolation);

}  // namespace fp64sim
