#include "engine/transform/gradient/workspace.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/limits.hpp"
#include "engine/ir/reads.hpp"
#include "engine/ir/weights.hpp"

namespace fp64sim::gradient {
namespace {

constexpr Index kMostRepeatedTaps = 27;

bool are_alike(const Walls& a, const Walls& b) {
  return std::ranges::equal(a, b, [](const auto& these, const auto& those) {
    return std::ranges::equal(these, those, [](const Face& x, const Face& y) {
      return x.rule == y.rule && x.value == y.value && x.transfer == y.transfer;
    });
  });
}

bool reads_position(const Term& term, int axis) {
  return any_part(term, [&](const Term& part) {
    return part.node == Term::Node(term::Coordinate{axis}) || part.node == Term::Node(term::CellIndex{axis});
  });
}

}  // namespace

bool is_zero(const Expression& value) { return value.term->is<term::Constant>() && value.number() == 0.0; }

bool is_periodic(const Walls& walls, int axis) { return walls[axis][0].rule == Rule::periodic; }

Walls linear_walls_of(const Problem& problem, const term::FieldRead& read) {
  Walls walls{};
  for (const int axis : {kZ, kY, kX}) {
    for (const int side : {0, 1}) walls[axis][side] = linear_part_of(face_of_read(problem, read, axis, side));
  }
  return walls;
}

Expression has_neighbour(const Grid& grid, const Walls& walls, const Index3& offset) {
  Box cells = grid.box().shifted(Index3{} - offset);
  for (const int axis : {kZ, kY, kX}) {
    if (is_periodic(walls, axis)) cells = cells.with_range(axis, 0, grid.shape[axis]);
  }
  return intersect(cells, grid.box()).empty() ? 0.0 : lies_in(cells, grid.shape);
}

bool Workspace::reads_pending(const Expression& value) const {
  const auto reads_field = [&](const Assignment& each) {
    return reads_level({&value.term, 1}, each.field, 0);
  };
  const auto reads_kept = [&](const ScalarAssignment& each) { return reads_scalar(value.term, each.scalar); };
  return std::ranges::any_of(pending_.assignments, reads_field) ||
         std::ranges::any_of(pending_.scalars, reads_kept);
}

void Workspace::add(Update stage) {
  for (auto each = stage.assignments.begin();
       each != stage.assignments.end() && !pending_.assignments.empty();) {
    std::vector<TermPtr> others = terms_of(Stage(stage));
    others.erase(std::ranges::find(others, each->value));
    if (reads_pending(each->value) || reads_level(others, each->field, 0)) {
      ++each;
      continue;
    }
    pending_.assignments.push_back(*each);
    each = stage.assignments.erase(each);
  }
  if (!stage.assignments.empty() || !stage.scalars.empty()) stages().emplace_back(std::move(stage));
}

Expression Workspace::stored(const Expression& value, const Walls& walls) {
  const auto find = [&](const TermPtr& holding) {
    return std::ranges::find_if(pool_, [&](int field) {
      const Field& own = problem.fields[field];
      return held_[field] == holding && own.channels == value.term->channels && are_alike(own.faces, walls);
    });
  };
  if (const auto same = find(value.term); same != pool_.end()) return algebra::whole_field(problem, *same);
  auto free = find(nullptr);
  if (free == pool_.end()) {
    const std::string name = fmt::format("part {} of the way back", pool_.size() + 1);
    free = pool_.insert(free, add_hidden_field(problem, name, value.term->channels));
    problem.fields.back().faces = walls;
  }
  if (reads_pending(value)) stages();
  pending_.assignments.push_back({*free, held_[*free] = value.term});
  return algebra::whole_field(problem, *free);
}

Expression Workspace::kept(const Expression& uniform) {
  if (reads_pending(uniform)) stages();
  pending_.scalars.push_back({add_scalar(problem), uniform.term});
  return algebra::make_term(term::ScalarRead{pending_.scalars.back().scalar});
}

TermPtr Workspace::without_reductions(const TermPtr& term) {
  return algebra::replaced(term, [&](const TermPtr& part) -> TermPtr {
    if (!part->contains<term::Reduction>()) return part;
    if (!part->is<term::Reduction>()) return nullptr;
    if (!reductions_.contains(part)) {
      const TermPtr own = algebra::make_term(part->node, {without_reductions(part->operands[0])});
      recomputed_.push_back({add_scalar(problem), own});
      reductions_.emplace(part, algebra::make_term(term::ScalarRead{recomputed_.back().scalar}));
    }
    return reductions_.at(part).term;
  });
}

// A shift reads deeper ghosts than the run did. A mask hides them beyond a wall, but a rule must give them.
// Across a periodic wall they must be the cells of the far side, and positions do not come round.
bool Workspace::can_shift(const Expression& value, const Index3& offset, const Walls& walls) const {
  const auto is_wide = [&](const Term& part) {
    const std::optional<int> stencil = stencil_of(part);
    return stencil && (problem.stencils[*stencil].method == Method::fft ||
                       non_zero_weights(problem.stencils[*stencil]) > kMostRepeatedTaps);
  };
  bool can = !value.term->contains<term::Random>() && !any_part(*value.term, is_wide);
  for (const int axis : {kZ, kY, kX}) {
    if (offset[axis] == 0) continue;
    const bool wraps = is_periodic(walls, axis);
    can = can && !(wraps && reads_position(*value.term, axis));
    for_each_read(
        problem, *value.term, [&](const Term&, const term::FieldRead& read, const Offsets& offsets) {
          const Index depth = offsets.moved(offset).reach()[axis];
          const auto& [low, high] = problem.fields[read.field].faces[axis];
          const bool has_ghosts = low.rule != Rule::none && high.rule != Rule::none &&
                                  (depth < problem.grid.shape[axis] || (low.rule == high.rule && !low.value));
          can = can && depth <= limits::kReach && (wraps ? low.rule == Rule::periodic : has_ghosts);
        });
  }
  return can;
}

Expression Workspace::at_offset(const Expression& value, const Index3& offset, const Walls& walls) {
  const Expression inside = has_neighbour(problem.grid, walls, offset);
  if (offset == Index3{} || is_zero(inside)) return where(inside, value, 0);
  if (can_shift(value, offset, walls)) return where(inside, shifted(value, offset), 0);
  Walls padding{};
  for (const int axis : {kZ, kY, kX})
    padding[axis].fill({is_periodic(walls, axis) ? Rule::periodic : Rule::zero, {}, {}});
  return shifted(stored(value, padding), offset);
}

Stages& Workspace::stages() {
  if (!pending_.assignments.empty() || !pending_.scalars.empty())
    stages_.emplace_back(std::exchange(pending_, {}));
  return stages_;
}

Stages Workspace::finish() {
  Stages all = std::exchange(stages(), {});
  for (auto each = recomputed_.rbegin(); each != recomputed_.rend(); ++each) {
    const auto reads = [&](const TermPtr& term) { return reads_scalar(term, each->scalar); };
    if (std::ranges::any_of(terms_in(all), reads)) all.insert(all.begin(), Update{.scalars = {*each}});
  }
  recomputed_.clear();
  reductions_.clear();
  held_.clear();
  adjoints.release_fields();
  return all;
}

int Workspace::transposed(int stencil, const Index3& shift) {
  const auto [entry, is_new] =
      transposes_.try_emplace({stencil, shift}, static_cast<int>(problem.stencils.size()));
  if (!is_new) return entry->second;
  Stencil moved = problem.stencils[stencil];
  moved.center = moved.center - shift;
  Stencil& own = problem.stencils.emplace_back(adjoint(moved));
  own.name += "'s transpose";
  own.varies = Stencil::Varies::no;
  own.hidden = true;
  return entry->second;
}

int Workspace::empty_field(int channels, const Walls& walls) {
  const auto known = std::ranges::find_if(empty_fields, [&](int field) {
    return problem.fields[field].channels == channels && are_alike(problem.fields[field].faces, walls);
  });
  if (known != empty_fields.end()) return *known;
  const std::string name = fmt::format("change {} of the walls", empty_fields.size() + 1);
  empty_fields.push_back(add_hidden_field(problem, name, channels));
  problem.fields.back().faces = walls;
  return empty_fields.back();
}

}  // namespace fp64sim::gradient
