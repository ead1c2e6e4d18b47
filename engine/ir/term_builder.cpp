#include "engine/ir/term_builder.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>
#include <utility>

#include "engine/core/overloaded.hpp"

namespace fp64sim {
namespace {

using Numbers = std::vector<double>;

// Empty unless the term is arithmetic on operands that all have values.
Numbers value_from_operands(const Term& term) {
  if (!std::ranges::all_of(term.operands, [](const TermPtr& each) { return each->value() != nullptr; }))
    return {};
  const auto operand = [&](std::size_t which, int channel) {
    if (which >= term.operands.size()) return 0.0;
    const Numbers& values = *term.operands[which]->value();
    return values[values.size() == 1 ? 0 : channel];
  };
  const auto by_channel = [&](const auto& value) {
    Numbers values(term.channels);
    for (int channel = 0; channel < term.channels; ++channel) values[channel] = value(channel);
    return values;
  };
  return std::visit(
      Overloaded{
          [&](const term::Apply& apply) {
            return by_channel([&](int c) { return apply(operand(0, c), operand(1, c), operand(2, c)); });
          },
          [&](const term::Stack&) { return by_channel([&](int c) { return operand(c, 0); }); },
          [&](const term::Picked& picked) {
            return by_channel([&](int c) { return operand(0, picked.channels[c]); });
          },
          [&](const term::Shifted&) { return *term.operands[0]->value(); },
          [&](const term::ChannelSum&) {
            const Numbers& values = *term.operands[0]->value();
            return Numbers{std::accumulate(values.begin() + 1, values.end(), values.front())};
          },
          [](const auto&) { return Numbers(); },
      },
      term.node);
}

}  // namespace

bool TermBuilder::Order::operator()(const TermPtr& a, const TermPtr& b) const {
  return std::tie(a->operands, a->node) < std::tie(b->operands, b->node);
}

TermPtr TermBuilder::make(Term::Node node, std::vector<TermPtr> operands, int channels, Position where) {
  Term term{std::move(node), std::move(operands), channels, std::move(where)};
  term.kinds = std::uint32_t{1} << term.node.index();
  for (const TermPtr& operand : term.operands) {
    if (!term.where.file) term.where = operand->where;
    term.depth = std::max(term.depth, operand->depth + 1);
    term.kinds |= operand->kinds;
  }
  term.folded = value_from_operands(term);
  // A table counts as a param, so that a pass can still see where it is read.
  const auto* apply = std::get_if<term::Apply>(&term.node);
  if (!term.folded.empty() && apply != nullptr && apply->table) term.kinds |= Term::bits_of<term::Param>();
  if (!term.folded.empty() && !term.contains<term::Param>())
    return make(term::Constant{std::move(term.folded)}, {}, channels, term.where);
  if (term.value() != nullptr)
    term.kinds = (term.kinds & Term::bits_of<term::Param>()) | Term::bits_of<term::Constant>();
  return *made_.insert(std::make_shared<const Term>(std::move(term))).first;
}

}  // namespace fp64sim
