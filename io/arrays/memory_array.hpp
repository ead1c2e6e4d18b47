#pragma once

#include <memory>

#include "io/arrays/array.hpp"

namespace fp64sim {

// Doubles in memory, `strides` of them apart along each axis. The array keeps `owner` alive.
Array memory_array(const double* values, const Extents& shape, const Extents& strides,
                   const std::shared_ptr<const void>& owner = {}, std::vector<Dimension> dimensions = {});

}  // namespace fp64sim
