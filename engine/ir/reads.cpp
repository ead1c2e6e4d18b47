#include "engine/ir/reads.hpp"

#include <algorithm>
#include <unordered_map>

#include "engine/ir/term_walk.hpp"

namespace fp64sim {

Offsets Offsets::of(const std::vector<term::ChannelRead>& reads) {
  Offsets all = Offsets().moved(reads.front().shift);
  for (const term::ChannelRead& read : reads) all = all.joined({read.shift, read.shift});
  return all;
}

Offsets Offsets::joined(const Offsets& other) const {
  return {Index3{} - max_each(Index3{} - lowest, Index3{} - other.lowest), max_each(highest, other.highest)};
}

Offsets Offsets::through(const Stencil& stencil) const {
  return {lowest + stencil.offset({}), highest + stencil.offset(stencil.shape - Index3{1, 1, 1})};
}

void for_each_read(const Problem& problem, const Term& term, const ReadVisitor& visit) {
  const std::vector<const Term*> parts = parts_of(term);
  std::unordered_map<const Term*, Offsets> used_at{{&term, {}}};
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    Offsets offsets = (*part)->is<term::Reduction>() ? Offsets() : used_at.at(*part);
    if (const auto* shifted = std::get_if<term::Shifted>(&(*part)->node))
      offsets = offsets.moved(shifted->shift);
    if (const auto* kernel = std::get_if<term::Convolved>(&(*part)->node))
      offsets = offsets.through(problem.stencils[kernel->stencil]);
    for (const TermPtr& operand : (*part)->operands) {
      Offsets& below = used_at.try_emplace(operand.get(), offsets).first->second;
      below = below.joined(offsets);
    }
  }
  for (const Term* part : parts) {
    const auto* read = std::get_if<term::FieldRead>(&part->node);
    if (read == nullptr) continue;
    Offsets offsets = used_at.at(part);
    if (read->stencil) offsets = offsets.through(problem.stencils[*read->stencil]);
    const Offsets own = Offsets::of(read->reads);
    visit(*part, *read, {offsets.lowest + own.lowest, offsets.highest + own.highest});
  }
}

bool reads_level(std::span<const TermPtr> terms, int field, int level) {
  std::vector<const Term*> wholes;
  for (const TermPtr& term : terms) wholes.push_back(term.get());
  return std::ranges::any_of(parts_of(wholes), [&](const Term* part) {
    const auto* read = std::get_if<term::FieldRead>(&part->node);
    return read != nullptr && read->field == field && read->level == level;
  });
}

bool reads_scalar(const TermPtr& term, int scalar) {
  return term &&
         any_part(*term, [&](const Term& part) { return part.node == Term::Node(term::ScalarRead{scalar}); });
}

std::optional<int> stencil_of(const Term& term) {
  if (const auto* kernel = std::get_if<term::Convolved>(&term.node)) return kernel->stencil;
  const auto* read = std::get_if<term::FieldRead>(&term.node);
  return read != nullptr ? read->stencil : std::nullopt;
}

}  // namespace fp64sim
