#include "engine/transform/solve/magnitude.hpp"

#include <cmath>
#include <unordered_map>
#include <utility>

#include "engine/transform/solve/writing.hpp"

namespace fp64sim {
namespace {

using namespace writing;
using algebra::make_term;

Expression over_channels(const Expression& value) {
  return value.term->channels == 1 ? value : make_term(term::ChannelSum{}, {value.term});
}

class Magnitudes {
 public:
  Magnitudes(const Problem& problem, Origins origins) : problem_(problem), origins_(std::move(origins)) {}

  Expression of(const TermPtr& term) {
    if (const auto known = known_.find(term); known != known_.end()) return known->second;
    const Expression result = by_kind(term);
    return known_[term] = result.term;
  }

 private:
  Expression by_kind(const TermPtr& term) {
    if (term->value() != nullptr) return size_of(term);
    const auto part = [&](int which) { return of(term->operands[which]); };
    if (const auto* apply = std::get_if<term::Apply>(&term->node)) {
      if (apply->op == Op::add || apply->op == Op::subtract) return part(0) + part(1);
      if (apply->op == Op::negate) return part(0);
      if (apply->op == Op::multiply) return part(0) * part(1);
      if (apply->op == Op::divide) return part(0) / size_of(term->operands[1]);
      if (apply->op == Op::where) return where(term->operands[0], part(1), part(2));
    }
    if (term->is<term::ChannelSum, term::Picked, term::Stack>()) {
      std::vector<TermPtr> operands = term->operands;
      for (TermPtr& operand : operands) operand = of(operand).term;
      return make_term(term->node, std::move(operands), term->channels);
    }
    if (term->is<term::Shifted>()) return part(0);
    if (const auto* kernel = std::get_if<term::Convolved>(&term->node))
      return through(kernel->stencil, part(0), term->channels);
    const auto* read = std::get_if<term::FieldRead>(&term->node);
    if (read == nullptr) return size_of(term);
    term::FieldRead plain{read->field, read->level, read->reads, {}};
    for (term::ChannelRead& each : plain.reads) each.shift = {};
    const Expression own = size_of(make_term(std::move(plain), {}, static_cast<int>(read->reads.size())));
    const Expression whole = own + inherited_by(read->field);
    return read->stencil ? through(*read->stencil, whole, term->channels) : whole;
  }

  Expression through(int stencil, const Expression& input, int channels) const {
    double weights = 0;
    for (const double weight : problem_.stencils[stencil].weights) weights += std::abs(weight);
    if (!problem_.stencils[stencil].mixes_channels) return weights * input;
    return Expression(make_term(term::Constant{std::vector(channels, weights)}, {}, channels)) *
           over_channels(input);
  }

  // Each field is followed once, which ends any cycle.
  Expression inherited_by(int field) {
    Expression sum = 0;
    if (const auto origins = origins_.extract(field)) {
      for (const TermPtr& origin : origins.mapped()) sum = sum + over_channels(of(origin));
    }
    return sum;
  }

  const Problem& problem_;
  Origins origins_;
  std::unordered_map<TermPtr, TermPtr> known_;
};

}  // namespace

Origins origins_at(const Problem& problem, const Equation& equation) {
  Origins origins;
  const auto add = [&](int field, const TermPtr& value, bool has_scratch) {
    const bool is_unfit = any_part(*value, [&](const Term& part) {
      const auto* read = std::get_if<term::FieldRead>(&part.node);
      return read != nullptr &&
             (read->field == field || (problem.fields[read->field].scratch && !has_scratch));
    });
    if (problem.fields[field].feed) return;
    if (!is_unfit && value->contains<term::Apply, term::FieldRead>()) origins[field].push_back(value);
  };
  for (int field = 0; field < std::ssize(problem.fields); ++field) {
    const auto* init = std::get_if<TermPtr>(&problem.fields[field].init);
    if (init != nullptr && *init) add(field, *init, false);
  }
  const auto is_own = [&](const Stage& stage) {
    const auto* other = std::get_if<Equation>(&stage);
    return other != nullptr && other->key() == equation.key();
  };
  for (const Stages* stages : {&problem.setup, &problem.step}) {
    bool is_here = false, is_passed = false;
    for_each_stage(*stages, [&](const Stage& stage) { is_here |= is_own(stage); });
    for_each_stage(*stages, [&](const Stage& stage) {
      is_passed |= is_own(stage);
      const auto* update = std::get_if<Update>(&stage);
      if (update == nullptr) return;
      const bool has_scratch = is_here && !is_passed && problem.refresh.stages.empty();
      for (const auto& [field, value] : update->assignments) add(field, value, has_scratch);
    });
    if (is_here) break;
  }
  return origins;
}

Expression magnitude(const Problem& problem, const TermPtr& term, const Origins& origins) {
  return over_channels(Magnitudes(problem, origins).of(term));
}

}  // namespace fp64sim
