// What a rank will exchange with its neighbours, found without running. It takes time in proportion to the
// ranks along one axis, at most.
#pragma once

#include "engine/exec/placement/placement.hpp"

namespace fp64sim {

// Of the rank that sends most. The figures are upper bounds: a run skips a halo that is still up to date from
// an earlier sweep. Static fields, which travel once, and the transposes of an FFT are left out.
struct HaloTraffic {
  double sweeps_per_step = 0;  // of those that start with messages
  // For an average one of those:
  double bytes = 0;
  double messages = 0;
  double overlapped = 0;  // the share of the block that is computed while they travel

  double repeated_work = 0;  // in the halo, as a share of the block's
  double reductions_per_step = 0;
};

HaloTraffic halo_traffic(const Plan& plan, const Placement& placement);

}  // namespace fp64sim
