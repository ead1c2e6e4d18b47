// A GPU's memory that other libraries use too, and that needs no backend. A card is named by its ordinal.
// Each call has finished its work when it returns, and leaves the thread's context as it was.
#pragma once

#include <memory>

#include "engine/core/box.hpp"

namespace fp64sim::cuda {

// The values are not set. Freeing them waits for all of the card's streams, since any may be reading them.
std::shared_ptr<double> allocate_on(int ordinal, Index doubles);

void wait_for_default_stream(int ordinal);

// Either side may be the host's memory.
void copy_doubles(int ordinal, const double* from, double* to, Index doubles);

}  // namespace fp64sim::cuda
