#pragma once

#include <memory>

#include "engine/backend/backend.hpp"

namespace fp64sim {

// Interprets passes, one after another. The other backends must give its bits.
std::unique_ptr<Backend> make_reference_backend(int threads);

}  // namespace fp64sim
