#include "library/wording.hpp"

#include "engine/core/units.hpp"
#include "engine/core/wording.hpp"

namespace fp64sim::wording {

std::string count(std::int64_t number, std::string_view noun) { return counted(number, noun); }
std::string shape(const std::array<std::int64_t, 3>& cells) { return shape_text(cells); }
std::string quantity(double value, std::string_view unit) { return format_si(value, unit); }
std::optional<double> seconds_in(std::string_view duration) { return parse_duration(duration); }

}  // namespace fp64sim::wording
