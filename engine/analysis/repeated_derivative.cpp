#include "engine/analysis/repeated_derivative.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "engine/ir/term_walk.hpp"

namespace fp64sim {
namespace {

// Its taps lie on one line, add up to 0, and give a ramp a slope.
bool is_first_derivative(const Stencil& stencil) {
  if (stencil.mixes_channels || stencil.adjoint_of || std::ranges::count(stencil.shape, 1) != 2) return false;
  double sum = 0, moment = 0, size = 0;
  for (Index place = 0; place < product(stencil.shape); ++place) {
    const double weight = stencil.weight(cell_at(place, stencil.shape));
    sum += weight;
    moment += weight * static_cast<double>(place);
    size += std::abs(weight);
  }
  return std::abs(sum) < 1e-12 * size && std::abs(moment) > 1e-6 * size;
}

bool applies_kernel_like(const Problem& problem, const Term& term, const Stencil& wanted) {
  std::optional<int> number;
  if (const auto* read = std::get_if<term::FieldRead>(&term.node)) number = read->stencil;
  if (const auto* kernel = std::get_if<term::Convolved>(&term.node)) number = kernel->stencil;
  if (!number) return false;
  const Stencil& own = problem.stencils[*number];
  return own.shape == wanted.shape && own.center == wanted.center && own.weights == wanted.weights;
}

// Looks through sums and products only.
bool has_factor_with(const Problem& problem, const Term& whole, const Stencil& derivative) {
  std::set<std::pair<const Term*, bool>> seen;
  const auto search = [&](const auto& self, const Term& term, bool is_factor) -> bool {
    if (!seen.emplace(&term, is_factor).second) return false;
    const auto* apply = std::get_if<term::Apply>(&term.node);
    if (apply == nullptr) return is_factor && applies_kernel_like(problem, term, derivative);
    const bool multiplies = apply->op == Op::multiply || apply->op == Op::divide;
    if (!multiplies && apply->op != Op::add && apply->op != Op::subtract && apply->op != Op::negate)
      return false;
    return std::ranges::any_of(
        term.operands, [&](const TermPtr& each) { return self(self, *each, is_factor || multiplies); });
  };
  return search(search, whole, false);
}

}  // namespace

const Term* first_derivative_of_a_flux(const Problem& problem) {
  std::vector<const Term*> terms;
  for (const Stages* stages : {&problem.setup, &problem.step}) {
    for (const TermPtr& term : terms_in(*stages)) terms.push_back(term.get());
  }
  for (const Term* part : parts_of(terms)) {
    const auto* kernel = std::get_if<term::Convolved>(&part->node);
    if (kernel == nullptr) continue;
    const Stencil& stencil = problem.stencils[kernel->stencil];
    if (is_first_derivative(stencil) && has_factor_with(problem, *part->operands[0], stencil)) return part;
  }
  return nullptr;
}

}  // namespace fp64sim
