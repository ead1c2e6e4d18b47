#include "engine/ir/reads.hpp"

#include <algorithm>
#include <span>
#include <unordered_map>

#include "engine/core/limits.hpp"
#include "engine/ir/algebra.hpp"

namespace fp64sim {
namespace {

using algebra::Expression;
using algebra::make_term;

void visit_reads(const Problem& problem, const Term& term, Offsets offsets, const ReadVisitor& visit) {
  if (const auto* read = std::get_if<term::FieldRead>(&term.node)) {
    if (read->stencil) offsets = offsets.through(problem.stencils[*read->stencil]);
    const Offsets own = Offsets::of(read->reads);
    visit(term, *read, {offsets.lowest + own.lowest, offsets.highest + own.highest});
  }
  if (const auto* shifted = std::get_if<term::Shifted>(&term.node)) offsets = offsets.moved(shifted->shift);
  if (const auto* kernel = std::get_if<term::Convolved>(&term.node))
    offsets = offsets.through(problem.stencils[kernel->stencil]);
  if (term.is<term::Reduction>()) offsets = {};
  for (const TermPtr& operand : term.operands) visit_reads(problem, *operand, offsets, visit);
}

// In pairs, so that a long sum is not a deep tree.
TermPtr sum_of(std::span<const TermPtr> terms) {
  if (terms.size() <= 1) return terms.empty() ? Expression(0.0).term : terms.front();
  const std::size_t half = terms.size() / 2;
  return (Expression(sum_of(terms.first(half))) + sum_of(terms.subspan(half))).term;
}

class Speller {
 public:
  Speller(const Problem& problem, int field) : problem_(problem), field_(field) {}

  bool is_too_large() const { return nodes_ > limits::kNodes; }

  TermPtr spell(const TermPtr& term, int channel, const Index3& shift, int depth) {
    if (term->channels == 1) channel = 0;
    nodes_ += depth > limits::kTermDepth ? limits::kNodes : 1;
    if (is_too_large()) return term;
    if (!about(*term).reads_field) return left_whole(term, channel, shift);
    const auto below = [&](std::size_t operand, int its_channel, const Index3& more = {}) {
      return spell(term->operands[operand], its_channel, shift + more, depth + 1);
    };
    if (const auto* moved = std::get_if<term::Shifted>(&term->node)) return below(0, channel, moved->shift);
    if (const auto* picked = std::get_if<term::Picked>(&term->node))
      return below(0, picked->channels[channel]);
    if (term->is<term::Stack>()) return below(channel, 0);
    if (term->is<term::FieldRead>()) return one_read(term, channel, shift);
    if (term->is<term::Convolved>()) return taps(term, channel, shift, depth);
    std::vector<TermPtr> parts;
    if (term->is<term::ChannelSum>()) {
      for (int each = 0; each < term->operands[0]->channels; ++each) parts.push_back(below(0, each));
      return sum_of(parts);
    }
    if (!term->is<term::Apply>()) return left_whole(term, channel, shift);
    for (std::size_t operand = 0; operand < term->operands.size(); ++operand)
      parts.push_back(below(operand, channel));
    return std::make_shared<const Term>(Term{term->node, std::move(parts), 1, term->where});
  }

 private:
  struct About {
    bool reads_field;
    Index nodes;
  };

  About about(const Term& term) {
    if (const auto known = about_.find(&term); known != about_.end()) return known->second;
    const auto* read = std::get_if<term::FieldRead>(&term.node);
    About found{read != nullptr && read->field == field_, 1};
    for (const TermPtr& operand : term.operands) {
      const About part = about(*operand);
      found = {found.reads_field || part.reads_field, found.nodes + part.nodes};
    }
    return about_[&term] = found;
  }

  TermPtr left_whole(TermPtr term, int channel, const Index3& shift) {
    nodes_ += about(*term).nodes - 1;
    if (const auto* constant = std::get_if<term::Constant>(&term->node))
      return std::make_shared<const Term>(
          Term{term::Constant{{constant->values[channel]}}, {}, 1, term->where});
    if (term->channels > 1) term = make_term(term::Picked{{channel}}, {term});
    return shift == Index3{} ? term : make_term(term::Shifted{shift}, {term});
  }

  TermPtr one_read(const TermPtr& term, int channel, const Index3& shift) {
    term::FieldRead read = std::get<term::FieldRead>(term->node);
    const bool mixes = read.stencil && problem_.stencils[*read.stencil].mixes_channels;
    if (mixes && term->channels > 1) return left_whole(term, channel, shift);
    if (!mixes) read.reads = {read.reads[channel]};
    for (term::ChannelRead& each : read.reads) each.shift = each.shift + shift;
    return std::make_shared<const Term>(Term{std::move(read), {}, 1, term->where});
  }

  TermPtr taps(const TermPtr& term, int channel, const Index3& shift, int depth) {
    constexpr int kDepthOfASum = 20;
    const Stencil& stencil = problem_.stencils[std::get<term::Convolved>(term->node).stencil];
    if (stencil.mixes_channels) return left_whole(term, channel, shift);
    nodes_ += product(stencil.shape);
    std::vector<TermPtr> parts;
    for (Index tap = 0; tap < product(stencil.shape) && !is_too_large(); ++tap) {
      const double weight = stencil.weight(cell_at(tap, stencil.shape));
      if (weight == 0) continue;
      const Index3 offset = shift + stencil.offset(cell_at(tap, stencil.shape));
      const Expression value = spell(term->operands[0], channel, offset, depth + kDepthOfASum);
      parts.push_back((weight * value).term);
    }
    return sum_of(parts);
  }

  const Problem& problem_;
  int field_;
  Index nodes_ = 0;
  std::unordered_map<const Term*, About> about_;
};

}  // namespace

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
  visit_reads(problem, term, {}, visit);
}

TermPtr expanded_reads(const Problem& problem, const TermPtr& term, int field, int channel) {
  Speller speller(problem, field);
  const TermPtr spelled = speller.spell(term, channel, {}, 0);
  return speller.is_too_large() ? nullptr : spelled;
}

}  // namespace fp64sim
