// The stages that prepare one stage's adjoint, and the hidden fields and scalars that hold their values
// meanwhile.
#pragma once

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "engine/transform/adjoint/staged.hpp"
#include "engine/transform/calculus/pieces.hpp"
#include "engine/transform/gradient/activity.hpp"
#include "engine/transform/gradient/gatherers.hpp"

namespace fp64sim::gradient {

using algebra::Expression;
using algebra::where;
using calculus::channel;
using calculus::plus;
using calculus::shifted;
using calculus::stacked;
using calculus::sum_of;
using calculus::times;

bool is_zero(const Expression& value);  // the number, and no param of that value
bool is_periodic(const Walls& walls, int axis);
Walls linear_walls_of(const Problem& problem, const term::FieldRead& read);

// 1 in the cells whose neighbour at this offset is no ghost, or comes round from the far side.
Expression has_neighbour(const Grid& grid, const Walls& walls, const Index3& offset);

class Workspace {
 public:
  Workspace(Problem& whole, Activity& active) : problem(whole), activity(active) {}

  // These give what reads the value afterwards. Values that do not read each other share a stage.
  Expression stored(const Expression& value, const Walls& walls = {});
  Expression kept(const Expression& uniform);

  // Reductions cannot be nested, so each is put in a scalar, if anything comes to read that.
  TermPtr without_reductions(const TermPtr& term);

  // A value of the grid's cells, as the neighbour at this offset has it. It is 0 beyond a wall.
  Expression at_offset(const Expression& value, const Index3& offset, const Walls& walls);
  // Whether a shift of its formula gives that, so that it need not be stored.
  bool can_shift(const Expression& value, const Index3& offset, const Walls& walls) const;

  // Adds the stage. An assignment that nothing else in it reads joins the values that wait to be stored, if
  // it reads none of those: a wave's two stencils then have a pass each.
  void add(Update stage);
  Stages& stages();  // so far, to add to
  Stages finish();   // all of them. Their fields may then serve again

  int transposed(int stencil, const Index3& shift);  // that of the stencil on a shifted read
  // A field that holds 0 throughout, so that a read of it gives only what its walls add.
  int empty_field(int channels, const Walls& walls);

  Problem& problem;
  Activity& activity;
  StagedAdjoints adjoints{problem};
  Gatherers gatherers{problem};
  std::vector<int> empty_fields;
  std::map<int, int> multipliers;  // by unknown: the field that its transposed equation is solved for

 private:
  bool reads_pending(const Expression& value) const;

  Stages stages_;
  Update pending_;
  std::map<TermPtr, Expression> reductions_;
  std::vector<ScalarAssignment> recomputed_;
  std::vector<int> pool_;
  std::map<int, TermPtr> held_;  // by field of the pool
  std::map<std::pair<int, Index3>, int> transposes_;
};

}  // namespace fp64sim::gradient
