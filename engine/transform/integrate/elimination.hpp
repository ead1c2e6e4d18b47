// Gaussian elimination in each cell, written out as terms. It removes the unknowns that no row reads at a
// neighbour, and leaves a smaller system for the others:
//
//   u - h * v = a                       v = b + h * lap(u)
//   v - h * lap(u) = b        ->        u - h^2 * lap(u) = a + h * b
//
// Entries that are 0 in every cell cost nothing, and the order of the unknowns keeps them so.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "engine/transform/integrate/jacobian.hpp"

namespace fp64sim::integrate {

// The sum of the entries, each times its unknown, equals `right`.
struct LinearRow {
  SparseRow entries;
  Expression right = 0;
};

// Both by unknown. All entries are of unknowns that remain.
struct Elimination {
  std::map<int, LinearRow> remaining;
  std::map<int, LinearRow> eliminated;  // each equals its `right`, less its entries' sum
};

// Row i has an entry for unknown i in its own cell. None if that takes more work than
// limits::kCoupledUnknowns would that all read each other.
std::optional<Elimination> eliminate_in_cells(std::vector<LinearRow> rows);

}  // namespace fp64sim::integrate
