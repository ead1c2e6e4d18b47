#include "engine/transform/solve/system.hpp"

#include <fmt/core.h>

#include <utility>

namespace fp64sim {

using algebra::Expression;

Expression System::without_mean(const Expression& values) const {
  return mean_factor ? values - solved * (*mean_factor * algebra::total(weight * values)) : values;
}

Stage System::requirement(const Expression& holds, const Expression& shown, std::string_view cause,
                          std::string hint) const {
  return Requirement{holds.term, shown.term, fmt::format("`{}` {}", equation.text, cause), std::move(hint),
                     equation.where};
}

}  // namespace fp64sim
