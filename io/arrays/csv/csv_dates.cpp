#include "io/arrays/csv/csv_dates.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <chrono>

#include "engine/core/wording.hpp"
#include "io/arrays/csv/csv_text.hpp"

namespace fp64sim::delimited {
namespace {

enum Order { kDayFirst, kMonthFirst, kYearFirst };
constexpr std::int64_t kSecond = 1'000'000'000, kMinute = 60 * kSecond, kHour = 60 * kMinute;
constexpr std::string_view kMonths[] = {"january",   "february", "march",    "april",
                                        "may",       "june",     "july",     "august",
                                        "september", "october",  "november", "december"};

std::optional<std::int32_t> days_since_1970(int year, int month, int day) {
  if (month > 12 || day > 31) return std::nullopt;
  const std::chrono::year_month_day date = std::chrono::year(year) / month / day;
  if (!date.ok()) return std::nullopt;
  return static_cast<std::int32_t>(std::chrono::sys_days(date).time_since_epoch().count());
}

class MomentReader {
 public:
  explicit MomentReader(std::string_view cell) : rest_(cell) {}

  std::optional<Moment> read() {
    const std::size_t after_digits = rest_.find_first_not_of("0123456789");
    moment_.has_date = after_digits == rest_.npos || rest_[after_digits] != ':';
    if (!moment_.has_date) {
      moment_.days.fill(0);
    } else if (!read_date() || (!rest_.empty() && skip("T _,") == 0)) {
      return std::nullopt;
    }
    moment_.has_time = !rest_.empty();
    if (moment_.has_time && !(read_time() && read_zone())) return std::nullopt;
    return moment_;
  }

 private:
  struct Part {
    int value = 0;
    int digits = 0;  // none for a month's name
  };

  char skip(std::string_view letters) {
    const std::size_t count = std::min(rest_.find_first_not_of(letters), rest_.size());
    const char first = count > 0 ? rest_[0] : '\0';
    rest_.remove_prefix(count);
    return first;
  }

  bool take(std::string_view word) {
    const auto lower = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
    if (!std::ranges::equal(rest_.substr(0, word.size()), word, {}, lower)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  Part number(int most_digits) {
    Part part;
    for (; part.digits < most_digits && !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9'; ++part.digits) {
      part.value = 10 * part.value + (rest_[0] - '0');
      rest_.remove_prefix(1);
    }
    return part;
  }

  std::optional<Part> date_part() {
    if (const Part part = number(4); part.digits > 0)
      return part.digits == 3 ? std::nullopt : std::optional(part);
    for (int month = 0; month < 12; ++month) {
      if (take(kMonths[month]) || take(kMonths[month].substr(0, 3))) return Part{month + 1, 0};
    }
    return std::nullopt;
  }

  bool read_date() {
    const std::optional<Part> a = date_part();
    const char mark = skip("-/. ");
    const std::optional<Part> b = date_part();
    if (!a || !b || mark == 0) return false;
    const bool is_whole_month = rest_.empty() && a->digits == 4 && b->digits == 2 && mark == '-';
    const bool has_name = a->digits == 0 || b->digits == 0;
    if (!is_whole_month && (has_name ? skip("-/., ") == 0 : mark == ' ' || skip({&mark, 1}) == 0))
      return false;
    const std::optional<Part> c = is_whole_month ? Part{1, 2} : date_part();
    if (!c) return false;
    const auto read_as = [&](Order order, const Part& year, const Part& month, const Part& day) {
      if (year.digits < 2 || month.digits > 2 || day.digits == 0 || day.digits > 2) return;
      const int century = year.digits == 4 ? 0 : (year.value < 69 ? 2000 : 1900);
      moment_.days[order] = days_since_1970(century + year.value, month.value, day.value);
    };
    read_as(kDayFirst, *c, *b, *a);
    if (mark != '.' || has_name) read_as(kMonthFirst, *c, *a, *b);  // no country writes that with points
    if (a->digits == 4 || (b->digits == 2 && c->digits == 2)) read_as(kYearFirst, *a, *b, *c);
    return std::ranges::any_of(moment_.days, [](const auto& day) { return day.has_value(); });
  }

  bool read_time() {
    Part hour = number(moment_.has_date ? 2 : 6);
    if (hour.digits == 0 || !take(":")) return false;
    const Part minute = number(2);
    moment_.has_seconds = take(":");
    const Part second = moment_.has_seconds ? number(2) : Part{0, 2};
    if (minute.digits != 2 || second.digits != 2 || minute.value > 59 || second.value > 60) return false;
    if (take(".") || take(",")) {
      if (moment_.has_date && !moment_.has_seconds) return false;
      Part fraction = number(9);
      for (; fraction.digits < 9; ++fraction.digits) fraction.value *= 10;
      moment_.nanoseconds = fraction.value;
      skip("0123456789");
    }
    skip(" ");
    if (const bool is_late = take("pm"); is_late || take("am")) {
      if (hour.value > 12) return false;
      hour.value = hour.value % 12 + (is_late ? 12 : 0);
    }
    moment_.nanoseconds += hour.value * kHour + minute.value * kMinute + second.value * kSecond;
    return !moment_.has_date || hour.value <= 24;
  }

  bool read_zone() {
    skip(" ");
    moment_.has_zone = !rest_.empty();
    if (take("z")) return rest_.empty();
    if (!take("utc")) take("gmt");
    if (const bool is_east = take("+"); is_east || take("-")) {
      const Part hours = number(2);
      take(":");
      if (hours.digits == 0 || hours.value > 14) return false;
      moment_.nanoseconds += (is_east ? -1 : 1) * (hours.value * kHour + number(2).value * kMinute);
    }
    return rest_.empty();
  }

  std::string_view rest_;
  Moment moment_;
};

}  // namespace

std::optional<Moment> moment_in(std::string_view cell) { return MomentReader(cell).read(); }

bool may_be_packed_date(std::string_view cell) {
  if (cell.size() < 6 || cell.size() > 14 || cell.size() % 2 == 1) return false;
  return (cell.starts_with("19") || cell.starts_with("20")) &&
         cell.find_first_not_of("0123456789") == cell.npos &&
         moment_in(fmt::format("{}-{}-{}", cell.substr(0, 4), cell.substr(4, 2),
                               cell.size() > 6 ? cell.substr(6, 2) : "01"));
}

bool DateColumn::add(const std::string& cell, int line) {
  const std::optional<Moment> moment = moment_in(cell);
  if (!moment) return false;
  if (nanoseconds_.empty()) {
    first_ = *moment;
    first_cell_ = cell;
    first_line_ = line;
  }
  if (!moment->has_date && !moment->has_seconds) {
    refuse_line(file_, line,
                fmt::format("{} may be hours and minutes, or minutes and seconds", in_quotes(cell)),
                "save it as HH:MM:SS, or with its date");
  }
  if (moment->has_date != first_.has_date || moment->has_zone != first_.has_zone) {
    refuse_line(
        file_, line,
        fmt::format("only one of {} and {} on line {} has a {}", in_quotes(cell), in_quotes(first_cell_),
                    first_line_, moment->has_date != first_.has_date ? "date" : "time zone"),
        "write all of them alike");
  }
  for (int order = 0; order < 3; ++order) {
    is_possible_[order] = is_possible_[order] && moment->days[order];
    if (is_possible_[order]) days_[order].push_back(moment->days[order].value_or(0));
  }
  if (std::ranges::count(is_possible_, true) == 0) {
    refuse_line(
        file_, line,
        fmt::format("{} has its day, month and year in another order than the dates above", in_quotes(cell)),
        "write dates as 2026-03-04");
  }
  nanoseconds_.push_back(moment->nanoseconds);
  return true;
}

// Whole nanoseconds are exact, so 0.3 s after the start is the double that 0.3 is.
std::vector<double> DateColumn::seconds(int order) const {
  const std::vector<std::int32_t>& days = days_[order];
  const auto between = [&](std::size_t from, std::size_t to) {
    return static_cast<long double>(days[to] - days[from]) * (24 * kHour) +
           (nanoseconds_[to] - nanoseconds_[from]);
  };
  const std::size_t last = days.size() - 1, earliest = between(0, last) < 0 ? last : 0;
  std::vector<double> values(days.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const long double span = between(earliest, i);
    values[i] = span < 0x1p53L ? static_cast<double>(span) / kSecond : static_cast<double>(span / kSecond);
  }
  return values;
}

std::vector<double> DateColumn::seconds() const {
  constexpr std::string_view kFirstParts[] = {"day", "month", "year"};
  const auto first = static_cast<int>(std::ranges::find(is_possible_, true) - is_possible_.begin());
  std::vector<double> values = seconds(first);
  for (int order = first + 1; order < 3; ++order) {
    if (!is_possible_[order] || seconds(order) == values) continue;
    refuse_line(file_, first_line_,
                fmt::format("{} may begin with the {} or the {}, and no other date settles that",
                            in_quotes(first_cell_), kFirstParts[first], kFirstParts[order]),
                "save the dates with the whole year first, as 2026-03-04");
  }
  return values;
}

}  // namespace fp64sim::delimited
