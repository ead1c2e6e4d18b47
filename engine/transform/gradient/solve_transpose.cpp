#include "engine/transform/gradient/solve_transpose.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "engine/analysis/linearisation.hpp"
#include "engine/transform/gradient/operator_transpose.hpp"
#include "engine/transform/gradient/pullback.hpp"
#include "engine/transform/gradient/read_transpose.hpp"
#include "engine/transform/newton/row_terms.hpp"
#include "engine/transform/solve/channels.hpp"
#include "engine/transform/solve/null_modes.hpp"
#include "engine/transform/solve/operator_traits.hpp"
#include "engine/transform/solve/row_scaling.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim::gradient {
namespace {

using algebra::applied;
using algebra::total;
using algebra::value_of;
using writing::ratio;
using writing::size_of;

constexpr std::size_t kMostReads = 512;
constexpr double kLoosestTolerance = 1e-8;
constexpr Index kLeastLimit = 50000;

int field_of(const Expression& read) { return std::get<term::FieldRead>(read.term->node).field; }

// One channel of an unknown, with its row of the Jacobian.
struct Component {
  int unknown = 0;  // these two as the config has them
  int channel = 0;
  TermPtr left{}, right{};

  int field = 0;  // with this channel alone
  Walls walls{};
  Expression factor = 1;  // of the whole row, which `blocks` leave out
  std::vector<LinearOperator> blocks{};
  int multiplier = 0;
  Expression solved = 1;
  Expression is_free = 0;  // a scalar: whether nothing fixes its level
  Expression mean = 0;     // of its cotangent, if so
};

class SolveTransposer {
 public:
  SolveTransposer(Workspace& workspace, Cotangents& cotangents, const Equation& equation)
      : workspace_(workspace), cotangents_(cotangents), problem_(workspace.problem), equation_(equation) {}

  void take_back() {
    read_components();
    for (Component& each : components_) find_solved_cells(each);
    for (std::size_t number = 0; number < components_.size(); ++number) find_free_level(number);
    solve();
    add_shares();
  }

 private:
  void read_components() {
    Equation plain = equation_;
    for (Equation::Part& part : plain.parts) {
      for (int own = 0; own < problem_.fields[part.unknown].channels; ++own)
        components_.push_back({part.unknown, own, part.left, part.right});
      part = {part.unknown, workspace_.without_reductions(part.left),
              workspace_.without_reductions(part.right)};
    }
    const ByChannel split = by_channel(problem_, plain);
    writing::append(workspace_.stages(), split.before);
    fields_ = split.equation.unknowns();
    for (std::size_t number = 0; number < components_.size(); ++number) {
      Component& own = components_[number];
      own.field = fields_[number];
      own.walls = linear_walls_of(problem_, std::get<term::FieldRead>(value_of(own.field).term->node));
      own.multiplier = multiplier_for(own);
    }
    for (std::size_t number = 0; const auto& [field, left, right] : split.equation.parts)
      read_row(number++, (Expression(left) - right).term);
  }

  int multiplier_for(const Component& own) {
    const auto [entry, is_new] = workspace_.multipliers.try_emplace(own.field);
    if (is_new) {
      entry->second = add_hidden_field(problem_, problem_.fields[own.field].name + "'s multiplier", 1);
      problem_.fields.back().faces = own.walls;
    }
    return entry->second;
  }

  // Newton's method has the Jacobian of a row that is not linear, as a linear term in other fields.
  std::vector<LinearOperator> blocks_of(const TermPtr& imbalance) const {
    const std::set<int> unknowns(fields_.begin(), fields_.end());
    const auto row = linearise(problem_, imbalance, {unknowns, true, kMostReads});
    if (row && !row->nonlinear) return LinearOperator::blocks_of(problem_, imbalance, fields_);
    newton::StandIns stand_ins;
    std::vector<int> multipliers;
    for (const Component& each : components_) multipliers.push_back(stand_ins[each.field] = each.multiplier);
    const std::optional<Expression> tangent =
        newton::RowTerms(problem_, imbalance, 0, unknowns).tangent(stand_ins, [](const Expression& slope) {
          return slope;
        });
    return LinearOperator::blocks_of(problem_, tangent.value_or(0.0).term, multipliers);
  }

  // A mask or a capacity that scales a row would scale a column of the transpose, where it would hide a
  // symmetry. So it is taken out, and divides the multiplier afterwards. `balance` needs the row as it is
  // written.
  void read_row(std::size_t number, const TermPtr& imbalance) {
    constexpr int kMostDivisors = 3;
    Component& own = components_[number];
    const Factored row = equation_.balances ? Factored{1, imbalance} : without_row_factor(imbalance, fields_);
    own.factor = row.factor;
    own.blocks = blocks_of(row.rest.term);
    if (equation_.balances || own.blocks[number].empty() ||
        is_symmetric(problem_, own.blocks[number], own.field))
      return;
    TermPtr scaled = row.rest.term;
    for (int i = 0; i < kMostDivisors && (scaled = without_row_divisor(scaled, own.field)); ++i) {
      std::vector<LinearOperator> blocks = blocks_of(scaled);
      if (!is_symmetric(problem_, blocks[number], own.field)) continue;
      Expression along = 0, length = 0;
      for (const auto& [offset, coefficient] : blocks[number].coefficients) {
        if (!own.blocks[number].coefficients.contains(offset)) continue;
        along = plus(along, own.blocks[number].coefficients.at(offset) * coefficient);
        length = plus(length, coefficient * coefficient);
      }
      divisors_.emplace(number, ratio(along, length));
      own.blocks = std::move(blocks);
      return;
    }
  }

  // A tie to a ghost that is a copy of the cell itself is no tie.
  void find_solved_cells(Component& own) {
    Expression size = 0;
    bool has_fixed_entry = false;
    for (std::size_t column = 0; column < components_.size(); ++column) {
      const LinearOperator& block = own.blocks[column];
      has_fixed_entry |= !block.empty() && block.is_uniform();
      has_fixed_entry |= block.sum.number().value_or(0) != 0;
      size = plus(size, size_of(block.sum));
      for (const auto& [offset, coefficient] : block.coefficients) {
        Expression tie = offset == Index3{} ? 0.0 : size_of(coefficient);
        for (const Route& route : routes_of(problem_.grid, components_[column].walls, offset)) {
          if (route.to_reader == Index3{} && route.factor.number() == 1.0)
            tie = where(lies_in(route.cells, problem_.grid.shape), 0, tie);
        }
        size = plus(size, tie);
      }
    }
    const Expression solved = where(own.factor, has_fixed_entry ? 1.0 : applied(Op::not_equal, {size, 0}), 0);
    own.solved = solved.number() == 1.0 ? solved : workspace_.stored(solved, own.walls);
  }

  void find_free_level(std::size_t number) {
    Component& own = components_[number];
    const LinearOperator& diagonal = own.blocks[number];
    const bool has_mask = own.solved.number() != 1.0;
    if (diagonal.sum.number().value_or(0) != 0 ||
        (!has_mask && !may_send_constants_to_zero(problem_, diagonal, own.field)))
      return;
    const int ones = field_of(has_mask ? own.solved : workspace_.stored(1, own.walls));
    Expression leak = 0;
    for (const Component& row : components_) {
      if (!row.blocks[number].empty())
        leak = plus(leak, where(row.solved, size_of(row.blocks[number].applied_to_differences(ones)), 0));
    }
    own.is_free = workspace_.kept(writing::opposite(writing::greatest(leak)));
    own.mean = workspace_.kept(
        where(own.is_free, ratio(total(where(own.solved, cotangent_of(own), 0)), total(own.solved)), 0));
  }

  Expression cotangent_of(const Component& own) const {
    return channel(cotangents_.of(Level{own.unknown}).value_or(0.0), own.channel);
  }

  void add_equation(std::vector<Equation::Part> parts) {
    Update start;
    for (const Equation::Part& part : parts)
      start.assignments.push_back({part.unknown, Expression(0.0).term});
    Equation transposed{.parts = std::move(parts),
                        .tolerance = std::min(equation_.tolerance, kLoosestTolerance),
                        .limit = std::max(equation_.limit, kLeastLimit),
                        .iterations = {add_scalar(workspace_.problem)},
                        .text = "the transpose of " + equation_.text,
                        .where = equation_.where};
    writing::append(workspace_.stages(), {std::move(start), std::move(transposed)});
  }

  // If A has a free level but is not symmetric, A' sends some other shape to 0, of which the solver knows
  // nothing. A sink in one cell picks the solution that is 0 there.
  Expression pin_of(const Component& own) {
    const CellIndices cell = own_cell_indices();
    const Index3& shape = problem_.grid.shape;
    const Expression number =
        (cell[kZ] * static_cast<double>(shape[kY]) + cell[kY]) * static_cast<double>(shape[kX]) + cell[kX];
    const Expression first = workspace_.kept(writing::least(where(own.solved, number, writing::kHuge)));
    return where(applied(Op::equal, {number, first}), own.is_free * own.blocks.front().centre(), 0);
  }

  void solve() {
    std::vector<Equation::Part> parts;
    std::optional<Expression> pin;
    Expression image = 0;
    for (std::size_t column = 0; column < components_.size(); ++column) {
      const Component& own = components_[column];
      const LinearOperator& diagonal = own.blocks[column];
      const Expression asymmetry = asymmetry_of(workspace_, diagonal, own.walls, own.multiplier);
      image = diagonal.empty() ? 0.0 : plus(diagonal.applied_to_differences(own.multiplier), asymmetry);
      for (const Component& row : components_) {
        if (&row != &own)
          image = plus(image, transposed_block(workspace_, row.blocks[column], own.walls, row.multiplier));
      }
      const bool is_alone = components_.size() == 1;
      if (is_alone && !is_zero(asymmetry) && !is_zero(own.is_free)) {
        pin = pin_of(own);
        image = image + *pin * value_of(own.multiplier);
      }
      const Expression given = workspace_.stored(where(own.solved, cotangent_of(own), 0));
      const Expression imbalance =
          calculus::minus(image, calculus::minus(given, times(own.mean, own.solved)));
      const bool has_empty_rows = is_alone && is_zero(asymmetry) && own.factor.number();
      parts.push_back({own.multiplier, where(has_empty_rows ? 1.0 : own.solved, imbalance, 0).term,
                       Expression(0.0).term});
    }
    add_equation(std::move(parts));
    if (equation_.balances && pin) balance(image, *pin);
    if (equation_.balances && components_.size() > 1) refuse_balance();
  }

  // The constant that `balance` takes off changes with the inputs too. That makes the multiplier add up to 0,
  // so the shape that A' sends to 0 is found, and added.
  void balance(const Expression& image, const Expression& pin) {
    const Component& own = components_.front();
    const Expression multiplier = value_of(own.multiplier);
    const Expression first = workspace_.stored(multiplier);
    add_equation({{own.multiplier, where(own.solved, image - pin, 0).term, Expression(0.0).term}});
    const Expression share = workspace_.kept(ratio(total(first), total(multiplier)));
    workspace_.stages().push_back(writing::setting(own.multiplier, first - share * multiplier));
  }

  void refuse_balance() const {
    for (std::size_t number = 0; number < components_.size(); ++number) {
      const Component& own = components_[number];
      if (is_zero(own.is_free) || own.blocks[number].empty() ||
          is_symmetric(problem_, own.blocks[number], own.field))
        continue;
      throw ConfigError(equation_.where,
                        "the gradient cannot pass through 'balance' in a system that is not symmetric",
                        "subtract the mean of the right side in the equation, and leave 'balance' out");
    }
  }

  void add_shares() {
    std::set<int> all_solved;
    for (const int unknown : equation_.unknowns()) {
      if (std::ranges::all_of(components_, [&](const Component& each) {
            return each.unknown != unknown || each.solved.number() == 1.0;
          }))
        all_solved.insert(unknown);
    }
    Pullback pullback(workspace_, all_solved);
    for (std::size_t number = 0; number < components_.size(); ++number) {
      const Component& own = components_[number];
      const Expression scale = divisors_.contains(number) ? own.factor * divisors_.at(number) : own.factor;
      const Expression multiplier = where(scale, calculus::over(value_of(own.multiplier), scale), 0);
      pullback.seed(own.left, own.channel, -multiplier);
      pullback.seed(own.right, own.channel, multiplier);
    }
    cotangents_.add(pullback.run());

    Shares to_start;
    Overwritten unknowns;
    for (const Component& own : components_) {
      if (!workspace_.activity.is_active(Quantity::field(own.unknown))) continue;
      unknowns.levels.insert({own.unknown});
      const Expression share = where(own.solved, own.mean, cotangent_of(own));
      if (!is_zero(share)) to_start.fields[{own.unknown}][own.channel] = {share};
    }
    cotangents_.add(to_start, unknowns);
  }

  Workspace& workspace_;
  Cotangents& cotangents_;
  Problem& problem_;
  const Equation& equation_;
  std::vector<Component> components_;
  std::vector<int> fields_;                     // by component
  std::map<std::size_t, Expression> divisors_;  // likewise: what else scales its row
};

}  // namespace

void take_solve_back(Workspace& workspace, Cotangents& cotangents, const Equation& equation) {
  if (std::ranges::any_of(equation.unknowns(),
                          [&](int field) { return cotangents.of(Level{field}).has_value(); }))
    SolveTransposer(workspace, cotangents, equation).take_back();
}

}  // namespace fp64sim::gradient
