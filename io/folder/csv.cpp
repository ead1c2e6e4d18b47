#include "io/folder/csv.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <fstream>
#include <iterator>
#include <utility>

namespace fp64sim {
namespace {

constexpr std::size_t kMostPendingBytes = 1 << 20;

struct Scan {
  std::string header;
  std::string last_row;
  std::optional<Index> last_step;
  std::int64_t length = 0;  // up to the end of that row
};

// A kill can leave half a row at the end, and a power cut any bytes at all.
Scan scan(const disk::Path& path, Index through_step) {
  Scan found;
  if (!disk::exists(path)) return found;
  std::ifstream file(path, std::ios::binary);
  if (!file) disk::fail("read", path, errno);
  std::int64_t offset = 0;
  for (std::string line; std::getline(file, line) && !file.eof();) {
    const bool first = offset == 0;
    offset += std::ssize(line) + 1;
    if (line.ends_with('\r')) line.pop_back();
    Index step = 0;
    const auto [end, error] = std::from_chars(line.data(), line.data() + line.size(), step);
    if (first) {
      found.header = line;
    } else if (error == std::errc() && *end == ',' && step <= through_step) {
      found.last_step = step;
      found.last_row = line;
    } else {
      continue;
    }
    found.length = offset;
  }
  if (file.bad()) disk::fail("read", path, errno);
  return found;
}

std::vector<double> values_of(const std::string& row) {
  std::vector<double> values;
  for (auto comma = row.find(',', row.find(',') + 1); comma != std::string::npos;
       comma = row.find(',', comma + 1)) {
    values.push_back(std::strtod(row.c_str() + comma + 1, nullptr));
  }
  return values;
}

std::vector<std::string_view> cells_of(std::string_view line) {
  if (line.ends_with('\r')) line.remove_suffix(1);
  std::vector<std::string_view> cells;
  for (std::size_t start = 0; start <= line.size(); start += cells.back().size() + 1)
    cells.push_back(line.substr(start, line.find(',', start) - start));
  return cells;
}

template <class Number>
bool append_number(std::string_view cell, std::vector<Number>& numbers) {
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), numbers.emplace_back());
  return error == std::errc() && end == cell.data() + cell.size();
}

}  // namespace

CsvContents read_csv(const disk::Path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) disk::fail("read", path, errno);
  CsvContents table;
  Index number = 1;
  for (std::string line; std::getline(file, line) && !file.eof(); ++number) {
    const std::vector<std::string_view> cells = cells_of(line);
    if (number == 1 && cells.size() > 2) table.columns.assign(cells.begin() + 2, cells.end());
    bool is_whole = cells.size() == table.columns.size() + 2;
    if (is_whole && number > 1) {
      is_whole = append_number(cells[0], table.steps) && append_number(cells[1], table.times);
      for (const std::string_view cell : std::span(cells).subspan(2))
        is_whole &= append_number(cell, table.values);
    }
    if (!is_whole)
      throw ConfigError(fmt::format("line {} of {} is not a row of the table", number, path.string()));
  }
  if (file.bad()) disk::fail("read", path, errno);
  return table;
}

void drop_rows_after(const disk::Path& path, Index step) {
  if (!disk::exists(path)) return;
  const std::int64_t length = scan(path, step).length;
  disk::File file(path, O_WRONLY);
  if (file.size() == length) return;
  file.truncate(length);
  file.sync();
}

CsvTable::CsvTable(RunFolder& folder, std::string name, std::span<const std::string> columns, Index step)
    : folder_(folder), name_(std::move(name)), header_("step,time"), resumed_step_(step) {
  for (const std::string& column : columns) header_ += "," + column;
  const Scan earlier = scan(folder_ / name_, step);
  other_columns_ = earlier.header != header_;
  last_step_ = earlier.last_step;
  earlier_rows_ = last_step_.has_value();
  if (!other_columns_) last_values_ = values_of(earlier.last_row);
}

void CsvTable::add(Index step, double time, std::span<const double> values) {
  auto out = std::back_inserter(pending_);
  fmt::format_to(out, "{},{}", step, time);
  // The sign of a NaN differs between processors.
  for (const double value : values) fmt::format_to(out, ",{}", std::isnan(value) ? std::abs(value) : value);
  pending_ += '\n';
  last_step_ = step;
  last_values_.assign(values.begin(), values.end());
  if (pending_.size() > kMostPendingBytes) flush();
}

void CsvTable::set_aside() {
  const std::string stem = fmt::format("{}.until-{}", name_.substr(0, name_.rfind('.')), resumed_step_);
  std::string name = stem + ".csv";
  for (int copy = 2; disk::exists(folder_ / name); ++copy) name = fmt::format("{}-{}.csv", stem, copy);
  folder_.claim(name);
  disk::rename(folder_ / name_, folder_ / name);
}

void CsvTable::flush() {
  const disk::Path path = folder_ / name_;
  if (pending_.empty() && disk::exists(path)) return;
  if (other_columns_ && earlier_rows_ && disk::exists(path)) set_aside();
  if (other_columns_ || !disk::exists(path)) {
    disk::make_folder(path.parent_path());
    disk::replace(path, header_ + "\n");
    other_columns_ = false;
  }
  disk::File file(path, O_WRONLY);
  file.append(pending_);
  file.close();
  pending_.clear();
  synced_ = false;
}

std::function<void()> CsvTable::begin_sync() {
  flush();
  if (std::exchange(synced_, true)) return [] {};
  return [path = folder_ / name_] { disk::File(path, O_WRONLY).sync(); };
}

}  // namespace fp64sim
