#include "engine/transform/solve/solver.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "engine/core/wording.hpp"
#include "engine/transform/solve/krylov.hpp"
#include "engine/transform/solve/operator_traits.hpp"
#include "engine/transform/usage.hpp"

namespace fp64sim {
namespace {

using algebra::applied;
using algebra::Expression;
using algebra::make_term;
using algebra::total;
using algebra::value_of;
using algebra::where;

// Shares of the sizes of the terms in a sum, below which the sum is taken for rounding.
constexpr double kRowRounding = 1e-13, kSumRounding = 1e-11;
// The residual that an iteration carries along drifts from the true one, but by this much only if it has
// failed.
constexpr double kMostDrift = 1e-5;
// A start whose residual is this many times that of 0 is dropped, since its rounding would stay in the
// answer.
constexpr double kWorstStart = 1e3;
// A row counts in the test of convergence as if its diagonal were at least this share of the typical one.
constexpr double kWeakestRow = 1e-2;

Expression size_of(const Expression& value) { return applied(Op::abs, {value}); }
Expression larger(const Expression& a, const Expression& b) { return applied(Op::max, {a, b}); }
Expression opposite(const Expression& condition) { return applied(Op::logical_not, {condition}); }
Expression either(const Expression& a, const Expression& b) { return applied(Op::logical_or, {a, b}); }
Update& add_update(Stages& stages) { return std::get<Update>(stages.emplace_back(Update{})); }
int number_of(const Expression& scalar) { return std::get<term::ScalarRead>(scalar.term->node).scalar; }

using Magnitudes = std::unordered_map<TermPtr, TermPtr>;
Expression magnitude(const Problem& problem, const TermPtr& term, Magnitudes& known);

Expression magnitude_by_kind(const Problem& problem, const TermPtr& term, Magnitudes& known) {
  if (term->value() != nullptr) return size_of(term);
  const auto part = [&](int which) { return magnitude(problem, term->operands[which], known); };
  if (const auto* apply = std::get_if<term::Apply>(&term->node)) {
    if (apply->op == Op::add || apply->op == Op::subtract) return part(0) + part(1);
    if (apply->op == Op::negate) return part(0);
    if (apply->op == Op::multiply) return part(0) * part(1);
    if (apply->op == Op::divide) return part(0) / size_of(term->operands[1]);
    if (apply->op == Op::where) return where(term->operands[0], part(1), part(2));
  }
  if (term->is<term::ChannelSum, term::Picked, term::Stack>()) {
    std::vector<TermPtr> operands = term->operands;
    for (TermPtr& operand : operands) operand = magnitude(problem, operand, known).term;
    return make_term(term->node, std::move(operands), term->channels);
  }
  const auto* read = std::get_if<term::FieldRead>(&term->node);
  if (read == nullptr || !read->stencil || problem.stencils[*read->stencil].mixes_channels)
    return size_of(term);
  double weights = 0;
  for (const double weight : problem.stencils[*read->stencil].weights) weights += std::abs(weight);
  const TermPtr plain =
      make_term(term::FieldRead{read->field, read->level, read->reads, {}}, {}, term->channels);
  return size_of(term) + weights * size_of(plain);
}

// What the term would come to if nothing in its sums cancelled.
Expression magnitude(const Problem& problem, const TermPtr& term, Magnitudes& known) {
  if (!known.contains(term)) known[term] = magnitude_by_kind(problem, term, known).term;
  return known[term];
}

Face without_value(Face face) {
  if (face.rule == Rule::constant) return {Rule::zero, {}, {}};
  if (face.rule == Rule::neumann) return {Rule::reflect, {}, {}};
  if (face.value) face.value = Expression(0.0).term;
  return face;
}

bool can_change(const TermPtr& term) {
  return term && term->contains<term::FieldRead, term::Time, term::StepNumber, term::TimeStep,
                                term::ScalarRead, term::Random>();
}

class SolveExpander {
 public:
  SolveExpander(Problem& problem, const Equation& equation)
      : problem_(problem),
        equation_(equation),
        name_(problem.fields[equation.unknown].name),
        faces_(problem.fields[equation.unknown].faces),
        imbalance_(without_reductions((Expression(equation.right) - equation.left).term)),
        linear_(LinearOperator::of(problem, (-imbalance_).term, equation.unknown)) {
    if (linear_.coefficients.empty()) {
      throw ConfigError(equation.where, fmt::format("this equation does not involve {}", in_quotes(name_)),
                        "'for' names the field to find");
    }
    require_boundary_rules(problem, *imbalance_.term);
  }

  Stages expand() {
    const bool symmetric = is_symmetric(problem_, linear_, equation_.unknown);
    residual_ = field("residual", true);
    direction_ = field("direction");
    work_ = {field("correction"), field("next correction")};
    if (symmetric) weight_ = mirror_weight();
    find_diagonal();

    const Expression scale = applied(Op::sign, {inverse_diagonal_}) * weight_;
    const std::optional<int> mask = linear_.is_uniform() ? std::nullopt : std::optional(direction_);
    const Multigrid multigrid(problem_,
                              {std::bind_front(&LinearOperator::applied_to, linear_), inverse_diagonal_,
                               scale, network_like(problem_, linear_, equation_.unknown, scale, mask), work_},
                              axes(), axis_strengths(problem_, linear_), {symmetric, linear_.is_uniform()});
    set_up(multigrid);
    choose_start();
    const Krylov krylov{linear_, multigrid, equation_.unknown, residual_, direction_,
                        work_,   solved_,   weight_,           unit_,     mean_factor_};
    begin(krylov, symmetric);
    iterate(symmetric ? krylov.conjugate_gradients() : krylov.bicgstab(field("image")));
    finish();

    const auto cells = static_cast<double>(product(problem_.grid.shape));
    problem_.solvers.push_back(
        {equation_.unknown, symmetric, multigrid.grids(), fields_used_ + multigrid.coarse_values() / cells});
    return std::move(stages_);
  }

 private:
  // Solves for one unknown share their fields. All but the residual have its boundary rules without the
  // values.
  int field(std::string_view role, bool keeps_values = false) {
    ++fields_used_;
    const std::string name = fmt::format("{}'s {}", name_, role);
    const auto known = std::ranges::find(problem_.fields, name, &Field::name);
    if (known != problem_.fields.end()) return static_cast<int>(known - problem_.fields.begin());
    const int number = add_hidden_field(problem_, name, 1);
    for (int axis = 0; axis < 3; ++axis) {
      for (const int side : {0, 1})
        problem_.fields[number].faces[axis][side] =
            keeps_values ? faces_[axis][side] : without_value(faces_[axis][side]);
    }
    return number;
  }

  Expression new_scalar() {
    problem_.scalars.push_back({.kind = Scalar::Kind::temporary});
    return make_term(term::ScalarRead{static_cast<int>(problem_.scalars.size()) - 1});
  }

  // The value that this has in the stage, in a scalar.
  Expression kept(Update& stage, const Expression& value) {
    Expression scalar = new_scalar();
    stage.scalars.push_back({number_of(scalar), value.term});
    return scalar;
  }

  void add_if(const Expression& condition, Stages body) {
    stages_.push_back(Conditional{condition.term, std::move(body)});
  }

  Requirement requirement(const Expression& holds, const Expression& shown, std::string_view cause,
                          std::string hint) const {
    return {holds.term, shown.term, fmt::format("`{}` {}", equation_.text, cause), std::move(hint),
            equation_.where};
  }

  bool is_unknown(const Term& term) const {
    const auto* read = std::get_if<term::FieldRead>(&term.node);
    return read != nullptr && read->field == equation_.unknown && read->level == 0;
  }

  TermPtr without_reductions(const TermPtr& whole) {
    return algebra::replaced(whole, [&](const TermPtr& term) -> TermPtr {
      if (!term->is<term::Reduction>()) return nullptr;
      if (any_part(*term, [&](const Term& part) { return is_unknown(part); })) {
        throw ConfigError(
            term->where,
            fmt::format("an equation cannot hold a reduction of its unknown, {}", in_quotes(name_)),
            "where the equation leaves the mean open, the solver keeps the one it starts from");
      }
      return kept(add_update(stages_), term).term;
    });
  }

  Expression imbalance_of(int field) const {
    return algebra::replaced(imbalance_.term, [&](const TermPtr& term) -> TermPtr {
      if (!is_unknown(*term)) return nullptr;
      term::FieldRead read = std::get<term::FieldRead>(term->node);
      read.field = field;
      return make_term(std::move(read), {}, term->channels);
    });
  }

  std::array<GridAxis, 3> axes() const {
    std::array<GridAxis, 3> all;
    for (int axis = 0; axis < 3; ++axis)
      all[axis] = {problem_.grid.shape[axis], faces_[axis][0].rule == Rule::periodic};
    return all;
  }

  // Half of a cell on a `mirror` wall lies beyond it.
  Expression mirror_weight() const {
    Expression weight = 1;
    for (int axis = 0; axis < 3; ++axis) {
      const auto last = static_cast<double>(problem_.grid.shape[axis] - 1);
      for (const int side : {0, 1}) {
        if (faces_[axis][side].rule == Rule::mirror && last > 0)
          weight = weight * where(algebra::has_index(axis, side * last), 0.5, 1);
      }
    }
    return weight;
  }

  // With at least half of the row's size, the eigenvalues of the operator over its diagonal are at most 2.
  void find_diagonal() {
    const Expression centre = linear_.centre();
    const Expression size = larger(size_of(centre), linear_.sum_of_sizes() / 2);
    // A row that is not finite counts as solved for, so that it is reported.
    inverse_diagonal_ = where(size, where(size < HUGE_VAL, where(centre < 0, -1, 1) / size, size), 0);
    if (!linear_.is_uniform()) {
      const int stored = field("inverse diagonal");
      stages_.push_back(Update{.assignments = {{stored, inverse_diagonal_.term}}});
      inverse_diagonal_ = value_of(stored);
    }
    solved_ = applied(Op::not_equal, {inverse_diagonal_, 0});
  }

  bool may_send_constants_to_zero() const {
    const std::optional<double> sum = linear_.sum().number();
    if (!sum) return true;
    if (std::abs(*sum) > kRowRounding * linear_.sum_of_sizes().number().value()) return false;
    return std::ranges::none_of(linear_.coefficients, [&](const auto& entry) {
      return std::ranges::any_of(std::array{kZ, kY, kX}, [&](int axis) {
        const Rule rule = faces_[axis][entry.first[axis] > 0 ? 1 : 0].rule;
        return entry.first[axis] != 0 &&
               (rule == Rule::zero || rule == Rule::constant || rule == Rule::dirichlet);
      });
    });
  }

  bool operator_can_change() const {
    for (const auto& sides : faces_) {
      if (can_change(sides[0].transfer) || can_change(sides[1].transfer)) return true;
    }
    return std::ranges::any_of(linear_.coefficients,
                               [](const auto& entry) { return can_change(entry.second.term); });
  }

  // An operator that cannot change is set up once in each process.
  void set_up(const Multigrid& multigrid) {
    Stages stages{Update{.assignments = {{direction_, solved_.term}}}};
    if (may_send_constants_to_zero()) {
      Update& stage = add_update(stages);
      const Expression leak =
          algebra::reduced(ReductionKind::max, size_of(inverse_diagonal_ * linear_.applied_to(direction_)));
      const Expression floats = applied(Op::logical_and, {leak <= kRowRounding, total(solved_)});
      mean_factor_ = kept(stage, where(floats, 1 / total(weight_ * solved_), 0));
      plain_mean_factor_ = kept(stage, where(floats, 1 / total(solved_), 0));
    }
    stages.insert(stages.end(), multigrid.set_up().begin(), multigrid.set_up().end());
    if (operator_can_change()) {
      stages_.insert(stages_.end(), stages.begin(), stages.end());
    } else {
      const Expression is_done = kept(add_update(stages), 1);
      add_if(opposite(is_done), std::move(stages));
    }
  }

  // The sum of the squares of `values`, less their part that no solution can meet.
  Expression squares_within_reach(const Expression& values) const {
    const Expression squares = total(values * values);
    if (!mean_factor_) return squares;
    const Expression mean = *mean_factor_ * total(weight_ * values);
    return squares - where(*mean_factor_, mean * (2 * total(values) - mean / plain_mean_factor_), 0);
  }

  // Leaves the residuals at 0 and at the start in the work fields. These sums have no squares, which might
  // overflow or vanish.
  void choose_start() {
    const Expression u = value_of(equation_.unknown);
    const Expression at_zero = value_of(work_[0]), at_start = value_of(work_[1]);
    stages_.push_back(Update{.assignments = {{residual_, where(solved_, 0, u).term}}});
    stages_.push_back(Update{.assignments = {{work_[1], where(solved_, imbalance_, 0).term},
                                             {work_[0], where(solved_, imbalance_of(residual_), 0).term}}});
    Update sums{.scalars = {{equation_.iterations, Expression(0.0).term}}};
    const Expression size = total(size_of(at_zero)), start_size = total(size_of(at_start));
    const Expression is_finite = kept(sums, size + start_size < HUGE_VAL);
    const Expression is_dropped = kept(sums, kWorstStart * size <= start_size);
    unit_ = kept(sums, where(size, larger(size, 1e-300), 1));
    if (mean_factor_) mean_ = kept(sums, plain_mean_factor_ * total(where(solved_, u, 0)));
    if (!linear_.is_uniform()) {
      const Expression over_diagonal = total(size_of(at_zero * inverse_diagonal_));
      weak_factor_ = kept(sums, where(over_diagonal, kWeakestRow * size / over_diagonal, 0));
    }
    stages_.push_back(std::move(sums));
    stages_.push_back(requirement(is_finite, 0, "holds NaN or infinity before it is solved",
                                  "look for a division by zero in it, or for steps that are too large"));
    add_if(is_dropped, {Update{.assignments = {{equation_.unknown, where(solved_, mean_, u).term},
                                               {work_[1], at_zero.term}}}});
  }

  // Huge rows, such as those of a penalty, must not hide the residual of the others.
  Expression weak_squares_of(const Expression& values) const {
    const Expression raised = values * (*weak_factor_ * inverse_diagonal_);
    return total(raised * raised);
  }

  void begin(const Krylov& krylov, bool symmetric) {
    const Expression at_zero = value_of(work_[0]) * (1 / unit_), at_start = value_of(work_[1]) * (1 / unit_);
    const Expression first = krylov.without_mean(at_start);
    stages_.push_back(Update{
        .assignments = {{residual_, first.term}, {direction_, (symmetric ? Expression(0.0) : first).term}}});
    Update sums;
    const Expression whole = total(at_zero * at_zero);
    reference_ = kept(sums, larger(squares_within_reach(at_zero), kRowRounding * whole));
    squares_ = kept(sums, total(at_start * at_start));
    first_squares_ = kept(sums, total(at_start * at_start) + whole);
    if (weak_factor_) weak_squares_ = kept(sums, weak_squares_of(at_start));
    stages_.push_back(std::move(sums));
  }

  Expression has_converged() const {
    return larger(squares_, weak_squares_) <= equation_.tolerance * equation_.tolerance * reference_;
  }
  Expression count() const { return make_term(term::ScalarRead{equation_.iterations}); }

  void iterate(Stages body) {
    const Expression r = value_of(residual_);
    Update sums{
        .scalars = {{number_of(squares_), total(r * r).term}, {equation_.iterations, (count() + 1).term}}};
    if (weak_factor_) sums.scalars.push_back({number_of(weak_squares_), weak_squares_of(r).term});
    body.push_back(std::move(sums));
    const auto limit = static_cast<double>(equation_.limit);
    const Expression runs_away = opposite(squares_ <= 1e30 * first_squares_);
    stages_.push_back(Loop{.body = std::move(body),
                           .count = equation_.limit,
                           .passes = where(has_converged(), 0, limit).term,
                           .until = either(either(has_converged(), limit <= count()), runs_away).term,
                           .where = equation_.where});
  }

  void finish() {
    const Expression u = value_of(equation_.unknown), left_over = value_of(residual_);
    stages_.push_back(Update{.assignments = {{residual_, where(solved_, imbalance_ * (1 / unit_), 0).term}}});
    Update sums;
    const Expression true_squares = kept(sums, squares_within_reach(left_over));
    const Expression all_squares = kept(sums, total(left_over * left_over));
    const auto largest_term = [&](const Expression& values) {
      const Expression terms = size_of(where(solved_, values / inverse_diagonal_, 0));
      return kept(sums, algebra::reduced(ReductionKind::max, terms) / unit_);
    };
    const Expression spread = largest_term(u);
    const Expression level = mean_factor_ ? largest_term(mean_) : 0;
    Expression unmet = 0, is_rounding = 1, drift = 0;
    if (mean_factor_) {
      const Expression sum = total(weight_ * left_over) * unit_;
      unmet = kept(sums, *mean_factor_ * sum);
      Magnitudes known;
      const Expression sizes = total(where(solved_, magnitude(problem_, imbalance_.term, known), 0));
      is_rounding = kept(sums, either(opposite(*mean_factor_), size_of(sum) <= kSumRounding * sizes));
      drift = kept(sums, plain_mean_factor_ * total(where(solved_, u, 0)) - mean_);
    }
    stages_.push_back(std::move(sums));

    const auto rounding_of = [&](const Expression& terms) {
      return kRowRounding * kRowRounding * static_cast<double>(product(problem_.grid.shape)) * terms * terms;
    };
    const double most = std::max(kMostDrift, 2 * equation_.tolerance);
    const Expression is_solved =
        applied(Op::logical_and,
                {has_converged(), true_squares <= most * most * first_squares_ + rounding_of(level)});
    const Expression share = applied(Op::sqrt, {larger(true_squares, weak_squares_) / reference_});
    // The unknown has run off along a pattern that the operator sends to 0.
    const Expression is_singular = opposite(spread * spread <= 1e18 * first_squares_);
    stages_.push_back(requirement(
        either(is_solved, opposite(is_singular)), share,
        fmt::format(
            "has no solution that can be found: {} grows without bound, and the residual is {{:.3g}} times "
            "its size at {} = 0",
            name_, name_),
        "see whether the fields that it reads are blowing up, or its terms differ in size by over 1e10; in a "
        "region that is sealed off from every wall with a value, the right side must add up to 0"));
    stages_.push_back(requirement(
        is_solved, share,
        fmt::format(
            "has not converged within its limit of {}: the residual is {{:.3g}} of its size at {} = 0, and "
            "the tolerance is {:g}",
            counted(equation_.limit, "iteration"), name_, equation_.tolerance),
        "if the residual is small, raise 'limit' or 'tolerance'; if not, the equation may have no solution"));
    // Rounding blurs the true residual: that of the row's terms, and that of taking the unmet part out of it.
    const Expression blur =
        rounding_of(spread) + kRowRounding * (all_squares + kRowRounding * first_squares_);
    const double missed = 10 * equation_.tolerance;
    stages_.push_back(requirement(
        true_squares <= missed * missed * reference_ + blur, share,
        fmt::format("has a residual of {{:.3g}} of its size at {} = 0, since rounding kept it above the "
                    "tolerance of {:g}",
                    name_, equation_.tolerance),
        "to go on from this answer, solve it a second time; this is said only once"));
    std::get<Requirement>(stages_.back()).only_warns = true;
    if (!mean_factor_) return;
    stages_.push_back(requirement(
        is_rounding, unmet,
        fmt::format("has no solution as it stands, so {{:.3g}} was taken off its right side in each cell"),
        fmt::format(
            "nothing fixes the level of {} (a term below 1e-13 of the others cannot), so the right side must "
            "add up to what crosses the walls; this is said only once",
            name_)));
    std::get<Requirement>(stages_.back()).only_warns = true;
    add_if(applied(Op::not_equal, {drift, 0}),
           {Update{.assignments = {{equation_.unknown, where(solved_, u - drift, u).term}}}});
  }

  Problem& problem_;
  const Equation& equation_;
  std::string name_;
  std::array<std::array<Face, 2>, 3> faces_;
  Stages stages_;
  Expression imbalance_;  // right - left
  LinearOperator linear_;

  int residual_ = 0;
  int direction_ = 0;
  std::array<int, 2> work_{};
  int fields_used_ = 0;
  Expression weight_ = 1;
  Expression inverse_diagonal_ = 0;
  Expression solved_ = 1;

  // These are scalars.
  std::optional<Expression> mean_factor_;  // as Krylov has it
  Expression plain_mean_factor_ = 0;       // the same without weights
  Expression mean_ = 0;                    // that the unknown keeps
  Expression unit_ = 1;                    // of the residual, and so of the squares below
  std::optional<Expression> weak_factor_;  // if the rows differ: kWeakestRow times the typical diagonal
  Expression weak_squares_ = 0;            // those of the residual, with each row scaled to that diagonal
  Expression reference_ = 0;               // the residual's squares with the unknown at 0
  Expression first_squares_ = 0;           // those, and its squares at the start
  Expression squares_ = 0;                 // its squares now
};

}  // namespace

// An integrator copies the stages of its `before` and `after`. The copies of a solve share one set of grids.
void expand_solves(Problem& problem) {
  std::map<TermPtr, Stages> expanded;  // by left side
  const auto expand = [&](const Equation& equation) {
    const auto [entry, is_new] = expanded.try_emplace(equation.left);
    const algebra::SharedTerms shared;
    if (is_new) entry->second = SolveExpander(problem, equation).expand();
    return entry->second;
  };
  expand_stages<Equation>(problem.setup, expand);
  expand_stages<Equation>(problem.step, expand);
  expand_stages<Equation>(problem.refresh.stages, expand);
}

}  // namespace fp64sim
