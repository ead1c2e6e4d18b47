#pragma once

#include <string_view>

namespace fp64sim {

std::string_view release();  // "0.1.0"

}  // namespace fp64sim
