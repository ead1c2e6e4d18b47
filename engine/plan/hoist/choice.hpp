// Which values of a pass to hoist. Costs are for one cell, in additions: a division is 16, a transcendental
// function 40, and each array that the pass reads or writes 12. That is between a CPU, whose arithmetic is
// dearer, and a large GPU, whose memory is. So the choice is the same on every machine.
//
// What depends on one axis alone goes into an axis array, which stays in the cache. Then values go into
// fields, the most rewarding first, for as long as one saves more than its traffic and its memory are worth.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "engine/plan/hoist/survey.hpp"

namespace fp64sim {

inline constexpr double kCostOfAnArray = 12;

struct HoistingRules {
  const LoopNest& nest;
  Index3 shape;                             // of the grid
  const std::map<PlacedForm, int>& fields;  // the slots of those that other passes have
  double share_of_grid = 1;                 // that the pass runs on
  bool may_use_fields = true;
  bool may_follow_the_clock = true;  // in axis arrays
};

class HoistingChoice {
 public:
  enum class Place : std::uint8_t { pass, axis_array, field };

  HoistingChoice(const GraphSurvey& survey, const HoistingRules& rules);

  Place place_of(Value value) const { return places_[value]; }
  // Where in its field the value is, from the cell; and what that field holds.
  Index3 offset_of(Value value) const;
  PlacedForm field_of(Value value) const;

  // What the pass still computes or reads for these roots, with the operands last.
  std::vector<Value> needed_for(const std::vector<Value>& roots) const;
  double arithmetic_of(const std::vector<Value>& needed) const;

 private:
  struct Cost {
    double arithmetic = 0;
    double arrays = 0;
    double total() const { return arithmetic + kCostOfAnArray * arrays; }
  };
  using Candidates = std::map<PlacedForm, std::vector<Value>>;

  void keep_conditions();
  void choose_axis_arrays();
  Candidates find_candidates() const;
  void choose_fields();
  Cost cost() const;
  void put(const std::vector<Value>& values, Place place);

  const GraphSurvey& survey_;
  const Graph& graph_;
  HoistingRules rules_;
  std::vector<Place> places_;  // these three by value
  std::vector<bool> stays_;
  std::vector<double> work_;  // of it and all below it, counting shared parts again
};

}  // namespace fp64sim
