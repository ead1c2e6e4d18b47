// How much memory there is on this node, in bytes.
#pragma once

#include "engine/core/box.hpp"

namespace fp64sim {

Index available_memory();  // whatever limit a control group sets
Index resident_memory();   // of this process

// What this process may still map under `ulimit -v` and `ulimit -d`, which some batch systems set.
Index unused_address_space();

}  // namespace fp64sim
