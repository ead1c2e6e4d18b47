// One plane of one channel of a field, brought together from the ranks.
#pragma once

#include <string>
#include <vector>

#include "engine/exec/state.hpp"
#include "engine/ir/recording.hpp"

namespace fp64sim {

inline constexpr Index kMostSamples = 2048;  // along an axis; a longer one is thinned

struct SliceAxis {
  int axis;
  Index stride;
  Index samples;  // of the cells 0, stride, 2 stride, ...
  double low;     // where the box begins
  double high;
};

struct Slice {
  std::string name;   // "u", or "v[2]"
  std::string place;  // "z = 0.5", or nothing if the grid has no other layer
  SliceAxis across;
  SliceAxis up;                // has one sample if the slice is a line
  std::vector<double> values;  // [up][across]
};

Slice outline_of(const Problem& problem, const Images& images, int field);                  // without values
Slice gather_slice(const Problem& problem, const Images& images, int field, State& state);  // collective

}  // namespace fp64sim
