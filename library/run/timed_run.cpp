#include "library/run/timed_run.hpp"

#include <fmt/core.h>

#include <utility>
#include <vector>

#include "engine/core/log.hpp"
#include "engine/exec/signals.hpp"
#include "engine/parallel/world.hpp"
#include "library/report/timing_report.hpp"

namespace fp64sim {

TimedRun::TimedRun(ShowTimings show, double cells) : show_(std::move(show)), cells_(cells) {
  if (show_) ledger_.emplace(start_of_run());
}

void TimedRun::report(bool has_log) {
  constexpr double kShortestMentioned = 0.01;  // in seconds
  if (!show_) return;
  const ShowTimings show = std::exchange(show_, nullptr);
  const std::vector<TimingRow> rows = gather_timings(ledger_.value().settled());
  const auto own_nanoseconds = static_cast<Index>(ledger_.value().interpreted_seconds * 1e9);
  const auto interpreted =
      static_cast<double>(world::all_reduce(own_nanoseconds, world::Combine::sum)) * 1e-9;
  if (!world::is_root()) return;
  TimingTable table = timing_table(rows, world::size(), cells_, has_log);
  if (interpreted >= kShortestMentioned * world::size()) {
    table.shown += fmt::format(
        "\nfor {:.3f} s of this, some passes were interpreted; given a C++ compiler, `fp64sim check` "
        "compiles them beforehand",
        interpreted / world::size());
  }
  show(table.shown);
  log::detail(table.shown);
  if (!table.smaller_rows.empty()) log::detail(table.smaller_rows);
}

void TimedRun::report_after(const Error& error, bool has_log) {
  const bool is_on_all_ranks = world::size() == 1 || dynamic_cast<const AgreedError*>(&error) != nullptr;
  if (is_on_all_ranks && (error.kind() == ErrorKind::interrupted || error.kind() == ErrorKind::diverged))
    report(has_log);
}

DeviceTiming::DeviceTiming(Backend& backend) {
  if (timings::Ledger* ledger = timings::ledger()) ledger->use(backend.device_clock());
}

DeviceTiming::~DeviceTiming() {
  if (timings::Ledger* ledger = timings::ledger()) ledger->use(nullptr);
}

}  // namespace fp64sim
