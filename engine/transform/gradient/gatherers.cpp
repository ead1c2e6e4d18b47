#include "engine/transform/gradient/gatherers.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace fp64sim::gradient {
namespace {

constexpr std::size_t kMostGatherers = 12;

bool is_costly(const Term& part) {
  const auto* apply = std::get_if<term::Apply>(&part.node);
  if (apply == nullptr || !part.contains<term::FieldRead>()) return false;
  if (apply->op == Op::divide) return part.operands[1]->contains<term::FieldRead>();
  if (apply->op == Op::pow) return !is_whole(algebra::Expression(part.operands[1]).number().value_or(0.5));
  return apply->op == Op::sqrt || is_transcendental(apply->op);
}

}  // namespace

bool Gatherers::is_constant(const Term& term) const {
  if (term.contains<term::Time, term::StepNumber, term::TimeStep, term::Random, term::Reduction>())
    return false;
  return !any_part(term, [&](const Term& part) {
    const auto* read = std::get_if<term::FieldRead>(&part.node);
    if (changes_(part) || read == nullptr) return changes_(part);
    return std::ranges::any_of(problem_.fields[read->field].faces, [&](const auto& sides) {
      return std::ranges::any_of(sides, [&](const Face& face) {
        return (face.value && !is_constant(*face.value)) || (face.transfer && !is_constant(*face.transfer));
      });
    });
  });
}

bool Gatherers::serves(const Term& term) const {
  return changes_ && is_constant(term) &&
         (term.is<term::Param, term::ScalarRead>() || any_part(term, is_costly));
}

std::optional<int> Gatherers::field_for(const TermPtr& term) {
  const auto known = std::ranges::find(fields_, term, &std::pair<TermPtr, int>::first);
  if (known != fields_.end()) return known->second;
  if (fields_.size() == kMostGatherers) return std::nullopt;
  const int field = add_hidden_field(problem_, fmt::format("gathered shares {}", fields_.size() + 1), 1);
  return fields_.emplace_back(term, field).second;
}

}  // namespace fp64sim::gradient
