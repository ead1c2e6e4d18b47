#include "engine/ir/term_walk.hpp"

#include <unordered_set>
#include <utility>

namespace fp64sim {

std::vector<const Term*> parts_of(std::span<const Term* const> terms) {
  std::vector<const Term*> parts;
  std::unordered_set<const Term*> seen;
  const auto list = [&](const auto& self, const Term& term) -> void {
    if (!seen.insert(&term).second) return;
    for (const TermPtr& operand : term.operands) self(self, *operand);
    parts.push_back(&term);
  };
  for (const Term* term : terms) list(list, *term);
  return parts;
}

TermPtr TermRewriter::rewrite(const TermPtr& term, TermBuilder& builder) {
  if (const auto known = done_.find(term); known != done_.end()) return known->second;
  TermPtr result = replacement_(term);
  if (!result) {
    std::vector<TermPtr> operands = term->operands;
    for (TermPtr& operand : operands) operand = rewrite(operand, builder);
    result = operands == term->operands
                 ? term
                 : builder.make(term->node, std::move(operands), term->channels, term->where);
  }
  return done_[term] = result;
}

}  // namespace fp64sim
