// When each instruction of a pass runs, in a march that sees one plane at a time.
#pragma once

#include <span>
#include <vector>

#include "engine/plan/pass.hpp"

namespace fp64sim::cuda {

// Whether it reads a neighbour in a plane, which another thread may hold. Offsets are in the kernel's axes.
inline bool is_lateral(const Access& access) { return access.offset[1] != 0 || access.offset[2] != 0; }

// How many moves before a cell's stores each instruction runs. What follows from in-plane taps runs as early
// as it can, while their plane is the shared one. The rest runs as late as it can, from the queues.
std::vector<int> leads_of(std::span<const Instruction> code);

}  // namespace fp64sim::cuda
