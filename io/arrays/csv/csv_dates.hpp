// Dates and times of day. 03/04/2026 has its day and month in either order, so a column is read in each
// order that all of its cells allow, and these must agree.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/arrays/array_file.hpp"

namespace fp64sim::delimited {

struct Moment {
  // Since 1970, if the date is read with the day, the month or the year first. All 0 without a date.
  std::array<std::optional<std::int32_t>, 3> days{};
  std::int64_t nanoseconds = 0;  // since that day began in Greenwich
  bool has_date = false;
  bool has_time = false;
  bool has_seconds = false;
  bool has_zone = false;
};

std::optional<Moment> moment_in(std::string_view cell);

// As 202603, 20260304 or 20260304120000, which are numbers too.
bool may_be_packed_date(std::string_view cell);

class DateColumn {
 public:
  explicit DateColumn(const ArrayFile& file) : file_(file) {}

  bool add(const std::string& cell, int line);  // false if it is no date or time

  std::vector<double> seconds() const;  // from the earliest

 private:
  std::vector<double> seconds(int order) const;

  const ArrayFile& file_;
  Moment first_;
  std::string first_cell_;
  int first_line_ = 0;
  std::array<bool, 3> is_possible_{true, true, true};
  std::array<std::vector<std::int32_t>, 3> days_;
  std::vector<std::int64_t> nanoseconds_;
};

}  // namespace fp64sim::delimited
