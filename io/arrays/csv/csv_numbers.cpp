#include "io/arrays/csv/csv_numbers.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cmath>

#include "engine/core/wording.hpp"
#include "io/arrays/csv/csv_text.hpp"

namespace fp64sim::delimited {
namespace {

constexpr std::string_view kMarks = ".,";

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

}  // namespace

std::optional<double> number_in(std::string_view cell, char decimal_mark) {
  std::array<char, 400> plain;
  if (cell.size() >= plain.size()) return std::nullopt;
  char* end = plain.data();
  const auto take_digits = [&] {
    const char* const begin = end;
    for (; !cell.empty() && cell[0] >= '0' && cell[0] <= '9'; cell.remove_prefix(1)) *end++ = cell[0];
    return end - begin;
  };
  const auto take_sign = [&] {
    if (!take_prefix(cell, "+") && (take_prefix(cell, "-") || take_prefix(cell, "\u2212"))) *end++ = '-';
  };
  take_sign();
  const bool has_leading_zero = cell.starts_with('0');
  const auto leading = take_digits();
  if (leading >= 1 && leading <= 3 && !has_leading_zero) {
    for (const std::string_view gap :
         {decimal_mark == '.' ? "," : ".", " ", "'", "\u00A0", "\u202F", "\u2019"}) {
      if (!cell.starts_with(gap)) continue;
      while (take_prefix(cell, gap)) {
        if (take_digits() != 3) return std::nullopt;
      }
      if (!cell.empty() && cell[0] != decimal_mark) return std::nullopt;  // as in 1,250E-03
      break;
    }
  }
  if (take_prefix(cell, {&decimal_mark, 1})) {
    *end++ = '.';
    take_digits();
  }
  if (!cell.empty() && std::string_view("eEdD").find(cell[0]) != cell.npos) {  // Fortran writes 1.5D+03
    cell.remove_prefix(1);
    *end++ = 'e';
    take_sign();
    take_digits();
  }
  if (!cell.empty()) return std::nullopt;
  double value = 0;
  const auto [stop, error] = std::from_chars(plain.data(), end, value);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

bool is_number(std::string_view cell) { return number_in(cell, '.') || number_in(cell, ','); }

bool NumberColumn::add(const std::string& cell, int line) {
  const std::array readings{number_in(cell, '.'), number_in(cell, ',')};
  if (!readings[0] && !readings[1]) return false;
  for (int mark = 0; mark < 2; ++mark) {
    values_[mark].push_back(readings[mark].value_or(NAN));
    if (!readings[1 - mark] && !proofs_[mark]) proofs_[mark] = {cell, line};
  }
  if (const auto& [point, comma] = proofs_; point && comma) {
    const Example& earlier = point->line == line ? *comma : *point;
    refuse_line(file_, line,
                fmt::format("{} and {} on line {} do not have the same decimal mark", in_quotes(cell),
                            in_quotes(earlier.cell), earlier.line),
                "use points or commas throughout");
  }
  if (!readings[0] || !readings[1]) return true;
  const bool is_doubtful = readings[0] != readings[1];
  has_unmarked_ |= !is_doubtful;
  has_padded_ |= is_doubtful && cell.ends_with('0');
  std::optional<Example>& doubt = doubts_[cell.find('.') != cell.npos ? 0 : 1];
  if (is_doubtful && !doubt) doubt = {cell, line};
  return true;
}

const std::vector<double>& NumberColumn::values(const NumberColumn* other, char separator) const {
  for (const NumberColumn* column : {this, other}) {
    for (int mark = 0; mark < 2 && column != nullptr; ++mark) {
      if (column->proofs_[mark]) return values_[mark];
    }
  }
  // A point is a decimal point, but for where semicolons speak of a country that groups thousands with it,
  // or where 900 stands beside 1.000.
  const bool may_group = separator == ';' || (separator != ',' && has_unmarked_ && has_padded_);
  const int mark = doubts_[1] ? 1 : 0;
  const std::optional<Example>& doubt = doubts_[mark];
  if (!doubt || (mark == 0 && !may_group)) return values_[0];
  const double small = number_in(doubt->cell, kMarks[mark]).value_or(0);
  const double large = number_in(doubt->cell, kMarks[1 - mark]).value_or(0);
  refuse_line(file_, doubt->line,
              fmt::format("{} may be {} or {}, and no other number of the table settles that",
                          in_quotes(doubt->cell), small, large),
              fmt::format("for the first, write {}0 here; for the second, save the file without separators "
                          "between thousands",
                          doubt->cell));
}

}  // namespace fp64sim::delimited
