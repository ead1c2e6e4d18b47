#include "engine/expr/lookup_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "engine/core/wording.hpp"
#include "engine/expr/interpolation.hpp"

namespace fp64sim {
namespace {

namespace layout = op::interpolation;

constexpr std::size_t kMostRowsToScan = 16, kLeastBuckets = 1024;

std::size_t place_of_row(std::size_t row) { return row * layout::kRowLength; }

}  // namespace

LookupTable::LookupTable(std::string name, std::span<const double> points, Outside outside)
    : name_(std::move(name)), outside_(outside), rows_(points.size() / 2), array_(layout::kRows) {
  const auto slope = [&](std::size_t row) {
    return (points[2 * row + 3] - points[2 * row + 1]) / (points[2 * row + 2] - points[2 * row]);
  };
  const std::size_t last_row = rows_ - 1;
  const auto beyond = [&](std::size_t own_end, std::size_t other_end) {
    return outside == Outside::hold ? 0 : slope(outside == Outside::error ? own_end : other_end);
  };
  array_.reserve(layout::kRows + place_of_row(rows_) + std::max(2 * rows_, kLeastBuckets));
  for (std::size_t row = 0; row < rows_; ++row) {
    const double before = row > 0 ? slope(row - 1) : beyond(0, last_row - 1);
    const double after = row < last_row ? slope(row) : beyond(last_row - 1, 0);
    array_.insert(array_.end(), {points[2 * row], points[2 * row + 1], after, 0.5 * before + 0.5 * after});
  }
  array_[layout::kFirst] = first();
  array_[layout::kLast] = last();
  array_[layout::kRule] = outside == Outside::error
                              ? layout::kContinues
                              : (outside == Outside::hold ? layout::kHolds : layout::kRepeats);
  array_[layout::kLastRow] = static_cast<double>(place_of_row(last_row));
  if (rows_ > kMostRowsToScan) add_buckets();
}

// Rows are put in buckets by the very arithmetic of the search, so no rounding can mislead it.
void LookupTable::add_buckets() {
  const std::size_t buckets = std::max(2 * rows_, kLeastBuckets);
  array_[layout::kBucketsPerUnit] = std::min(static_cast<double>(buckets) / (last() - first()), 1e300);
  array_[layout::kLastBucket] = static_cast<double>(buckets - 1);
  std::size_t row = 1, most = 1;
  for (std::size_t bucket = 0; bucket < buckets; ++bucket) {
    const std::size_t begin = row;
    array_.push_back(static_cast<double>(place_of_row(begin - 1)));
    while (row < rows_ && layout::bucket_of(array_.data(), argument(row)) <= static_cast<double>(bucket))
      ++row;
    most = std::max(most, row - begin);
  }
  array_[layout::kFirstStride] = static_cast<double>(place_of_row(std::bit_floor(most)));
}

double LookupTable::argument(std::size_t row) const {
  return array_[layout::kRows + place_of_row(row) + layout::kArgument];
}

double LookupTable::slack(std::size_t end, std::size_t next) const {
  const double by_rows = std::min(1e-6 * (last() - first()), 0.01 * std::abs(argument(next) - argument(end)));
  return std::max(by_rows, 1e-14 * std::abs(argument(end)));
}

double LookupTable::lowest_allowed() const { return first() - slack(0, 1); }
double LookupTable::highest_allowed() const { return last() + slack(rows_ - 1, rows_ - 2); }

std::string LookupTable::range_text() const {
  return fmt::format("the table {} goes from {:.12g} to {:.12g}", in_quotes(name_), first(), last());
}

double LookupTable::at(Op op, double x) const { return apply(op, x, address_as_number(array_.data())); }

double address_as_number(const double* array) {
  return static_cast<double>(reinterpret_cast<std::uintptr_t>(array));
}

}  // namespace fp64sim
