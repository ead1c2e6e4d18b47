// Arrays that follow each other along their first axis, as in numpy.concatenate.
#pragma once

#include <functional>

#include "io/arrays/array.hpp"

namespace fp64sim {

// `lengths` are those of the parts along that axis, and all else is as in part 0. A part is asked for when it
// is to be read, and a reader keeps only one open.
Array joined_array(const Extents& lengths, std::function<Array(Index part)> part, FileNotes notes);

}  // namespace fp64sim
