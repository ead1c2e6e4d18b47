// What follows from a stage's reductions, as code for a device that keeps their results.
#pragma once

#include <vector>

#include "engine/plan/plan.hpp"

namespace fp64sim {

// The pass loads result i as channel i, and stores value i as channel i. What the host can compute without
// the results is among its uniforms.
struct DeviceFormula {
  std::vector<Accumulation::Kind> totals;
  Pass pass;
  Uniforms uniforms;
};

// For the first `count` results of `code`.
DeviceFormula device_formula(const Plan& plan, const Compute& reductions, const HostCode& code, int count);

}  // namespace fp64sim
