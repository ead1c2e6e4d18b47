#include "library/report/timing_report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "engine/core/units.hpp"
#include "engine/core/wording.hpp"
#include "engine/parallel/world.hpp"
#include "io/folder/names.hpp"

namespace fp64sim {
namespace {

constexpr double kLeastShareShown = 0.005;
constexpr std::size_t kMostRowsShown = 20;

std::string accounts_as_text(std::span<const timings::Account> accounts) {
  std::ostringstream text;
  for (const timings::Account& account : accounts) {
    if (account.seconds == 0 && account.calls == 0) continue;
    text << std::quoted(account.name) << std::quoted(account.counted)
         << static_cast<Index>(account.seconds * 1e9)
         << fmt::format(" {} {} ", account.calls, account.iterations + account.latest_iterations);
  }
  return text.str();
}

// Three digits, with no exponent.
std::string three_digits(double value) {
  return fmt::format("{:.{}f}", value, value >= 99.95 ? 0 : (value >= 9.995 ? 1 : 2));
}

class TimingPrinter {
 public:
  TimingPrinter(double total, int ranks, double cells) : total_(total), ranks_(ranks), cells_(cells) {}

  std::string heading() const {
    return columns("share", "seconds", "slowest (rank)", "calls", "ns/cell") + "what";
  }

  std::string text_of(const TimingRow& row) const {
    const auto calls = static_cast<double>(row.calls);
    std::string text =
        columns(fmt::format("{:.1f}%", 100 * row.seconds / total_), fmt::format("{:.3f}", row.seconds),
                row.most_seconds > 0 ? fmt::format("{:.3f} ({})", row.most_seconds, row.slowest_rank) : "",
                row.calls > 0 ? std::to_string(row.calls) : "",
                row.calls > 0 ? three_digits(1e9 * row.seconds / (calls * cells_)) : "");
    const std::string next_line = '\n' + std::string(text.size() - 2, ' ') + "+ ";
    for (const char byte : row.name) text += byte == '\n' ? next_line : std::string(1, byte);
    if (row.calls > 0 && !row.counted.empty()) {
      text += fmt::format("  ({} a call: {})", row.counted,
                          row.iterations % row.calls == 0
                              ? std::to_string(row.iterations / row.calls)
                              : three_digits(static_cast<double>(row.iterations) / calls));
    }
    return text;
  }

 private:
  std::string columns(std::string_view share, std::string_view seconds, std::string_view slowest,
                      std::string_view calls, std::string_view per_cell) const {
    return fmt::format("{:>6} {:>9}{} {:>8} {:>8}  ", share, seconds,
                       ranks_ > 1 ? fmt::format(" {:>15}", slowest) : "", calls, per_cell);
  }

  double total_;
  int ranks_;
  double cells_;
};

}  // namespace

std::vector<TimingRow> gather_timings(std::span<const timings::Account> own) {
  std::vector<TimingRow> rows;
  for (int rank = 0; const std::string& text : world::gather(accounts_as_text(own))) {
    std::istringstream stream(text);
    TimingRow read;
    for (Index nanoseconds = 0; stream >> std::quoted(read.name) >> std::quoted(read.counted) >>
                                nanoseconds >> read.calls >> read.iterations;) {
      auto row = std::ranges::find(rows, read.name, &TimingRow::name);
      if (row == rows.end()) row = rows.insert(row, read);
      const double seconds = static_cast<double>(nanoseconds) * 1e-9;
      row->seconds += seconds / world::size();
      if (seconds <= row->most_seconds) continue;
      row->most_seconds = seconds;
      row->slowest_rank = rank;
    }
    ++rank;
  }
  std::ranges::stable_sort(rows, std::ranges::greater(), &TimingRow::seconds);
  return rows;
}

TimingTable timing_table(std::span<const TimingRow> rows, int ranks, double cells, bool has_log) {
  double total = 0;
  for (const TimingRow& row : rows) total += row.seconds;
  const auto is_large = [&](const TimingRow& row) { return row.seconds >= kLeastShareShown * total; };
  std::size_t shown = std::min<std::size_t>(std::ranges::count_if(rows, is_large), kMostRowsShown);
  if (!has_log || shown + 1 == rows.size()) shown = rows.size();

  const TimingPrinter printer(total, ranks, cells);
  TimingTable table;
  table.shown =
      fmt::format("where {} went{}:\n{}", format_duration(total),
                  ranks > 1 ? fmt::format(", in the mean of {} ranks", ranks) : "", printer.heading());
  for (const TimingRow& row : rows.first(shown)) table.shown += '\n' + printer.text_of(row);
  if (shown == rows.size()) return table;

  TimingRow rest{fmt::format("{}, which {} lists",
                             counted(static_cast<Index>(rows.size() - shown), "smaller row"), names::kLog)};
  table.smaller_rows = "the smaller rows:";
  for (const TimingRow& row : rows.subspan(shown)) {
    rest.seconds += row.seconds;
    table.smaller_rows += '\n' + printer.text_of(row);
  }
  table.shown += '\n' + printer.text_of(rest);
  return table;
}

}  // namespace fp64sim
