#include "engine/transform/calculus/wall_layers.hpp"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "engine/ir/wall_terms.hpp"

namespace fp64sim {
namespace {

constexpr Index kLeastCellsToSplit = 1
                                     << 16;  // on fewer, the launches on the layers cost more than they save
constexpr Index kLeastSavedOperations = 32;  // for each cell
constexpr Index kLeastCellsPerLayerCell = 4;

Index operations_in(const std::vector<const Term*>& parts) {
  Index count = 0;
  for (const Term* part : parts) {
    const auto* apply = std::get_if<term::Apply>(&part->node);
    if (apply == nullptr || part->value() != nullptr) continue;
    const bool is_slow = apply->op == Op::divide || apply->op == Op::sqrt || is_transcendental(apply->op);
    count += Index{part->channels} * (is_slow ? 8 : 1);
  }
  return count;
}

class LayerSplitter {
 public:
  explicit LayerSplitter(Problem& problem) : problem_(problem), shape_(problem.grid.shape) {}

  Stages split(const Update& update) {
    TermBuilder builder;
    // Under a shift, the condition is not about the cell that is computed.
    TermRewriter away_from_walls([&](const TermPtr& part) {
      if (part->is<term::Shifted, term::Convolved, term::Reduction>()) return part;
      return is_wall_term(*part) ? away_from_walls.rewrite(part->operands[2], builder) : TermPtr();
    });
    std::vector<const Term*> wholes, rests;
    Update inner = update, beside, back;
    for (Assignment& assignment : inner.assignments) {
      const TermPtr whole =
          std::exchange(assignment.value, away_from_walls.rewrite(assignment.value, builder));
      if (whole == assignment.value) continue;
      beside.assignments.push_back({assignment.field, whole});
      wholes.push_back(whole.get());
      rests.push_back(assignment.value.get());
    }
    const std::vector<const Term*> parts = parts_of(wholes);
    if (update.box || operations_in(parts) - operations_in(parts_of(rests)) < kLeastSavedOperations ||
        std::ranges::any_of(parts, [&](const Term* part) { return takes_whole_grid(*part); }))
      return {update};
    const std::vector<Box> boxes = boxes_of(parts);
    Index cells = 0;
    for (const Box& box : boxes) cells += box.cells();
    if (kLeastCellsPerLayerCell * cells > product(shape_)) return {update};

    for (Assignment& assignment : beside.assignments) {
      const int field = std::exchange(assignment.field, keeper_of(assignment.field));
      back.assignments.push_back({field, algebra::whole_field(problem_, assignment.field).term});
    }
    Stages stages;
    const auto add_on_boxes = [&](Update each) {
      for (const Box& box : boxes) {
        each.box = box;
        stages.emplace_back(each);
      }
    };
    add_on_boxes(beside);
    stages.emplace_back(std::move(inner));
    add_on_boxes(back);
    return stages;
  }

 private:
  bool takes_whole_grid(const Term& part) const {
    const auto* read = std::get_if<term::FieldRead>(&part.node);
    return part.is<term::Reduction>() ||
           (read != nullptr && read->stencil && problem_.stencils[*read->stencil].method == Method::fft);
  }

  // One for each wall. They overlap at the edges, where they give the same values.
  std::vector<Box> boxes_of(const std::vector<const Term*>& parts) const {
    const auto depths = depths_of_wall_terms(parts, shape_);
    std::vector<Box> boxes;
    const Box grid = problem_.grid.box();
    for (int axis = 0; axis < 3; ++axis) {
      const auto [low, high] = depths[axis];
      if (low > 0) boxes.push_back(grid.with_range(axis, 0, low));
      if (high > 0) boxes.push_back(grid.with_range(axis, shape_[axis] - high, shape_[axis]));
    }
    return boxes;
  }

  int keeper_of(int field) {
    const auto [entry, is_new] = keepers_.try_emplace(field);
    const Field& given = problem_.fields[field];
    if (is_new) entry->second = add_hidden_field(problem_, given.name + " beside walls", given.channels);
    return entry->second;
  }

  Problem& problem_;
  Index3 shape_;
  std::map<int, int> keepers_;  // by field: the hidden one that holds its new layers meanwhile
};

}  // namespace

void split_off_wall_layers(Problem& problem) {
  if (product(problem.grid.shape) < kLeastCellsToSplit) return;
  LayerSplitter splitter(problem);
  // A refresh must round as the step does.
  for (Stages* stages : {&problem.step, &problem.refresh.stages})
    expand_stages<Update>(*stages, [&](const Update& update) { return splitter.split(update); });
}

}  // namespace fp64sim
