#include "io/arrays/attribute_text.hpp"

#include <algorithm>
#include <cctype>
#include <cfloat>
#include <charconv>
#include <cmath>

namespace fp64sim {

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

std::vector<double> numbers_in(std::string_view text) {
  std::vector<double> numbers;
  while (!text.empty()) {
    std::string_view word = text.substr(0, text.find_first_of(" \t\r\n,;[]()"));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    if (word.starts_with('+')) word.remove_prefix(1);
    double number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    const std::string_view rest = word.substr(end - word.data());
    if (error == std::errc::invalid_argument || !(rest.empty() || rest == "f")) continue;
    // With 15 digits, the largest double is printed as a number beyond it.
    if (error == std::errc::result_out_of_range && word.ends_with("308"))
      number = word.starts_with('-') ? -DBL_MAX : DBL_MAX;
    numbers.push_back(number);
  }
  return numbers;
}

long double rounded_to_float(long double value, int bits) {
  if (bits > 64 || !std::isfinite(value)) return value;
  const int digits = bits == 16 ? 11 : (bits == 32 ? FLT_MANT_DIG : DBL_MANT_DIG);
  int exponent = 0;
  const long double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, digits)), exponent - digits);
}

std::vector<long double> floats_marked_by(long double mark, int bits) {
  constexpr long double kSixDigits = 1e-5L;
  std::vector marked{rounded_to_float(mark, bits)};
  const long double largest = bits == 32 ? FLT_MAX : DBL_MAX;
  if (std::abs(std::abs(mark) / largest - 1) < kSixDigits) marked.push_back(std::copysign(largest, mark));
  return marked;
}

}  // namespace fp64sim
