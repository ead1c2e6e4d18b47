// The text that the system's compiler gets: the templates, the printed passes, and an entry point for each.
#pragma once

#include <span>
#include <string>

#include "engine/plan/layout.hpp"
#include "kernels/cpu/register_block.hpp"

namespace fp64sim {

struct KernelChoice {
  const Pass& pass;
  RegisterBlock block;
  bool may_stream = false;  // adds a second loop, for Reuse::none
};

// With a layout its strides become constants, so that all of a buffer's loads go through one register.
std::string cpu_source(std::span<const KernelChoice> kernels, const Layout* layout);

std::string kernel_name(std::size_t number);

}  // namespace fp64sim
