#include "engine/transform/gradient/wall_changes.hpp"

#include <set>
#include <utility>
#include <vector>

#include "engine/transform/gradient/pullback.hpp"

namespace fp64sim::gradient {
namespace {

// A rule that copies the cell which this one makes its ghost from.
Face copying(const Face& face) {
  return face.value && folds_back(face) ? Face{Rule::reflect, {}, {}} : linear_part_of(face);
}

class WallChanges {
 public:
  WallChanges(Workspace& workspace, const TermPtr& term)
      : workspace_(workspace),
        problem_(workspace.problem),
        term_(term),
        read_(std::get<term::FieldRead>(term->node)),
        walls_(problem_.fields[read_.field].faces),
        channels_(problem_.fields[read_.field].channels) {
    for (auto& sides : linear_) std::ranges::transform(sides, sides.begin(), linear_part_of);
  }

  std::map<Uniform, Expression> find() {
    Offsets offsets;
    for_each_read(problem_, *term_,
                  [&](const Term&, const term::FieldRead&, const Offsets& own) { offsets = own; });
    std::map<Uniform, Walls> changed;
    for (const int axis : {kZ, kY, kX}) {
      for (const int side : {0, 1}) {
        if (side == 0 ? offsets.lowest[axis] >= 0 : offsets.highest[axis] <= 0) continue;
        const Face& face = walls_[axis][side];
        for (const auto& [uniform, slope] : derivatives_of(workspace_, face.value))
          changed.try_emplace(uniform, linear_).first->second[axis][side] = {face.rule, slope.term,
                                                                             face.transfer};
        for (const auto& [uniform, slope] : derivatives_of(workspace_, face.transfer))
          add(uniform, by_transfer(axis, side, slope));
      }
    }
    for (const auto& [uniform, walls] : changed)
      add(uniform, same_read(workspace_.empty_field(channels_, walls), read_.stencil));
    return std::move(changes_);
  }

 private:
  void add(const Uniform& uniform, const Expression& change) {
    const auto [entry, is_new] = changes_.emplace(uniform, change);
    if (!is_new) entry->second = entry->second + change;
  }

  Expression same_read(int field, std::optional<int> stencil = {}) const {
    return algebra::make_term(term::FieldRead{field, 0, read_.reads, stencil}, {},
                              stencil ? term_->channels : static_cast<int>(read_.reads.size()));
  }

  // Ghosts are filled along z, then y, then x, so only the later axes pass this wall's change on.
  Expression by_transfer(int axis, int side, const Expression& slope) {
    const Grid& grid = problem_.grid;
    const Face& face = walls_[axis][side];
    const double wall = side == 0 ? -0.5 : static_cast<double>(grid.shape[axis]) - 0.5;
    CellIndices on_wall = own_cell_indices();
    const Expression distance =
        (side == 0 ? -1 : 1) * grid.spacing[axis] * (std::exchange(on_wall[axis], wall) - wall);
    const Expression divisor = 1 + distance * at_cell(grid, face.transfer, on_wall);
    const Expression gain = 2 * distance * at_cell(grid, slope.term, on_wall) / (divisor * divisor);

    Walls beyond = linear_, sources = walls_;
    for (int other = 0; other < 3; ++other) {
      if (other <= axis && !is_periodic(walls_, other)) beyond[other].fill({Rule::zero, {}, {}});
      if (other >= axis) std::ranges::transform(walls_[other], sources[other].begin(), copying);
    }
    const auto only_beyond = [&](const Expression& ghost) {
      beyond[axis][side] = {Rule::constant, ghost.term, {}};
      return same_read(workspace_.empty_field(channels_, beyond));
    };
    const Expression copy =
        workspace_.stored(algebra::whole_field(problem_, read_.field, read_.level), sources);
    const Expression change = only_beyond(gain * at_cell(grid, face.value, on_wall)) -
                              only_beyond(gain) * same_read(std::get<term::FieldRead>(copy.term->node).field);
    return read_.stencil ? algebra::make_term(term::Convolved{*read_.stencil}, {change.term}, term_->channels)
                         : change;
  }

  Workspace& workspace_;
  const Problem& problem_;
  TermPtr term_;
  const term::FieldRead& read_;
  Walls walls_;
  Walls linear_ = walls_;
  int channels_;
  std::map<Uniform, Expression> changes_;
};

}  // namespace

std::map<Uniform, Expression> derivatives_of(Workspace& workspace, const TermPtr& value) {
  std::map<Uniform, std::vector<Expression>> channels;
  for (int each = 0; workspace.activity.is_active(value) && each < value->channels; ++each) {
    Pullback pullback(workspace);
    pullback.seed(value, each, 1);
    for (const auto& [uniform, shares] : pullback.run_on_wall())
      channels.try_emplace(uniform, value->channels, 0.0).first->second[each] = sum_of(shares);
  }
  std::map<Uniform, Expression> derivatives;
  for (const auto& [uniform, values] : channels) derivatives.emplace(uniform, stacked(values));
  return derivatives;
}

std::map<Uniform, Expression> changes_through_walls(Workspace& workspace, const TermPtr& read) {
  return WallChanges(workspace, read).find();
}

}  // namespace fp64sim::gradient
