#include "engine/transform/solve/iterative/elimination.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numbers>
#include <numeric>
#include <span>

#include "engine/core/wording.hpp"
#include "engine/transform/solve/iterative/pressures.hpp"
#include "engine/transform/solve/null_modes.hpp"
#include "engine/transform/solve/operator_traits.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim {
namespace {

using namespace writing;
using Pivot = Preconditioner::Pivot;

// An operator, and the same without its stored parts. See BlockInverse::Block.
struct BlockEntry {
  LinearOperator linear{};
  LinearOperator likeness{};

  void add(const BlockEntry& other) {
    linear.add(other.linear);
    likeness.add(other.likeness);
  }
  void add_sink(const Expression& sink) {
    linear.add_sink(sink);
    likeness.add_sink(sink);
  }
};

Expression sign_of_centre(const LinearOperator& linear) { return where(linear.centre() < 0, -1, 1); }

// At most 1 over the coefficient. A pivot may have lost most of that, but the terms of its equation have not.
Expression held_by(const Expression& coefficient, const Expression& response) {
  return response / larger(response * size_of(coefficient), 1);
}

// -left * right, where `right_at` gives a coefficient of `right` as it is in a neighbour.
template <class At>
LinearOperator minus_product(const LinearOperator& left, const LinearOperator& right, const At& right_at) {
  LinearOperator result;
  for (const auto& [first, outer] : left.coefficients) {
    for (const auto& [second, inner] : right.coefficients)
      result.add({{{first + second, -(outer * right_at(inner, first))}}});
    if (right.sum.number() != 0.0) result.sum = added(result.sum, -(outer * right_at(right.sum, first)));
  }
  return result;
}

// What an operator's ties do to the longest wave that is not a constant.
Expression least_tie(const Problem& problem, const LinearOperator& linear) {
  Expression sum = 0;
  for (const auto& [offset, coefficient] : linear.coefficients) {
    double phase = 0;
    for (const int axis : {kZ, kY, kX}) {
      const double along = std::numbers::pi * static_cast<double>(offset[axis]) /
                           static_cast<double>(problem.grid.shape[axis]);
      phase += along * along;
    }
    if (phase > 0) sum = added(sum, std::min(phase / 2, 1.0) * size_of(coefficient));
  }
  return sum;
}

// Beyond a wall, an unknown either does not respond at all, or does as inside.
Face wall_of_response(const Face& face) {
  if (face.rule == Rule::periodic) return face;
  const bool is_held = face.rule == Rule::zero || face.rule == Rule::constant;
  return {is_held ? Rule::zero : Rule::nearest, {}, {}};
}

class Elimination {
 public:
  Elimination(System& system, Stages& first, Stages& set_up)
      : system_(system),
        problem_(system.problem),
        stages_(set_up),
        storing_(system.is_coupled() ? set_up : first) {
    const std::vector<std::vector<std::size_t>> velocities = velocities_of_pressures(system);
    for (const UnknownField& unknown : system.unknowns) {
      Row& row = rows_.emplace_back(Row{.velocities = velocities[rows_.size()]});
      for (const LinearOperator& block : unknown.blocks) row.entries.push_back({block, block});
    }
  }

  std::vector<Pivot> pivots() {
    std::vector<Pivot> all;
    waiting_.resize(rows_.size());
    std::iota(waiting_.begin(), waiting_.end(), 0);
    while (!waiting_.empty()) {
      const auto next =
          std::ranges::min_element(waiting_, {}, [&](std::size_t each) { return turn_of(each); });
      const std::size_t number = *next;
      waiting_.erase(next);
      all.push_back(take(number));
    }
    if (!system_.is_coupled()) return all;
    Update& masks = add_update(stages_);
    for (const UnknownField& unknown : system_.unknowns)
      masks.assignments.push_back({unknown.direction, unknown.solved.term});
    find_gains(all);
    return all;
  }

 private:
  struct Row {
    std::vector<BlockEntry> entries{};
    Expression sink = 0;                    // that the elimination adds to its own entry
    std::vector<std::size_t> velocities{};  // if it is a pressure
    std::optional<int> short_waves{};       // a field: what the velocities add to it in those
    BlockEntry long_waves{};
    Expression inverse_diagonal = 0;
    Expression response = 0;  // the pivot's inverse, for the longest wave
  };

  const LinearOperator& entry(std::size_t row, std::size_t column) const {
    return rows_[row].entries[column].linear;
  }
  const LinearOperator& given(std::size_t row, std::size_t column) const {
    return system_.unknowns[row].blocks[column];
  }

  // Exact eliminations come first, and those that need the others' last.
  int turn_of(std::size_t number) const {
    if (!rows_[number].velocities.empty()) return 2;
    if (entry(number, number).empty()) return 3;
    return entry(number, number).has_ties() ? 1 : 0;
  }

  Expression stored(std::size_t number, const std::string& role, const Expression& value) {
    if (!differs_by_cell(value)) return value;
    const int field = system_.field(system_.unknowns[number], role);
    stages_.push_back(setting(field, value));
    return value_of(field);
  }

  Pivot take(std::size_t number) {
    Row& row = rows_[number];
    UnknownField& unknown = system_.unknowns[number];
    BlockEntry own = row.entries[number];
    if (own.linear.has_ties() && row.velocities.empty()) row.sink = added(row.sink, shift_of(number));
    own.add_sink(stored(number, "sink", row.sink));
    if (!own.linear.has_ties() && !row.short_waves)
      own.add_sink(in_place_of_zero(number, own.linear.centre()));

    Pivot pivot{number};
    for (const BlockEntry& each : row.entries) pivot.blocks.push_back(each.linear);
    if (row.short_waves) {
      BlockEntry with_long_waves = own;
      with_long_waves.add(row.long_waves);
      add_inverse(pivot, with_long_waves);
      own.add_sink(value_of(*row.short_waves));
    }
    add_inverse(pivot, own);
    const BlockInverse& inverse = pivot.inverses.back();
    pivot.is_exact = !row.short_waves && !inverse.multigrid();

    unknown.solved = applied(Op::not_equal, {pivot.inverses.front().inverse_diagonal(), 0});
    if (system_.is_symmetric()) unknown.weight = inverse.weight();
    if (system_.is_coupled() || (!system_.is_symmetric() && !own.linear.is_uniform()))
      unknown.row_scale = size_of(row.inverse_diagonal);
    if (const Expression centre = given(number, number).centre();
        row.sink.number() != 0.0 && centre.number() != 0.0)
      unknown.row_scale = stored(number, "row scale", held_by(centre, unknown.row_scale));
    row.response = row.inverse_diagonal;
    if (row.short_waves) return pivot;

    raise_contrast(inverse.contrast());
    if (!pivot.is_exact)
      unknown.may_hide_mode = may_hide_mode(problem_, unknown, own.linear, row.inverse_diagonal);
    if (!unknown.may_hide_mode.number())
      unknown.may_hide_mode = kept(problem_, add_update(stages_), unknown.may_hide_mode);
    if (pivot.is_exact) {
      eliminate_exactly(number);
    } else if (system_.is_coupled()) {
      eliminate_roughly(pivot, own.linear);
    }
    return pivot;
  }

  void add_inverse(Pivot& pivot, const BlockEntry& own) {
    const UnknownField& unknown = system_.unknowns[pivot.unknown];
    if (own.linear.empty()) {
      throw ConfigError(
          system_.equation.where,
          fmt::format(
              "the equation for {} does not involve it, and is no constraint on an unknown that it acts on",
              in_quotes(system_.name(unknown))),
          "the n-th equation belongs to the n-th name in 'for'; give each unknown the equation with its "
          "highest derivative");
    }
    const bool is_symmetric_block = system_.is_coupled() ? is_symmetric(problem_, own.likeness, unknown.field)
                                                         : unknown.has_symmetric_block;
    const BlockInverse& inverse = pivot.inverses.emplace_back(
        system_, unknown, BlockInverse::Block{own.linear, own.likeness, is_symmetric_block},
        pivot.inverses.empty() ? "" : "second ", storing_);
    if (system_.is_coupled() && inverse.multigrid())
      system_.has_wide_spectrum |=
          !is_symmetric_block || is_indefinite(problem_, given(pivot.unknown, pivot.unknown));
    append(stages_, inverse.set_up());
    Expression& sum = rows_[pivot.unknown].inverse_diagonal;
    sum = added(sum, inverse.inverse_diagonal());
  }

  void raise_contrast(const Expression& contrast) {
    if (contrast.number() == 1.0) return;
    system_.contrast = system_.contrast.number()
                           ? contrast
                           : kept(problem_, add_update(stages_), larger(system_.contrast, contrast));
  }

  // Two unknowns that turn into each other at the rate s, as in [K -s; s K], have the Schur complement
  // K + s^2 / K, which no local operator is near. But K + s is near enough to serve as both pivots. An
  // exchange that conserves something needs no shift, and would lose its cancellation by one.
  Expression shift_of(std::size_t number) const {
    const LinearOperator& own = entry(number, number);
    const Expression sink = size_of(added(own.sum, rows_[number].sink));
    Expression rate = 0;
    for (const std::size_t later : waiting_) {
      const Expression &there = entry(number, later).sum, &back = entry(later, number).sum;
      if (there.number() == 0.0 || back.number() == 0.0) continue;
      const LinearOperator& other = entry(later, later);
      const Expression loop = (there * sign_of_centre(own)) * (back * sign_of_centre(other));
      const Expression is_exchange =
          both(0 <= loop, loop <= (1 + 1e-9) * sink * size_of(added(other.sum, rows_[later].sink)));
      rate = added(rate, where(is_exchange, 0,
                               applied(Op::sqrt, {size_of(loop * ratio(own.centre(), other.centre()))})));
    }
    return rate.number() == 0.0 ? rate : sign_of_centre(own) * larger(rate - sink, 0);
  }

  // The order of the pivots is the same in all cells, so one may be 0 where the system is regular, as in
  // [0 1; 1 1]. A small stand-in then costs one more iteration.
  Expression in_place_of_zero(std::size_t number, const Expression& pivot) const {
    Expression natural = 0, any = 0;
    for (const std::size_t later : waiting_) {
      const Expression &there = entry(number, later).sum, &back = entry(later, number).sum;
      if (there.number() == 0.0 || back.number() == 0.0) continue;
      const Expression loop = where(system_.unknowns[later].factor, there * back, 0);
      natural = added(natural, size_of(ratio(loop, entry(later, later).centre())));
      any = added(any, where(loop, size_of(there), 0));
    }
    if (any.number() == 0.0) return 0;
    return where(size_of(pivot) <= 1e-10 * natural, where(natural, 1e-6 * natural, any), 0);
  }

  // -left * response * right, for a pivot's response. What must be read in a neighbour is stored first, since
  // the config's own fields need have no ghosts.
  BlockEntry through(std::size_t number, const BlockEntry& left, const Expression& response,
                     const BlockEntry& right) {
    const auto formally = [&](const Expression& coefficient, const Index3& offset) -> Expression {
      const Expression value = response * coefficient;
      return offset == Index3{} || !differs_by_cell(value)
                 ? value
                 : algebra::make_term(term::Shifted{offset}, {value.term});
    };
    const bool needs_wall =
        std::ranges::any_of(problem_.fields[system_.unknowns[number].field].faces, [](const auto& sides) {
          return wall_of_response(sides[0]).rule == Rule::zero ||
                 wall_of_response(sides[1]).rule == Rule::zero;
        });
    const auto really = [&](const Expression& coefficient, const Index3& offset) -> Expression {
      if (!left.linear.has_ties()) return where(response, response * coefficient, 0);
      if (differs_by_cell(coefficient))
        return neighbour(response_field(number, where(response, response * coefficient, 0)), offset);
      if (!differs_by_cell(response) && !needs_wall) return response * coefficient;
      return neighbour(response_field(number, response), offset) * coefficient;
    };
    return {minus_product(left.linear, right.linear, really),
            minus_product(left.likeness, right.likeness, formally)};
  }

  int response_field(std::size_t number, const Expression& value) {
    const auto [entry, is_new] = responses_.try_emplace({number, value.term});
    if (!is_new) return entry->second;
    entry->second = system_.field(system_.unknowns[number], fmt::format("response {}", responses_.size()),
                                  wall_of_response);
    stages_.push_back(setting(entry->second, value));
    return entry->second;
  }

  void add_to_entry(std::size_t row, std::size_t column, const BlockEntry& more) {
    if (row == column && !more.linear.has_ties()) {
      rows_[row].sink = added(rows_[row].sink, more.linear.centre());
    } else {
      rows_[row].entries[column].add(more);
    }
  }

  void eliminate_exactly(std::size_t number) {
    for (const std::size_t row : waiting_) {
      for (const std::size_t column : waiting_) {
        if (entry(row, number).empty() || entry(number, column).empty()) continue;
        add_to_entry(row, column,
                     through(number, rows_[row].entries[number], rows_[number].response,
                             rows_[number].entries[column]));
      }
    }
  }

  void eliminate_roughly(Pivot& pivot, const LinearOperator& own) {
    const std::size_t number = pivot.unknown;
    const BlockInverse& inverse = pivot.inverses.front();
    Expression& response = rows_[number].response;
    response =
        ratio(applied(Op::sign, {inverse.inverse_diagonal()}), size_of(own.sum) + least_tie(problem_, own));
    const auto is_pressure = [&](std::size_t row) {
      return std::ranges::count(rows_[row].velocities, number) > 0;
    };
    for (const std::size_t row : waiting_) {
      for (const std::size_t column : waiting_) {
        const Expression &left = entry(row, number).sum, &right = entry(number, column).sum;
        if (left.number() == 0.0 || right.number() == 0.0 || (row == column && is_pressure(row))) continue;
        if (!pivot.rest) pivot.rest = {own, response, system_.field(system_.unknowns[number], "unmet")};
        BlockEntry more;
        more.add_sink(where(response, -(left * response * right), 0));
        add_to_entry(row, column, more);
      }
    }
    if (std::ranges::none_of(waiting_, is_pressure)) return;

    const Expression& least_response = inverse.inverse_diagonal();
    const Expression sign = applied(Op::sign, {least_response});
    const int cycled = inverse.add_cycle(sign, stages_);
    response = value_of(response_field(number, sign * larger(value_of(cycled), size_of(least_response))));
    responses_[{number, response.term}] = std::get<term::FieldRead>(response.term->node).field;
    for (const std::size_t row : waiting_) {
      if (!is_pressure(row)) continue;
      add_short_waves(row, number,
                      ratio(sign, larger(size_of(own.centre() - own.sum), own.sum_of_tie_sizes() / 2)));
      rows_[row].long_waves.add(
          through(number, rows_[row].entries[number], response, rows_[number].entries[row]));
    }
    // A region that only far more sluggish cells join to the rest has a pressure that multigrid may miss.
    const Expression sizes = size_of(least_response);
    raise_contrast(kept(problem_, add_update(stages_),
                        smaller(larger(greatest(sizes) / least(where(sizes, sizes, kHuge)), 1), 1e30)));
  }

  // The diagonal of the product, in which a velocity is held by its ties alone.
  void add_short_waves(std::size_t pressure, std::size_t velocity, const Expression& response) {
    std::optional<int>& sum = rows_[pressure].short_waves;
    if (!sum) {
      sum = system_.field(system_.unknowns[pressure], "short waves");
      stages_.push_back(setting(*sum, 0));
    }
    const int moved = system_.field(system_.unknowns[velocity], "response", wall_of_response);
    const auto& gradient = entry(velocity, pressure).coefficients;
    for (const auto& [offset, coefficient] : entry(pressure, velocity).coefficients) {
      const auto back = gradient.find(Index3{} - offset);
      if (back == gradient.end()) continue;
      stages_.push_back(setting(moved, where(response, response * back->second, 0)));
      stages_.push_back(setting(*sum, value_of(*sum) - coefficient * neighbour(moved, offset)));
    }
  }

  // Against a Laplacian, a first derivative gains most at a wavelength between the shortest and the longest.
  UnknownField::Gain gain_of(std::size_t row, std::size_t from, Update& sums) {
    const LinearOperator& block = given(row, from);
    const Expression shortest = system_.unknowns[row].row_scale;
    const Expression longest = held_by(given(row, row).sum, size_of(rows_[row].response));
    const auto most = [&](const Expression& size, const Expression& response) {
      return size.number() == 0.0 ? size
                                  : kept(problem_, sums, greatest(where(shortest, size * response, 0)));
    };
    const Expression between = applied(Op::sqrt, {shortest}) * applied(Op::sqrt, {longest});
    return {
        from, most(size_of(block.sum), longest),
        most(block.sum_of_tie_sizes(), share_first_derivative(problem_, block, block) ? between : shortest)};
  }

  void find_gains(std::span<const Pivot> pivots) {
    Update sums;
    for (std::size_t turn = 0; turn < pivots.size(); ++turn) {
      const std::size_t row = pivots[turn].unknown;
      for (std::size_t other = 0; other < pivots.size(); ++other) {
        if (other == turn || given(row, pivots[other].unknown).empty()) continue;
        UnknownField::Gain& gain =
            system_.unknowns[row].gains.emplace_back(gain_of(row, pivots[other].unknown, sums));
        gain.is_unseen = other > turn && !pivots[turn].is_exact;
      }
    }
    add_unless_empty(stages_, sums);
  }

  System& system_;
  Problem& problem_;
  Stages& stages_;
  Stages& storing_;  // gets the inverse diagonals
  std::vector<Row> rows_;
  std::vector<std::size_t> waiting_;
  std::map<std::pair<std::size_t, TermPtr>, int> responses_;  // the stored ones, by unknown and value
};

}  // namespace

std::vector<Pivot> eliminate(System& system, Stages& first, Stages& set_up) {
  return Elimination(system, first, set_up).pivots();
}

}  // namespace fp64sim
