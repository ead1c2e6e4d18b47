#include "io/arrays/csv/csv_layout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <iterator>
#include <utility>
#include <vector>

#include "engine/core/wording.hpp"
#include "io/arrays/csv/csv_dates.hpp"
#include "io/arrays/csv/csv_numbers.hpp"

namespace fp64sim::delimited {
namespace {

constexpr std::size_t kSampledRows = 200, kMostRowsAbove = 10'000, kMostNamesShown = 20;

std::size_t values_in(const Cells& cells) { return std::ranges::count_if(cells, is_value); }
std::size_t filled_in(const Cells& cells) { return cells.size() - std::ranges::count(cells, ""); }

std::string in_lower_case(std::string_view name) {
  std::string plain;
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_latin_capital = plain.ends_with('\xC3') && byte >= 0x80 && byte <= 0x9E;
    if (std::isspace(byte) == 0)
      plain += static_cast<char>(is_latin_capital ? byte + 0x20 : std::tolower(byte));
  }
  return plain;
}

std::string_view without_unit(std::string_view name) {
  name = name.substr(0, std::min(name.find_first_of("[(/,\r\n", 1), name.find(" in ")));
  return name.substr(0, name.find_last_not_of(' ') + 1);
}

// As it is written; or else without a unit, as in T [K]; or else either of those in any letter case.
std::vector<std::size_t> columns_named(const Cells& header, std::string_view name) {
  std::vector<std::size_t> found;
  for (int looseness = 0; looseness < 4 && found.empty(); ++looseness) {
    for (std::size_t column = 0; column < header.size(); ++column) {
      const std::string_view own = looseness % 2 == 1 ? without_unit(header[column]) : header[column];
      if (looseness < 2 ? own == name : in_lower_case(own) == in_lower_case(name)) found.push_back(column);
    }
  }
  return found;
}

// What pandas calls columns that have no names.
bool counts_from_zero(std::span<const std::string> cells) {
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (cells[i] != std::to_string(i)) return false;
  }
  return !cells.empty();
}

class Arranger {
 public:
  Arranger(const ArrayFile& file, std::span<const Row> rows) : file_(file), rows_(rows) {
    const std::size_t stride = rows.size() / kSampledRows + 1;
    for (std::size_t row = rows.size(); row > 0; row -= std::min(row, stride)) {
      if (!rows[row - 1].is_comment) sample_.push_back(row - 1);
    }
  }

  Arrangement arrange(const std::optional<Columns>& wanted) {
    if (sample_.empty()) file_.refuse("has no rows of numbers");
    found_.separator = choose_separator();
    const bool has_names = wanted && !(column_number((*wanted)[0]) && column_number((*wanted)[1]));
    if (!has_names || !find_header_with(*wanted)) find_header();
    if (wanted) {
      for (const int i : {0, 1}) found_.columns[i] = column_for((*wanted)[i]);
    } else {
      choose_the_only_columns();
    }
    if (found_.columns[0] == found_.columns[1])
      file_.refuse("has only one column for both entries of 'columns'");
    find_time_of_day();
    found_.is_by_name = has_names;
    if (has_names) refuse_gap_in_header();
    const bool is_by_header = !header_.empty() && found_.separator != ' ';
    found_.width = is_by_header ? header_.size() : filled_width(data_);
    found_.width_line = rows_[is_by_header ? header_row_ : data_row_].line;
    return found_;
  }

 private:
  Cells cells_of(std::size_t row) const {
    Cells cells;
    split(rows_[row].text, found_.separator, cells);
    return cells;
  }

  // The one that gives most rows two values. Commas and blanks also stand inside cells, so they come last.
  char choose_separator() const {
    std::string_view first = rows_[0].text;
    if (first.starts_with('"')) first.remove_prefix(1);
    if (first.size() > 4 && in_lower_case(first.substr(0, 4)) == "sep=") return first[4];
    char best = ',';
    std::pair<Index, Index> best_score{0, 0};
    Cells cells;
    for (const char separator : {'\t', ';', '|', ',', ' '}) {
      Index full_rows = 0, other_cells = 0;
      for (const std::size_t row : sample_) {
        split(rows_[row].text, separator, cells);
        if (const std::size_t values = values_in(cells); values >= 2) {
          ++full_rows;
          other_cells += static_cast<Index>(filled_in(cells) - values);
        }
      }
      const bool is_cleaner = best == ',' && full_rows == best_score.first && other_cells < best_score.second;
      // A row with a missing value must not tip the scales.
      const Index to_beat = best == ',' ? best_score.first : 2 * best_score.first;
      if (full_rows > to_beat || is_cleaner) {
        best = separator;
        best_score = {full_rows, other_cells};
      }
    }
    return best;
  }

  // A row of data has its first value as far to the left as any, unlike `Range, 0, 100` above the header.
  void find_data(std::size_t from) {
    std::size_t leftmost = SIZE_MAX;
    for (const std::size_t row : sample_) {
      const Cells cells = cells_of(row);
      if (row >= from && values_in(cells) >= 2)
        leftmost = std::min<std::size_t>(leftmost, std::ranges::find_if(cells, is_value) - cells.begin());
    }
    for (data_row_ = from; leftmost != SIZE_MAX; ++data_row_) {
      data_ = cells_of(data_row_);
      if (!rows_[data_row_].is_comment && values_in(data_) >= 2 && leftmost < data_.size() &&
          is_value(data_[leftmost]))
        return;
    }
    const Row& example = rows_[sample_[sample_.size() / 3]];
    refuse_line(file_, example.line,
                fmt::format("neither {} nor any other row has two numbers", in_quotes(example.text)),
                "a table has a row for each point, with plain numbers or dates between commas, semicolons, "
                "tabs or spaces");
  }

  // NumPy writes a header as a comment. Between blanks, a unit in brackets belongs to the name before it.
  Cells names_in(std::size_t row) const {
    std::string_view text = rows_[row].text;
    const std::size_t after_mark = std::min(text.find_first_not_of("#%/"), text.size());
    const bool is_a_name = text.substr(after_mark).starts_with(found_.separator) && found_.separator != ' ' &&
                           std::ranges::count(text, found_.separator) < std::ssize(data_);
    if (rows_[row].is_comment && !is_a_name) text.remove_prefix(after_mark);
    Cells cells, names;
    split(text, found_.separator, cells);
    if (rows_[row].is_comment && !is_a_name && !cells.empty() && cells[0].empty()) cells.erase(cells.begin());
    if (found_.separator != ' ') return cells;
    Index open = 0;
    for (const std::string& cell : cells) {
      const bool continues = !names.empty() && (open > 0 || cell[0] == '[' || cell[0] == '(');
      (continues ? names.back().append(" ") : names.emplace_back()).append(cell);
      for (const char c : cell) open += c == '[' || c == '(' ? 1 : (c == ']' || c == ')' ? -1 : 0);
    }
    return names;
  }

  // R's write.table gives the rows names, and their column none.
  void take_header(std::size_t row) {
    header_row_ = row;
    header_ = names_in(row);
    if (header_.size() + 1 == data_.size() && rows_[data_row_].text.starts_with("\"1\""))
      header_.insert(header_.begin(), "");
  }

  bool find_header_with(const Columns& wanted) {
    std::optional<std::size_t> last;
    std::size_t most = 0;
    for (std::size_t row = 0; row < std::min(rows_.size(), kMostRowsAbove); ++row) {
      if (last && !rows_[row].is_comment && values_in(cells_of(row)) >= 2) break;
      const Cells names = names_in(row);
      const auto is_there = [&](const std::string& name) {
        return column_number(name) || !columns_named(names, name).empty();
      };
      if (names.size() < 2 || !std::ranges::all_of(wanted, is_there) || filled_in(names) <= most) continue;
      last = row;
      most = rows_[row].is_comment ? 0 : filled_in(names);
    }
    if (!last) return false;
    found_.first_row = *last + 1;
    find_data(found_.first_row);
    take_header(*last);
    return true;
  }

  // The widest of the rows of words just above the data.
  void find_header() {
    find_data(0);
    refuse_numbers_as_names();
    const auto is_words = [&](std::size_t row) {
      const Cells names = names_in(row);
      if (names.size() == 2 && !rows_[row].is_comment && std::ranges::all_of(names, starts_as_number))
        return false;
      return values_in(names) == 0 || (names[0].empty() && counts_from_zero(std::span(names).subspan(1)));
    };
    std::size_t end = data_row_;
    while (end > 0 && !is_words(end - 1)) --end;
    found_.first_row = end;
    std::size_t most = 2;
    for (std::size_t row = end; row > 0 && is_words(row - 1); --row) {
      const Cells names = names_in(row - 1);
      const std::size_t filled = filled_in(names);
      const bool is_title =
          (rows_[row - 1].is_comment && names.size() != data_.size()) ||
          (!header_.empty() && filled_width(names) > std::max(data_.size(), header_.size()));
      if (filled < most || is_title) continue;
      most = filled;
      take_header(row - 1);
    }
  }

  void refuse_numbers_as_names() const {
    if (data_row_ > 0 || rows_.size() < 2 || !counts_from_zero(data_)) return;
    const auto has_point = [](const std::string& cell) { return cell.find_first_of(".,e") != cell.npos; };
    const auto is_as_pandas_writes = [&](std::size_t row) {
      return row == 0 || std::ranges::any_of(cells_of(row), has_point);
    };
    if (!std::ranges::all_of(sample_, is_as_pandas_writes)) return;
    refuse_line(
        file_, rows_[0].line,
        fmt::format("{} may be a point, or the names that pandas gives to columns", in_quotes(rows_[0].text)),
        "give the file a header in words, above this line or in its place");
  }

  std::string columns_text() const {
    std::vector<std::string> names;
    for (std::size_t i = 0; i < std::min(filled_width(header_), kMostNamesShown); ++i)
      names.push_back(in_quotes(header_[i]));
    if (names.empty()) return "it has no header, so count its columns from 0, as in columns: [0, 1]";
    return fmt::format("line {} names its columns: {}", rows_[header_row_].line,
                       listed(std::vector<std::string_view>(names.begin(), names.end())));
  }

  std::size_t column_for(const std::string& wanted) const {
    const std::vector<std::size_t> named = columns_named(header_, wanted);
    const std::optional<std::size_t> number = column_number(wanted);
    const int line = rows_[header_.empty() ? data_row_ : header_row_].line;
    if (named.size() > 1) {
      refuse_line(file_, line,
                  fmt::format("{} may be column {} or column {}", in_quotes(wanted), named[0], named[1]),
                  "give its whole name, or its number");
    }
    if (named.size() == 1 && found_.separator == ' ' && header_.size() != data_.size()) {
      refuse_line(file_, line,
                  fmt::format("these {} names do not fit the {} cells of line {}", header_.size(),
                              data_.size(), rows_[data_row_].line),
                  "give 'columns' as numbers, counting the cells of that line from 0");
    }
    if (named.size() == 1) return named[0];
    if (!number) file_.refuse("has no column " + in_quotes(wanted), columns_text());
    if (const std::size_t width = std::max(filled_width(data_), filled_width(header_)); *number >= width)
      file_.refuse(fmt::format("has no column {}: its {} are counted from 0", *number,
                               counted(static_cast<Index>(width), "column")));
    return *number;
  }

  // Tabs that only line the names up would give each to the wrong column.
  void refuse_gap_in_header() const {
    const auto last =
        header_.begin() + static_cast<Index>(std::min(std::ranges::max(found_.columns), header_.size()));
    if (data_.size() >= filled_width(header_) || last == header_.begin() ||
        std::find(header_.begin() + 1, last, "") == last)
      return;
    refuse_line(file_, rows_[header_row_].line,
                fmt::format("this line has {} cells, some of them empty, but line {} has {}",
                            filled_width(header_), rows_[data_row_].line, data_.size()),
                "put one separator between names, or give 'columns' as numbers from 0");
  }

  bool is_date_alone(std::size_t column) const {
    const std::optional<Moment> moment = column < data_.size() ? moment_in(data_[column]) : std::nullopt;
    return moment && !moment->has_time;
  }

  bool is_time_alone(std::size_t column) const {
    const std::optional<Moment> moment = column < data_.size() ? moment_in(data_[column]) : std::nullopt;
    return moment && !moment->has_date;
  }

  bool has_date_then_time(std::size_t column) const {
    return is_date_alone(column) && is_time_alone(column + 1);
  }

  // The other half of a moment stands beside the argument, or else under its own name. AM or PM may follow.
  void find_time_of_day() {
    std::size_t& own = found_.columns[0];
    const bool is_time = is_time_alone(own);
    std::vector<std::size_t> places{is_time ? own - 1 : own + 1, is_time ? own + 1 : own - 1};
    std::ranges::copy(columns_named(header_, is_time ? "date" : "time"), std::back_inserter(places));
    const auto other = std::ranges::find_if(places, [&](std::size_t column) {
      return is_time ? is_date_alone(column) : is_date_alone(own) && is_time_alone(column);
    });
    if (other != places.end()) found_.time_columns.push_back(is_time ? std::exchange(own, *other) : *other);
    const std::size_t next = (found_.time_columns.empty() ? own : found_.time_columns[0]) + 1;
    const std::string half = next < data_.size() ? in_lower_case(data_[next]) : "";
    if ((half == "am" || half == "pm") && moment_in(data_[next - 1])) found_.time_columns.push_back(next);
  }

  void choose_the_only_columns() {
    std::vector<std::size_t> used;
    for (std::size_t column = 0; column < data_.size(); ++column) {
      const bool is_named = found_.separator != ' ' && column < header_.size() && !header_[column].empty();
      if ((is_named || !data_[column].empty()) && (column == 0 || !has_date_then_time(column - 1)))
        used.push_back(column);
    }
    if (used.size() != 2) {
      const bool has_split_numbers =
          found_.separator == ',' && !header_.empty() && header_.size() < data_.size();
      refuse_line(file_, rows_[data_row_].line,
                  fmt::format("this row has {}, but a table takes two", counted(std::ssize(used), "column")),
                  has_split_numbers ? "the header has fewer; a number with a comma in it needs quotes"
                                    : "choose them with 'columns'; " + columns_text());
    }
    found_.columns = {used[0], used[1]};
  }

  const ArrayFile& file_;
  std::span<const Row> rows_;
  std::vector<std::size_t> sample_;  // from the last row up
  Arrangement found_;
  Cells header_, data_;
  std::size_t header_row_ = 0, data_row_ = 0;  // the latter is the first
};

}  // namespace

bool is_value(std::string_view cell) { return !cell.empty() && (is_number(cell) || moment_in(cell)); }

bool starts_as_number(std::string_view cell) {
  const std::size_t first = cell.find_first_not_of("+-.<>~");
  return first != cell.npos && cell[first] >= '0' && cell[first] <= '9' && !cell.starts_with("1/");
}

std::optional<std::size_t> column_number(std::string_view text) {
  std::size_t number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

Arrangement arrangement_of(const ArrayFile& file, std::span<const Row> rows,
                           const std::optional<Columns>& wanted) {
  return Arranger(file, rows).arrange(wanted);
}

}  // namespace fp64sim::delimited
