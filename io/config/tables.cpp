// tables.
#include <fmt/core.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <mutex>
#include <tuple>
#include <utility>

#include "engine/core/wording.hpp"
#include "engine/expr/lookup_table.hpp"
#include "io/arrays/csv/csv_points.hpp"
#include "io/config/reader.hpp"

namespace fp64sim {
namespace {

using delimited::Columns;
using yaml::Node;

// The points as they were given, and how a message names their rows.
struct GivenPoints {
  std::vector<double> values;
  std::function<std::string(std::size_t row)> row_name;
  std::function<void(std::size_t row, const std::string& cause, std::string_view hint)> refuse;
};

struct ReadTable {
  LookupTable table;
  std::string content;  // for the problem's identity
};

// Rows that neither rise nor fall may be a typing error or a loop of hysteresis, so they are not sorted.
void put_in_order(GivenPoints& given) {
  std::vector<double>& values = given.values;
  const std::size_t rows = values.size() / 2;
  if (rows < 2) given.refuse(0, "this is the only point, but a table needs two or more", "");
  if (std::ssize(values) > 2 * delimited::kMostRows)
    given.refuse(delimited::kMostRows, fmt::format("this passes the limit of {} rows", delimited::kMostRows),
                 "");
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i]))
      given.refuse(i / 2, fmt::format("the {} is missing or infinite", i % 2 == 0 ? "argument" : "value"),
                   "");
  }
  std::size_t falls = 0;
  for (std::size_t row = 1; row < rows; ++row) falls += values[2 * row] < values[2 * row - 2] ? 1 : 0;
  const bool is_falling = 2 * falls > rows - 1;
  for (std::size_t row = 1; row < rows; ++row) {
    const double run = values[2 * row] - values[2 * row - 2],
                 rise = values[2 * row + 1] - values[2 * row - 1];
    if (run == 0) {
      given.refuse(row, fmt::format("this repeats the argument of {}", given.row_name(row - 1)),
                   "remove one of them or, for a jump, move one a little");
    }
    if (is_falling != (run < 0)) {
      given.refuse(
          row,
          fmt::format("the argument {} from {} to here, but {} elsewhere", is_falling ? "rises" : "falls",
                      given.row_name(row - 1), is_falling ? "falls" : "rises"),
          "put it right, or sort the rows; times that are set back need their dates and zones");
    }
    if (!std::isfinite(rise / run) || !std::isfinite(values[2 * row] - values[0]))
      given.refuse(row, "the step or the slope to this point is too large for a double", "");
  }
  for (std::size_t row = 0; is_falling && row < rows / 2; ++row)
    std::swap_ranges(&values[2 * row], &values[2 * row] + 2, &values[2 * (rows - 1 - row)]);
}

std::shared_ptr<const ReadTable> make_table(const std::string& name, GivenPoints given,
                                            LookupTable::Outside outside) {
  put_in_order(given);
  return std::make_shared<const ReadTable>(
      ReadTable{{name, given.values, outside},
                content_text(std::array<Index, 2>{std::ssize(given.values) / 2, 2}, given.values)});
}

// `formulas` gets the points as they are written, if a later release might round one differently.
GivenPoints listed_points(Reader& reader, const Node& list, std::vector<std::string>& formulas) {
  constexpr std::string_view kExample = "write points: [[0, 300], [60, 900]]";
  if (!list.is_list() || list.items.empty()) list.expected("a list of points", kExample);
  GivenPoints given{{},
                    [](std::size_t) { return "the point before"; },
                    [&list](std::size_t row, const std::string& cause, std::string_view hint) {
                      list.items[row]->fail(cause, hint);
                    }};
  bool is_reproducible = true;
  for (const yaml::NodePtr& point : list.items) {
    if (point->items.size() != 2) {
      point->expected(
          "a point, as [argument, value]",
          point->items.size() > 2 ? "if one of the commas is a decimal comma, write a point: 0.5" : kExample);
    }
    for (const yaml::NodePtr& item : point->items) {
      const Number number = reader.number(*item);
      given.values.push_back(number.value);
      formulas.push_back(number.text);
      is_reproducible &= number.text == canonical_text(number.value);
    }
  }
  if (is_reproducible) formulas.clear();
  return given;
}

GivenPoints points_of_array(const ArrayFile& file, const Array& array,
                            const std::optional<Columns>& columns) {
  const Extents& shape = array.shape();
  if (shape.size() != 2 || shape[1] < 2 || (shape[1] > 2 && !columns)) {
    file.refuse(fmt::format("has the shape {}, but a table's is [points, 2]", shape_text(shape)),
                shape.size() == 2 && shape[0] == 2 ? "transpose it"
                                                   : "of more columns, choose two, as in columns: [0, 2]");
  }
  if (shape[0] > delimited::kMostRows)
    file.refuse(fmt::format("has {} rows; the limit is {}", shape[0], delimited::kMostRows));
  const auto row_name = [](std::size_t row) { return fmt::format("row {}", row); };
  GivenPoints given{std::vector<double>(2 * shape[0]), row_name,
                    [&file](std::size_t row, const std::string& cause, std::string_view hint) {
                      throw ConfigError(
                          file.where, fmt::format("'{}', row {}: {}", file.path.string(), row, cause), hint);
                    }};
  const Array::Reader read = array.open();
  std::vector<double> column(shape[0]);
  for (const std::size_t i : {0, 1}) {
    const std::optional<std::size_t> number = columns ? delimited::column_number((*columns)[i]) : i;
    if (!number || *number >= static_cast<std::size_t>(shape[1])) {
      file.refuse(fmt::format("has no column {}", in_quotes(columns.value()[i])),
                  fmt::format("an array's columns have numbers, here from 0 to {}", shape[1] - 1));
    }
    read({{0, static_cast<Index>(*number)}, {shape[0], 1}}, column);
    for (std::size_t row = 0; row < column.size(); ++row) given.values[2 * row + i] = column[row];
  }
  return given;
}

// A config is read again by each rank of a process, for each dt that the test of stability tries, and for
// each new value of a param. They share a table that is in use, if its file still has the same bytes.
std::shared_ptr<const ReadTable> table_of_text(const std::string& name, const ArrayFile& file,
                                               std::string bytes, const std::optional<Columns>& columns,
                                               LookupTable::Outside outside) {
  using Key = std::tuple<std::string, XXH64_hash_t, std::optional<Columns>, LookupTable::Outside>;
  static std::mutex mutex;
  static std::map<Key, std::weak_ptr<const ReadTable>> in_use;
  const Key key{name, XXH3_64bits(bytes.data(), bytes.size()), columns, outside};
  const std::scoped_lock lock(mutex);
  std::erase_if(in_use, [](const auto& entry) { return entry.second.expired(); });
  if (std::shared_ptr<const ReadTable> known = in_use[key].lock()) return known;
  delimited::Points points = delimited::read_points(file, std::move(bytes), columns);
  const auto refuse = [&](std::size_t row, const std::string& cause, std::string_view hint) {
    delimited::refuse_line(file, points.lines[row], cause, hint);
  };
  const auto row_name = [&](std::size_t row) { return fmt::format("line {}", points.lines[row]); };
  std::shared_ptr<const ReadTable> table =
      make_table(name, {std::move(points.values), row_name, refuse}, outside);
  in_use[key] = table;
  return table;
}

std::optional<Columns> read_columns(const Node* node) {
  if (node == nullptr) return std::nullopt;
  if (node->items.size() != 2)
    node->expected("two columns, the argument's first",
                   "name them, as in [T, conductivity], or count them from 0");
  Columns columns;
  for (const int i : {0, 1}) columns[i] = read_text(*node->items[i], "a column's name or number");
  if (columns[0] == columns[1]) node->fail("this column is listed twice");
  return columns;
}

void refuse_workbook(const ArrayFile& file) {
  for (const std::string_view ending : {".xlsx", ".xlsm", ".xls", ".ods"}) {
    if (file.path.extension() == ending)
      file.refuse("is a workbook, not CSV or an array", "save its sheet as CSV");
  }
}

LookupTablePtr read_table(Reader& reader, const std::string& name, const Node& node) {
  const Section section(&node, "a table");
  for (const std::string_view key : {"file", "columns", "dataset"}) section.refuse_both("points", key);
  const int rule = read_choice(section.find("outside"),
                               {LookupTable::kOutsideNames.begin(), LookupTable::kOutsideNames.end()});
  const auto outside = static_cast<LookupTable::Outside>(rule);
  const std::string key = "tables." + name;
  reader.facts.add(key + ".outside", std::string(LookupTable::kOutsideNames[rule]), node.where());
  std::shared_ptr<const ReadTable> read;
  if (const Node* points = section.find("points")) {
    std::vector<std::string> formulas;
    read = make_table(name, listed_points(reader, *points, formulas), outside);
    reader.facts.add(key, formulas.empty() ? read->content : list_text(formulas), points->where());
    return {read, &read->table};
  }
  section.require("file", "name a CSV file, or list the table's 'points'");
  const ArrayFile file = reader.array_file(section);
  const std::optional<Columns> columns = read_columns(section.find("columns"));
  std::optional<Array> array;
  if (std::optional<std::string> bytes = delimited::bytes_if_text(file)) {
    if (file.dataset) file.refuse("is text, which has no datasets", "leave the dataset out");
    read = table_of_text(name, file, std::move(*bytes), columns, outside);
    array = Array({static_cast<Index>(read->table.rows()), 2}, {1, 1}, nullptr, {{file.path}});
  } else {
    refuse_workbook(file);
    array = open_array(file);
    read = make_table(name, points_of_array(file, *array, columns), outside);
  }
  reader.facts.add(key, read->content, file.where, {file, *array});
  return {read, &read->table};
}

}  // namespace

void declare_tables(Reader& reader, const Node* tables) {
  for (const yaml::Entry& entry : named_entries(tables, "k: {file: steel.csv}")) {
    if (!entry.value->is_map()) {
      entry.value->expected("a map for a table",
                            "write {file: steel.csv}, or {points: [[0, 300], [60, 900]]}");
    }
    reader.names.declare(Symbol::Kind::table, entry.key->text, entry.key->where()).read_table =
        [&reader, entry] { return read_table(reader, entry.key->text, *entry.value); };
  }
}

void read_unused_tables(Reader& reader) {
  for (const std::string_view name : reader.names.all_of(Symbol::Kind::table)) {
    Symbol& table = *reader.names.find(name);
    reader.names.table(table, table.where);
  }
}

}  // namespace fp64sim
