// The plan for a person to read. A step of `u: u + 0.2 * lap(u)` along x comes out as
//
//   stage, reaching [0, 0, 1]
//     pass 1
//       u' = fma(0.2, fma(-2, u, u[x-1] + u[x+1]), u)
//   swap u, u'
//
// The arithmetic is in the order of its roundings. A slot has its field's name, with primes if it is no level
// of that field. Intermediates are {tmp0}, {tmp1} and so on, and the results of reductions $r0, $r1.
#pragma once

#include <string>

#include "engine/plan/plan.hpp"

namespace fp64sim {

std::string to_text(const Plan& plan);

}  // namespace fp64sim
