// Attributes and tags that are written as text, or in another type than the values that they describe.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fp64sim {

std::string lower_case(std::string text);

// Of "-9999", "nan" or "[0, 1e3]". Other words are passed over.
std::vector<double> numbers_in(std::string_view text);

// The nearest float of so many bits.
long double rounded_to_float(long double value, int bits);

// The floats of so many bits that a mark for missing values stands for. The largest float is a common mark,
// and is often printed with too few digits.
std::vector<long double> floats_marked_by(long double mark, int bits);

}  // namespace fp64sim
