// Whether this installation works, and what to fix.
#pragma once

#include <set>
#include <string>
#include <vector>

namespace fp64sim {

// `fail` is for what would stop a run or spoil its results. What a run can work round is `warn`.
enum class Verdict { pass, warn, fail };

struct CheckResult {
  std::string check;
  Verdict verdict;
  std::string text;
  std::string hint{};
  bool operator==(const CheckResult&) const = default;
};

struct DoctorReport {
  struct Line {
    CheckResult result;
    std::set<std::string> hosts;  // that it was found on
  };

  bool works;               // on all ranks
  std::vector<Line> lines;  // each result once; only the root has them
};

// Collective. Leaves the kernel cache off for the rest of the process.
DoctorReport examine_installation();

}  // namespace fp64sim
