// The plan's axis arrays (engine/plan/hoist/hoisted.hpp), in the backend's memory.
//
// Each has the values of this rank's block and halo at their global indices, where a CPU's vector finds them
// side by side, and again modulo the period, which keeps the stray threads of a GPU's tile inside the array.
// One that changes takes its rows in turn, since the stages that wait in a sweep still need the earlier ones.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/backend/backend.hpp"
#include "engine/plan/hoist/hoisted.hpp"

namespace fp64sim {

class AxisArrays {
 public:
  static constexpr Index kRows = 128;  // of one that changes

  AxisArrays(const Plan& plan, const Layout& layout, Backend& backend);

  // Computes it again, unless the scalars that it reads are as they were.
  void bring_up_to_date(int number, std::span<const double> scalars);
  void put_addresses(std::span<double> scalars) const;  // and the periods

  static double bytes(const Plan& plan, const Index3& halo);

 private:
  struct Rows {
    Index margin = 0;  // before index 0, and after the period
    Index period = 0;
    Index length = 0;
    Buffer memory{};
    Buffer staging{};  // unless the backend is the host
    Index latest = 0;
    std::optional<std::vector<double>> uniforms{};  // that it was computed with
  };

  static Rows rows_for(const AxisArray& array, const Index3& shape, const Index3& halo);
  void compute(const AxisArray& array, Rows& rows);

  const std::vector<AxisArray>& arrays_;
  Layout layout_;
  Backend& backend_;
  std::vector<double> tables_;  // a copy for the host
  std::vector<Rows> rows_;
};

}  // namespace fp64sim
