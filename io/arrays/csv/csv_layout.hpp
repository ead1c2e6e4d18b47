// Where the table lies in a CSV file: its separator, its header under any title, and the columns wanted.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/arrays/csv/csv_text.hpp"

namespace fp64sim::delimited {

// Each is a name in the header, or else a number from 0.
using Columns = std::array<std::string, 2>;

std::optional<std::size_t> column_number(std::string_view text);

struct Arrangement {
  char separator = ',';
  std::size_t first_row = 0;  // after the header. A row of units may follow
  std::array<std::size_t, 2> columns{};
  std::vector<std::size_t> time_columns{};  // that complete the first: the time of day, and AM or PM
  bool is_by_name = false;
  std::size_t width = 0;  // of the header, or else of the first row of data
  int width_line = 0;     // which that is
};

Arrangement arrangement_of(const ArrayFile& file, std::span<const Row> rows,
                           const std::optional<Columns>& wanted);

bool is_value(std::string_view cell);          // a number, a date or a time
bool starts_as_number(std::string_view cell);  // as 300 K does, but not the unit 1/s

}  // namespace fp64sim::delimited
