#include "engine/transform/solve/null_modes.hpp"

#include <algorithm>
#include <vector>

#include "engine/transform/solve/writing.hpp"

namespace fp64sim {
namespace {

using namespace writing;

bool holds_value(Rule rule) {
  return rule == Rule::zero || rule == Rule::constant || rule == Rule::dirichlet;
}

// What enters through a wall with no value takes its level from downstream, against the flow. That tie
// weakens as exp(-Peclet number).
Expression has_open_inflow(const Problem& problem, const LinearOperator& linear, int field,
                           const Expression& inverse_diagonal) {
  constexpr double kMostPeclet = 5;
  Expression is_open = 0;
  for (int axis = 0; axis < 3; ++axis) {
    Expression drift = 0, spread = 0;
    for (const auto& [offset, coefficient] : linear.coefficients) {
      const auto along = static_cast<double>(offset[axis]);
      drift = drift + along * (coefficient * inverse_diagonal);
      spread = spread + along * along / 2 * (coefficient * inverse_diagonal);
    }
    for (const int side : {0, 1}) {
      const Rule rule = problem.fields[field].faces[axis][side].rule;
      if (rule == Rule::periodic || holds_value(rule)) continue;
      const auto length = static_cast<double>(problem.grid.shape[axis]);
      is_open = either(is_open, kMostPeclet * size_of(spread) < (side == 0 ? length : -length) * drift);
    }
  }
  return is_open;
}

// A mask may take away the rows in which a constant would show.
bool may_have_free_level(const System& system, std::size_t number) {
  return std::ranges::all_of(system.unknowns, [&](const UnknownField& row) {
    return (system.is_coupled() && row.solved.number() != 1.0) ||
           may_send_constants_to_zero(system.problem, row.blocks[number], system.unknowns[number].field);
  });
}

constexpr double kExchangeRounding = 1e-13;

// What a constant loses through a Robin wall is no rounding of an exchange, however small it is beside that.
Expression loses_through_robin_wall(const System& system, const UnknownField& row, std::size_t number) {
  const UnknownField& column = system.unknowns[number];
  const auto is_robin = [](const auto& sides) {
    return std::ranges::count(sides, Rule::robin, &Face::rule) > 0;
  };
  if (!row.blocks[number].has_ties() ||
      std::ranges::none_of(system.problem.fields[column.field].faces, is_robin))
    return 0;
  return size_of(LinearOperator{row.blocks[number].coefficients, 0}.applied_to_differences(column.direction));
}

// The preconditioner takes an exchange between fields that spread for a sink of each. So it misses the level
// that they share, by the ratio of that exchange to the true losses. Under k * (u - 2 * v), v has half of it.
void weigh_shared_level(System& system, const std::vector<std::size_t>& group, Stages& stages) {
  constexpr double kLeastContrast = 1e3, kMostContrast = 1e12;
  const std::vector<UnknownField>& all = system.unknowns;
  if (std::ranges::count_if(group, [&](std::size_t each) { return all[each].blocks[each].has_ties(); }) < 2)
    return;
  std::vector<double> shares(all.size(), 1);
  if (const std::vector<LinearOperator>& last = all[group.back()].blocks; group.size() == 2)
    shares[group.back()] = ratio(-last[group.front()].sum, last[group.back()].sum).number().value_or(1);
  Expression leaks = 0, contrast = kHuge;
  for (const std::size_t own : group) {
    const UnknownField& row = all[own];
    Expression image = 0, sum = 0, size = 0, lost = 0;
    for (const std::size_t number : group) {
      const LinearOperator& block = row.blocks[number];
      if (block.empty()) continue;
      image = added(image, shares[number] * block.applied_to_differences(all[number].direction));
      sum = added(sum, shares[number] * block.sum);
      size = added(size, size_of(shares[number] * block.sum));
      lost = added(lost, loses_through_robin_wall(system, row, number));
    }
    if ((size < kLeastContrast * size_of(sum)).number() == 1.0) return;
    const Expression loss =
        row.if_solved(where(kExchangeRounding * size < size_of(image), size_of(image), lost));
    const Expression missed = row.if_solved(smaller(size, row.blocks[own].sum_of_tie_sizes()));
    leaks = either(leaks, total(loss));
    contrast = smaller(contrast, where(total(loss), total(missed) / total(loss), kHuge));
  }
  system.level_contrast =
      kept(system.problem, add_update(stages), where(both(leaks, kLeastContrast < contrast), contrast, 1));
  // The equations' own rounding moves the level by about epsilon / 30 times the contrast.
  const double most = std::min(30 * std::max(system.equation.tolerance, 1e-8) / kEpsilon, kMostContrast);
  stages.push_back(system.requirement(
      opposite(most < system.level_contrast), 1 / system.level_contrast,
      "does not fix the level that its unknowns share: they lose only {:.3g} of what they exchange, and "
      "rounding hides that",
      "give a wall a value or a larger 'h', or raise 'tolerance'; or close the walls with 'reflect', and the "
      "level stays as it starts"));
}

// Unknowns that an exchange k * (u - v) ties to each other may be free together, as two potentials are.
void find_shared_level(System& system, Stages& stages) {
  std::vector<UnknownField>& all = system.unknowns;
  std::vector<std::size_t> group;
  for (std::size_t number = 0; number < all.size(); ++number) {
    if (all[number].blocks[number].sum.number() != 0.0) group.push_back(number);
  }
  if (group.size() < 2) return;
  weigh_shared_level(system, group, stages);
  Expression leaks = 0, cells = 0, is_free_alone = 0;
  for (const UnknownField& row : all) {
    Expression image = 0, sum = 0, size = 0;
    for (const std::size_t number : group) {
      const LinearOperator& block = row.blocks[number];
      if (!block.empty()) image = added(image, block.applied_to_differences(all[number].direction));
      sum = added(sum, block.sum);
      size = added(size, size_of(block.sum));
    }
    if ((kExchangeRounding * size < size_of(sum)).number() == 1.0) return;
    leaks = either(leaks, both(row.solved, kExchangeRounding * size < size_of(image)));
  }
  for (const std::size_t number : group) {
    all[number].shares_level = true;
    cells = added(cells, all[number].solved);
    is_free_alone = either(is_free_alone, all[number].plain_mean_factor);
  }
  system.shared_mean_factor = kept(system.problem, add_update(stages),
                                   where(either(greatest(leaks), is_free_alone), 0, ratio(1, total(cells))));
}

}  // namespace

bool may_send_constants_to_zero(const Problem& problem, const LinearOperator& linear, int field) {
  const std::optional<double> sum = linear.sum.number();
  if (!sum) return true;
  if (*sum != 0) return false;
  return !linear.is_uniform() || std::ranges::none_of(linear.coefficients, [&](const auto& entry) {
    return std::ranges::any_of(std::array{kZ, kY, kX}, [&](int axis) {
      const Rule rule = problem.fields[field].faces[axis][entry.first[axis] > 0 ? 1 : 0].rule;
      return entry.first[axis] != 0 && holds_value(rule);
    });
  });
}

void find_free_levels(System& system, Stages& stages) {
  Update sums;
  for (std::size_t number = 0; number < system.unknowns.size(); ++number) {
    UnknownField& unknown = system.unknowns[number];
    if (unknown.blocks[number].sum.number().value_or(0) != 0 || !may_have_free_level(system, number))
      continue;
    Expression leak = 0;
    for (const UnknownField& row : system.unknowns) {
      if (row.blocks[number].empty()) continue;
      const Expression image = size_of(row.blocks[number].applied_to_differences(unknown.direction));
      leak = added(leak, system.is_coupled() ? row.if_solved(image) : image);
    }
    const Expression floats = both(opposite(greatest(leak)), total(unknown.solved));
    unknown.mean_factor =
        kept(system.problem, sums, where(floats, 1 / total(unknown.weight * unknown.solved), 0));
    unknown.plain_mean_factor = kept(system.problem, sums, where(floats, 1 / total(unknown.solved), 0));
  }
  add_unless_empty(stages, sums);
  find_shared_level(system, stages);
}

// A row whose ties outweigh its centre, as in Helmholtz's equation or where a flow converges, can bring an
// eigenvalue near 0.
Expression may_hide_mode(const Problem& problem, const UnknownField& unknown, const LinearOperator& linear,
                         const Expression& inverse_diagonal) {
  constexpr double kRounding = 1e-10;
  const Expression has_gain = linear.sum * inverse_diagonal < -kRounding;
  const bool has_no_sink = linear.sum.number() == 0.0;
  const bool is_steady_flow = has_no_sink && !unknown.has_symmetric_block && linear.is_uniform() &&
                              !may_send_constants_to_zero(problem, linear, unknown.field);
  if (has_no_sink && !is_steady_flow) return 0.0;
  const Expression found =
      is_steady_flow ? has_open_inflow(problem, linear, unknown.field, inverse_diagonal) : has_gain;
  if (const std::optional<double> known = found.number()) return *known;
  return greatest(found);
}

}  // namespace fp64sim
