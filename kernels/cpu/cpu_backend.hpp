#pragma once

#include <memory>

#include "engine/backend/backend.hpp"

namespace fp64sim {

// Compiles passes to vector code at run time.
std::unique_ptr<Backend> make_cpu_backend(int threads);

}  // namespace fp64sim
