#include "engine/transform/integrate/substep.hpp"

#include <cmath>
#include <optional>

#include "engine/transform/calculus/pieces.hpp"
#include "engine/transform/integrate/rounding.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim::integrate {

using namespace writing;

std::vector<Expression> with_reductions_kept(Problem& problem, std::vector<Expression> values,
                                             Stages& stages) {
  const auto has_reduction = [](const Expression& each) { return each.term->contains<term::Reduction>(); };
  while (std::ranges::any_of(values, has_reduction)) {
    Update& stage = add_update(stages);
    TermRewriter rewriter([&](const TermPtr& part) -> TermPtr {
      if (!has_reduction(part)) return part;
      const bool is_innermost = part->is<term::Reduction>() && !has_reduction(part->operands[0]);
      return is_innermost ? kept(problem, stage, part).term : nullptr;
    });
    TermBuilder builder;
    for (Expression& value : values) value = rewriter.rewrite(value.term, builder);
  }
  return values;
}

Expression Substep::extreme(ReductionKind kind, const Component& component, const Expression& values) const {
  return unknowns[component.unknown].is_scalar ? values : algebra::reduced(kind, values);
}

Expression Substep::largest_size(const Component& component, const Expression& values) const {
  return extreme(ReductionKind::max, component, size_of(values));
}

std::vector<Expression> Substep::noise(const std::vector<Expression>& dampings, Stages& stages) const {
  std::vector<Expression> bounds;
  bounds.reserve(components.size());
  for (std::size_t i = 0; i < components.size(); ++i)
    bounds.push_back(rounding_in(problem, components[i].inlined) / dampings[i]);
  bounds = with_reductions_kept(problem, bounds, stages);
  for (std::size_t i = 0; i < components.size(); ++i) {
    const Expression finite = where(bounds[i] < HUGE_VAL, bounds[i], 0);
    bounds[i] = kFewRoundings * size * extreme(ReductionKind::max, components[i], finite);
  }
  return bounds;
}

Expression held_scalar(Problem& problem) {
  return writing::new_scalar(problem, {.kind = Scalar::Kind::temporary, .is_held = true});
}

Expression greatest_anywhere(const Expression& values) {
  return values.term->channels == 1 && calculus::is_uniform(*values.term) ? values : greatest(values);
}

Expression combination(const std::vector<double>& weights, const std::vector<Expression>& slopes) {
  std::optional<Expression> sum;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] != 0) sum = sum ? *sum + weights[i] * slopes[i] : weights[i] * slopes[i];
  }
  return sum.value_or(0);
}

}  // namespace fp64sim::integrate
