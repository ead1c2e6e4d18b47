// A copy of the fields between two steps. A step with long loops can then be given up half way, and the run
// still has a whole state to save.
#pragma once

#include <vector>

#include "engine/exec/storage.hpp"

namespace fp64sim {

// The slots that a backup copies. None if the step's loops are too short to need one.
std::vector<int> slots_to_back_up(const Plan& plan);

class Backup {
 public:
  Backup(const Plan& plan, Storage& storage, Backend& backend);

  // No sweep may be pending.
  void save() { copy(true); }
  void restore() { copy(false); }

 private:
  void copy(bool saves);

  Storage& storage_;
  Backend& backend_;
  std::vector<std::pair<int, Buffer>> copies_;  // with their slots
};

}  // namespace fp64sim
