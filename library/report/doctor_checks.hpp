// What `fp64sim doctor` tries out.
#pragma once

#include <vector>

#include "library/report/doctor_report.hpp"

namespace fp64sim {

// Collective. This rank's share: the ranks of a node divide its checks among them.
std::vector<CheckResult> run_installation_checks();

}  // namespace fp64sim
