// Prints the body of a pass for a block of vectors, in the order and with the instructions that suit a CPU.
#pragma once

#include <string>

#include "kernels/cpu/source/register_block.hpp"

namespace fp64sim {

// A struct as from print_pass, whose body computes the whole block.
std::string print_block(const Pass& pass, const RegisterBlock& block, std::string_view name);

}  // namespace fp64sim
