// Adds up a sweep's tasks, for the choice of its tiles and threads.
#pragma once

#include <span>

#include "kernels/cpu/cache_model.hpp"

namespace fp64sim {

struct SweepSize : SweepProfile {
  SweepSize(std::span<const Task> tasks, const Layout& layout);

  int threads_worth_using(int most) const;

  double work = 0;  // in instructions for single cells
};

}  // namespace fp64sim
