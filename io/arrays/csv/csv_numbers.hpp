// Numbers as a spreadsheet writes them in any country. 1,250 alone may be 1.25 or 1250, so a column is read
// both ways until a cell settles it.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/arrays/array_file.hpp"

namespace fp64sim::delimited {

// The other one of '.' and ',' may group the thousands, as may a space or an apostrophe.
std::optional<double> number_in(std::string_view cell, char decimal_mark);
bool is_number(std::string_view cell);

class NumberColumn {
 public:
  explicit NumberColumn(const ArrayFile& file) : file_(file) {}

  bool add(const std::string& cell, int line);  // false if it is no number

  // Where its own cells leave the decimal mark open, the other column's decide, or else the separator.
  const std::vector<double>& values(const NumberColumn* other, char separator) const;

 private:
  struct Example {
    std::string cell;
    int line;
  };
  const ArrayFile& file_;
  // These three are for the decimal marks '.' and ','.
  std::array<std::vector<double>, 2> values_;
  std::array<std::optional<Example>, 2> proofs_;  // a cell that only this mark can read
  std::array<std::optional<Example>, 2> doubts_;  // one that has this mark, which may also group thousands
  bool has_unmarked_ = false, has_padded_ = false;
};

}  // namespace fp64sim::delimited
