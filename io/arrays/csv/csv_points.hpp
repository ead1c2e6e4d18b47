// Two columns of a CSV file, as spreadsheets, scripts and loggers save it. What could be read in two ways is
// refused with its line.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/arrays/csv/csv_layout.hpp"

namespace fp64sim::delimited {

struct Points {
  std::vector<double> values;  // two for each row, in the file's order. Dates are seconds from the earliest
  std::vector<int> lines;
};

Points read_points(const ArrayFile& file, std::string bytes, const std::optional<Columns>& wanted);

}  // namespace fp64sim::delimited
