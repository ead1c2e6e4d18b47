#include "engine/analysis/single_reads.hpp"

#include <algorithm>
#include <map>
#include <span>
#include <tuple>
#include <unordered_set>

#include "engine/core/limits.hpp"
#include "engine/ir/algebra.hpp"

namespace fp64sim {
namespace {

using algebra::Expression;
using algebra::make_term;

// In pairs, so that a long sum is not a deep tree.
TermPtr pairwise_sum(std::span<const TermPtr> terms) {
  if (terms.size() <= 1) return terms.empty() ? Expression(0.0).term : terms.front();
  const std::size_t half = terms.size() / 2;
  return (Expression(pairwise_sum(terms.first(half))) + pairwise_sum(terms.subspan(half))).term;
}

class ReadExpander {
 public:
  ReadExpander(const Problem& problem, const Term& whole, const std::set<int>& fields) : problem_(problem) {
    for (const Term* part : parts_of(whole)) {
      const auto* read = std::get_if<term::FieldRead>(&part->node);
      if ((read != nullptr && fields.contains(read->field)) ||
          std::ranges::any_of(part->operands,
                              [&](const TermPtr& each) { return readers_.contains(each.get()); }))
        readers_.insert(part);
    }
  }

  bool is_too_large() const { return nodes_ > limits::kNodes; }

  TermPtr expand(const TermPtr& term, int channel, const Index3& shift) {
    if (term->channels == 1) channel = 0;
    const std::tuple key(term.get(), channel, shift);
    if (const auto known = done_.find(key); known != done_.end()) return known->second;
    ++nodes_;
    if (is_too_large()) return term;
    const TermPtr result = by_kind(term, channel, shift);
    if (result->depth > 2 * limits::kTermDepth) nodes_ += limits::kNodes;
    return done_[key] = result;
  }

 private:
  TermPtr by_kind(const TermPtr& term, int channel, const Index3& shift) {
    if (!readers_.contains(term.get())) return left_whole(term, channel, shift);
    const auto below = [&](std::size_t operand, int its_channel, const Index3& more = {}) {
      return expand(term->operands[operand], its_channel, shift + more);
    };
    if (const auto* moved = std::get_if<term::Shifted>(&term->node)) return below(0, channel, moved->shift);
    if (const auto* picked = std::get_if<term::Picked>(&term->node))
      return below(0, picked->channels[channel]);
    if (term->is<term::Stack>()) return below(channel, 0);
    if (term->is<term::FieldRead>()) return one_read(term, channel, shift);
    if (term->is<term::Convolved>()) return taps(term, channel, shift);
    std::vector<TermPtr> parts;
    if (term->is<term::ChannelSum>()) {
      for (int each = 0; each < term->operands[0]->channels; ++each) parts.push_back(below(0, each));
      return is_too_large() ? term : pairwise_sum(parts);
    }
    if (!term->is<term::Apply>()) return left_whole(term, channel, shift);
    for (std::size_t operand = 0; operand < term->operands.size(); ++operand)
      parts.push_back(below(operand, channel));
    return is_too_large() ? term : make_term(term->node, std::move(parts), 1, term->where);
  }

  static TermPtr left_whole(TermPtr term, int channel, const Index3& shift) {
    if (term->channels > 1) term = make_term(term::Picked{{channel}}, {term});
    return shift == Index3{} || term->value() != nullptr ? term : make_term(term::Shifted{shift}, {term});
  }

  TermPtr one_read(const TermPtr& term, int channel, const Index3& shift) const {
    term::FieldRead read = std::get<term::FieldRead>(term->node);
    const bool mixes = read.stencil && problem_.stencils[*read.stencil].mixes_channels;
    if (mixes && term->channels > 1) return left_whole(term, channel, shift);
    if (!mixes) read.reads = {read.reads[channel]};
    for (term::ChannelRead& each : read.reads) each.shift = each.shift + shift;
    return make_term(std::move(read), {}, 1, term->where);
  }

  TermPtr taps(const TermPtr& term, int channel, const Index3& shift) {
    const Stencil& stencil = problem_.stencils[std::get<term::Convolved>(term->node).stencil];
    if (stencil.mixes_channels) return left_whole(term, channel, shift);
    nodes_ += product(stencil.shape);
    std::vector<TermPtr> parts;
    for (Index tap = 0; tap < product(stencil.shape) && !is_too_large(); ++tap) {
      const double weight = stencil.weight(cell_at(tap, stencil.shape));
      if (weight == 0) continue;
      const Index3 offset = shift + stencil.offset(cell_at(tap, stencil.shape));
      parts.push_back((weight * Expression(expand(term->operands[0], channel, offset))).term);
    }
    return is_too_large() ? term : pairwise_sum(parts);
  }

  const Problem& problem_;
  std::unordered_set<const Term*> readers_;
  std::map<std::tuple<const Term*, int, Index3>, TermPtr> done_;
  Index nodes_ = 0;
};

}  // namespace

TermPtr with_single_reads(const Problem& problem, const TermPtr& term, const std::set<int>& fields,
                          int channel) {
  ReadExpander expander(problem, *term, fields);
  const TermPtr expanded = expander.expand(term, channel, {});
  return expander.is_too_large() ? nullptr : expanded;
}

}  // namespace fp64sim
