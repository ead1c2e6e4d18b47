// Quantities with units, to and from text.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace fp64sim {

std::string format_si(double value, std::string_view unit);  // "1.25 GB"
std::string format_duration(double seconds);                 // "0.42 s", "3 min 20 s", "2 h 05 min"

std::optional<double> parse_duration(std::string_view text);  // "90s", "30m", "1.5h" or "HH:MM:SS"; above 0
std::optional<double> parse_bytes(std::string_view text);     // "8GB", "500 MB", "1.5g" or "2GiB"; above 0

}  // namespace fp64sim
