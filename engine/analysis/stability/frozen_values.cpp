#include "engine/analysis/stability/frozen_values.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace fp64sim::stability {

std::size_t Sample::Hash::operator()(const Sample& sample) const {
  std::size_t hash = std::hash<const Term*>()(sample.term) + static_cast<std::size_t>(sample.channel);
  for (const Index index : sample.cell) hash = hash * 1'000'003 + static_cast<std::size_t>(index);
  return hash;
}

double FrozenValues::of(const Sample& sample) {
  if (const std::vector<double>* values = sample.term->value()) return (*values)[sample.channel];
  if (const auto found = known_.find(sample); found != known_.end()) return found->second;
  Effort& effort = setting_.effort;
  if (effort.is_spent()) return kUnknown;
  ++effort.work;
  ++effort.depth;
  const double value = compute(sample);
  --effort.depth;
  return known_[sample] = value;
}

double FrozenValues::compute(const Sample& sample) {
  const Grid& grid = setting_.problem.grid;
  const bool estimates = setting_.estimate_near.has_value();
  const auto index = [&](int axis) {
    setting_.has_read_position = true;
    return static_cast<double>(sample.cell[axis]);
  };
  return std::visit(
      Overloaded{
          [&](const term::Coordinate& centre) {
            return grid.origin[centre.axis] + (index(centre.axis) + 0.5) * grid.spacing[centre.axis];
          },
          [&](const term::CellIndex& cell) { return index(cell.axis); },
          [&](const term::Time&) { return time; },
          [&](const term::StepNumber&) { return setting_.step; },
          [&](const term::TimeStep&) { return setting_.dt; },
          [&](const term::ScalarRead& read) { return scalars[read.scalar]; },
          [&](const term::Apply& operation) {
            if (operation.table) return operation(of(sample.of(*sample.term->operands[0])));
            return of_operation(operation.op, sample);
          },
          [&](const term::Random& random) { return estimates ? (random.normal ? 0 : 0.5) : kUnknown; },
          [&](const term::Reduction& reduction) {
            return estimates ? estimate_of(reduction.kind, *sample.term->operands[0]) : kUnknown;
          },
          [&](const auto&) {
            double sum = 0;
            const bool is_sum = for_each_addend(
                setting_.problem, sample,
                [&](const Component& read, const Index3& cell, double weight) {
                  sum += weight * of(read, cell);
                },
                [&](const Sample& addend, double weight) { sum += weight * of(addend); });
            return is_sum ? sum : kUnknown;
          },
      },
      sample.term->node);
}

// A comparison with what is unknown is unknown too.
double FrozenValues::of_operation(Op op, const Sample& sample) {
  const std::vector<TermPtr>& operands = sample.term->operands;
  std::array<double, 3> values{};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    values[i] = of(sample.of(*operands[i]));
    if (std::isnan(values[i])) return kUnknown;
    if (op == Op::where) return of(sample.of(*operands[values[0] != 0 ? 1 : 2]));
  }
  return apply(op, values[0], values[1], values[2]);
}

double FrozenValues::estimate_of(ReductionKind kind, const Term& operand) {
  const Grid& grid = setting_.problem.grid;
  const Index3 middle = setting_.estimate_near.value();
  const Box near = intersect(Box{middle, middle + Index3{1, 1, 1}}.grown({2, 2, 2}), grid.box());
  double sum = 0, least = HUGE_VAL, most = -HUGE_VAL;
  for (Index place = 0; place < near.cells(); ++place) {
    for (int channel = 0; channel < operand.channels; ++channel) {
      const double value = of({&operand, channel, near.lo + cell_at(place, near.extent())});
      if (std::isnan(value)) return kUnknown;
      sum += value;
      least = std::min(least, value);
      most = std::max(most, value);
    }
  }
  if (kind == ReductionKind::min || kind == ReductionKind::max)
    return kind == ReductionKind::min ? least : most;
  const double per_cell = sum / static_cast<double>(near.cells());
  return kind == ReductionKind::mean ? per_cell / operand.channels
                                     : per_cell * static_cast<double>(product(grid.shape));
}

double FrozenValues::of(const Component& component, const Index3& cell) {
  ++setting_.effort.work;
  const MirrorImage image = image_of(component, cell);
  if (image.has_wall_value && !setting_.estimate_near) return kUnknown;
  if (image.factor == 0 && !image.has_wall_value) return 0;
  const auto& [term, before, is_unknown] = component.level == 0 ? fields[component.field] : Definition();
  if (is_unknown) return kUnknown;
  return term != nullptr ? before->of(Sample{nullptr, component.channel, image.cell}.of(*term))
                         : setting_.given(component, image.cell);
}

void FrozenValues::mirror(const Component& component, int axis, MirrorImage& image) {
  const Grid& grid = setting_.problem.grid;
  const Index length = grid.shape[axis];
  for (Index& index = image.cell[axis]; index < 0 || index >= length;) {
    const bool is_high = index >= 0;
    const Face& face = setting_.problem.fields[component.field].faces[axis][is_high ? 1 : 0];
    const Index ghost = is_high ? index - length + 1 : -index;  // m, in the manual's table of rules
    Index inner = ghost - 1;
    if (face.rule == Rule::periodic) inner = length - 1 - inner % length;
    if (face.rule == Rule::mirror && length > 1) inner = ghost;
    if (face.rule == Rule::nearest) inner = 0;
    if (face.rule == Rule::dirichlet) image.factor = -image.factor;
    if (face.rule == Rule::zero || face.rule == Rule::constant) image.factor = 0;
    if (face.rule == Rule::robin) {
      const double transfer = of(Sample{nullptr, component.channel, image.cell}.of(*face.transfer));
      const double a = (static_cast<double>(ghost) - 0.5) * grid.spacing[axis] * transfer;
      image.factor *= (1 - a) / (1 + a);
    }
    image.has_wall_value |= face.value != nullptr;
    index = is_high ? length - 1 - inner : inner;
  }
}

MirrorImage FrozenValues::image_of(const Component& component, const Index3& cell) {
  MirrorImage image{cell};
  for (const int axis : {kZ, kY, kX}) mirror(component, axis, image);
  return image;
}

}  // namespace fp64sim::stability
