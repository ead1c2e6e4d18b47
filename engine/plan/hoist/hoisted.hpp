// Values that passes read instead of computing them in each cell and each step (hoister.hpp). They follow
// from the fields and the scalars, so no file holds them: the executor computes each one before a stage that
// reads it, unless it is up to date (engine/exec/hoist).
#pragma once

#include <array>
#include <vector>

#include "engine/plan/plan.hpp"

namespace fp64sim {

// A value for each index along one axis, which the host computes. A pass reads it with Op::element.
struct AxisArray {
  int axis = 0;
  bool wraps = false;    // it repeats with the grid's period; otherwise its formula goes on past the faces
  bool changes = false;  // with the clock or the scalars
  Pass pass;             // with the indices of a row, whichever the axis, and one store
  Uniforms uniforms;
  int address = 0;  // these two are scalars, which the executor sets
  int period = 0;
};

// A value for each cell. It has no boundary rules and is never exchanged: it is computed in the halo and
// beyond the walls too, as far as the cells and the ghosts of its inputs go.
struct HoistedField {
  int slot = 0;
  Call fill;  // the slot is its last buffer
};

struct Hoisted {
  std::vector<AxisArray> axis_arrays;
  std::vector<HoistedField> fields;
  std::array<bool, 3> passes_faces{};  // a field's formula goes on past the periodic faces of this axis
};

// How far a call reads the fields through hoisted ones, if it runs `growth` beyond the block. Those fields
// get that reach.
Index3 reach_through_hoisted(Plan& plan, const Call& call, const Index3& growth);

}  // namespace fp64sim
