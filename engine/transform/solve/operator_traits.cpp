#include "engine/transform/solve/operator_traits.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <tuple>

#include "engine/core/overloaded.hpp"
#include "engine/expr/lookup_table.hpp"

namespace fp64sim {
namespace {

constexpr int kTrials = 192, kUniformTrials = 32;
constexpr double kMostAsymmetry = 1e-9;

// One draw of all the fields and scalars. Each value is 0, 1 or any number, so that masks cut both ways.
class Trial {
 public:
  // In a uniform trial each field has one value throughout.
  Trial(const Problem& problem, int number, bool is_uniform)
      : problem_(problem), number_(number), is_uniform_(is_uniform) {}

  Index3 some_cell() const {
    Index3 cell{};
    for (int axis = 0; axis < 3; ++axis) {
      const double share = is_uniform_ ? 0.5 : random({-1, axis});
      cell[axis] = static_cast<Index>(share * static_cast<double>(problem_.grid.shape[axis]));
    }
    return cell;
  }

  double value(const algebra::Expression& expression, const Index3& cell) const {
    return value(*expression.term, cell, 0);
  }

 private:
  double random(std::initializer_list<Index> key) const {
    double state = number_;
    for (const Index part : key)
      state =
          std::floor(0x1p32 * apply(Op::philox, state, static_cast<double>(wrap(part, Index{1} << 48)), 0));
    return state * 0x1p-32;
  }

  double draw(Index kind, Index which, const Index3& cell) const {
    if (is_uniform_ && number_ < 2) return 1 - number_;
    const Index3 place = is_uniform_ ? Index3{} : cell;
    const double share = random({kind, which, place[kZ], place[kY], place[kX]});
    if (share < 0.4) return share < 0.2 ? 0 : 1;
    const double size = std::ldexp(1 + share, static_cast<int>(std::fmod(share * 0x1p20, 16)) - 8);
    return share < 0.9 || is_uniform_ ? size : -size;
  }

  // No draw would make `m == 2` or `t > 500` hold, so in every other trial a coin decides each comparison.
  // Equal operands toss the same coin.
  double result_of(Op op, double a, double b, double c) const {
    if (is_uniform_ || number_ % 2 == 0) return apply(op, a, b, c);
    const auto key = [](double x) { return std::bit_cast<Index>(x + 0.0) >> 24; };
    const auto is_less = [&](double low, double high) { return random({-6, key(low), key(high)}) < 0.5; };
    const auto is_equal = [&] { return random({-7, key(a) + key(b)}) < 0.5; };
    switch (op) {
      case Op::less:
        return is_less(a, b);
      case Op::greater:
        return is_less(b, a);
      case Op::less_equal:
        return !is_less(b, a);
      case Op::greater_equal:
        return !is_less(a, b);
      case Op::equal:
        return is_equal();
      case Op::not_equal:
        return !is_equal();
      default:
        return apply(op, a, b, c);
    }
  }

  // The draws would miss most tables, and find them flat. So a table gives another value for each argument.
  double result_of_table(const term::Apply& lookup, double argument) const {
    if (is_uniform_) return lookup(argument);
    Index which = static_cast<Index>(lookup.op);
    for (const char letter : lookup.table->name()) which = (31 * which + letter) % 1'000'003;
    return 1 + random({-8, which, std::bit_cast<Index>(argument + 0.0) >> 24});
  }

  double value(const Term& term, const Index3& cell, int channel) const {
    if (term.channels == 1) channel = 0;
    if (const std::vector<double>* values = term.value()) return (*values)[channel];
    if (term.operands.empty()) return by_kind(term, cell, channel);
    const std::tuple key(&term, cell, channel);
    const auto known = known_.find(key);
    return known != known_.end() ? known->second : known_[key] = by_kind(term, cell, channel);
  }

  double by_kind(const Term& term, const Index3& cell, int channel) const {
    const auto operand = [&](std::size_t which, int its_channel, const Index3& shift = {}) {
      return which < term.operands.size() ? value(*term.operands[which], cell + shift, its_channel) : 0;
    };
    const Grid& grid = problem_.grid;
    return std::visit(
        Overloaded{[&](const term::CellIndex& index) { return static_cast<double>(cell[index.axis]); },
                   [&](const term::Coordinate& along) {
                     return grid.origin[along.axis] +
                            (static_cast<double>(cell[along.axis]) + 0.5) * grid.spacing[along.axis];
                   },
                   [&](const term::FieldRead& read) {
                     const term::ChannelRead& own = read.reads[channel % read.reads.size()];
                     const Index which = (read.field * Index{1024} + own.channel) * 32 + read.level;
                     return draw(2 + read.stencil.value_or(-1), which, cell + own.shift);
                   },
                   [&](const term::Shifted& shifted) { return operand(0, channel, shifted.shift); },
                   [&](const term::Picked& picked) { return operand(0, picked.channels[channel]); },
                   [&](const term::Stack&) { return operand(channel, 0); },
                   [&](const term::Apply& how) {
                     if (how.table) return result_of_table(how, operand(0, channel));
                     return result_of(how.op, operand(0, channel), operand(1, channel), operand(2, channel));
                   },
                   [&](const term::ScalarRead& read) {
                     return 1 + random({-2, read.scalar});
                   },
                   [&](const term::Convolved& kernel) { return draw(-3, kernel.stencil, cell); },
                   [&](const auto&) {
                     const auto kind = static_cast<Index>(term.node.index());
                     return term.is<term::Random, term::ChannelSum>() ? draw(-4, kind, cell)
                                                                      : 1 + random({-5, kind});
                   }},
        term.node);
  }

  const Problem& problem_;
  int number_;
  bool is_uniform_;
  mutable std::map<std::tuple<const Term*, Index3, int>, double> known_;
};

// Whether each coefficient is that of the `opposite` offset, as seen from the neighbour.
template <class Opposite>
bool pairs_up(const Problem& problem, const LinearOperator& linear, const Opposite& opposite) {
  const algebra::Expression centre = linear.centre();
  for (int number = 0; number < (linear.is_uniform() ? kUniformTrials : kTrials); ++number) {
    const Trial trial(problem, number, false);
    const Index3 cell = trial.some_cell();
    const auto is_solved = [&](const Index3& at) { return centre.number() || trial.value(centre, at) != 0; };
    if (!is_solved(cell)) continue;
    for (const auto& [offset, coefficient] : linear.coefficients) {
      if (!is_solved(cell + offset)) continue;
      const auto other = linear.coefficients.find(opposite(offset));
      const double there = trial.value(coefficient, cell);
      const double back = other == linear.coefficients.end() ? 0 : trial.value(other->second, cell + offset);
      if (std::abs(there - back) > kMostAsymmetry * (std::abs(there) + std::abs(back))) return false;
    }
  }
  return true;
}

// A ghost that is made of the cell beside it changes only that cell's own coefficient. Further ghosts keep
// the symmetry if they are a reflection, and the stencil is its own reflection.
bool keeps_symmetry(const Problem& problem, const LinearOperator& linear, int axis, Rule rule) {
  if (rule == Rule::none || rule == Rule::zero || rule == Rule::constant || rule == Rule::periodic)
    return true;
  const bool is_star = std::ranges::all_of(linear.coefficients, [&](const auto& entry) {
    const Index3& offset = entry.first;
    return offset[axis] == 0 || std::abs(offset[kZ]) + std::abs(offset[kY]) + std::abs(offset[kX]) == 1;
  });
  if (is_star && rule != Rule::mirror) return true;
  if (rule == Rule::nearest || rule == Rule::robin || !linear.is_uniform()) return false;
  return pairs_up(problem, linear, [&](Index3 offset) {
    offset[axis] = -offset[axis];
    return offset;
  });
}

// Its coefficients along the axis then lean to one side.
bool takes_first_derivative(const Problem& problem, const LinearOperator& linear, int axis) {
  bool has_one_side = false;
  for (const auto& entry : linear.coefficients)
    has_one_side |= entry.first[axis] != 0 && !linear.coefficients.contains(Index3{} - entry.first);
  for (int number = 0; number < kUniformTrials; ++number) {
    const Trial trial(problem, number, true);
    double moment = 0, size = 0;
    for (const auto& [offset, coefficient] : linear.coefficients) {
      const double share = trial.value(coefficient, trial.some_cell()) * static_cast<double>(offset[axis]);
      moment += share;
      size += std::abs(share);
    }
    if (size > 0 && std::isfinite(size)) return 2 * std::abs(moment) > size;
  }
  return has_one_side;
}

}  // namespace

bool is_indefinite(const Problem& problem, const LinearOperator& linear) {
  bool has_gain = false;
  for (int number = 0; number < kUniformTrials; ++number) {
    const Trial trial(problem, number, true);
    const double sum = trial.value(linear.sum, trial.some_cell());
    const double of_ties = trial.value(linear.centre(), trial.some_cell()) - sum;
    if (sum * of_ties > 0) return false;
    has_gain |= sum * of_ties < 0;
  }
  return has_gain;
}

bool share_first_derivative(const Problem& problem, const LinearOperator& a, const LinearOperator& b) {
  return a.has_ties() && b.has_ties() && std::ranges::any_of(std::array{kZ, kY, kX}, [&](int axis) {
           return takes_first_derivative(problem, a, axis) && takes_first_derivative(problem, b, axis);
         });
}

bool is_symmetric(const Problem& problem, const LinearOperator& linear, int unknown) {
  for (int axis = 0; axis < 3; ++axis) {
    for (const Face& face : problem.fields[unknown].faces[axis]) {
      if (!keeps_symmetry(problem, linear, axis, face.rule)) return false;
    }
  }
  return pairs_up(problem, linear, [](const Index3& offset) { return Index3{} - offset; });
}

Real3 axis_strengths(const Problem& problem, const LinearOperator& linear) {
  for (int number = 0; number < kTrials; ++number) {
    const Trial trial(problem, number, true);
    Real3 moments{};
    Real3 sizes{};
    for (const auto& [offset, coefficient] : linear.coefficients) {
      const double value = trial.value(coefficient, trial.some_cell());
      for (int axis = 0; axis < 3; ++axis) {
        moments[axis] += value * static_cast<double>(offset[axis] * offset[axis]);
        sizes[axis] += offset[axis] != 0 ? std::abs(value) : 0;
      }
    }
    const double total = sizes[kZ] + sizes[kY] + sizes[kX];
    if (!(total > 0 && std::isfinite(total))) continue;
    // A fourth derivative has no second moment.
    for (int axis = 0; axis < 3; ++axis) moments[axis] = std::max(std::abs(moments[axis]), sizes[axis] / 8);
    return moments;
  }
  const Real3& spacing = problem.grid.spacing;
  return {1 / (spacing[kZ] * spacing[kZ]), 1 / (spacing[kY] * spacing[kY]), 1 / (spacing[kX] * spacing[kX])};
}

}  // namespace fp64sim
