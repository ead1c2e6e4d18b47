// The part of Pullback that goes through kernels.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "engine/core/wording.hpp"
#include "engine/ir/reads.hpp"
#include "engine/ir/weights.hpp"
#include "engine/transform/gradient/pullback.hpp"
#include "engine/transform/gradient/read_transpose.hpp"

namespace fp64sim::gradient {
namespace {

constexpr Index kMostWrittenTaps = 512;
constexpr Index kFewTaps = 64;

}  // namespace

void Pullback::through_weights(const TermPtr& applied, const Totals& totals) {
  const int stencil = stencil_of(*applied).value();
  if (!activity_.is_active(Quantity::stencil(stencil))) return;
  std::vector<Expression> channels(applied->channels, 0.0);
  for (const auto& [own, cotangent] : totals) channels[own] = cotangent.whole();
  const int field = std::get<term::FieldRead>(workspace_.stored(stacked(channels)).term->node).field;
  const TermPtr plain = workspace_.without_reductions(applied);
  workspace_.stages().emplace_back(Correlation{stencil, plain, field});
}

Pullback::Cotangent Pullback::through_transpose(const Walls& walls, int stencil, const Index3& shift,
                                                int outputs, const Totals& totals) {
  const Expression first = totals.begin()->second.scale;
  const bool have_one_scale =
      std::ranges::all_of(totals, [&](const auto& each) { return each.second.scale.term == first.term; });
  std::vector<Expression> channels(outputs, 0.0);
  for (const auto& [own, cotangent] : totals)
    channels[own] = have_one_scale ? cotangent.gated() : cotangent.whole();
  return {have_one_scale ? first : 1.0, transposed_kernel(workspace_, walls, stencil, shift, channels)};
}

// Channels that are read at the same shift are taken together.
void Pullback::through_kernel_on_field(const term::FieldRead& read, const Totals& totals) {
  const int stencil = read.stencil.value();
  const bool mixes = problem_.stencils[stencil].mixes_channels;
  std::map<Index3, std::vector<int>> inputs_by_shift;
  for (int input = 0; input < std::ssize(read.reads); ++input) {
    if (mixes || totals.contains(input)) inputs_by_shift[read.reads[input].shift].push_back(input);
  }
  for (const auto& [shift, inputs] : inputs_by_shift) {
    term::FieldRead part = read;
    Totals own = totals;
    if (!mixes) {
      part.reads.clear();
      own.clear();
      for (const int input : inputs) {
        own.emplace(static_cast<int>(part.reads.size()), totals.at(input));
        part.reads.push_back(read.reads[input]);
      }
    }
    const int outputs = mixes ? problem_.stencils[stencil].outputs : static_cast<int>(inputs.size());
    const Cotangent back = through_transpose(linear_walls_of(problem_, part), stencil, shift, outputs, own);
    for (int place = 0; place < std::ssize(inputs); ++place) {
      shares_.fields[{read.field, read.level}][read.reads[inputs[place]].channel].push_back(
          times(back.scale, channel(back.value, mixes ? inputs[place] : place)));
    }
  }
}

// An expression that obeys a boundary rule, for any values of the inputs, is as good as a field with that
// rule. So is one whose ghosts no input changes, with the rule `zero`.
std::optional<Walls> Pullback::walls_obeyed_by(const TermPtr& operand, const Offsets& read_at) {
  const auto is_active = [&](const Quantity& each) { return activity_.is_active(each); };
  bool has_active_wall = false, reads_neighbours = false;
  std::vector<int> fields;
  for_each_read(problem_, *operand, [&](const Term&, const term::FieldRead& read, const Offsets& offsets) {
    has_active_wall |= std::ranges::any_of(activity_.sources_of_walls(read.field), is_active);
    reads_neighbours |= offsets.reach() != Index3{};
    if (is_active(Quantity::field(read.field))) fields.push_back(read.field);
  });
  if (has_active_wall) return std::nullopt;
  const bool follows_fields_alone =
      !reads_neighbours && !operand->contains<term::Reduction>() &&
      std::ranges::none_of(activity_.sources_of(operand), [&](const Quantity& each) {
        return each.kind != Quantity::Kind::field && is_active(each);
      });
  const TermPtr for_any_values = algebra::replaced(operand, [&](const TermPtr& part) -> TermPtr {
    if (!part->is<term::Param>() || !activity_.is_active(part)) return nullptr;
    return stacked(std::vector<Expression>(part->channels, algebra::make_term(term::Time{}))).term;
  });

  Walls walls{};
  for (const int axis : {kZ, kY, kX}) {
    const Index depth = read_at.reach()[axis];
    for (int side = 0; side < 2 && depth > 0; ++side) {
      const auto has_given_ghosts = [&](int field) {
        return linear_part_of(problem_.fields[field].faces[axis][side]).rule == Rule::zero;
      };
      const auto holds = [&](Rule rule) {
        walls[axis][side] = {rule, rule == Rule::dirichlet ? Expression(0.0).term : nullptr, {}};
        if (rule == Rule::zero) return follows_fields_alone && std::ranges::all_of(fields, has_given_ghosts);
        return obeys(problem_, *for_any_values, axis, side, walls[axis][side], depth,
                     Obedience::for_any_inputs);
      };
      if (std::ranges::none_of(std::array{Rule::zero, Rule::periodic, Rule::reflect, Rule::mirror,
                                          Rule::nearest, Rule::dirichlet},
                               holds))
        return std::nullopt;
    }
    if (is_periodic(walls, axis) != (walls[axis][1].rule == Rule::periodic)) return std::nullopt;
  }
  return walls;
}

void Pullback::through_kernel_on_expression(const TermPtr& term, const Site& site, const Totals& totals) {
  const TermPtr& operand = term->operands[0];
  const int number = stencil_of(*term).value();
  const Index3 shift = site.value();
  through_weights(algebra::make_term(term->node, {shifted(operand, shift).term}, term->channels, term->where),
                  totals);
  if (!activity_.is_active(operand)) return;

  // A formula of the position counts as periodic if it nearly is, so its taps are written out if they are
  // few.
  const Stencil stencil = problem_.stencils[number];
  const Index taps = non_zero_weights(stencil);
  std::optional<Walls> walls;
  if (taps > kFewTaps || !operand->contains<term::Coordinate, term::CellIndex>())
    walls = walls_obeyed_by(operand, Offsets().moved(shift).through(stencil));
  if (walls) {
    const Cotangent back = through_transpose(*walls, number, shift, term->channels, totals);
    for (int own = 0; own < operand->channels; ++own)
      add(operand, Index3{}, own, gated_by_itself(back.scale, channel(back.value, own)));
    return;
  }
  if (taps > kMostWrittenTaps) {
    throw ConfigError(
        term->where,
        fmt::format("the gradient cannot pass through {} on this expression: the kernel has over {} "
                    "weights, and the expression obeys no one boundary rule",
                    in_quotes(stencil.name), kMostWrittenTaps),
        "store the expression in a field, and apply the kernel to that");
  }
  for (Index place = 0; place < product(stencil.shape) * stencil.inputs; ++place) {
    const Index3 tap = cell_at(place / stencil.inputs, stencil.shape);
    const auto input = static_cast<int>(place % stencil.inputs);
    for (const auto& [output, cotangent] : totals) {
      const double weight = stencil.weight(tap, {input, stencil.mixes_channels ? output : 0});
      add(operand, shift + stencil.offset(tap), stencil.mixes_channels ? input : output,
          {times(weight, cotangent.scale), cotangent.value, cotangent.gates});
    }
  }
}

}  // namespace fp64sim::gradient
