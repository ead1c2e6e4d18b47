#include "engine/loop/gradient/blame.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/exec/points/point_cotangents.hpp"

namespace fp64sim {
namespace {

bool all_finite(std::span<const double> values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

bool is_finite_field(GridRuntime& grid, int field) {
  const auto check = grid.plan.back_checks.find(field);
  return check == grid.plan.back_checks.end() || !grid.runner.value().find_non_finite(check->second);
}

bool are_finite_scalars(const Executor& executor, const std::vector<int>& scalars) {
  return std::ranges::all_of(scalars, [&](int scalar) { return std::isfinite(executor.scalar(scalar)); });
}

bool are_sums_finite(Executor& executor) {
  return std::ranges::all_of(executor.grid().plan.correlations, [&](const Correlate& each) {
    return all_finite(executor.weight_sums(each.stencil));
  });
}

}  // namespace

bool are_carried_values_finite(Executor& executor) {
  GridRuntime& grid = executor.grid();
  const Gradient& gradient = grid.plan.problem.gradient.value();
  return are_finite_scalars(executor, gradient.carried_scalars) && are_sums_finite(executor) &&
         std::ranges::all_of(gradient.carried_fields,
                             [&](int field) { return is_finite_field(grid, field); });
}

bool are_results_finite(Executor& executor) {
  GridRuntime& grid = executor.grid();
  const Gradient::Cotangents& results = grid.plan.problem.gradient.value().results;
  bool are_finite = are_sums_finite(executor);
  for (const auto& entry : results.fields) are_finite &= is_finite_field(grid, entry.second);
  for (const auto& entry : results.scalars) are_finite &= are_finite_scalars(executor, {entry.second});
  for (const auto& entry : results.params) are_finite &= are_finite_scalars(executor, entry.second);
  for (const auto& entry : executor.point_cotangents().amounts(grid.sweep.value()))
    are_finite &= all_finite(entry.second);
  return world::all_reduce(are_finite ? 1 : 0, world::Combine::min) == 1;
}

// What an earlier way back has left in the fields that are not carried would hide the first new NaN there.
Blame::Blame(Executor& executor)
    : executor_(executor), grid_(executor.grid()), line_(grid_.plan.problem.gradient.value().where) {
  const std::vector<int>& carried = grid_.plan.problem.gradient.value().carried_fields;
  const double zero = 0;
  for (const auto& entry : grid_.plan.back_checks) {
    const int field = entry.first;
    if (is_finite_field(grid_, field)) continue;
    if (std::ranges::count(carried, field) > 0) {
      non_finite_.insert(field);
    } else {
      grid_.storage.write(grid_.plan.fields[field].levels.front(),
                          ConstView{&zero, grid_.storage.layout().block, {}});
    }
  }
  grid_.runner.value().before_pop = [this](const Pop& next) {
    look();
    if (next.where.file) line_ = next.where;
  };
}

Blame::~Blame() { grid_.runner->before_pop = nullptr; }

void Blame::look() {
  bool is_new = !are_finite_scalars(executor_, grid_.plan.problem.gradient.value().carried_scalars) ||
                !are_sums_finite(executor_);
  for (const auto& entry : grid_.plan.back_checks) {
    if (is_finite_field(grid_, entry.first)) {
      non_finite_.erase(entry.first);
    } else {
      is_new |= non_finite_.insert(entry.first).second;
    }
  }
  if (is_new && !blamed_) blamed_ = line_;
}

void Blame::after_routine(Index step) {
  if (!are_carried_values_finite(executor_)) after_failure(step);
  look();
  blamed_.reset();
}

void Blame::after_failure(Index step) {
  look();
  if (!blamed_) return;
  throw non_finite_gradient(
      *blamed_, fmt::format("; it becomes so on the way back through this line, at step {}", step));
}

Breakdown non_finite_gradient(const Position& where, std::string_view detail) {
  return {
      where, fmt::format("the gradient is NaN or infinite{}", detail),
      "look for a function with no finite slope at its argument, as sqrt, log and x^0.5 have at 0: add a "
      "small number to that, or leave those cells out with where(). A gradient also overflows where a run is "
      "chaotic"};
}

}  // namespace fp64sim
