// What adds to a field at points: its sources or, to a cotangent, the transposes of its probes.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "engine/exec/sweep/sweep.hpp"

namespace fp64sim {

// Some neighbouring rows of amounts, on the device. A row has all that many points add in one step.
class AmountTable {
 public:
  explicit AmountTable(Index columns) : columns_(columns) {}

  Index columns() const { return columns_; }
  Index most_rows() const;
  const double* find(Index row) const;  // null unless it is held

  // In place of the earlier rows, so no sweep may still hold work that reads those. It waits.
  void hold(Index first_row, std::span<const double> rows, Storage& storage);
  void forget() { rows_ = 0; }

 private:
  Index columns_;
  Index first_row_ = 0;
  Index rows_ = 0;
  Buffer values_;
};

class Sources {
 public:
  Sources(const Plan& plan, const SweepRules& rules, Storage& storage);

  void add_to(Sweep& sweep, std::span<const double> scalars);  // with this step's amounts

  // `table` gives an injection's amounts on the device, or null to leave it out.
  std::vector<Inject> injects(int field, const std::function<double(const Injection::Term&)>& amount,
                              const std::function<const double*(const Injection&)>& table) const;
  Index columns_of(int field, const Injection& injection) const;  // of one with a table

  // Runs the sweep, and then adds 1 to another field at each of the source's points.
  void add_shares(Sweep& sweep, int source, int field, Backend& backend) const;

 private:
  void hold_rows_round(int source, Index row);

  const Plan& plan_;
  Storage& storage_;
  std::vector<std::vector<CellList>> lists_;  // by field and injection: the cells in this block and its halo
  std::map<int, AmountTable> tables_;         // by source
  std::map<int, Index> probe_columns_;
};

}  // namespace fp64sim
