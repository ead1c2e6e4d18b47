#include "engine/transform/solve/linear_operator.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/analysis/linearisation.hpp"
#include "engine/core/wording.hpp"

namespace fp64sim {
namespace {

using algebra::applied;
using algebra::Expression;

constexpr std::size_t kMostNeighbours = 512;

std::string why_not_linear(const Term& term) {
  const auto* apply = std::get_if<term::Apply>(&term.node);
  if (apply == nullptr)
    return term.is<term::Random>() ? "it is the seed here" : "this kernel mixes it with other channels";
  if (apply->op == Op::multiply) return "it stands on both sides of this product";
  if (apply->op == Op::divide) return "this divides by it";
  if (apply->op == Op::pow) return "it stands in this power";
  if (apply->op == Op::where || !info(apply->op).callable) return "this condition reads it";
  return fmt::format("it stands inside this {}(...)", info(apply->op).name);
}

}  // namespace

LinearOperator LinearOperator::of(const Problem& problem, const TermPtr& term, int unknown) {
  const std::string& name = problem.fields[unknown].name;
  const std::optional<Linearisation> row =
      linearise(problem, term, {.fields = {unknown}, .only_linear = true, .most_reads = kMostNeighbours});
  if (!row) {
    throw ConfigError(
        term->where,
        fmt::format("this equation is too large to solve: the limit is {} cells of {} for each cell",
                    kMostNeighbours, in_quotes(name)),
        "use narrower kernels, or store a part that does not read it in a field");
  }
  if (row->nonlinear) {
    throw ConfigError(row->nonlinear->where,
                      fmt::format("this equation is not linear in {}: {}", in_quotes(name),
                                  why_not_linear(*row->nonlinear)),
                      fmt::format("copy {} to another field in an earlier stage and use the copy here; a "
                                  "'repeat' round both stages brings them together",
                                  name));
  }
  LinearOperator result;
  for (const auto& [read, coefficient] : row->coefficients) {
    if (coefficient.number() != 0.0) result.coefficients.emplace(read.reads[0].shift, coefficient);
  }
  return result;
}

// Neighbours with one coefficient are added before they are multiplied.
Expression LinearOperator::applied_to(int field) const {
  std::map<double, std::pair<Expression, Expression>> alike;  // the coefficient, and the neighbours' sum
  Expression total = 0;
  for (const auto& [offset, coefficient] : coefficients) {
    const Expression value = algebra::neighbour(field, offset);
    if (const std::optional<double> number = coefficient.number(); number && !std::isnan(*number)) {
      const auto [entry, is_new] = alike.try_emplace(*number, coefficient, value);
      if (!is_new) entry->second.second = entry->second.second + value;
    } else {
      total = total + coefficient * value;
    }
  }
  for (const auto& [number, group] : alike) total = total + group.first * group.second;
  return total;
}

Expression LinearOperator::centre() const {
  const auto found = coefficients.find({});
  return found != coefficients.end() ? found->second : 0.0;
}

Expression LinearOperator::sum() const {
  Expression total = 0;
  for (const auto& entry : coefficients) total = total + entry.second;
  return total;
}

Expression LinearOperator::sum_of_sizes() const {
  Expression total = 0;
  for (const auto& entry : coefficients) total = total + applied(Op::abs, {entry.second});
  return total;
}

bool LinearOperator::is_uniform() const {
  return std::ranges::none_of(coefficients, [](const std::pair<const Index3, Expression>& entry) {
    return entry.second.term->contains<term::FieldRead, term::Coordinate, term::CellIndex, term::Random>();
  });
}

}  // namespace fp64sim
