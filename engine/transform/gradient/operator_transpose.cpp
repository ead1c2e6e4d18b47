#include "engine/transform/gradient/operator_transpose.hpp"

#include <map>
#include <tuple>
#include <vector>

#include "engine/transform/gradient/cell_values.hpp"
#include "engine/transform/gradient/read_transpose.hpp"
#include "engine/transform/solve/polynomials.hpp"

namespace fp64sim::gradient {

Expression transposed_block(Workspace& workspace, const LinearOperator& block, const Walls& walls,
                            int field) {
  const Grid& grid = workspace.problem.grid;
  std::vector<Expression> addends;
  for (const auto& [offset, coefficient] : block.coefficients) {
    for (const auto& [cells, to_reader, factor] : routes_of(grid, walls, offset)) {
      const Expression entry = times(factor, workspace.at_offset(coefficient, to_reader, walls));
      addends.push_back(times(where(lies_in(cells, grid.shape), entry, 0),
                              workspace.at_offset(algebra::value_of(field), to_reader, walls)));
    }
  }
  return sum_of(addends);
}

// Each route gives an entry of A, in its reader's row, and one of A', in the row of the cell that is read.
Expression asymmetry_of(Workspace& workspace, const LinearOperator& block, const Walls& walls, int field) {
  const Grid& grid = workspace.problem.grid;
  struct Entry {
    Expression own;    // in the row's cell
    Expression other;  // in the column's
  };
  std::map<std::tuple<Index3, Index3, Index3>, std::vector<Entry>> entries;  // by offset, and the box of rows
  for (const auto& [offset, coefficient] : block.coefficients) {
    for (const auto& [cells, to_reader, factor] : routes_of(grid, walls, offset)) {
      if (to_reader == Index3{}) continue;
      Box readers = cells;
      for (const int axis : {kZ, kY, kX}) {
        if (cells.extent()[axis] < grid.shape[axis])
          readers =
              readers.with_range(axis, cells.lo[axis] + to_reader[axis], cells.hi[axis] + to_reader[axis]);
      }
      entries[{to_reader, cells.lo, cells.hi}].push_back({factor, coefficient});
      entries[{Index3{} - to_reader, readers.lo, readers.hi}].push_back({-coefficient, factor});
    }
  }

  CellValues values([](const TermPtr& leaf) { return leaf; });
  Polynomials polynomials;
  std::vector<Expression> addends;
  for (const auto& [key, products] : entries) {
    const auto& [offset, low, high] = key;
    Index3 round_the_period{};
    for (const int axis : {kZ, kY, kX}) round_the_period[axis] = is_periodic(walls, axis) ? offset[axis] : 0;
    Expression formula = 0;
    bool is_formula_right = true;
    for (const auto& [own, other] : products) {
      formula = formula + Expression(values.at(own.term, {})) * values.at(other.term, offset);
      is_formula_right = is_formula_right && workspace.can_shift(other, round_the_period, walls);
    }
    if (is_formula_right && is_zero(polynomials.simplified(formula))) continue;
    Expression entry = 0;
    for (const auto& [own, other] : products)
      entry = plus(entry, times(own, workspace.at_offset(other, offset, walls)));
    addends.push_back(
        times(where(lies_in({low, high}, grid.shape), entry, 0), algebra::neighbour(field, offset)));
  }
  return sum_of(addends);
}

}  // namespace fp64sim::gradient
