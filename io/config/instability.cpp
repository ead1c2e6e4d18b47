#include "io/config/instability.hpp"

#include <fmt/core.h>

#include "engine/analysis/extreme_cells.hpp"
#include "engine/analysis/stability.hpp"
#include "engine/core/wording.hpp"

namespace fp64sim {

Instability find_instability(const Problem& problem, const Position& dt_where, const ProblemAt& problem_at,
                             Share share) {
  const std::optional<LinearStep> step = LinearStep::of(problem);
  if (!step) return {};
  const CellSamples cells = extreme_cells(*step, share);
  const std::optional<Amplification> found = amplification(*step, cells);
  if (!found || !found->is_unstable()) return {};

  const double dt = problem.time.dt;
  const std::optional<double> stable =
      largest_stable_dt(dt, [&](double tried) -> std::optional<Amplification> {
        const std::optional<Problem> other = problem_at(tried);
        if (!other) return std::nullopt;
        const std::optional<LinearStep> other_step = LinearStep::of(*other);
        if (!other_step || other_step->fields_needed() != step->fields_needed()) return std::nullopt;
        return amplification(*other_step, cells);
      });
  const auto& [field, value] = step->assignment();
  std::string growth = fmt::format("some waves in {} grow by a factor of {:.7g} in each step",
                                   in_quotes(problem.fields[field].name), found->largest);
  if (const auto& cell = found->cell) {
    growth += fmt::format(", wherever the coefficients are as in cell z={}, y={}, x={}", (*cell)[kZ],
                          (*cell)[kY], (*cell)[kX]);
  }
  if (stable) {
    return {diagnostic(dt_where.file ? dt_where : value->where, "warning",
                       fmt::format("the step is unstable at dt = {:g}: {}", dt, growth),
                       fmt::format("the largest stable dt is {}", *stable)),
            *stable};
  }
  // Without a time step to blame this may be a filter that is meant to amplify, applied a few times.
  constexpr double kFewSteps = 10, kHarmlessGrowth = 1e3;
  const auto steps = static_cast<double>(problem.time.last_step({.dt = dt}).value());
  if (steps < kFewSteps || std::pow(found->largest / found->allowed, steps) < kHarmlessGrowth) return {};
  return {diagnostic(value->where, "warning", "the step is unstable: " + growth,
                     "no smaller dt makes it stable: check the signs and sizes of its coefficients"),
          0};
}

}  // namespace fp64sim
