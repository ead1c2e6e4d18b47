// A config's table: a function of one argument that is linear between its points.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/expr/op.hpp"

namespace fp64sim {

class LookupTable {
 public:
  enum class Outside { error, hold, periodic };
  static constexpr std::array<std::string_view, 3> kOutsideNames{"error", "hold", "periodic"};

  // `points` has an argument and a value for each of two rows or more. The arguments rise.
  LookupTable(std::string name, std::span<const double> points, Outside outside);

  const std::string& name() const { return name_; }
  Outside outside() const { return outside_; }
  std::size_t rows() const { return rows_; }
  double argument(std::size_t row) const;
  double first() const { return argument(0); }
  double last() const { return argument(rows_ - 1); }

  // The range, and a little more for rounding and a solver's tolerance.
  double lowest_allowed() const;
  double highest_allowed() const;
  // A message's parts, for an argument past those.
  std::string range_text() const;
  static constexpr std::string_view kHintIfOutside =
      "extend the table, or give it 'outside: hold' or 'outside: periodic'";

  double at(Op op, double x) const;  // for Op::table and Op::table_slope

  std::span<const double> array() const { return array_; }  // as interpolation.hpp reads it

 private:
  void add_buckets();
  double slack(std::size_t end, std::size_t next) const;

  std::string name_;
  Outside outside_;
  std::size_t rows_;
  std::vector<double> array_;
};

using LookupTablePtr = std::shared_ptr<const LookupTable>;

double address_as_number(const double* array);

}  // namespace fp64sim
