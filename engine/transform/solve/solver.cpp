#include "engine/transform/solve/solver.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "engine/core/wording.hpp"
#include "engine/transform/solve/operator_traits.hpp"
#include "engine/transform/solve/row_scaling.hpp"
#include "engine/transform/solve/solvability.hpp"
#include "engine/transform/solve/writing.hpp"
#include "engine/transform/usage.hpp"

namespace fp64sim {
namespace {

using namespace writing;

using Walls = std::array<std::array<Face, 2>, 3>;

Face without_value(Face face) {
  if (face.rule == Rule::constant) return {Rule::zero, {}, {}};
  if (face.rule == Rule::neumann) return {Rule::reflect, {}, {}};
  if (face.value) face.value = Expression(0.0).term;
  return face;
}

// The wall of the field less `level`.
Face lowered_by(Face face, const Expression& level) {
  if (face.rule == Rule::zero) return {Rule::constant, (-level).term, {}};
  if (face.value && face.rule != Rule::neumann) face.value = (face.value - level).term;
  return face;
}

// Robin's ghost rounds the cell's value, even where the ambient one is 0.
bool needs_level(const Face& face) {
  return face.rule == Rule::robin || (face.value && Expression(face.value).number() != 0.0);
}

bool holds_value(Rule rule) {
  return rule == Rule::zero || rule == Rule::constant || rule == Rule::dirichlet;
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
        walls_(problem.fields[unknown()].faces),
        system_(read_system()) {
    if (linear().coefficients.empty()) {
      throw ConfigError(equation.where,
                        fmt::format("this equation does not involve {}", in_quotes(system_.name())),
                        "'for' names the field to find");
    }
    require_boundary_rules(problem, *system_.imbalance.term);
  }

  Stages expand(const Inheritance& inheritance) {
    find_symmetry();
    add_fields();
    if (system_.is_symmetric) system_.weight = mirror_weight();
    const GridOperator finest = smoothed_operator();
    const Multigrid multigrid(problem_, finest, axes(), axis_strengths(problem_, linear()),
                              {system_.is_symmetric, linear().is_uniform()});
    set_up(multigrid, finest);
    const Refined refined = refine(system_, multigrid);
    add(refined.stages);
    add(require_solvable(system_, refined, inheritance));

    const auto cells = static_cast<double>(product(problem_.grid.shape));
    problem_.solvers.push_back({equation_.unknowns(),
                                system_.is_symmetric ? "conjugate gradients" : "BiCGStab", multigrid.grids(),
                                fields_used_ + multigrid.coarse_values() / cells});
    return std::move(stages_);
  }

 private:
  int unknown() const { return equation_.parts.front().unknown; }
  const LinearOperator& linear() const { return system_.linear; }
  void add(const Stages& more) { stages_.insert(stages_.end(), more.begin(), more.end()); }

  System read_system() {
    const Expression imbalance =
        without_reductions((Expression(equation_.parts[0].right) - equation_.parts[0].left).term);
    return {problem_, equation_, imbalance, LinearOperator::of(problem_, (-imbalance).term, unknown())};
  }

  // `balance` takes a constant off the equation as it is written, so that one stays so.
  void find_symmetry() {
    constexpr int kMostDivisors = 3;
    system_.is_symmetric = is_symmetric(problem_, linear(), unknown());
    TermPtr scaled = system_.imbalance.term;
    for (int i = 0; i < kMostDivisors && !system_.is_symmetric && !equation_.balances; ++i) {
      scaled = without_row_divisor(scaled, unknown());
      if (!scaled) return;
      LinearOperator rows = LinearOperator::of(problem_, (-Expression(scaled)).term, unknown());
      if (!is_symmetric(problem_, rows, unknown())) continue;
      system_.imbalance = scaled;
      system_.linear = std::move(rows);
      system_.is_symmetric = true;
    }
  }

  TermPtr without_reductions(const TermPtr& whole) {
    const auto is_unknown = [&](const Term& term) {
      const auto* read = std::get_if<term::FieldRead>(&term.node);
      return read != nullptr && read->field == unknown() && read->level == 0;
    };
    return algebra::replaced(whole, [&](const TermPtr& term) -> TermPtr {
      if (!term->is<term::Reduction>()) return nullptr;
      if (any_part(*term, is_unknown)) {
        throw ConfigError(term->where,
                          fmt::format("an equation cannot hold a reduction of its unknown, {}",
                                      in_quotes(problem_.fields[unknown()].name)),
                          "where the equation leaves the mean open, the solver keeps the one it starts from");
      }
      return kept(problem_, add_update(stages_), term).term;
    });
  }

  // Solves for one unknown share their fields, and the scalar that one's walls read.
  int field(std::string_view role, const std::function<Face(const Face&)>& wall_like = without_value) {
    ++fields_used_;
    const std::string name = fmt::format("{}'s {}", system_.name(), role);
    const auto known = std::ranges::find(problem_.fields, name, &Field::name);
    if (known != problem_.fields.end()) return static_cast<int>(known - problem_.fields.begin());
    const int number = add_hidden_field(problem_, name, 1);
    for (int axis = 0; axis < 3; ++axis)
      std::ranges::transform(walls_[axis], problem_.fields[number].faces[axis].begin(), wall_like);
    return number;
  }

  Expression level() {
    const std::string name = system_.name() + "'s level";
    const auto known = std::ranges::find(problem_.scalars, name, &Scalar::name);
    if (known == problem_.scalars.end())
      return new_scalar(problem_, {.name = name, .kind = Scalar::Kind::temporary});
    return algebra::make_term(term::ScalarRead{static_cast<int>(known - problem_.scalars.begin())});
  }

  void add_fields() {
    if (std::ranges::any_of(walls_,
                            [](const auto& sides) { return std::ranges::any_of(sides, needs_level); }))
      system_.level = level();
    system_.correction = field("correction", [&](const Face& face) {
      return system_.level ? lowered_by(face, *system_.level) : face;
    });
    system_.residual = field("residual");
    system_.direction = field("direction");
    system_.work = {field("smoothed"), field("next smoothed")};
    if (!system_.is_symmetric) system_.image = field("image");
  }

  std::array<GridAxis, 3> axes() const {
    std::array<GridAxis, 3> all;
    for (int axis = 0; axis < 3; ++axis)
      all[axis] = {problem_.grid.shape[axis], walls_[axis][0].rule == Rule::periodic};
    return all;
  }

  // Half of a cell on a `mirror` wall lies beyond it.
  Expression mirror_weight() const {
    Expression weight = 1;
    for (int axis = 0; axis < 3; ++axis) {
      const auto last = static_cast<double>(problem_.grid.shape[axis] - 1);
      for (const int side : {0, 1}) {
        if (walls_[axis][side].rule == Rule::mirror && last > 0)
          weight = weight * where(algebra::has_index(axis, side * last), 0.5, 1);
      }
    }
    return weight;
  }

  // Jacobi's sweeps blow up on central differences of a strong flow, so multigrid takes the flow half
  // upwind, with shorter steps. That needs less than half the iterations of taking it wholly upwind.
  // With at least half of the row's size, the eigenvalues of the operator over its diagonal are at most 2.
  GridOperator smoothed_operator() {
    const Expression sign = where(linear().centre() < 0, -1, 1);
    LinearOperator upwind = linear();
    Expression damping = 0;
    for (int axis = 0; axis < 3 && !system_.is_symmetric; ++axis) {
      const Expression added = upwind_diffusion(linear(), axis, sign) / 2;
      if (added.number() == 0.0) continue;
      damping = damping + 1.5 * added;
      for (const int side : {0, 1}) upwind.add_tie(across_face(face_number(axis, side)), -(sign * added));
    }
    const Expression size = larger(size_of(upwind.centre()), upwind.sum_of_sizes() / 2) + damping;
    // A row that is not finite counts as solved for, so that it is reported.
    Expression inverse_diagonal = where(size, where(size < HUGE_VAL, sign / size, size), 0);
    std::optional<int> mask;
    if (!linear().is_uniform()) {
      const int stored = field("inverse diagonal");
      stages_.push_back(setting(stored, inverse_diagonal));
      inverse_diagonal = value_of(stored);
      mask = system_.direction;
      if (!system_.is_symmetric) system_.row_scale = size_of(inverse_diagonal);
    }
    system_.solved = applied(Op::not_equal, {inverse_diagonal, 0});
    const Expression scale = applied(Op::sign, {inverse_diagonal}) * system_.weight;
    return {std::bind_front(&LinearOperator::applied_to, upwind), inverse_diagonal, scale,
            network_like(problem_, linear(), unknown(), scale, mask), system_.work};
  }

  bool may_send_constants_to_zero() const {
    const std::optional<double> sum = linear().sum.number();
    if (!sum) return true;
    if (*sum != 0) return false;
    return !linear().is_uniform() || std::ranges::none_of(linear().coefficients, [&](const auto& entry) {
      return std::ranges::any_of(std::array{kZ, kY, kX}, [&](int axis) {
        const Rule rule = walls_[axis][entry.first[axis] > 0 ? 1 : 0].rule;
        return entry.first[axis] != 0 && holds_value(rule);
      });
    });
  }

  bool operator_can_change() const {
    for (const auto& sides : walls_) {
      if (can_change(sides[0].transfer) || can_change(sides[1].transfer)) return true;
    }
    return std::ranges::any_of(linear().coefficients,
                               [](const auto& entry) { return can_change(entry.second.term); });
  }

  // A weak tie or sink matters only as far as the cells are not all held by sinks anyway.
  Expression contrast_of(const Network& network) const {
    Expression strongest = 0, weakest = kHuge;
    for (const Expression& tie : network.conductances) {
      if (tie.number() == 0.0) continue;
      strongest = larger(strongest, tie);
      weakest = smaller(weakest, where(0 < tie, tie, kHuge));
    }
    const Expression looseness = ratio(strongest, network.sink);
    const Expression has_free_cell = greatest(both(0 < strongest, opposite(network.sink)));
    const Expression of_ties = where(has_free_cell, greatest(strongest) / least(weakest), 1);
    return smaller(larger(larger(of_ties, greatest(looseness)), 1), 1e30);
  }

  // What enters through a wall with no value takes its level from downstream, against the flow. That tie
  // weakens as exp(-Peclet number).
  Expression has_open_inflow(const Expression& inverse_diagonal) const {
    constexpr double kMostPeclet = 5;
    Expression is_open = 0;
    for (int axis = 0; axis < 3; ++axis) {
      Expression drift = 0, spread = 0;
      for (const auto& [offset, coefficient] : linear().coefficients) {
        const auto along = static_cast<double>(offset[axis]);
        drift = drift + along * (coefficient * inverse_diagonal);
        spread = spread + along * along / 2 * (coefficient * inverse_diagonal);
      }
      for (const int side : {0, 1}) {
        const Rule rule = walls_[axis][side].rule;
        if (rule == Rule::periodic || holds_value(rule)) continue;
        const auto length = static_cast<double>(problem_.grid.shape[axis]);
        is_open = either(is_open, kMostPeclet * size_of(spread) < (side == 0 ? length : -length) * drift);
      }
    }
    return is_open;
  }

  // A row whose ties outweigh its centre, as in Helmholtz's equation or where a flow converges, can bring an
  // eigenvalue near 0.
  Expression may_hide_mode(const Expression& inverse_diagonal) const {
    constexpr double kRounding = 1e-10;
    const Expression has_gain = linear().sum * inverse_diagonal < -kRounding;
    const bool has_no_sink = linear().sum.number() == 0.0;
    const bool is_steady_flow =
        has_no_sink && !system_.is_symmetric && linear().is_uniform() && !may_send_constants_to_zero();
    if (has_no_sink && !is_steady_flow) return 0.0;
    const Expression found = is_steady_flow ? has_open_inflow(inverse_diagonal) : has_gain;
    if (const std::optional<double> known = found.number()) return *known;
    return greatest(found);
  }

  // An operator that cannot change is set up once in each process.
  void set_up(const Multigrid& multigrid, const GridOperator& finest) {
    Stages stages{setting(system_.direction, system_.solved)};
    Update& sums = add_update(stages);
    system_.contrast = kept(problem_, sums, contrast_of(finest.network));
    system_.may_hide_mode = may_hide_mode(finest.inverse_diagonal);
    if (!system_.may_hide_mode.number()) system_.may_hide_mode = kept(problem_, sums, system_.may_hide_mode);
    if (may_send_constants_to_zero()) {
      const Expression leak = greatest(size_of(linear().applied_to_differences(system_.direction)));
      const Expression floats = both(opposite(leak), total(system_.solved));
      system_.mean_factor =
          kept(problem_, sums, where(floats, 1 / total(system_.weight * system_.solved), 0));
      system_.plain_mean_factor = kept(problem_, sums, where(floats, 1 / total(system_.solved), 0));
    }
    stages.insert(stages.end(), multigrid.set_up().begin(), multigrid.set_up().end());
    if (operator_can_change()) return add(stages);
    const Expression is_done = kept(problem_, add_update(stages), 1);
    stages_.push_back(Conditional{opposite(is_done).term, std::move(stages)});
  }

  Problem& problem_;
  const Equation& equation_;
  Walls walls_;
  Stages stages_;
  System system_;
  int fields_used_ = 0;
};

// By the equations' left sides.
std::map<TermPtr, Inheritance> find_inheritances(const Problem& problem) {
  std::map<TermPtr, const Equation*> equations;
  for (const Stages* stages : {&problem.setup, &problem.step}) {
    for_each_stage(*stages, [&](const Stage& stage) {
      if (const auto* equation = std::get_if<Equation>(&stage)) equations.emplace(equation->key(), equation);
    });
  }
  std::map<TermPtr, Inheritance> found;
  for (const auto& [left, equation] : equations) {
    Inheritance& own = found[left];
    own.origins = origins_at(problem, *equation);
    for (const auto& [other_left, other] : equations) {
      if (other_left != left) own.tolerance = std::max(own.tolerance, other->tolerance);
    }
  }
  return found;
}

}  // namespace

// An integrator copies the stages of its `before` and `after`. The copies of a solve share one set of grids.
void expand_solves(Problem& problem) {
  const std::map<TermPtr, Inheritance> inheritances = find_inheritances(problem);
  std::map<TermPtr, Stages> expanded;  // by left side
  const auto expand = [&](const Equation& equation) {
    const auto [entry, is_new] = expanded.try_emplace(equation.key());
    const algebra::SharedTerms shared;
    if (equation.parts.size() > 1 || problem.fields[equation.parts[0].unknown].channels > 1)
      throw ConfigError(equation.where, "this 'solve' has several unknowns or channels",
                        "solve for them in turn");
    if (is_new) entry->second = SolveExpander(problem, equation).expand(inheritances.at(equation.key()));
    return entry->second;
  };
  expand_stages<Equation>(problem.setup, expand);
  expand_stages<Equation>(problem.step, expand);
  expand_stages<Equation>(problem.refresh.stages, expand);
}

}  // namespace fp64sim
