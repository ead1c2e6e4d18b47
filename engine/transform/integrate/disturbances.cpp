#include "engine/transform/integrate/disturbances.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numbers>
#include <set>
#include <utility>
#include <vector>

#include "engine/ir/reads.hpp"
#include "engine/transform/calculus/pieces.hpp"
#include "engine/transform/gradient/workspace.hpp"
#include "engine/transform/integrate/growth.hpp"
#include "engine/transform/integrate/rounding.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim::integrate {
namespace {

using namespace writing;

constexpr double kFastestLastingDecay = 3;  // over the age; a faster one is gone, and its error with it
constexpr double kStableTurn = 2;           // of dopri5, which then still damps its fastest mode well
constexpr int kExplicitWaves = 4;           // stability keeps its substeps short enough for longer ones
constexpr std::size_t kMostPairsInWaves = 64;

Expression product_of(const Expression& a, const Expression& b) {
  return a.number() == 0.0 || b.number() == 0.0 ? 0.0 : a * b;
}
Expression root_of(const Expression& value) { return applied(Op::sqrt, {larger(value, 0)}); }
Expression if_finite(const Expression& rate) { return where(rate < kHuge, rate, 0); }

// What a block of the Jacobian multiplies a wave by.
struct Symbol {
  Expression real = 0, imaginary = 0;

  Symbol operator*(const Symbol& other) const {
    return {added(product_of(real, other.real), -product_of(imaginary, other.imaginary)),
            added(product_of(real, other.imaginary), product_of(imaginary, other.real))};
  }
  Expression size() const {
    return imaginary.number() == 0.0 ? size_of(real) : root_of(real * real + imaginary * imaginary);
  }
};

class DisturbanceMeter {
 public:
  DisturbanceMeter(const Substep& substep, Expression age, Expression excess)
      : substep_(substep), problem_(substep.problem), age_(std::move(age)), excess_(std::move(excess)) {}

  Stages write(const EmbeddedPair& pair, const std::optional<Jacobian>& jacobian) {
    Stages stages;
    if (jacobian) {
      take_rows(*jacobian, stages);
      measure_rows(stages);
      if (const auto growth = growth_in_substep(substep_, pair, *jacobian, Seeds::everywhere, stages))
        raise(*growth, stages);
    }
    if (jacobian && jacobian->is_exact) return stages;
    const Expression end_of_step = substep_.start_time + time_step(problem_);
    raise(turns_ * kFastestLastingDecay / end_of_step, stages);
    raise(turns_ / 2 * rate_outside_rows(!jacobian), stages);
    return stages;
  }

 private:
  void raise(const Expression& to, Stages& stages) const {
    const Expression value = with_reductions_kept(problem_, {to}, stages).front();
    set(add_update(stages), excess_, larger(excess_, if_finite(value)));
  }

  void take_rows(const Jacobian& jacobian, Stages& stages) {
    rows_ = jacobian.rows;
    std::vector<Expression> slopes;
    for (const SparseRow& row : rows_) {
      for (const auto& entry : row) slopes.push_back(entry.second);
    }
    slopes = with_reductions_kept(problem_, slopes, stages);
    auto next = slopes.begin();
    for (SparseRow& row : rows_) {
      for (auto& entry : row) entry.second = *next++;
    }
  }

  Expression size_of_block(int row, int column) const {
    Expression size = 0;
    for (const auto& entry : rows_[row]) {
      if (entry.first.first == column) size = added(size, size_of(entry.second));
    }
    return size;
  }

  // No mode is faster than a row's own sizes, with the swings between it and each other row.
  void measure_rows(Stages& stages) {
    Expression bound = 0;
    for (int row = 0; row < std::ssize(rows_); ++row) {
      Expression rate = size_of_block(row, row);
      for (int other = 0; other < std::ssize(rows_); ++other) {
        const Expression coupling = product_of(size_of_block(row, other), size_of_block(other, row));
        if (other == row || coupling.number() == 0.0) continue;
        rate = rate + root_of(coupling);
        if (row < other && pairs_.size() < kMostPairsInWaves) pairs_.emplace_back(row, other);
      }
      bound = larger(bound, if_finite(rate));
    }
    const Expression fastest = held_scalar(problem_);
    set(add_update(stages), fastest, greatest_anywhere(bound));
    raise(turns_ * smaller(fastest, kFastestLastingDecay / age_), stages);
    if (!is_stiff_) raise(substep_.size / kStableTurn * fastest, stages);
    if (pairs_.empty() && std::ranges::none_of(rows_, reads_neighbours)) return;
    stages.emplace_back(Conditional{(larger(excess_, 0.5) < turns_ * fastest).term, measure_waves()});
  }

  // From the shortest wave along each axis to the longest, and then a level field.
  Stages measure_waves() {
    Stages stages, body;
    find_drifts(stages);
    Expression fastest = 0;
    int waves = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const Index cells = problem_.grid.shape[axis];
      if (!is_read_along(axis) || cells == 1) continue;
      waves = std::max(waves, 1 + static_cast<int>(std::bit_width(static_cast<std::size_t>(cells - 1))));
      fastest = larger(fastest, lasting_rate_along(axis));
    }
    if (waves == 0) fastest = lasting_rate_along(kX);
    if (!is_stiff_) waves = std::min(waves, kExplicitWaves);
    set(add_update(stages), angle_, waves > 0 ? std::numbers::pi : 0);
    raise(turns_ * greatest_anywhere(fastest), body);
    set(add_update(body), angle_,
        where(angle_ < std::ldexp(1.5 * std::numbers::pi, 1 - waves), 0, angle_ / 2));
    stages.emplace_back(Loop{.body = std::move(body), .count = waves + 1});
    return stages;
  }

  bool is_read_along(int axis) const {
    return std::ranges::any_of(rows_, [&](const SparseRow& row) {
      return std::ranges::any_of(row, [&](const auto& entry) { return entry.first.second[axis] != 0; });
    });
  }

  // A wave drifts by how far a tie outweighs the tie back. A component's tie back to itself is taken from the
  // neighbour, or else a rough conductivity would pass for a flow.
  void find_drifts(Stages& stages) {
    Update storing;
    drifts_.resize(rows_.size());
    for (int number = 0; number < std::ssize(rows_); ++number) {
      for (const auto& entry : rows_[number]) {
        const int column = entry.first.first;
        const Index3 offset = entry.first.second;
        const auto back = rows_[number].find({column, Index3{} - offset});
        if (offset == Index3{} || (back != rows_[number].end() && offset < Index3{})) continue;
        Expression drift = entry.second;
        if (back != rows_[number].end()) {
          const bool is_plain = column != number || calculus::is_uniform(*back->second.term);
          drift = drift -
                  (is_plain ? back->second : from_neighbour(number, offset, back->second, drift, storing));
        }
        if (drift.number() != 0.0) drifts_[number].emplace(entry.first, drift);
      }
    }
    add_unless_empty(stages, storing);
  }

  Expression from_neighbour(int component, const Index3& offset, const Expression& tie,
                            const Expression& beside_wall, Update& storing) {
    const Unknown& u = substep_.unknowns[substep_.components[component].unknown];
    const int field = add_hidden_field(problem_, u.name + "'s tie back", 1);
    auto& walls = problem_.fields[field].faces;
    for (int axis = 0; axis < 3; ++axis) {
      const bool is_periodic = gradient::is_periodic(problem_.fields[u.number].faces, axis);
      for (Face& face : walls[axis]) face.rule = is_periodic ? Rule::periodic : Rule::zero;
    }
    storing.assignments.push_back({field, tie.term});
    return where(gradient::has_neighbour(problem_.grid, walls, offset), neighbour(field, offset),
                 beside_wall);
  }

  Symbol symbol_of(int row, int column, int axis) const {
    const auto turned = [&](Op op, const Column& place, const Expression& slope) {
      return slope * applied(op, {static_cast<double>(place.second[axis]) * angle_});
    };
    Symbol symbol;
    for (const auto& [place, slope] : rows_[row]) {
      if (place.first == column)
        symbol.real = added(symbol.real, place.second[axis] == 0 ? slope : turned(Op::cos, place, slope));
    }
    for (const auto& [place, drift] : drifts_[row]) {
      if (place.first == column && place.second[axis] != 0)
        symbol.imaginary = added(symbol.imaginary, turned(Op::sin, place, drift));
    }
    return symbol;
  }

  // What is conserved has a rate of 0, which the rounding of much faster ones must not raise.
  Expression lasting(const Symbol& rate, const Expression& fastest) const {
    return if_finite((rate.size() - 1e-13 * fastest) *
                     applied(Op::exp, {smaller(rate.real, 0) * (age_ / 5)}));
  }

  // The eigenvalues of each two components that read each other, and of each that has no such partner.
  Expression lasting_rate_along(int axis) const {
    Expression fastest = 0;
    std::set<int> paired;
    for (const auto& [i, j] : pairs_) {
      paired.insert({i, j});
      const Symbol a = symbol_of(i, i, axis), d = symbol_of(j, j, axis);
      const Symbol mean{(a.real + d.real) / 2, (a.imaginary + d.imaginary) / 2};
      const Symbol half{(a.real - d.real) / 2, (a.imaginary - d.imaginary) / 2};
      const Symbol apart = half * half, coupling = symbol_of(i, j, axis) * symbol_of(j, i, axis);
      const Symbol square{added(apart.real, coupling.real), added(apart.imaginary, coupling.imaginary)};
      const Symbol root{root_of((square.size() + square.real) / 2),
                        where(square.imaginary < 0, -1, 1) * root_of((square.size() - square.real) / 2)};
      for (const double sign : {1, -1}) {
        const Symbol rate{mean.real + sign * root.real, mean.imaginary + sign * root.imaginary};
        fastest = larger(fastest, lasting(rate, size_of_block(i, i) + size_of_block(j, j)));
      }
    }
    for (int i = 0; i < std::ssize(rows_); ++i) {
      if (!paired.contains(i)) fastest = larger(fastest, lasting(symbol_of(i, i, axis), size_of_block(i, i)));
    }
    return fastest;
  }

  static bool is_read_of(const Term& part, const Unknown& u) {
    const auto* read = std::get_if<term::FieldRead>(&part.node);
    if (u.is_scalar) return part.node == Term::Node(term::ScalarRead{u.number});
    return read != nullptr && read->field == u.number && read->level == 0 && !read->stencil;
  }

  // The most that a derivative moves if `from` moves by 1: in all, or through what the Jacobian leaves out.
  Expression gain(int row, const Unknown& from, bool counts_all) const {
    const Moves all = [&](const TermPtr& part) {
      return is_read_of(*part, from) ? std::optional<Expression>(1) : std::nullopt;
    };
    const Moves left_out = [&](const TermPtr& part) -> std::optional<Expression> {
      const std::optional<int> stencil = stencil_of(*part);
      if (part->is<term::Reduction>() || (stencil && is_too_wide_for_jacobian(problem_.stencils[*stencil])))
        return change_in(problem_, part, all);
      return std::nullopt;
    };
    counts_all |= from.is_scalar != substep_.unknowns[row].is_scalar;
    Expression most = 0;
    for (const Component& component : substep_.components) {
      if (component.unknown != row) continue;
      const Expression bound = change_in(problem_, component.inlined, counts_all ? all : left_out);
      if (bound.number() != 0.0) most = added(most, greatest_anywhere(if_finite(bound)));
    }
    return most;
  }

  // How fast an unknown forgets a level disturbance by itself. That slows an exchange with another.
  Expression own_decay(int unknown) const {
    Expression most = -kHuge;
    for (int number = 0; number < std::ssize(rows_); ++number) {
      if (substep_.components[number].unknown != unknown) continue;
      Expression sum = 0;
      for (const auto& entry : rows_[number])
        sum = entry.first.first == number ? added(sum, entry.second) : sum;
      most = larger(most, sum);
    }
    return rows_.empty() ? 0.0 : larger(-greatest_anywhere(most), 0);
  }

  // Through reductions and wide kernels, and between fields and scalars. Nothing tells how these modes decay,
  // and an implicit method takes them explicitly, so they are followed throughout. A swing counts double.
  Expression rate_outside_rows(bool counts_all) const {
    const std::vector<Unknown>& unknowns = substep_.unknowns;
    Expression fastest = 0;
    for (int row = 0; row < std::ssize(unknowns); ++row) {
      Expression rate = gain(row, unknowns[row], counts_all);
      for (int other = 0; other < std::ssize(unknowns); ++other) {
        const Expression there = other != row ? gain(row, unknowns[other], counts_all) : 0.0;
        if (there.number() == 0.0) continue;
        const Expression coupling = product_of(there, gain(other, unknowns[row], true));
        if (coupling.number() != 0.0)
          rate = rate + 2 * ratio(coupling, larger(root_of(coupling), own_decay(row) + own_decay(other)));
      }
      fastest = larger(fastest, rate);
    }
    return fastest;
  }

  const Substep& substep_;
  Problem& problem_;
  Expression age_, excess_;
  bool is_stiff_ = substep_.integration.method == Integration::Method::stiff;
  Expression turns_ = substep_.size / longest_turn(substep_.integration);  // for each unit of a rate
  Expression angle_ = held_scalar(problem_);                               // of a wave, from cell to cell
  std::vector<SparseRow> rows_, drifts_;                                   // by component
  std::vector<std::pair<int, int>> pairs_;
};

}  // namespace

// The leading errors in exp(z) are z^5 / 1180 and z^6 / 3600.
double longest_turn(const Integration& integration) {
  const double tolerance = std::max(integration.tolerance, 1e-12);
  const term::Apply power{Op::pow};  // which has the same bits on any machine
  const bool is_stiff = integration.method == Integration::Method::stiff;
  return std::min(is_stiff ? power(1180 * tolerance, 1.0 / 5) : power(3600 * tolerance, 1.0 / 6), 1.0);
}

Stages measure_disturbances(const Substep& substep, const EmbeddedPair& pair,
                            const std::optional<Jacobian>& jacobian, const Expression& age,
                            const Expression& excess) {
  return DisturbanceMeter(substep, age, excess).write(pair, jacobian);
}

}  // namespace fp64sim::integrate
