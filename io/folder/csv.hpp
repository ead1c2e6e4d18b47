// Tables of `step,time,...`, in step order.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/folder/run_folder.hpp"

namespace fp64sim {

// Cuts a table back to its whole rows up to `step`. A missing one is left so.
void drop_rows_after(const disk::Path& path, Index step);

struct CsvContents {
  std::vector<std::string> columns;  // after step and time
  std::vector<Index> steps;
  std::vector<double> times;
  std::vector<double> values;  // [row][column]
};

// Leaves out a last row that is not whole, since a run may be writing it. Throws ConfigError at any other.
CsvContents read_csv(const disk::Path& path);

class CsvTable {
 public:
  // Continues the folder's table `name`, which holds no row after `step`.
  CsvTable(RunFolder& folder, std::string name, std::span<const std::string> columns, Index step);

  bool has_row_at(Index step) const { return last_step_ == step; }
  const std::vector<double>& last_values() const { return last_values_; }  // empty if there are none

  void add(Index step, double time, std::span<const double> values);  // in memory, until the next `flush`
  // An earlier table with other columns is first moved to NAME.until-STEP.csv.
  void flush();
  // Flushes, and returns what makes that durable, for any thread to call.
  [[nodiscard]] std::function<void()> begin_sync();

 private:
  void set_aside();

  RunFolder& folder_;
  std::string name_;
  std::string header_;
  Index resumed_step_;
  bool other_columns_ = false;
  bool earlier_rows_ = false;
  bool synced_ = true;
  std::optional<Index> last_step_;
  std::vector<double> last_values_;
  std::string pending_;
};

}  // namespace fp64sim
