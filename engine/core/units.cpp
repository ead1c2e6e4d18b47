#include "engine/core/units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

namespace fp64sim {
namespace {

std::optional<double> plain_number(std::string_view text) {
  double value = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end || !std::isfinite(value) || value < 0)
    return std::nullopt;
  return value;
}

std::optional<double> seconds_of(std::string_view text) {
  if (std::count(text.begin(), text.end(), ':') == 2) {
    const std::size_t first = text.find(':');
    const std::size_t second = text.rfind(':');
    const auto hours = plain_number(text.substr(0, first));
    const auto minutes = plain_number(text.substr(first + 1, second - first - 1));
    const auto seconds = plain_number(text.substr(second + 1));
    if (hours && minutes && seconds) return *hours * 3600 + *minutes * 60 + *seconds;
    return std::nullopt;
  }
  for (const auto& [unit, seconds] : {std::pair{'s', 1}, {'m', 60}, {'h', 3600}}) {
    if (!text.ends_with(unit)) continue;
    text.remove_suffix(text.size() > 1 && text[text.size() - 2] == ' ' ? 2 : 1);
    if (const auto count = plain_number(text)) return *count * seconds;
    break;
  }
  return std::nullopt;
}

}  // namespace

std::string format_si(double value, std::string_view unit) {
  constexpr std::array kPrefixes{"", "k", "M", "G", "T", "P", "E"};
  std::size_t prefix = 0;
  for (; value >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) value /= 1000;
  return fmt::format("{:.3g} {}{}", value, kPrefixes[prefix], unit);
}

std::string format_duration(double seconds) {
  if (seconds < 59.5) return fmt::format("{:.{}f} s", seconds, seconds < 9.995 ? 2 : 0);
  const auto whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

// A bare number is refused, since it may be meant as bytes, megabytes or gigabytes.
std::optional<double> parse_bytes(std::string_view text) {
  constexpr double kMost = 0x1p62;
  const std::size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::optional<double> count = plain_number(text.substr(0, digits));
  std::string unit(text.substr(digits + (text.substr(digits).starts_with(' ') ? 1 : 0)));
  for (char& letter : unit) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (!count || unit.empty()) return std::nullopt;
  const std::size_t power = std::string_view("bkmgtp").find(unit[0]);
  const std::string rest = unit.substr(1);
  if (power == std::string::npos || !(rest.empty() || (power > 0 && (rest == "b" || rest == "ib"))))
    return std::nullopt;
  const double bytes = std::floor(*count * std::pow(rest == "ib" ? 1024 : 1000, power));
  return bytes >= 1 ? std::optional(std::min(bytes, kMost)) : std::nullopt;
}

std::optional<double> parse_duration(std::string_view text) {
  constexpr double kLongest = 1e9;  // clocks count nanoseconds in 63 bits
  const std::optional<double> seconds = seconds_of(text);
  return seconds && *seconds > 0 && *seconds <= kLongest ? seconds : std::nullopt;
}

}  // namespace fp64sim
