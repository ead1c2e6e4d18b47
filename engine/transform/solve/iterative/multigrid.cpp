#include "engine/transform/solve/iterative/multigrid.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/transform/solve/writing.hpp"

namespace fp64sim {
namespace {

using namespace writing;

// A smoother damps only the waves along strong axes, so the others wait to be halved.
constexpr double kStrongShare = 0.4;

// A coarse grid's routines: one for each face, in order, and then these.
constexpr int kTakeSink = 6, kCycle = 7;

// Of Jacobi sweeps that together damp the eigenvalues from `lowest` to 2 most evenly. Each doubling of the
// sweeps halves the angles of Chebyshev's roots by a square root, which unlike a cosine is the same in any
// libm.
std::vector<double> chebyshev_weights(size_t sweeps, double lowest) {
  std::vector<double> roots{0};
  while (roots.size() < sweeps) {
    for (const double root : std::exchange(roots, {}))
      roots.insert(roots.end(), {std::sqrt((1 + root) / 2), -std::sqrt((1 + root) / 2)});
  }
  for (double& root : roots) root = 2 / (2 + lowest + (2 - lowest) * root);
  return roots;
}

// Coarse grids blur jumps and narrow pores, and more sweeps, on the cheap grids above all, make up for that.
std::vector<double> smoothing_weights(const Multigrid::Traits& traits, bool is_coarse) {
  if (!traits.is_symmetric)
    return {0.85, 0.85, 0.85};  // complex eigenvalues lie outside Chebyshev's interval
  if (traits.is_uniform) return chebyshev_weights(4, 0.25);
  return is_coarse ? chebyshev_weights(8, 0.1) : chebyshev_weights(4, 0.15);
}

Index3 choose_coarsening(const Network& network, const std::array<GridAxis, 3>& axes, Real3 strengths) {
  for (int axis = 0; axis < 3; ++axis) {
    if (axes[axis].cells == 1 || !network.has_axis(axis)) strengths[axis] = 0;
  }
  Index3 coarsening{};
  for (int axis = 0; axis < 3; ++axis)
    coarsening[axis] = strengths[axis] > kStrongShare * std::ranges::max(strengths) ? 2 : 1;
  return coarsening;
}

std::string face_name(int face) {
  return fmt::format("{}_{}", kAxisNames[face / 2], face % 2 == 0 ? "low" : "high");
}

}  // namespace

Multigrid::Multigrid(Problem& problem, GridOperator finest, const std::array<GridAxis, 3>& axes,
                     const Real3& strengths, const Traits& traits)
    : problem_(problem), fine_(std::move(finest)), axes_(axes), traits_(traits) {
  const Index3 coarsening = choose_coarsening(fine_.network, axes, strengths);
  if (product(coarsening) > 1) add_coarse_grid(coarsening, strengths);
}

void Multigrid::add_coarse_grid(const Index3& coarsening, Real3 strengths) {
  Problem coarse;
  coarse.coarsening = coarsening;
  std::array<GridAxis, 3> axes = axes_;
  for (int axis = 0; axis < 3; ++axis) {
    if (coarsening[axis] == 2) axes[axis] = axes[axis].halved(), strengths[axis] /= 4;
    coarse.grid.shape[axis] = axes[axis].cells;
  }
  const auto add_field = [&](std::string name, int channels = 1) {
    Field& field = coarse.fields.emplace_back();
    field.name = std::move(name);
    field.channels = channels;
    for (int axis = 0; axis < 3; ++axis)
      field.faces[axis].fill({axes[axis].is_periodic ? Rule::periodic : Rule::zero, {}, {}});
    coarse_values_ += channels * static_cast<double>(product(coarse.grid.shape));
    return static_cast<int>(coarse.fields.size()) - 1;
  };
  const int arrived = add_field("arrived", static_cast<int>(product(coarsening)));
  const Expression joined =
      algebra::make_term(term::ChannelSum{}, {algebra::whole_field(coarse, arrived).term});
  for (int face = 0; face < 6; ++face) coarse.routines.push_back({"take_" + face_name(face)});
  coarse.routines.insert(coarse.routines.end(), {{"take_sink"}, {"cycle"}});
  coarse_ = static_cast<int>(problem_.coarse.size());
  const auto taken_by = [&](int routine, const std::string& name, const Expression& value) {
    const int field = add_field(name);
    Stages& stages = coarse.routines[routine].stages;
    stages.insert(value.term == joined.term ? stages.begin() : stages.end(), setting(field, value));
    return neighbour(field, {});
  };
  const auto sent_to = [&](int routine, const std::string& name, const Expression& value) {
    set_up_.push_back(setting(fine_.work[1], value));
    set_up_.push_back(CoarseVisit{*coarse_, routine, fine_.work[1]});
    return taken_by(routine, name, joined);
  };

  Network network;
  for (int face = 0; face < 6; ++face) {
    if (!fine_.network.has_axis(face / 2)) continue;
    const Expression share = coarsening[face / 2] == 1 ? fine_.network.conductances[face] : share_of(face);
    const std::optional<Expression> sum = joined_by_formula(share, coarsening, problem_.grid.shape);
    network.conductances[face] =
        sum ? taken_by(kTakeSink, face_name(face), *sum) : sent_to(face, face_name(face), share);
  }
  network.sink = sent_to(kTakeSink, "diagonal", fine_.network.sink);
  const Expression right_side = taken_by(kCycle, "right_side", joined);
  // Once the grids below are set up, the diagonal takes the sink's place.
  const int diagonal = std::get<term::FieldRead>(network.sink.term->node).field;
  const auto applied_to = [&](int field) {
    return neighbour(diagonal, {}) * neighbour(field, {}) - network.inflow(field, traits_.is_symmetric);
  };
  const Expression inverse = where(0 < neighbour(diagonal, {}), 1 / neighbour(diagonal, {}), 0);
  const std::array work{add_field("correction"), add_field("next_correction")};
  const Multigrid below(coarse, {applied_to, inverse, 1, network, work}, axes, strengths, traits_);
  for (const Stage& stage : below.set_up()) coarse.routines[kTakeSink].stages.push_back(stage);
  coarse.routines[kTakeSink].stages.push_back(setting(diagonal, network.diagonal()));
  coarse_result_ = below.add_cycle(right_side, coarse.routines[kCycle].stages);
  grids_ += below.grids_;
  coarse_values_ += below.coarse_values_;
  problem_.coarse.push_back(std::move(coarse));
}

// In a scalar it cannot shape the code, so all coarse grids share their kernels.
Expression Multigrid::parameter(double value) const {
  if (!problem_.is_coarse()) return value;
  problem_.scalars.push_back({.start = value});
  return algebra::make_term(term::ScalarRead{static_cast<int>(problem_.scalars.size()) - 1});
}

// An unsymmetric one reads its neighbour's conductance, which the set-up first stores.
Expression Multigrid::share_of(int face) {
  const Network& network = fine_.network;
  Expression returning = network.conductances[face];
  if (!traits_.is_symmetric) {
    set_up_.push_back(setting(fine_.work[0], network.conductances[face ^ 1]));
    returning = neighbour(fine_.work[0], across_face(face));
  }
  return share_of_coarse_face(network, face, axes_[face / 2], returning,
                              std::bind_front(&Multigrid::parameter, this));
}

int Multigrid::add_cycle(const Expression& right_side, Stages& stages) const {
  int present = fine_.work[0];
  int other = fine_.work[1];
  const auto residual = [&] { return right_side - fine_.applied_to(present); };
  const auto smooth = [&](double weight) {
    stages.push_back(setting(other, neighbour(present, {}) + weight * fine_.inverse_diagonal * residual()));
    std::swap(present, other);
  };
  const std::vector<double> weights = smoothing_weights(traits_, problem_.is_coarse());
  const bool is_exact = problem_.is_coarse() && product(problem_.grid.shape) == 1;
  stages.push_back(setting(present, (is_exact ? 1 : weights.front()) * fine_.inverse_diagonal * right_side));
  if (is_exact) return present;
  std::for_each(weights.begin() + 1, weights.end(), smooth);
  if (coarse_) {
    stages.push_back(setting(other, fine_.scale * residual()));
    stages.push_back(CoarseVisit{*coarse_, kCycle, other, coarse_result_});
    // A coarse cell that is not solved for has no fine cell that is.
    const Expression correction = neighbour(other, {});
    stages.push_back(setting(
        present, neighbour(present, {}) +
                     (problem_.is_coarse() ? correction : where(fine_.inverse_diagonal, correction, 0))));
  }
  std::ranges::for_each(weights, smooth);
  return present;
}

}  // namespace fp64sim
