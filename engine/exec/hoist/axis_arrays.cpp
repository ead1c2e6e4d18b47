#include "engine/exec/hoist/axis_arrays.hpp"

#include <utility>

#include "engine/backend/box_copy.hpp"
#include "engine/exec/hoist/stamps.hpp"
#include "engine/expr/lookup_table.hpp"
#include "engine/plan/interpreter.hpp"

namespace fp64sim {

AxisArrays::Rows AxisArrays::rows_for(const AxisArray& array, const Index3& shape, const Index3& halo) {
  Rows rows{round_up(halo[array.axis] + Layout::kSlack, Layout::kAlignment)};
  rows.period = shape[array.axis] + (array.wraps ? 0 : 2 * halo[array.axis]);
  rows.length = round_up(rows.period + 2 * rows.margin, Layout::kAlignment);
  return rows;
}

double AxisArrays::bytes(const Plan& plan, const Index3& halo) {
  if (!plan.hoisted) return 0;
  Index doubles = 0;
  for (const AxisArray& array : plan.hoisted->axis_arrays)
    doubles += rows_for(array, plan.problem.grid.shape, halo).length * (array.changes ? kRows : 1);
  return 8 * static_cast<double>(doubles);
}

AxisArrays::AxisArrays(const Plan& plan, const Layout& layout, Backend& backend)
    : arrays_(plan.hoisted->axis_arrays), layout_(layout), backend_(backend) {
  for (const LookupTablePtr& table : plan.tables)
    tables_.insert(tables_.end(), table->array().begin(), table->array().end());
  const std::vector<double> zeros(plan.scalars);
  for (const AxisArray& array : arrays_) {
    Rows& rows = rows_.emplace_back(rows_for(array, layout.shape, layout.halo));
    const Index doubles = rows.length * (array.changes ? kRows : 1);
    rows.memory = backend.allocate(doubles, Memory::device);
    if (!backend.on_host()) rows.staging = backend.allocate(doubles, Memory::pinned);
    if (!array.changes) bring_up_to_date(static_cast<int>(rows_.size()) - 1, zeros);
  }
}

void AxisArrays::bring_up_to_date(int number, std::span<const double> scalars) {
  const AxisArray& array = arrays_[number];
  Rows& rows = rows_[number];
  std::vector<double> on_host(scalars.begin(), scalars.end());
  on_host[HostCode::kTables] = address_as_number(tables_.data());
  std::vector<double> uniforms = evaluate(array.uniforms, on_host);
  if (rows.uniforms && have_same_bits(*rows.uniforms, uniforms)) return;
  if (rows.uniforms && ++rows.latest == kRows) {
    rows.latest = 0;
    backend_.wait(Lane::compute);  // until the staged rows have left
  }
  rows.uniforms = std::move(uniforms);
  compute(array, rows);
}

void AxisArrays::compute(const AxisArray& array, Rows& rows) {
  const Box padded = layout_.block.grown(layout_.halo);
  const Index first = padded.lo[array.axis], end = padded.hi[array.axis];
  const Box cells{{0, 0, first}, {1, 1, end}};
  double* const on_device = rows.memory.get() + rows.latest * rows.length;
  double* const row = rows.staging ? rows.staging.get() + rows.latest * rows.length : on_device;
  double* const values = row + rows.margin;
  interpret(array.pass, Layout({1, 1, layout_.shape[array.axis]}, cells, {}), cells,
            std::array{values + first}, rows.uniforms.value());
  for (Index i = first; i < end; ++i) {
    if (i < 0 || i >= rows.period) values[wrap(i, rows.period)] = values[i];
  }
  if (!rows.staging) return;
  const BoxCopy copy = linear_copy(row, on_device, rows.length);
  backend_.copy({&copy, 1}, Lane::compute);
}

void AxisArrays::put_addresses(std::span<double> scalars) const {
  for (std::size_t i = 0; i < arrays_.size(); ++i) {
    const Rows& rows = rows_[i];
    scalars[arrays_[i].address] =
        address_as_number(rows.memory.get() + rows.latest * rows.length + rows.margin);
    scalars[arrays_[i].period] = static_cast<double>(rows.period);
  }
}

}  // namespace fp64sim
