// A pass with the weights of its convolutions, which are a variable of the module and no part of its text.
#pragma once

#include <string>
#include <vector>

#include "engine/plan/pass.hpp"

namespace fp64sim::cuda {

struct PrintedPass {
  // The structs Pass<suffix> and Tables<suffix> of plain.cuh. `convolved` counts through the outputs of all
  // the pass's convolutions.
  std::string text;
  std::string variable;  // to be set to `weights`, if there are any
  std::vector<double> weights;
};

// In `constant_memory`, if they fit, weights reach the FMAs without a load.
PrintedPass print_with_tables(const Pass& pass, const std::string& suffix, bool constant_memory);

}  // namespace fp64sim::cuda
