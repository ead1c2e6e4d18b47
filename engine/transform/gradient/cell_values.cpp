#include "engine/transform/gradient/cell_values.hpp"

#include <vector>

#include "engine/transform/calculus/pieces.hpp"

namespace fp64sim::gradient {

bool is_zero_weight(const Term& product, int operand, int channel) {
  const Term& factor = *product.operands[operand];
  return std::get<term::Apply>(product.node).op == Op::multiply && factor.channels > 1 &&
         factor.value() != nullptr && (*factor.value())[channel] == 0;
}

TermPtr CellValues::at(const TermPtr& term, const Index3& shift, int channel) {
  const std::tuple key(term, shift, term->channels == 1 ? 0 : channel);
  if (const auto known = known_.find(key); known != known_.end()) return known->second;
  TermPtr result = by_kind(term, shift, std::get<int>(key));
  return known_[key] = std::move(result);
}

TermPtr CellValues::by_kind(const TermPtr& term, const Index3& shift, int channel) {
  const std::vector<TermPtr>& given = term->operands;
  if (const auto* moved = std::get_if<term::Shifted>(&term->node))
    return at(given[0], shift + moved->shift, channel);
  if (const auto* picked = std::get_if<term::Picked>(&term->node))
    return at(given[0], shift, picked->channels[channel]);
  if (term->is<term::Stack>()) return at(given[channel], shift);
  if (term->is<term::ChannelSum>()) {
    algebra::Expression sum = at(given[0], shift);
    for (int each = 1; each < given[0]->channels; ++each) sum = sum + at(given[0], shift, each);
    return sum.term;
  }
  if (!term->is<term::Apply>()) {
    const TermPtr leaf = prepared_(term);
    const TermPtr shared = algebra::make_term(leaf->node, leaf->operands, leaf->channels, leaf->where);
    return calculus::channel(calculus::shifted(shared, shift), channel).term;
  }
  std::vector<TermPtr> operands;
  for (int which = 0; which < std::ssize(given); ++which) {
    if (is_zero_weight(*term, which, channel)) return at(given[which], shift, channel);
    operands.push_back(at(given[which], shift, channel));
  }
  return algebra::make_term(term->node, std::move(operands), 1, term->where);
}

}  // namespace fp64sim::gradient
