// What `fp64sim doctor` tries out.
#pragma once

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
};

// Collective. This rank's share: the ranks of a node divide its checks among them.
std::vector<CheckResult> examine_installation();

}  // namespace fp64sim
