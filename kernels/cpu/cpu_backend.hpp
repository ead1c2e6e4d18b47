#pragma once

#include <memory>

#include "engine/backend/backend.hpp"
#include "engine/backend/compiling.hpp"

namespace fp64sim {

// Compiles passes to vector code at run time, and interprets those that it has not compiled.
std::unique_ptr<Backend> make_cpu_backend(int threads, Compiling compiling = Compiling::first);

}  // namespace fp64sim
