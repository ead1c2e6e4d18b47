#include "engine/transform/solve/channels.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "engine/analysis/single_reads.hpp"
#include "engine/transform/solve/writing.hpp"
#include "engine/transform/usage.hpp"

namespace fp64sim {
namespace {

using namespace writing;
using algebra::make_term;

using ChannelFields = std::map<int, std::vector<int>>;  // by unknown

TermPtr one_channel_of(const TermPtr& term, int channel) {
  return !term || term->channels == 1 ? term : make_term(term::Picked{{channel}}, {term});
}

TermPtr stack_of(std::vector<TermPtr> terms) {
  const auto channels = static_cast<int>(terms.size());
  return channels == 1 ? terms.front() : make_term(term::Stack{}, std::move(terms), channels);
}

// Solves for one unknown share these.
int field_for_channel(Problem& problem, int unknown, int channel) {
  const std::string name = fmt::format("{}[{}]", problem.fields[unknown].name, channel);
  const auto known = std::ranges::find(problem.fields, name, &Field::name);
  if (known != problem.fields.end()) return static_cast<int>(known - problem.fields.begin());
  const int field = add_hidden_field(problem, name, 1);
  problem.fields[field].faces = problem.fields[unknown].faces;
  for (auto& sides : problem.fields[field].faces) {
    for (Face& face : sides)
      face = {face.rule, one_channel_of(face.value, channel), one_channel_of(face.transfer, channel)};
  }
  return field;
}

// A kernel that mixes channels is written out as its taps.
TermPtr mixed_channel(const Stencil& stencil, const term::FieldRead& read, const std::vector<int>& fields,
                      int output) {
  Expression sum = 0;
  for (Index number = 0; number < product(stencil.shape); ++number) {
    const Index3 tap = cell_at(number, stencil.shape);
    for (int input = 0; input < std::ssize(read.reads); ++input) {
      const auto& [channel, shift] = read.reads[input];
      if (const double weight = stencil.weight(tap, {input, output}); weight != 0)
        sum = added(sum, weight * neighbour(fields[channel], shift + stencil.offset(tap)));
    }
  }
  return sum.term;
}

TermPtr reading_channels(const Problem& problem, const TermPtr& whole, const ChannelFields& fields) {
  return algebra::replaced(whole, [&](const TermPtr& term) -> TermPtr {
    const auto* read = std::get_if<term::FieldRead>(&term->node);
    if (read == nullptr || read->level != 0 || !fields.contains(read->field)) return nullptr;
    const std::vector<int>& own = fields.at(read->field);
    std::vector<TermPtr> channels;
    for (int channel = 0; channel < term->channels; ++channel) {
      if (read->stencil && problem.stencils[*read->stencil].mixes_channels) {
        channels.push_back(mixed_channel(problem.stencils[*read->stencil], *read, own, channel));
      } else {
        const term::ChannelRead& one = read->reads[channel];
        channels.push_back(make_term(term::FieldRead{own[one.channel], 0, {{0, one.shift}}, read->stencil},
                                     {}, 1, term->where));
      }
    }
    return stack_of(std::move(channels));
  });
}

}  // namespace

ByChannel by_channel(Problem& problem, const Equation& equation) {
  ByChannel split{{}, equation, {}};
  const std::vector<int> unknowns = equation.unknowns();
  if (std::ranges::all_of(unknowns, [&](int field) { return problem.fields[field].channels == 1; }))
    return split;

  ChannelFields fields;
  std::set<int> all;
  Update &copy_in = add_update(split.before), &copy_out = add_update(split.after);
  for (const int unknown : unknowns) {
    const int channels = problem.fields[unknown].channels;
    std::vector<TermPtr> values;
    for (int channel = 0; channel < channels; ++channel) {
      const int field =
          fields[unknown].emplace_back(channels > 1 ? field_for_channel(problem, unknown, channel) : unknown);
      all.insert(field);
      if (field == unknown) continue;
      copy_in.assignments.push_back(
          {field, make_term(term::FieldRead{unknown, 0, {{channel, {}}}, std::nullopt})});
      values.push_back(value_of(field).term);
      ++split.fields;
    }
    if (channels > 1) copy_out.assignments.push_back({unknown, stack_of(std::move(values))});
  }

  const auto side = [&](const TermPtr& term, int channel) {
    require_boundary_rules(problem, *term);  // while an error can name the user's field
    const TermPtr single = with_single_reads(problem, reading_channels(problem, term, fields), all, channel);
    if (!single)
      throw ConfigError(equation.where, "this equation is too large to solve", "use narrower kernels");
    return single;
  };
  split.equation.parts.clear();
  for (const auto& [unknown, left, right] : equation.parts) {
    for (int channel = 0; channel < std::ssize(fields[unknown]); ++channel)
      split.equation.parts.push_back({fields[unknown][channel], side(left, channel), side(right, channel)});
  }
  return split;
}

}  // namespace fp64sim
