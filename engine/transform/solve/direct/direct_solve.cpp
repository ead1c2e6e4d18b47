#include "engine/transform/solve/direct/direct_solve.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "engine/analysis/waves.hpp"
#include "engine/core/wording.hpp"
#include "engine/transform/solve/difference_form.hpp"
#include "engine/transform/solve/direct/spectrum.hpp"
#include "engine/transform/solve/error_bound.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim {
namespace {

using namespace writing;

class DirectSolve {
 public:
  // The system has one unknown.
  DirectSolve(System system, TransformSolve solve, std::set<int>& fields_used)
      : system_(std::move(system)), solve_(std::move(solve)), fields_used_(fields_used) {}

  Stages expand(const Inheritance& inheritance) {
    describe_system();
    Stages stages, round;
    Update& start = add_update(stages);
    for (const Expression& each : {rounds_, extent_.whole_change, was_dropped_}) set(start, each, 0);
    set(start, last_change_, kHuge);
    take_residual(round);
    round.push_back(solve_);
    measure(round);
    judge(round);
    correct(round);
    stages.push_back(Loop{
        .body = std::move(round), .count = std::min(equation_.limit, kMostRounds), .until = is_answer_.term});
    stages.push_back(require_answer());
    if (row_.mean_factor)
      append(stages, require_solvable(system_, {{}, {{unmet_, first_size_, change_, 0}}, 0, 0}, inheritance));
    return stages;
  }

 private:
  static constexpr Index kMostRounds = 7;
  static constexpr double kWorstStart = 1e3;  // a start this many times the answer is given up
  static constexpr double kMostNoise = 30;    // tolerances by which rounds that no longer gain may disagree

  Expression scalar() { return new_scalar(problem_); }
  static int number_of(const Expression& scalar) {
    return std::get<term::ScalarRead>(scalar.term->node).scalar;
  }
  Expression u() const { return value_of(row_.field); }
  Expression correction() const { return value_of(solve_.to); }
  Waves waves(int axis) const { return {problem_.grid.shape[axis], solve_.ends[axis]}; }
  double cells() const { return static_cast<double>(product(problem_.grid.shape)); }

  // Solves share these fields, whatever their unknowns, unless the name says whose they are.
  int field(const std::string& name) {
    const auto known = std::ranges::find(problem_.fields, name, &Field::name);
    const auto number = static_cast<int>(known - problem_.fields.begin());
    if (known == problem_.fields.end()) add_hidden_field(problem_, name, 1);
    fields_used_.insert(number);
    return number;
  }

  void describe_system() {
    const LinearOperator& linear = row_.blocks.front();
    row_.has_symmetric_block = true;
    const auto is_number = [](const auto& entry) { return entry.second.number().has_value(); };
    if (std::ranges::none_of(linear.coefficients, is_number))
      row_.solved = applied(Op::not_equal, {linear.sum_of_sizes(), 0});
    bool may_float = linear.sum.number().value_or(0) == 0;
    double weights = 1;
    for (int axis = 0; axis < 3; ++axis) {
      auto length = static_cast<double>(waves(axis).cells);
      may_float &= waves(axis).has_constant();
      for (const int side : {0, 1}) {
        if (solve_.ends[axis][side] != Waves::End::even_at_cell) continue;
        const auto cell = static_cast<double>(side * (waves(axis).cells - 1));
        const Expression weight = where(algebra::has_index(axis, cell), 0.5, 1);
        row_.weight = row_.weight.number() ? weight : row_.weight * weight;
        length -= 0.5;
      }
      weights *= length;
    }
    solve_.from = solve_.to = field("the direct solves' correction");
    if (may_float) {  // the residual is then summed along with the correction
      const Expression floats = both(opposite(linear.sum), row_.solved);
      row_.mean_factor = where(floats, 1 / weights, 0);
      row_.plain_mean_factor = where(floats, 1 / cells(), 0);
      solve_.from = field("the direct solves' residual");
    }
    row_.residual = solve_.from;
    solve_.condition = number_of(condition_);
    solve_.cancellation = number_of(cancellation_);
  }

  static bool has_flux(const Face& face) {
    return face.rule == Rule::neumann && Expression(face.value).number() != 0.0;
  }

  // Beside a large u, a ghost would round a small flux away. So u is copied to a field whose walls have no
  // flux, and the ghosts of a field of zeros hold just the fluxes.
  std::array<int, 2> part_fluxes(Stages& round) {
    const int values = field(name_ + " without its walls' fluxes"),
              fluxes = field(name_ + "'s walls' fluxes");
    for (int axis = 0; axis < 3; ++axis) {
      for (const int side : {0, 1}) {
        const Face face = problem_.fields[row_.field].faces[axis][side];
        problem_.fields[values].faces[axis][side] = has_flux(face) ? Face{Rule::reflect, {}, {}} : face;
        problem_.fields[fluxes].faces[axis][side] = has_flux(face) ? face : without_value(face);
      }
    }
    round.push_back(Update{.assignments = {{values, u().term}, {fluxes, Expression(0.0).term}}});
    return {values, fluxes};
  }

  void take_residual(Stages& round) {
    const bool has_fluxes = std::ranges::any_of(problem_.fields[row_.field].faces, [](const auto& sides) {
      return std::ranges::any_of(sides, has_flux);
    });
    const std::array<int, 2> parts = has_fluxes ? part_fluxes(round) : std::array{row_.field, 0};
    const auto difference = [&](const Index3& offset) {
      const Expression inner = neighbour(parts[0], offset) - value_of(parts[0]);
      return has_fluxes ? inner + neighbour(parts[1], offset) : inner;
    };
    const DifferenceForm form = in_differences(problem_, row_.imbalance.term, row_.field, difference);
    round.push_back(setting(solve_.from, where(row_.solved, form.value(u()), 0)));
    // The transforms drop a constant too, but would spread the rounding of a large one over the other waves.
    if (row_.mean_factor && equation_.balances)
      round.push_back(setting(solve_.from, value_of(solve_.from) - mean_of_residual()));
  }

  Expression mean_of_residual() const {
    return row_.mean_factor.value() * total(row_.weight * value_of(solve_.from));
  }

  // One pass takes all the sums. The correction has no mean, but that is by the cells' weights.
  void measure(Stages& round) {
    Update& sums = add_update(round);
    set(sums, change_, greatest(size_of(correction())));
    set(sums, extent_.low, least(u() + correction()));
    set(sums, extent_.high, greatest(u() + correction()));
    if (row_.mean_factor && !equation_.balances) {
      unmet_ = kept(problem_, sums, mean_of_residual());
      first_size_ = kept(problem_, sums, total(size_of(value_of(solve_.from))));
    }
    if (row_.mean_factor && !row_.weight.number())
      drift_ = kept(problem_, sums, row_.plain_mean_factor * total(correction()));
    round.push_back(system_.requirement(
        either(change_ < HUGE_VAL, is_resonant()), 0, "holds NaN or infinity before it is solved",
        "see whether the fields that it reads have blown up, as they do if a loop round it diverges or dt is "
        "too large; or else look for a division by zero or a missing value"));
    round.push_back(system_.requirement(
        opposite(is_resonant()), where(cancellation_ < kHuge, 1 / cancellation_, 0),
        fmt::format("does not fix {}: for one wave, its terms cancel to {{:.3g}} of their size", name_),
        "move off the resonance, by a change of a coefficient or of the grid's size, or add a term that "
        "damps that wave"));
  }

  // The rounding of the coefficients themselves then moves the answer by more than the tolerance.
  Expression is_resonant() const {
    return std::clamp(equation_.tolerance, 1e-8, 1e-3) < kEpsilon * cancellation_;
  }

  // Rounds that are sound, and yet no longer gain, are following the rounding of the equation's own terms.
  void judge(Stages& round) {
    const Expression spoilt_share = smaller(2 * kEpsilon * condition_, 1);
    const Expression is_close =
        either(spoilt_share * change_ <= bound_.allowed(0, 10), change_ <= bound_.rounding(0, 100));
    const Expression is_sound =
        either(spoilt_share < 1e-4, change_ <= kMostNoise * equation_.tolerance * extent_.range());
    const Expression is_answer =
        either(is_close, both(both(2 <= rounds_, last_change_ < 2 * change_), is_sound));
    const Expression drops =
        both(opposite(either(is_answer, was_dropped_)), kWorstStart * extent_.largest() < change_);
    Update& verdict = add_update(round);
    set(verdict, is_answer_, is_answer);
    set(verdict, drops_, drops);
    set(verdict, was_dropped_, either(was_dropped_, drops));
    set(verdict, extent_.whole_change, larger(extent_.whole_change, change_));
    set(verdict, last_change_, where(drops, kHuge, change_));
    set(verdict, rounds_, rounds_ + 1);
    for (const int count : equation_.iterations) verdict.scalars.push_back({count, (rounds_ + 1).term});
  }

  // An answer of 0 would be chased for ever, since each round leaves a rest that is large beside it. So a
  // start that is far worse than a constant is dropped.
  void correct(Stages& round) {
    const Expression corrected = u() + (drift_.number() ? correction() : correction() - drift_);
    Expression level = 0;
    if (row_.mean_factor) {
      level = scalar();
      Stages dropping;
      set(add_update(dropping), level, row_.plain_mean_factor * total(u()));
      round.push_back(Conditional{drops_.term, std::move(dropping)});
    }
    round.push_back(setting(row_.field, where(drops_, level, corrected)));
  }

  Stage require_answer() const {
    if (equation_.limit < kMostRounds) {
      return system_.requirement(
          is_answer_, change_ / extent_.range(),
          fmt::format("has not converged within its limit of {}: the last moved {} by {{:.3g}} of its range",
                      counted(equation_.limit, "iteration"), name_),
          "raise 'limit' or 'tolerance'");
    }
    return system_.requirement(
        is_answer_, change_ / extent_.range(),
        fmt::format("cannot be solved to a tolerance of {:g}: rounding moves {} by {{:.3g}} of its range",
                    equation_.tolerance, name_),
        "raise 'tolerance', or take fewer cells along the longest axis");
  }

  System system_;
  TransformSolve solve_;
  std::set<int>& fields_used_;
  Problem& problem_ = system_.problem;
  const Equation& equation_ = system_.equation;
  UnknownField& row_ = system_.unknowns.front();
  std::string name_ = system_.name(row_);
  ErrorBound bound_{system_};
  const ErrorBound::Extent& extent_ = bound_.of(0);

  // Scalars of the whole solve.
  Expression rounds_ = scalar(), last_change_ = scalar(), was_dropped_ = scalar();
  Expression condition_ = scalar(), cancellation_ = scalar();
  // Of a round.
  Expression change_ = extent_.change, is_answer_ = scalar(), drops_ = scalar();
  // If nothing fixes the level: the residual's mean and the sum of its sizes, and the correction's plain
  // mean.
  Expression unmet_ = 0, first_size_ = 0, drift_ = 0;
};

}  // namespace

std::optional<Solver> solve_by_transforms(const System& system, const Inheritance& inheritance,
                                          Stages& stages) {
  std::vector<std::pair<UnknownField, TransformSolve>> solves;
  for (UnknownField row : system.unknowns) {
    const LinearOperator own = std::exchange(row.blocks[solves.size()], {});
    const bool is_apart = std::ranges::all_of(row.blocks, &LinearOperator::empty);
    if (!is_apart || row.factor.number().value_or(0) == 0) return std::nullopt;
    std::optional<TransformSolve> solve = spectrum_of(system.problem, own, row.field);
    if (!solve) return std::nullopt;
    row.blocks = {own};
    solves.emplace_back(std::move(row), std::move(*solve));
  }
  std::set<int> fields;
  for (const auto& [row, solve] : solves)
    append(stages, DirectSolve({system.problem, system.equation, {row}}, solve, fields).expand(inheritance));
  return Solver{{}, "transforms", 0, static_cast<double>(fields.size())};
}

}  // namespace fp64sim
