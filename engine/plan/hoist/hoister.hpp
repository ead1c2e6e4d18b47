// Takes out of a pass what does not change: out of the steps or a loop into a field, and out of the cells
// into an array along one axis.
//
//   u = fma(sin(t), exp(-k * k), u) * tanh(x)   becomes   u = fma(sin(t), {hoisted0}, u) * {axis0}[ix]
//
// It works on a stage's graph, where every rounding is already fixed, and only moves instructions. So no bit
// changes. survey.hpp finds what each value depends on, and choice.hpp has the cost model.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "engine/plan/hoist/choice.hpp"
#include "engine/plan/hoist/hoisted.hpp"

namespace fp64sim {

class Hoister {
 public:
  Hoister(Plan& plan, bool saves_memory);

  LoopNest& nest() { return nest_; }
  void cover(const std::optional<Box>& box);  // the cells of the stages that come next; none for all

  // The same values, read from what it adds to the plan. `arrays` gets the axis arrays that change.
  std::vector<Value> hoist(Graph& graph, const std::vector<Value>& values, bool in_intermediate,
                           std::vector<int>& arrays);

  // For values that would go to an intermediate, to be read at `repeats` more cells. Those that hoisting
  // makes cheap get a place that is no buffer: `hoist` replaces a load from it by the value at that offset.
  std::map<Value, Access> places_of_cheap(Graph& graph, const std::vector<Value>& values, Index repeats);

 private:
  HoistingRules rules() const { return {nest_, plan_.problem.grid.shape, slots_, share_, !saves_memory_}; }
  Hoisted& hoisted();
  std::vector<Value> rewritten(Graph& graph, const std::vector<Value>& values, const HoistingRules& rules,
                               std::vector<int>& arrays);
  Value from_axis_array(Graph& graph, Value value, const Dependences& found, std::vector<int>& arrays);
  int add_field(Graph& graph, Value value, const Index3& offset, const Dependences& found);

  Plan& plan_;
  bool saves_memory_;
  std::array<bool, 3> may_wrap_;
  LoopNest nest_;
  double share_ = 1;
  Forms forms_;
  std::map<PlacedForm, int> slots_;
  std::map<PlacedForm, int> axis_arrays_;
};

}  // namespace fp64sim
