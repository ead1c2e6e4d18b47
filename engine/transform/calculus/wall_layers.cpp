#include "engine/transform/calculus/wall_layers.hpp"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "engine/ir/walls/wall_terms.hpp"

namespace fp64sim {
namespace {

constexpr Index kLeastSavedOperations = 32;  // for each cell
// With fewer, the launches on the layers cost more than they save.
constexpr double kLeastSavedInAll = 1 << 21;
constexpr Index kLeastCellsPerLayerCell = 4;

Index operations_in(const std::vector<const Term*>& parts) {
  Index count = 0;
  for (const Term* part : parts) {
    const auto* apply = std::get_if<term::Apply>(&part->node);
    if (apply == nullptr || part->value() != nullptr) continue;
    const bool is_slow =
        apply->op == Op::divide || apply->op == Op::sqrt || is_transcendental(apply->op) || apply->table;
    count += Index{part->channels} * (is_slow ? 8 : 1);
  }
  return count;
}

class LayerSplitter {
 public:
  explicit LayerSplitter(Problem& problem) : problem_(problem), shape_(problem.grid.shape) {}

  Stages split(const Update& update) {
    if (update.box) return {update};
    std::vector<Assignment> with_walls;
    std::vector<const Term*> wholes, rests;
    Update inner = update;
    inner.assignments = only_within(Box{}, update.assignments);
    for (std::size_t i = 0; i < update.assignments.size(); ++i) {
      if (update.assignments[i].value == inner.assignments[i].value) continue;
      with_walls.push_back(update.assignments[i]);
      wholes.push_back(update.assignments[i].value.get());
      rests.push_back(inner.assignments[i].value.get());
    }
    const std::vector<const Term*> parts = parts_of(wholes);
    const Index saved = operations_in(parts) - operations_in(parts_of(rests));
    const Box core = core_of(parts);
    const Index cells = product(shape_);
    if (saved < kLeastSavedOperations ||
        static_cast<double>(saved) * static_cast<double>(cells) < kLeastSavedInAll ||
        kLeastCellsPerLayerCell * (cells - core.cells()) > cells ||
        std::ranges::any_of(parts, [&](const Term* part) { return takes_whole_grid(*part); }))
      return {update};

    Update back;
    for (Assignment& assignment : with_walls) {
      const int field = std::exchange(assignment.field, keeper_of(assignment.field));
      back.assignments.push_back({field, algebra::whole_field(problem_, assignment.field).term});
    }
    Stages before, after;
    add_layers(core, with_walls, back, before, after);
    before.emplace_back(std::move(inner));
    before.insert(before.end(), after.begin(), after.end());
    return before;
  }

 private:
  bool takes_whole_grid(const Term& part) const {
    const auto* read = std::get_if<term::FieldRead>(&part.node);
    return part.is<term::Reduction>() ||
           (read != nullptr && read->stencil && problem_.stencils[*read->stencil].method == Method::fft);
  }

  // Without the terms of the layers that miss the box.
  static std::vector<Assignment> only_within(const Box& box, std::vector<Assignment> assignments) {
    TermBuilder builder;
    TermRewriter rewriter([&](const TermPtr& part) {
      // Under a shift, the condition is not about the cell that is computed.
      if (part->is<term::Shifted, term::Convolved, term::Reduction>()) return part;
      if (!is_wall_term(*part)) return TermPtr();
      const auto [axis, index] = layer_of(*part);
      return box.lo[axis] <= index && index < box.hi[axis] ? TermPtr()
                                                           : rewriter.rewrite(part->operands[2], builder);
    });
    for (Assignment& assignment : assignments) assignment.value = rewriter.rewrite(assignment.value, builder);
    return assignments;
  }

  // The cells in which no wall term acts.
  Box core_of(const std::vector<const Term*>& parts) const {
    const auto depths = depths_of_wall_terms(parts, shape_);
    Box core = problem_.grid.box();
    for (int axis = 0; axis < 3; ++axis)
      core =
          core.with_range(axis, depths[axis][0], std::max(depths[axis][0], shape_[axis] - depths[axis][1]));
    return core;
  }

  // A face computes only its own wall. The few cells of the edges take the whole formula, so that they all
  // share one kernel, and overlap at the corners.
  void add_layers(const Box& core, const std::vector<Assignment>& wholes, Update back, Stages& before,
                  Stages& after) const {
    const Box grid = problem_.grid.box();
    const auto beside = [&](const Box& box, int wall) {
      const int axis = wall / 2;
      return wall % 2 == 0 ? box.with_range(axis, 0, core.lo[axis])
                           : box.with_range(axis, core.hi[axis], shape_[axis]);
    };
    for (int wall = 0; wall < 6; ++wall) {
      const Box face = beside(core, wall);
      if (face.cells() == 0) continue;
      before.emplace_back(Update{.assignments = only_within(face, wholes), .box = face});
      for (int other = wall / 2 * 2 + 2; other < 6; ++other) {
        const Box edge = beside(beside(grid, wall), other);
        if (edge.cells() > 0) before.emplace_back(Update{.assignments = wholes, .box = edge});
      }
      back.box = beside(grid, wall);
      after.emplace_back(back);
    }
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
  LayerSplitter splitter(problem);
  // A refresh must round as the step does.
  for (Stages* stages : {&problem.step, &problem.refresh.stages})
    expand_stages<Update>(*stages, [&](const Update& update) { return splitter.split(update); });
}

}  // namespace fp64sim
