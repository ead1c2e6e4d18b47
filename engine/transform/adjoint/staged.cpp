#include "engine/transform/adjoint/staged.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/ir/weights.hpp"

namespace fp64sim {
namespace {

TermPtr read_through(const Problem& problem, int field, std::optional<int> kernel, const Index3& shift,
                     const Position& where) {
  term::FieldRead read{field, 0, {}, kernel};
  int channels = problem.fields[field].channels;
  for (int channel = 0; channel < channels; ++channel) read.reads.push_back({channel, shift});
  if (kernel && problem.stencils[*kernel].mixes_channels) channels = problem.stencils[*kernel].outputs;
  return algebra::make_term(std::move(read), {}, channels, where);
}

// No shift can reverse the order of cells, but a wall can. So a region's ghosts are kept just inside their
// walls, in a field whose rule is `reflect`, and are read back through that field's own ghosts.
Index3 from_kept_to_ghosts(const GhostRegion& region) {
  Index3 shift{};
  for (const int axis : {kZ, kY, kX}) {
    const Index depth = region.ghosts.extent()[axis];
    if (region.is_beyond(axis)) shift[axis] = region.ghosts.lo[axis] < 0 ? -depth : depth;
  }
  return shift;
}

Box kept_box(const GhostRegion& region) {
  return region.ghosts.shifted(Index3{} - from_kept_to_ghosts(region));
}

CellIndices indices_moved_by(const Index3& shift) {
  CellIndices cell = own_cell_indices();
  for (const int axis : {kZ, kY, kX}) {
    if (shift[axis] != 0) cell[axis] = cell[axis] + static_cast<double>(shift[axis]);
  }
  return cell;
}

// The taps that reach into the grid from a region's ghosts, as seen from `shift` before those.
std::optional<Stencil> taps_into_grid(Stencil stencil, const GhostRegion& region, const Index3& shift) {
  for (const int axis : {kZ, kY, kX}) {
    if (!region.is_beyond(axis)) continue;
    stencil = with_taps_moved(stencil, axis, [&](Index offset) {
      const bool points_inwards = region.ghosts.lo[axis] < 0 ? offset > 0 : offset < 0;
      return points_inwards ? std::optional(offset + shift[axis]) : std::nullopt;
    });
  }
  const auto is_dropped = [](const std::vector<Index>& places) {
    return !places.empty() && std::ranges::max(places) < 0;
  };
  if (stencil.origin ? std::ranges::any_of(stencil.origin->places, is_dropped)
                     : non_zero_weights(stencil) == 0)
    return std::nullopt;
  return stencil;
}

}  // namespace

// One kernel on one field.
struct StagedAdjoints::Job {
  const Transposition& use;
  int kernel;
  int argument;
  std::vector<GhostRegion> regions;
  Stages& stages;
};

bool folds_by_axis(const Problem& problem, const Transposition& use) {
  const Stencil& stencil = problem.stencils[use.kernel];
  return use.folds() && stencil.factors && stencil.method == Method::direct &&
         !has_h_that_varies_in_space(use.folded) &&
         !(use.is_general && stencil.varies == Stencil::Varies::by_taps);
}

TermPtr StagedAdjoints::add(const Transposition& use, Stages& stages) {
  const auto* read = std::get_if<term::FieldRead>(&use.argument->node);
  bool is_own = read == nullptr ||
                use.argument->node != algebra::whole_field(problem_, read->field).term->node ||
                !is_padded(problem_, use, Obedience::exact);
  int field = is_own ? take_field(use, "argument", use.argument->channels, use.padding) : read->field;
  if (is_own) stages.emplace_back() = Update{.assignments = {{field, use.argument}}};
  if (!use.folds()) return read_through(problem_, field, use.kernel, {}, use.where);

  Stencil stencil = problem_.stencils[use.kernel];
  if (!use.is_general) stencil.varies = Stencil::Varies::no;
  stencil.origin.reset();
  if (stencil.varies != Stencil::Varies::no) stencil.origin = own_origin(stencil, use.kernel);
  stencil = within_one_reflection(std::move(stencil), problem_.grid.shape, use.folded);
  const bool goes_by_axis = folds_by_axis(problem_, use);
  std::vector<std::array<bool, 3>> rounds{{true, true, true}};  // the axes that each takes
  bool has_fold = false;
  for (const int axis : {kX, kY, kZ}) {
    if (!goes_by_axis || !use.folds_along(axis) || !std::exchange(has_fold, true)) continue;
    rounds.front()[axis] = false;
    rounds.emplace_back()[axis] = true;
  }
  for (const std::array<bool, 3>& axes : rounds) {
    const int kernel = add_kernel(goes_by_axis ? factors_along(stencil, axes) : stencil, use);
    const Offsets flipped = Offsets().through(problem_.stencils[kernel]);
    const Job job{use, kernel, field,
                  ghost_regions(problem_.grid.shape, use.folded,
                                {Index3{} - flipped.highest, Index3{} - flipped.lowest}),
                  stages};
    const int result = fold(job, &axes == &rounds.back() ? use.walls : use.padding);
    if (is_own) busy_.erase(field);
    is_own = true;
    field = result;
  }
  return read_through(problem_, field, std::nullopt, {}, use.where);
}

// Returns the field that holds the result, which has these walls.
int StagedAdjoints::fold(const Job& job, const Walls& walls) {
  const TermPtr inside = read_through(problem_, job.argument, job.kernel, {}, job.use.where);
  const int result = take_field(job.use, "result", inside->channels, walls);
  job.stages.emplace_back() = Update{.assignments = {{result, inside}}};
  if (problem_.stencils[job.kernel].method == Method::fft) {
    fold_by_fft(job, result);
  } else {
    fold_directly(job, result);
  }
  return result;
}

void StagedAdjoints::fold_directly(const Job& job, int result) {
  for (const GhostRegion& region : job.regions) {
    // A single layer of ghosts has no order to reverse, and goes straight to its sources.
    const bool is_thin =
        std::ranges::all_of(from_kept_to_ghosts(region), [](Index depth) { return std::abs(depth) <= 1; });
    const Box box = is_thin ? region.sources() : kept_box(region);
    const Index3 shift = region.ghosts.lo - box.lo;
    std::optional<Stencil> taps = taps_into_grid(problem_.stencils[job.kernel], region, shift);
    if (!taps) continue;
    const algebra::Expression ghosts =
        ghost_factor(problem_.grid, job.use.folded, region, indices_moved_by(shift)) *
        read_through(problem_, job.argument, add_kernel(std::move(*taps), job.use), {}, job.use.where);
    if (is_thin) {
      const algebra::Expression sum = algebra::whole_field(problem_, result) + ghosts;
      job.stages.emplace_back() = Update{.assignments = {{result, sum.term}}, .box = box};
      continue;
    }
    const int kept = take_field_for_ghosts(job, result);
    job.stages.emplace_back() = Update{.assignments = {{kept, ghosts.term}}, .box = box};
    add_back(job, region, kept, result);
    busy_.erase(kept);
  }
}

// The stage that sets the result keeps the ghosts too. Regions share a field where their boxes do not meet.
void StagedAdjoints::fold_by_fft(const Job& job, int result) {
  struct Layer {
    int field;
    algebra::Expression values = 0;
    std::vector<GhostRegion> regions{};
  };
  std::vector<Layer> layers;
  for (const GhostRegion& region : job.regions) {
    const Box box = kept_box(region);
    auto layer = std::ranges::find_if(layers, [&](const Layer& each) {
      return std::ranges::all_of(
          each.regions, [&](const GhostRegion& other) { return intersect(kept_box(other), box).empty(); });
    });
    if (layer == layers.end()) layer = layers.insert(layer, {take_field_for_ghosts(job, result)});
    const Index3 shift = from_kept_to_ghosts(region);
    const algebra::Expression ghosts =
        ghost_factor(problem_.grid, job.use.folded, region, indices_moved_by(shift)) *
        read_through(problem_, job.argument, job.kernel, shift, job.use.where);
    layer->values = algebra::where(lies_in(box, problem_.grid.shape), ghosts, layer->values);
    layer->regions.push_back(region);
  }
  for (const Layer& layer : layers)
    std::get<Update>(job.stages.back()).assignments.push_back({layer.field, layer.values.term});
  for (const Layer& layer : layers) {
    for (const GhostRegion& region : layer.regions) add_back(job, region, layer.field, result);
    busy_.erase(layer.field);
  }
}

// Under `nearest`, one cell takes the sum of all the ghosts in its line.
void StagedAdjoints::add_back(const Job& job, const GhostRegion& region, int ghosts, int result) {
  const Box sources = region.sources(), kept = kept_box(region);
  Index3 shift{}, summed{1, 1, 1};
  for (const int axis : {kZ, kY, kX}) {
    if (region.slope[axis] == -1) shift[axis] = region.ghosts.lo[axis] - sources.lo[axis];
    if (region.slope[axis] != 0) continue;
    shift[axis] = kept.lo[axis] - sources.lo[axis];
    summed[axis] = kept.extent()[axis];
  }
  std::optional<int> kernel;
  if (product(summed) > 1) {
    Stencil sum = filled(summed, 1);
    sum.center = Index3{} - std::exchange(shift, {});
    kernel = add_kernel(std::move(sum), job.use);
  }
  const algebra::Expression total =
      algebra::whole_field(problem_, result) + read_through(problem_, ghosts, kernel, shift, job.use.where);
  job.stages.emplace_back() = Update{.assignments = {{result, total.term}}, .box = sources};
}

int StagedAdjoints::take_field(const Transposition& use, std::string_view role, int channels,
                               const Walls& walls) {
  const std::string name = fmt::format("{}'s {}", problem_.stencils[use.kernel].name, role);
  const auto serves = [&](int number) {
    const Field& field = problem_.fields[number];
    bool is_alike = field.name == name && field.channels == channels && !busy_.contains(number);
    for (const int axis : {kZ, kY, kX}) {
      for (const int side : {0, 1})
        is_alike &= give_same_ghosts(field.faces[axis][side], walls[axis][side], 0);
    }
    return is_alike;
  };
  int number = 0;
  while (number < std::ssize(problem_.fields) && !serves(number)) ++number;
  if (number == std::ssize(problem_.fields))
    problem_.fields[add_hidden_field(problem_, name, channels)].faces = walls;
  busy_.insert(number);
  return number;
}

int StagedAdjoints::take_field_for_ghosts(const Job& job, int result) {
  Walls walls{};
  for (const int axis : {kZ, kY, kX}) {
    if (job.use.folds_along(axis)) walls[axis].fill({Rule::reflect, {}, {}});
  }
  return take_field(job.use, "ghosts", problem_.fields[result].channels, walls);
}

int StagedAdjoints::add_kernel(Stencil stencil, const Transposition& use) {
  const auto number = static_cast<int>(problem_.stencils.size());
  stencil.name = problem_.stencils[use.kernel].name;
  stencil.adjoint_of.reset();
  stencil.hidden = true;
  if (stencil.origin) problem_.gradient.value().inputs.stencils.push_back(number);
  problem_.stencils.push_back(std::move(stencil));
  return number;
}

}  // namespace fp64sim
