#include "engine/transform/gradient/pullback.hpp"

#include <algorithm>
#include <utility>

#include "engine/core/overloaded.hpp"
#include "engine/ir/derivatives.hpp"
#include "engine/transform/gradient/read_transpose.hpp"
#include "engine/transform/gradient/wall_changes.hpp"

namespace fp64sim::gradient {
namespace {

using algebra::applied;
using algebra::make_term;

// With all of a param's channels.
TermPtr term_of(const Problem& problem, const Uniform& uniform) {
  const auto& [kind, number] = uniform.quantity;
  if (kind == Quantity::Kind::scalar) return make_term(term::ScalarRead{number});
  const auto& [name, formula] = problem.params[number];
  return make_term(term::Param{name, {*formula->value()}, true}, {}, formula->channels);
}

// The two derivatives of a quotient share one division.
std::optional<Expression> slope_of(const TermPtr& operation, int operand) {
  const Op op = std::get<term::Apply>(operation->node).op;
  if (op == Op::multiply) return operation->operands[1 - operand];
  if (op != Op::divide) return times_derivative(operation, operand, 1);
  const Expression reciprocal = 1 / Expression(operation->operands[1]);
  return operand == 0 ? reciprocal : -(operation * reciprocal);
}

}  // namespace

Pullback::Pullback(Workspace& workspace, std::set<int> ignored)
    : workspace_(workspace),
      problem_(workspace.problem),
      activity_(workspace.activity),
      ignored_(std::move(ignored)),
      values_([&workspace](const TermPtr& leaf) { return workspace.without_reductions(leaf); }) {}

Expression Pullback::Cotangent::gated() const {
  Expression result = value;
  for (const auto& [gate, truth] : gates) {
    if (gate != result.term || !truth) result = truth ? where(gate, result, 0) : where(gate, 0, result);
  }
  return result;
}

void Pullback::seed(const TermPtr& term, int channel, const Expression& in_each_cell, bool is_finite) {
  roots_.push_back(term);
  Cotangent cotangent{1, in_each_cell};
  if (!is_finite) cotangent.gates.emplace_back(in_each_cell.term, true);
  add(term, Index3{}, channel, cotangent);
}

void Pullback::seed_uniform(const TermPtr& term, int channel, const Expression& once) {
  roots_.push_back(term);
  add(term, std::nullopt, channel, {1, once, {{once.term, true}}});
}

void Pullback::add(const TermPtr& term, Site site, int channel, const Cotangent& cotangent) {
  if (is_zero(cotangent.scale) || is_zero(cotangent.gated()) || !activity_.is_active(term)) return;
  if (site &&
      (term->is<term::Reduction>() || !term->contains<term::FieldRead, term::Coordinate, term::CellIndex>()))
    site = Index3{};
  auto& [own, sites] = cotangents_[term.get()];
  own = term;
  sites[site][term->channels == 1 ? 0 : channel].push_back(cotangent);
}

void Pullback::add_uniform(const Uniform& uniform, const Site& site, const Expression& share) {
  (site ? shares_.in_cells : shares_.once)[uniform].push_back(share);
}

Pullback::Cotangent Pullback::total_of(const std::vector<Cotangent>& addends) {
  const Cotangent& first = addends.front();
  bool have_one_value = true, have_one_scale = true, have_one_gate = true;
  for (const Cotangent& each : addends) {
    have_one_value &= each.value.term == first.value.term;
    have_one_scale &= each.scale.term == first.scale.term;
    have_one_gate &= each.gates == first.gates;
  }
  Addends parts;
  for (const Cotangent& each : addends) {
    const Expression value = have_one_gate ? each.value : each.gated();
    parts.push_back(have_one_value && have_one_gate ? each.scale
                                                    : times(have_one_scale ? 1.0 : each.scale, value));
  }
  if (have_one_value && have_one_gate) return {sum_of(parts), first.value, first.gates};
  const Cotangent total{have_one_scale ? first.scale : 1.0, sum_of(parts), first.gates};
  return have_one_gate ? total : gated_by_itself(total.scale, total.value);
}

Shares Pullback::run() {
  std::vector<const Term*> roots;
  for (const TermPtr& root : roots_) roots.push_back(root.get());
  const std::vector<const Term*> parts = parts_of(roots);
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    const auto found = cotangents_.extract(*part);
    if (found.empty()) continue;
    const auto& [term, sites] = found.mapped();
    for (const auto& [site, channels] : sites) {
      Totals totals;
      for (const auto& [each, addends] : channels) totals.emplace(each, total_of(addends));
      if (site && gathers_ && workspace_.gatherers.serves(*term)) gather(term, *site, totals);
      if (!totals.empty()) pass_on(term, site, totals);
    }
  }
  for (const auto& [read, addends] : reads_) {
    const Cotangent total = total_of(addends);
    const auto& [own, shift] = read.reads.front();
    through_walls(make_term(read), {{0, total}});
    if (!wants_share(read)) continue;
    shares_.fields[{read.field, read.level}][own].push_back(times(
        total.scale, transposed_shift(workspace_, linear_walls_of(problem_, read), shift, total.gated())));
  }
  return std::move(shares_);
}

std::map<Uniform, Addends> Pullback::run_on_wall() {
  gathers_ = false;
  return run().in_cells;
}

// Leaves those for which there is no room.
void Pullback::gather(const TermPtr& term, const Index3& shift, Totals& totals) {
  std::erase_if(totals, [&](const auto& entry) {
    const std::optional<int> field = workspace_.gatherers.field_for(values_.at(term, shift, entry.first));
    if (field) shares_.gathered[*field].push_back(entry.second.whole());
    return field.has_value();
  });
}

bool Pullback::wants_share(const term::FieldRead& read) const {
  return activity_.is_active(Quantity::field(read.field)) &&
         (read.level > 0 || !ignored_.contains(read.field));
}

void Pullback::pass_on(const TermPtr& term, const Site& site, const Totals& totals) {
  const std::vector<TermPtr>& operands = term->operands;
  const Index3 shift = site.value_or(Index3{});
  if (term->is<term::Convolved>()) return through_kernel_on_expression(term, site, totals);
  if (const auto* given = std::get_if<term::FieldRead>(&term->node)) {
    term::FieldRead read = *given;
    for (term::ChannelRead& each : read.reads) each.shift = each.shift + shift;
    if (!read.stencil) {
      for (const auto& [each, cotangent] : totals)
        reads_[{read.field, read.level, {read.reads[each]}, {}}].push_back(cotangent);
      return;
    }
    const TermPtr moved = make_term(read, {}, term->channels, term->where);
    through_weights(moved, totals);
    through_walls(moved, totals);
    if (wants_share(read)) through_kernel_on_field(read, totals);
    return;
  }
  for (const auto& entry : totals) {
    const int own = entry.first;
    const Cotangent& cotangent = entry.second;
    std::visit(
        Overloaded{
            [&](const term::Apply&) { through_operation(term, site, own, cotangent); },
            [&](const term::Reduction&) { through_reduction(term, site, cotangent); },
            [&](const term::Shifted& moved) {
              add(operands[0], site ? Site(shift + moved.shift) : site, own, cotangent);
            },
            [&](const term::Picked& picked) { add(operands[0], site, picked.channels[own], cotangent); },
            [&](const term::Stack&) { add(operands[own], site, 0, cotangent); },
            [&](const term::ChannelSum&) {
              for (int each = 0; each < operands[0]->channels; ++each)
                add(operands[0], site, each, cotangent);
            },
            [&](const term::ScalarRead& read) {
              add_uniform({Quantity::scalar(read.scalar)}, site, cotangent.whole());
            },
            [&](const term::Param& param) {
              add_uniform({Quantity::param(number_of_param(problem_, param.name)), own}, site,
                          cotangent.whole());
            },
            [](const auto&) { throw InternalError("a term has no rule for its gradient"); },
        },
        term->node);
  }
}

// A slope may be infinite where the value is not, as that of sqrt is at 0. A cotangent of 0 stays 0 then.
void Pullback::through_operation(const TermPtr& term, const Site& site, int channel,
                                 const Cotangent& cotangent) {
  std::vector<TermPtr> operands = term->operands;
  for (TermPtr& operand : operands) operand = values_.at(operand, site.value_or(Index3{}), channel);
  const TermPtr here = make_term(term->node, operands);
  for (int which = 0; which < std::ssize(operands); ++which) {
    const TermPtr& operand = term->operands[which];
    if (!activity_.is_active(operand) || (operands.size() == 2 && is_zero_weight(*term, 1 - which, channel)))
      continue;
    const std::optional<Expression> slope = slope_of(here, which);
    if (!slope) continue;
    const Op op = std::get<term::Apply>(term->node).op;
    Cotangent next = cotangent;
    if (op == Op::where) {
      next.gates.emplace_back(operands[0], which == 1);
    } else if (op == Op::min || op == Op::max) {
      next = gated_by_itself(next.scale, times_derivative(here, which, next.gated()).value());
    } else if (std::isfinite(slope->number().value_or(NAN)) ||
               (site && op == Op::multiply &&
                slope->term->is<term::ScalarRead, term::TimeStep, term::Time>())) {
      next.scale = times(next.scale, *slope);
    } else {
      if (op != Op::multiply && op != Op::divide) next = gated_by_itself(next.scale, next.gated());
      next.value = times(next.value, *slope);
    }
    add(operand, site, channel, next);
  }
}

// The cells that tie for a least or greatest value share its cotangent equally.
void Pullback::through_reduction(const TermPtr& term, const Site& site, const Cotangent& cotangent) {
  const TermPtr& operand = term->operands[0];
  const ReductionKind kind = std::get<term::Reduction>(term->node).kind;
  Cotangent each{site ? workspace_.kept(algebra::total(cotangent.whole())) : cotangent.whole(), 1};
  if (kind == ReductionKind::mean)
    each.scale = each.scale / (static_cast<double>(product(problem_.grid.shape)) * operand->channels);
  if (kind == ReductionKind::min || kind == ReductionKind::max) {
    const Expression values = workspace_.stored(workspace_.without_reductions(operand));
    each.value = applied(Op::equal, {values, workspace_.kept(algebra::reduced(kind, values))});
    each.scale = each.scale / workspace_.kept(algebra::total(each.value));
  }
  for (int own = 0; own < operand->channels; ++own)
    add(operand, Index3{}, own, gated_by_itself(1, times(each.scale, channel(each.value, own))));
}

void Pullback::through_walls(const TermPtr& read, const Totals& totals) {
  for (const auto& [uniform, change] : changes_through_walls(workspace_, read)) {
    for (const auto& [own, cotangent] : totals) {
      const Expression whole = cotangent.whole();
      const TermPtr input = term_of(problem_, uniform);
      Totals share{{uniform.channel, {1, where(whole, whole * channel(change, own), 0)}}};
      if (workspace_.gatherers.serves(*input)) gather(input, {}, share);
      if (!share.empty()) add_uniform(uniform, Index3{}, share.begin()->second.value);
    }
  }
}

}  // namespace fp64sim::gradient
