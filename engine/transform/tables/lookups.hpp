// Where a term reads the tables that must not be left, and in which cells that counts:
//
//   where(solid, k(T), 0) + h(t)[x+1]   ->   k at T if solid;   h at t
//
// `grad`, `div` and `curl` read a table in the cells and on the walls. They need it in the ghosts only to
// get its value on the wall, so those do not count.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/expr/lookup_table.hpp"
#include "engine/transform/calculus/materials.hpp"

namespace fp64sim::tables {

using algebra::Expression;

// Both terms have one channel.
struct Lookup {
  const LookupTable* table;
  Position where;
  Expression argument;
  Expression counts = 1;
  bool is_covered = false;  // it is a neighbour's own lookup, which counts there anyway
  // The axis and side of a wall that reads fields, if the argument is a value on it.
  std::optional<std::pair<int, int>> wall{};
};
using Lookups = std::vector<Lookup>;

// The argument where it counts and has left the table on this side, and else that end of the table.
Expression if_below(const Lookup& lookup);
Expression if_above(const Lookup& lookup);

Expression both_hold(const Expression& a, const Expression& b);  // with no term for a number

// Equal arguments are merged if all is made under one algebra::SharedTerms.
class LookupFinder {
 public:
  LookupFinder(const Problem& problem, const calculus::Materials& materials)
      : problem_(problem), materials_(materials) {}

  Lookups in(const std::vector<TermPtr>& terms);  // inner ones first

  // Those of a wall's value, as the cells beside that wall see them. A field whose own rule has no value is
  // left as it is in the cell.
  Lookups on_wall(int field, int axis, int side);

 private:
  bool has_any(const TermPtr& term);
  const Lookups& of(const TermPtr& term, int channel);
  Lookups by_kind(const TermPtr& term, int channel);
  Lookups of_all_channels(const TermPtr& term);
  Lookups of_operation(const TermPtr& term, int channel);
  Lookups through(const Stencil& stencil, const Lookups& inside) const;
  void add_faces(const Lookup& own, int axis, int side, Lookups& all) const;

  const Problem& problem_;
  const calculus::Materials& materials_;
  std::unordered_map<TermPtr, bool> has_any_;
  std::map<std::pair<TermPtr, int>, Lookups> known_;
};

}  // namespace fp64sim::tables
