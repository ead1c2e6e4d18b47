// Keeps a rank's timings for the length of a run, and shows the table of all the ranks once.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "engine/backend/backend.hpp"
#include "engine/core/timings.hpp"
#include "fp64sim/error.hpp"

namespace fp64sim {

using ShowTimings = std::function<void(std::string_view table)>;  // on the root

class TimedRun {
 public:
  TimedRun(ShowTimings show, double cells);  // without `show`, it does nothing

  // Both are collective, and only the first call of either counts. With a log, the table goes there too.
  void report(bool has_log);
  void report_after(const Error& error, bool has_log);  // if it only stopped the run, or that diverged

 private:
  ShowTimings show_;
  double cells_;
  std::optional<timings::Ledger> ledger_;
};

// While it lives, a run's timings are read from this backend's device, if it has one.
class DeviceTiming {
 public:
  explicit DeviceTiming(Backend& backend);
  ~DeviceTiming();
  DeviceTiming(const DeviceTiming&) = delete;
  DeviceTiming& operator=(const DeviceTiming&) = delete;
};

}  // namespace fp64sim
