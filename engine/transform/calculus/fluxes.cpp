#include "engine/transform/calculus/fluxes.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/analysis/varied_params.hpp"
#include "engine/ir/reads.hpp"
#include "engine/ir/vectors.hpp"
#include "engine/transform/adjoint/run_forms.hpp"

namespace fp64sim::calculus {
namespace {

using algebra::applied;
using algebra::make_term;
using algebra::where;

std::optional<Op> operation_of(const Term& term) {
  const auto* apply = std::get_if<term::Apply>(&term.node);
  return apply != nullptr ? std::optional(apply->op) : std::nullopt;
}

bool is_gradient(const Term& term) {
  const auto* differential = std::get_if<term::Differential>(&term.node);
  return differential != nullptr && differential->kind == term::Differential::Kind::grad;
}

// What is the same in every cell is kept apart, and multiplied in once, after the faces are subtracted.
struct OnFace {
  Expression scale;
  Expression rest;

  Expression whole() const { return times(scale, rest); }
};

// A flattened product. All but the last are as they are written.
struct Factors {
  Expression uniform = 1;
  Expression material = 1;  // over `divisor`
  Expression divisor = 1;
  Expression changing = 1;
  Expression with_gradient = 1;  // on the face

  Factors operator*(const Factors& other) const {
    return {times(uniform, other.uniform), times(material, other.material), times(divisor, other.divisor),
            times(changing, other.changing), times(with_gradient, other.with_gradient)};
  }
  Factors operator/(const Factors& other) const {
    return {over(uniform, other.uniform), times(material, other.divisor), times(divisor, other.material),
            over(changing, other.changing), over(with_gradient, other.with_gradient)};
  }
};

class FaceWriter {
 public:
  FaceWriter(const Setting& setting, int axis)
      : setting_(setting), problem_(setting.problem), grid_(problem_.grid), axis_(axis) {}

  // One channel, with picks, lists and channel sums taken out from above its products.
  Expression opened(const TermPtr& term, int which) {
    const std::pair key(term, term->channels == 1 ? 0 : which);
    if (const auto known = opened_.find(key); known != opened_.end()) return known->second;
    TermPtr result = open(term, key.second).term;
    return opened_[key] = std::move(result);
  }

  // Of an opened term. Between two means, the cell's own value cancels.
  Expression outflow(const TermPtr& term) {
    return remembered(outflows_, term, [&]() -> Expression {
      const double spacing = grid_.spacing[axis_];
      if (!has_gradient(term)) return 0.5 / spacing * across_cell(setting_.in_cell(term), axis_);
      const std::optional<Op> op = operation_of(*term);
      if (op == Op::add || op == Op::subtract)
        return applied(*op, {outflow(term->operands[0]), outflow(term->operands[1])});
      const auto [scale, rest] = on_face(term);
      return scale / spacing * (rest - shifted(rest, step_along(axis_, -1)));
    });
  }

 private:
  template <class Value, class Work>
  static Value remembered(std::unordered_map<TermPtr, Value>& known, const TermPtr& term, const Work& work) {
    if (const auto found = known.find(term); found != known.end()) return found->second;
    Value value = work();
    return known.emplace(term, std::move(value)).first->second;
  }

  Expression in_cell(const Expression& value) const { return setting_.in_cell(value.term); }
  Expression beyond(const Expression& value) const { return shifted(value, step_along(axis_)); }

  // Whether the face can be taken through it.
  bool is_transparent(const Term& term) const {
    if (const auto* kernel = std::get_if<term::Convolved>(&term.node)) {
      const Stencil& stencil = problem_.stencils[kernel->stencil];
      return !stencil.mixes_channels && !stencil.adjoint_of;
    }
    return !term.is<term::Differential, term::Reduction, term::Random>();
  }

  bool has_gradient(const TermPtr& term) {
    if (!term->contains<term::Differential>()) return false;
    return remembered(has_gradient_, term, [&] {
      const auto below = [&](const TermPtr& each) { return has_gradient(each); };
      return is_gradient(*term) || (is_transparent(*term) && std::ranges::any_of(term->operands, below));
    });
  }

  Expression open(const TermPtr& term, int which) {
    if (term->value() != nullptr) return channel(term, which);
    if (const auto* picked = std::get_if<term::Picked>(&term->node))
      return opened(term->operands[0], picked->channels[which]);
    if (term->is<term::Stack>()) return opened(term->operands[which], 0);
    std::vector<Expression> parts;
    if (term->is<term::ChannelSum>()) {
      for (int each = 0; each < term->operands[0]->channels; ++each)
        parts.push_back(opened(term->operands[0], each));
      return sum_of(parts);
    }
    if (const auto* apply = std::get_if<term::Apply>(&term->node)) {
      for (const TermPtr& operand : term->operands) parts.push_back(opened(operand, which));
      return applied(*apply, parts);
    }
    if (term->is<term::Shifted, term::Convolved>() && has_gradient(term))
      return make_term(term->node, {opened(term->operands[0], which).term}, 1, term->where);
    return channel(term, which);
  }

  OnFace on_face(const TermPtr& term) {
    return remembered(on_faces_, term, [&]() -> OnFace {
      if (is_uniform(*term)) return {in_cell(term), 1};
      if (!has_gradient(term)) return {0.5, in_cell(term) + beyond(in_cell(term))};
      if (is_gradient(*term)) return slope(*term, 0);
      if (const auto* picked = std::get_if<term::Picked>(&term->node))
        return slope(*term->operands[0], picked->channels[0]);
      if (is_product(*term)) return product_on_face(term);
      if (!term->is<term::Apply>()) {
        const auto [scale, rest] = on_face(term->operands[0]);
        return {scale, make_term(term->node, {rest.term}, 1, term->where)};
      }
      refuse_choice_by_cell(*term);
      std::vector<Expression> operands;
      for (const TermPtr& operand : term->operands) operands.push_back(on_face(operand).whole());
      return {1, applied(std::get<term::Apply>(term->node), operands)};
    });
  }

  OnFace slope(const Term& gradient, int which) const {
    const int along = vector_axes(grid_)[which];
    const Expression value = in_cell(gradient.operands[0]);
    if (along == axis_) return {1 / grid_.spacing[along], beyond(value) - value};
    const Expression rise = across_cell(value, along);
    return {0.25 / grid_.spacing[along], rise + beyond(rise)};
  }

  bool chooses_by_cell(const Term& term) {
    return operation_of(term) == Op::where && !has_gradient(term.operands[0]) &&
           !is_uniform(*term.operands[0]);
  }

  // where(mask, F, 0) is the mask times F. Null for any other term.
  TermPtr masked_branch(const Term& term) {
    if (!chooses_by_cell(term)) return nullptr;
    if (is_always_zero(term.operands[2])) return term.operands[1];
    return is_always_zero(term.operands[1]) ? term.operands[2] : nullptr;
  }

  // On a face between the two kinds of cell, neither branch would be right.
  void refuse_choice_by_cell(const Term& term) {
    if (!chooses_by_cell(term)) return;
    throw ConfigError(term.where, "inside 'div', 'where' cannot choose between two fluxes by their cell",
                      "choose the coefficient instead, as in where(x < 0.5, k1, k2) * grad(u)");
  }

  bool is_product(const Term& term) {
    const std::optional<Op> op = operation_of(term);
    return op == Op::multiply || op == Op::divide || op == Op::negate || masked_branch(term);
  }

  Factors flattened(const TermPtr& term) {
    return remembered(factors_, term, [&]() -> Factors {
      if (is_uniform(*term)) return {.uniform = term};
      const std::vector<TermPtr>& operands = term->operands;
      const std::optional<Op> op = operation_of(*term);
      if (op == Op::multiply) return flattened(operands[0]) * flattened(operands[1]);
      if (op == Op::divide) return flattened(operands[0]) / flattened(operands[1]);
      if (op == Op::negate) return Factors{.uniform = -1} * flattened(operands[0]);
      if (!has_gradient(term))
        return setting_.materials.changes(*term) ? Factors{.changing = term} : Factors{.material = term};
      if (const TermPtr branch = masked_branch(*term)) {
        const Expression mask = applied(branch == operands[1] ? Op::not_equal : Op::equal, {operands[0], 0});
        return flattened(mask.term) * flattened(branch);
      }
      const auto [scale, rest] = on_face(term);
      return {.uniform = scale, .with_gradient = rest};
    });
  }

  // Fields may differ in whether an axis is periodic. Those nearest to the gradient decide.
  PeriodicAxes periodic_axes(const Term& product) const {
    std::vector<int> changing, differentiated, beside, all;
    for (const Term* part : parts_of(product)) {
      if (const auto* read = std::get_if<term::FieldRead>(&part->node)) beside.push_back(read->field);
      if (!is_gradient(*part)) continue;
      for (const Term* inner : parts_of(*part)) {
        if (const auto* read = std::get_if<term::FieldRead>(&inner->node))
          (setting_.materials.changes(read->field) ? changing : differentiated).push_back(read->field);
      }
    }
    for (int field = 0; field < std::ssize(problem_.fields); ++field) {
      if (!problem_.fields[field].hidden) all.push_back(field);
    }
    PeriodicAxes periodic{};
    for (int axis = 0; axis < 3; ++axis) {
      std::set<Rule> rules;
      for (const std::vector<int>* fields : {&changing, &differentiated, &beside, &all}) {
        if (!rules.empty()) break;
        for (const int field : *fields) rules.insert(problem_.fields[field].faces[axis][0].rule);
        rules.erase(Rule::none);
      }
      periodic[axis] = rules.contains(Rule::periodic);
    }
    return periodic;
  }

  // A factor without grad, in the cells beside a face inside the grid, and beside one on a wall.
  struct Placed {
    Expression inside;
    Expression on_wall;
  };

  Placed placed(const Expression& factor, const PeriodicAxes& periodic, bool is_material) const {
    const auto place = [&](bool is_wall) {
      return algebra::replaced(factor.term, [&](const TermPtr& part) -> TermPtr {
        if (is_uniform(*part)) return in_cell(part).term;
        if (part->is<term::Coordinate, term::CellIndex>()) return position(part, periodic, is_wall).term;
        if (part->is<term::Apply, term::Picked, term::Stack, term::ChannelSum>()) return nullptr;
        const auto* read = std::get_if<term::FieldRead>(&part->node);
        if (read != nullptr && !read->stencil && Offsets::of(read->reads).reach() == Index3{})
          return setting_.materials.changes(read->field) ? part
                                                         : setting_.materials.read(*part, periodic).term;
        // What reads neighbours of its own does so by their own rules.
        const Expression value = in_cell(part);
        return is_wall && is_material ? where(is_low_wall(), beyond(value), value).term : value.term;
      });
    };
    return {place(false), place(!periodic[axis_])};
  }

  // On a wall this holds, or fails, in the cells on both of its sides.
  Expression is_low_wall() const { return index_along(axis_) < 0.5; }

  Expression is_wall() const {
    const auto last = static_cast<double>(grid_.shape[axis_] - 1);
    return applied(Op::logical_or, {algebra::has_index(axis_, -1), algebra::has_index(axis_, last)});
  }

  // Beyond a wall a formula is mirrored, as a stored material is. Otherwise a divergence under `reflect`
  // would not be its own mirror image, and its gradient would leak through the wall.
  Expression position(const TermPtr& part, const PeriodicAxes& periodic, bool is_wall) const {
    const auto* centre = std::get_if<term::Coordinate>(&part->node);
    const int axis = centre != nullptr ? centre->axis : std::get<term::CellIndex>(part->node).axis;
    const auto cells = static_cast<double>(grid_.shape[axis]);
    const double low = centre != nullptr ? grid_.origin[axis] : -0.5;
    const double high = low + (centre != nullptr ? cells * grid_.spacing[axis] : cells);
    if (is_wall && axis == axis_) return where(is_low_wall(), low, high);
    if (!setting_.is_read_beyond_walls || periodic[axis] || cells == 1) return part;
    const Expression own = part;
    return applied(Op::min, {applied(Op::max, {own, 2 * low - own}), 2 * high - own});
  }

  // Whether this is a `dirichlet` wall of a field that both the coefficient and a gradient read.
  Expression holds_own_field(const Term& product, const TermPtr& coefficient) const {
    std::set<int> sides;
    for (const Term* gradient : parts_of(product)) {
      if (!is_gradient(*gradient)) continue;
      for (const Term* part : parts_of(*gradient)) {
        const auto* read = std::get_if<term::FieldRead>(&part->node);
        if (read == nullptr || !setting_.materials.changes(read->field) ||
            !reads_level({&coefficient, 1}, read->field, read->level))
          continue;
        for (const int side : {0, 1}) {
          if (problem_.fields[read->field].faces[axis_][side].rule == Rule::dirichlet) sides.insert(side);
        }
      }
    }
    if (sides.size() != 1) return sides.empty() ? 0.0 : is_wall();
    return algebra::has_index(axis_, sides.contains(0) ? -1 : static_cast<double>(grid_.shape[axis_] - 1));
  }

  // The ghost's mean would seal a wall that holds u at 0 in u * grad(u), and is NaN there for u^1.5. So as it
  // falls from a quarter of the mean of the cell and the wall to 0, it gives way to that mean, with no jump.
  // Both are taken twice.
  Expression sum_on_held_wall(const Expression& coefficient) const {
    const Expression at_wall = algebra::replaced(coefficient.term, [&](const TermPtr& part) -> TermPtr {
      if (!part->is<term::FieldRead, term::Shifted, term::Convolved, term::Reduction>()) return nullptr;
      return (0.5 * (Expression(part) + beyond(part))).term;
    });
    const Expression by_ghost = coefficient + beyond(coefficient);
    const Expression by_wall = where(is_low_wall(), beyond(coefficient), coefficient) + at_wall;
    const Expression overlap = by_ghost * by_wall;
    return where(by_wall * by_wall <= 4 * overlap, by_ghost, by_wall - where(0 < overlap, 3 * by_ghost, 0));
  }

  OnFace product_on_face(const TermPtr& term) {
    const Factors factors = flattened(term);
    const PeriodicAxes periodic = periodic_axes(*term);
    OnFace face{in_cell(factors.uniform), factors.with_gradient};
    if (!factors.changing.number()) {
      const auto [inside, on_wall] = placed(factors.changing, periodic, false);
      Expression twice = inside + beyond(inside);
      if (on_wall.term != inside.term) twice = where(is_wall(), on_wall + beyond(on_wall), twice);
      if (const Expression is_held = holds_own_field(*term, factors.changing.term); !is_held.number())
        twice = where(is_held, sum_on_held_wall(on_wall), twice);
      face = {0.5 * face.scale, times(twice, face.rest)};
    }
    if (factors.material.number() && factors.divisor.number()) return face;

    // For the material n / d, with p = n0 n1, q = d0 d1 and s = n0 d1 + n1 d0, the harmonic mean is 2 p / s
    // and the mean s / (2 q). So half of either takes one division.
    const auto [n, n_on_wall] = placed(factors.material, periodic, true);
    const auto [d, d_on_wall] = placed(factors.divisor, periodic, true);
    const Expression p = times(n, beyond(n)), q = times(d, beyond(d));
    const Expression s = times(n, beyond(d)) + times(beyond(n), d);
    const Expression signs_differ = times(p, q) < 0;
    const bool differs_on_wall = n_on_wall.term != n.term || d_on_wall.term != d.term;
    const Expression half_on_wall = over(0.5 * n_on_wall, d_on_wall);
    const auto half_with = [&](const Expression& takes_mean) {
      const Expression inside = where(takes_mean, s, p) / where(takes_mean, times(4, q), s);
      return differs_on_wall ? where(is_wall(), half_on_wall, inside) : inside;
    };
    // Nothing passes a closed face, not even the NaN that a wall's q / k gives there.
    const Expression is_open = differs_on_wall && !n.number() ? where(is_wall(), n_on_wall, p) : p;
    const Expression flux = where(is_open, half_with(signs_differ) * face.rest, 0);
    if (n.number() || !problem_.gradient) return {2 * face.scale, flux};

    // A material that rises from 0 opens the face, so a gradient must not take it for closed.
    const Expression is_finite = applied(Op::abs, {face.rest}) < HUGE_VAL;
    const bool may_be_nan = std::ranges::any_of(problem_.fields, has_wall_that_reads_fields);
    const Expression opening =
        half_with(applied(Op::logical_or, {signs_differ, applied(Op::equal, {s, 0})})) *
        (may_be_nan ? where(is_finite, face.rest, 0) : face.rest);
    return {2 * face.scale, with_two_forms(opening.term, flux.term)};
  }

  const Setting& setting_;
  const Problem& problem_;
  const Grid& grid_;
  int axis_;
  std::map<std::pair<TermPtr, int>, TermPtr> opened_;
  std::unordered_map<TermPtr, bool> has_gradient_;
  std::unordered_map<TermPtr, Expression> outflows_;
  std::unordered_map<TermPtr, OnFace> on_faces_;
  std::unordered_map<TermPtr, Factors> factors_;
};

}  // namespace

Expression net_outflow(const Setting& setting, const TermPtr& flux, int which, int axis) {
  FaceWriter writer(setting, axis);
  return writer.outflow(writer.opened(flux, which).term);
}

Expression across_cell(const Expression& value, int axis) {
  return shifted(value, step_along(axis)) - shifted(value, step_along(axis, -1));
}

}  // namespace fp64sim::calculus
