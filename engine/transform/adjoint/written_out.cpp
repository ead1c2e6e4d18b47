#include "engine/transform/adjoint/written_out.hpp"

#include <fmt/core.h>

#include <map>
#include <string_view>

#include "engine/core/wording.hpp"
#include "engine/ir/weights.hpp"

namespace fp64sim {
namespace {

constexpr Index kMostTapsWrittenOut = 512;  // an equation may read no more cells of its unknown

void require_written_form(const Problem& problem, const Transposition& use) {
  const Stencil& stencil = problem.stencils[use.kernel];
  const auto refuse = [&](std::string_view cause, std::string_view hint) {
    throw ConfigError(
        use.where,
        fmt::format("the adjoint {} is applied to the unknown, {}", in_quotes(stencil.name), cause), hint);
  };
  if (stencil.varies != Stencil::Varies::no) {
    refuse("so a gradient cannot be taken for its weights, or for a param in them, under these walls",
           "use `zero` or `periodic` walls, or iterate in a loop");
  }
  if (stencil.inputs > 1 || stencil.outputs > 1)
    refuse("and mixes it with other channels", "use a kernel of three axes for each channel");
  if (non_zero_weights(stencil) > kMostTapsWrittenOut) {
    refuse(
        fmt::format("which is too large to solve: the limit is {} cells for each cell", kMostTapsWrittenOut),
        "use a narrower kernel, or iterate in a loop");
  }
  for (const int axis : {kZ, kY, kX}) {
    const bool cannot_be_masked = !use.is_flipped || use.walls[axis][0].rule == Rule::periodic;
    if (!cannot_be_masked || is_padded(problem, use, axis, Obedience::exact)) continue;
    refuse(fmt::format("in an argument that does not obey the kernel's walls along {}", kAxisNames[axis]),
           use.is_flipped ? "make all of its fields and formulas periodic"
                          : "it is the adjoint of an adjoint, so write the first kernel in its place");
  }
}

}  // namespace

void require_read_inside(const Problem& problem, const Transposition& use, const Index3& reach_of_reader) {
  const Stencil& stencil = problem.stencils[use.kernel];
  for (const int axis : {kZ, kY, kX}) {
    if (reach_of_reader[axis] == 0 || reach(stencil)[axis] == 0 || use.walls[axis][0].rule == Rule::periodic)
      continue;
    throw ConfigError(use.where,
                      fmt::format("the adjoint {} is applied to the unknown, so its result has no values "
                                  "beyond the walls of {}, where this equation reads it",
                                  in_quotes(stencil.name), kAxisNames[axis]),
                      "put the adjoint outermost: where blur(back(u)) + c*u == f, the field w = back(u) "
                      "solves back(blur(w)) + c*w == back(f)");
  }
}

TermPtr written_out(const Problem& problem, const Transposition& use) {
  using algebra::Expression;
  require_written_form(problem, use);
  const Index3& shape = problem.grid.shape;
  const Stencil stencil = within_one_reflection(problem.stencils[use.kernel], shape, use.walls);
  const Offsets flipped = Offsets().through(stencil);
  const std::vector<GhostRegion> regions =
      ghost_regions(shape, use.walls, {Index3{} - flipped.highest, Index3{} - flipped.lowest});

  std::map<Index3, Expression> coefficients;  // by the argument's shift
  const auto add = [&](const Index3& shift, const Expression& coefficient) {
    const auto [entry, is_new] = coefficients.emplace(shift, coefficient);
    if (!is_new) entry->second = entry->second + coefficient;
  };
  for (Index tap = 0; tap < product(stencil.shape); ++tap) {
    const double weight = stencil.weight(cell_at(tap, stencil.shape));
    const Index3 offset = stencil.offset(cell_at(tap, stencil.shape));
    if (weight == 0) continue;
    add(offset, weight);
    for (const GhostRegion& region : regions) {
      // The ghosts from which this tap lands in the grid. One stands for all along the other axes.
      Box ghosts = intersect(region.ghosts, problem.grid.box().shifted(Index3{} - offset));
      for (const int axis : {kZ, kY, kX}) {
        if (!region.is_beyond(axis)) ghosts = ghosts.with_range(axis, 0, 1);
      }
      for (Index number = 0; number < ghosts.cells(); ++number) {
        const Index3 ghost = ghosts.lo + cell_at(number, ghosts.extent());
        CellIndices indices = own_cell_indices();
        Box source = problem.grid.box();
        for (const int axis : {kZ, kY, kX}) {
          if (!region.is_beyond(axis)) continue;
          indices[axis] = static_cast<double>(ghost[axis]);
          source =
              source.with_range(axis, region.source(axis, ghost[axis]), region.source(axis, ghost[axis]) + 1);
        }
        add(ghost + offset - source.lo,
            algebra::where(lies_in(source, shape),
                           weight * ghost_factor(problem.grid, use.walls, region, indices), 0));
      }
    }
  }

  Expression total = 0;
  for (const auto& [shift, coefficient] : coefficients) {
    Box reads_inside = problem.grid.box().shifted(Index3{} - shift);
    for (const int axis : {kZ, kY, kX}) {
      if (use.walls[axis][0].rule == Rule::periodic)
        reads_inside = reads_inside.with_range(axis, 0, shape[axis]);
    }
    if (intersect(reads_inside, problem.grid.box()).empty()) continue;
    const Expression moved =
        algebra::make_term(term::Shifted{shift}, {use.argument}, use.argument->channels, use.where);
    total = total + algebra::where(lies_in(reads_inside, shape), coefficient * moved, 0);
  }
  return total.term;
}

}  // namespace fp64sim
