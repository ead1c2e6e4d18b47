// Finds diffusion that is written as ddx(k * ddx(u)). That stencil skips the nearest cells, so odd and even
// cells drift apart, and a thin layer is hardly seen.
#pragma once

#include "engine/ir/problem.hpp"

namespace fp64sim {

// The first term::Convolved that is a first derivative, of a product with the same derivative in it; or null.
const Term* first_derivative_of_a_flux(const Problem& problem);

}  // namespace fp64sim
