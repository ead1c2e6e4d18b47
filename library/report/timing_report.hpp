// The table of `run --profile`: where the ranks' time went.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/core/timings.hpp"

namespace fp64sim {

struct TimingRow {
  std::string name;    // it may have several lines
  double seconds = 0;  // the mean of the ranks
  double most_seconds = 0;
  int slowest_rank = 0;
  Index calls = 0;
  Index iterations = 0;
  std::string counted{};
};

// Collective. On the root, the accounts that any rank has used, with the longest first.
std::vector<TimingRow> gather_timings(std::span<const timings::Account> own);

struct TimingTable {
  std::string shown;
  std::string smaller_rows;  // that `shown` has in one, for the log
};

// `cells` are the whole grid's.
TimingTable timing_table(std::span<const TimingRow> rows, int ranks, double cells, bool has_log);

}  // namespace fp64sim
