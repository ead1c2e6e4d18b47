// How much memory there is on this node, in bytes.
#pragma once

#include "engine/core/box.hpp"

namespace fp64sim {

Index available_memory();  // whatever limit a control group sets
Index resident_memory();   // of this process

}  // namespace fp64sim
