// Numbers as the library's own messages write them, for those who print its reports.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace fp64sim::wording {

std::string count(std::int64_t number, std::string_view noun);  // "1 channel", "3 channels"
std::string shape(const std::array<std::int64_t, 3>& cells);    // "[6, 14, 15]"
std::string quantity(double value, std::string_view unit);      // "1.25 GB"

std::optional<double> seconds_in(std::string_view duration);  // "90s", "30m", "1.5h" or "HH:MM:SS"; above 0

}  // namespace fp64sim::wording
