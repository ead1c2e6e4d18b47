// On huge pages, the first writes to a large array are several times as fast.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace fp64sim {

// They hold no values yet. Throws MachineError.
std::shared_ptr<double> allocate_doubles(std::size_t count);

// An empty vector with room for so many.
std::vector<double> reserved_doubles(std::size_t count);

}  // namespace fp64sim
