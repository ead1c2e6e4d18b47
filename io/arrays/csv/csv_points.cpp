#include "io/arrays/csv/csv_points.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "engine/core/wording.hpp"
#include "io/arrays/csv/csv_dates.hpp"
#include "io/arrays/csv/csv_numbers.hpp"

namespace fp64sim::delimited {
namespace {

class PointReader {
 public:
  PointReader(const ArrayFile& file, const Arrangement& arrangement) : file_(file), layout_(arrangement) {}

  void add(const Row& row) {
    split(row.text, layout_.separator, cells_);
    std::string argument = cell(layout_.columns[0]);
    const std::string& value = cell(layout_.columns[1]);
    for (const std::size_t column : layout_.time_columns) {
      if (!argument.empty()) argument += " " + cell(column);
    }
    if (argument.empty() && value.empty()) return;
    if (!is_value(value) && !is_value(argument)) return pass_words(row);
    if (words_ != nullptr) {
      refuse_line(file_, words_->line,
                  fmt::format("{} stands among the rows of numbers", in_quotes(words_->text)),
                  "remove this line, or begin it with #");
    }
    if (lines_.empty()) has_dates_ = !is_number(argument) && moment_in(argument);
    if (!(has_dates_ ? dates_.add(argument, row.line) : arguments_.add(argument, row.line)))
      refuse_cell(row, 0, argument,
                  has_dates_ ? "a date" : (lines_.empty() ? "a number or a date" : "a number"));
    if (!values_.add(value, row.line)) refuse_cell(row, 1, value, "a number");
    check_width(row);
    may_be_dates_ = may_be_dates_ && may_be_packed_date(argument);
    lines_.push_back(row.line);
  }

  // A logger writes its header again whenever it starts.
  void pass_header(const Row& row) { headers_.insert(row.text); }

  Points finish() {
    if (lines_.empty()) file_.refuse("has no numbers in those columns");
    if (may_be_dates_) {
      refuse_line(file_, lines_[0],
                  "the arguments may be numbers, or dates with no marks between their parts",
                  "write dates as 2026-03-04, or add .0 to this number");
    }
    const std::vector<double> seconds = has_dates_ ? dates_.seconds() : std::vector<double>();
    const std::vector<double>& arguments =
        has_dates_ ? seconds : arguments_.values(&values_, layout_.separator);
    const std::vector<double>& values = values_.values(&arguments_, layout_.separator);
    Points points{std::vector<double>(2 * lines_.size()), std::move(lines_)};
    for (std::size_t row = 0; row < values.size(); ++row) {
      points.values[2 * row] = arguments[row];
      points.values[2 * row + 1] = values[row];
    }
    return points;
  }

 private:
  const std::string& cell(std::size_t column) const {
    static const std::string none;
    return column < cells_.size() ? cells_[column] : none;
  }

  // Units above the numbers, and remarks below them. A point that is mistyped must not pass for those.
  void pass_words(const Row& row) {
    const auto [first, second] = layout_.columns;
    if (starts_as_number(cell(first)) && (starts_as_number(cell(second)) || !lines_.empty()))
      refuse_cell(row, 0, cell(first), has_dates_ ? "a date" : "a number");
    if (lines_.empty()) return pass_header(row);
    if (words_ == nullptr && !headers_.contains(row.text)) words_ = &row;
  }

  [[noreturn]] void refuse_cell(const Row& row, int which, std::string_view text,
                                std::string_view wanted) const {
    const std::string_view role = which == 0 ? "argument" : "value";
    refuse_line(file_, row.line,
                text.empty() ? fmt::format("the {} is missing", role)
                             : fmt::format("the {} {} is not {}", role, in_quotes(text), wanted),
                "put it right, or remove the row, and the table will be linear across the gap");
  }

  // Each of these would move cells into other columns.
  void check_width(const Row& row) const {
    const std::size_t width = filled_width(cells_);
    std::string_view hint;
    if (layout_.separator == ' ') {
      if (width != layout_.width) hint = "between blanks, no cell can be empty or hold a blank";
    } else if (width > layout_.width && layout_.separator == ',') {
      hint = "a number with a comma in it needs quotes";
    } else if (width > layout_.width && layout_.is_by_name) {
      hint = "name every column, also that of the rows' names, or give 'columns' as numbers from 0";
    }
    if (hint.empty()) return;
    refuse_line(
        file_, row.line,
        fmt::format("this row has {} cells, but line {} has {}", width, layout_.width_line, layout_.width),
        std::string(hint));
  }

  const ArrayFile& file_;
  Arrangement layout_;
  Cells cells_;
  NumberColumn arguments_{file_}, values_{file_};
  DateColumn dates_{file_};
  bool has_dates_ = false, may_be_dates_ = true;
  std::vector<int> lines_;
  std::set<std::string_view> headers_;
  const Row* words_ = nullptr;  // the first row of words after the numbers began
};

}  // namespace

Points read_points(const ArrayFile& file, std::string bytes, const std::optional<Columns>& wanted) {
  const std::string text = decoded(file, std::move(bytes));
  const std::vector<Row> rows = rows_of(file, text);
  const Arrangement arrangement = arrangement_of(file, rows, wanted);
  PointReader reader(file, arrangement);
  for (std::size_t row = 0; row < rows.size(); ++row) {
    if (rows[row].is_comment) continue;
    row < arrangement.first_row ? reader.pass_header(rows[row]) : reader.add(rows[row]);
  }
  return reader.finish();
}

}  // namespace fp64sim::delimited
