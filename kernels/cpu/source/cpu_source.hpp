// The C++ text of the cpu backend's kernels.
#pragma once

#include <string>

#include "kernels/codegen/pieces.hpp"
#include "kernels/cpu/source/register_block.hpp"

namespace fp64sim {

struct KernelChoice {
  RegisterBlock block;
  bool may_stream = false;  // when it runs alone, it stores past the caches
  bool wraps_rows = false;
  bool is_tuned = false;  // worth a longer time to compile
};

// What all kernels need before them. With a layout, its strides become constants, and they serve no other.
std::string cpu_prelude(const Layout* layout);

// Defines `run`, a CpuKernel, and much else, so it needs a namespace of its own.
std::string print_kernel(const Piece& piece, const KernelChoice& choice);

// A kernel that keeps x apart takes a box within one run of so many cells, counted from the block's first.
int kept_columns(const Pass& pass);

}  // namespace fp64sim
