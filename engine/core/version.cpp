#include "engine/core/version.hpp"

namespace fp64sim {

std::string_view release() { return FP64SIM_RELEASE; }

}  // namespace fp64sim
