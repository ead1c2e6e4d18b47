#pragma once

#include "io/arrays/array_file.hpp"

namespace fp64sim {

// Numbers that lie one after another, in C order, from byte `offset` of the file on.
Array flat_array(const ArrayFile& file, NumberType type, const Extents& shape, Index offset);

}  // namespace fp64sim
