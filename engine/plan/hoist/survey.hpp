// What each value of a pass depends on, and which values are equal but for a shift, as k * k[x+1] and
// k[x-1] * k are.
#pragma once

#include <array>
#include <compare>
#include <map>
#include <vector>

#include "engine/plan/hoist/nest.hpp"
#include "engine/plan/lower/graph.hpp"

namespace fp64sim {

// Along these axes some field is periodic. Along the others an index is the same whether it wraps or not.
std::array<bool, 3> axes_that_may_wrap(const Problem& problem);

// A formula without its place: an instruction on other forms, each shifted against it.
struct Form {
  Instruction instruction;  // its operands are forms
  std::array<Index3, 3> shifts{};
  const LookupTable* table = nullptr;
  auto operator<=>(const Form&) const = default;
};
using Forms = std::map<Form, int>;  // numbers them, across all the stages of a plan

struct PlacedForm {
  int form = 0;
  Index3 shift{};  // the least of its loads and indices, along each axis that it depends on
  auto operator<=>(const PlacedForm&) const = default;
};

struct Dependences {
  int level = 0;  // in the nest
  std::array<bool, 3> on_index{};
  std::array<bool, 3> on_wrapped_index{};
  bool on_scalars = false;
  bool on_fields = false;
  bool on_the_stage = false;  // its intermediates, convolutions or reductions, so it has to stay there
  Index3 lowest_offset{};     // these two of its loads, if it has any
  Index3 highest_offset{};
  PlacedForm placed{};  // unless it depends on the stage

  bool on_position(int axis) const { return on_index[axis] || on_wrapped_index[axis]; }
  bool on_position_alone() const { return !on_scalars && !on_fields && !on_the_stage; }
};

struct GraphSurvey {
  GraphSurvey(const Graph& whole, std::vector<Value> results, const Plan& plan, const LoopNest& nest,
              Forms& forms);

  const Graph& graph;
  std::vector<Value> roots;
  std::vector<Value> order;     // all that they are computed from, with operands first
  std::vector<Dependences> of;  // by value
  Index3 reach{};               // of the loads
};

}  // namespace fp64sim
