// From the cotangents of what a run uses back to those of what the user gave. Each step is the transpose of
// one that the reader or the pass `adjoints` took:
//   params -> weights as given -> flip -> normalize -> scale -> an adjoint's -> its hidden parts
#include <algorithm>
#include <numeric>

#include "engine/ir/weights.hpp"
#include "io/config/config.hpp"
#include "io/config/gradient/recipes.hpp"

namespace fp64sim {
namespace {

// Cotangents of weights are kept in a Stencil of the same shape: in its `factors` if the kernel varies by its
// lines, and otherwise in its `weights`.
Stencil zero_cotangent_of(const Stencil& stencil) {
  Stencil zero = stencil;
  if (stencil.varies == Stencil::Varies::by_lines) {
    zero.weights.clear();
    for (std::vector<double>& line : zero.factors.value()) std::ranges::fill(line, 0);
  } else {
    zero.factors.reset();
    std::ranges::fill(zero.weights, 0);
  }
  return zero;
}

using Factors3 = std::array<std::vector<double>, 3>;

Factors3 cotangents_of_factors(std::span<const double> table, const Factors3& factors) {
  const Index3 shape{std::ssize(factors[kZ]), std::ssize(factors[kY]), std::ssize(factors[kX])};
  Factors3 sums;
  for (const int axis : {kZ, kY, kX}) sums[axis].resize(shape[axis]);
  for (Index place = 0; place < std::ssize(table); ++place) {
    const Index3 tap = cell_at(place, shape);
    const auto factor = [&](int axis) { return factors[axis % 3][tap[axis % 3]]; };
    for (const int axis : {kZ, kY, kX})
      sums[axis][tap[axis]] += table[place] * factor(axis + 1) * factor(axis + 2);
  }
  return sums;
}

Stencil cotangent_from_sums(const Stencil& stencil, std::span<const double> sums) {
  Stencil cotangent = zero_cotangent_of(stencil);
  if (!cotangent.factors) {
    cotangent.weights.assign(sums.begin(), sums.end());
  } else if (std::ssize(sums) == product(stencil.shape)) {
    cotangent.factors = cotangents_of_factors(sums, stencil.factors.value());
  } else {
    for (std::vector<double>& line : *cotangent.factors) {
      std::ranges::copy(sums.first(line.size()), line.begin());
      sums = sums.subspan(line.size());
    }
  }
  return cotangent;
}

// Each tap of the whole gets the cotangent of the part's tap that it went into.
void add_part(const Stencil& part, const std::array<std::vector<Index>, 3>& places, Stencil& whole) {
  for (int axis = 0; axis < 3 && whole.factors; ++axis) {
    for (std::size_t tap = 0; tap < places[axis].size(); ++tap) {
      if (places[axis][tap] >= 0)
        (*whole.factors)[axis][tap] += part.factors.value()[axis][places[axis][tap]];
    }
  }
  const Index pairs = Index{whole.inputs} * whole.outputs;
  for (Index place = 0; place < std::ssize(whole.weights); place += pairs) {
    const Index3 tap = cell_at(place / pairs, whole.shape);
    const Index3 moved{places[kZ][tap[kZ]], places[kY][tap[kY]], places[kX][tap[kX]]};
    for (Index pair = 0; pair < pairs && std::ranges::min(moved) >= 0; ++pair)
      whole.weights[place + pair] += part.weights[part.place_of(moved, {}) + pair];
  }
}

double dot_product(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// For n = w / sum(w) into each output: w* = (n* - n* . n) / sum(w).
void undo_normalize(std::span<const double> weights, std::size_t outputs, std::span<double> cotangents) {
  std::vector<double> sums(outputs), products(outputs);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    sums[i % outputs] += weights[i];
    products[i % outputs] += weights[i] * cotangents[i];
  }
  for (std::size_t i = 0; i < weights.size(); ++i)
    cotangents[i] = (cotangents[i] - products[i % outputs] / sums[i % outputs]) / sums[i % outputs];
}

// From the cotangent of the kernel as it is applied to that of `recipe.given`, and on to the params.
void undo_recipe(const KernelRecipe& recipe, Stencil& cotangent, ParamCotangents& params) {
  Stencil flipped = recipe.given;
  if (recipe.flips) flip(flipped);
  if (recipe.scale_formula) {
    Stencil unscaled = flipped;
    if (recipe.normalizes) normalize(unscaled);
    const double by_scale = cotangent.factors
                                ? dot_product((*cotangent.factors)[kX], unscaled.factors.value()[kX])
                                : dot_product(cotangent.weights, unscaled.weights);
    add_cotangents_of_params(recipe.scale_formula, {&by_scale, 1}, params);
  }
  scale(cotangent, recipe.scale);
  if (recipe.normalizes && !cotangent.factors)
    undo_normalize(flipped.weights, flipped.outputs, cotangent.weights);
  for (int axis = 0; axis < 3 && recipe.normalizes && cotangent.factors; ++axis)
    undo_normalize(flipped.factors.value()[axis], 1, (*cotangent.factors)[axis]);
  if (recipe.flips) flip(cotangent);

  if (!cotangent.factors && recipe.given.factors)
    cotangent.factors = cotangents_of_factors(cotangent.weights, *recipe.given.factors);
  for (const auto& [axis, first, count, value] : recipe.formulas) {
    const std::vector<double>& all = axis ? cotangent.factors.value()[*axis] : cotangent.weights;
    add_cotangents_of_params(value, std::span(all).subspan(first, count), params);
  }
}

struct GivenCotangents {
  ParamCotangents params;
  std::map<int, Stencil> kernels;
};

GivenCotangents cotangents_as_given(const Config& config, const InputCotangents& found) {
  const InputRecipes& recipes = *config.gradient.recipes;
  const std::vector<Stencil>& stencils = config.problem.stencils;
  std::map<int, Stencil> kernels;
  const auto sum_of = [&](int number) -> Stencil& {
    if (!kernels.contains(number)) kernels.emplace(number, zero_cotangent_of(stencils[number]));
    return kernels.at(number);
  };
  for (const auto& [number, sums] : found.stencils) {
    const Stencil::Origin origin = stencils[number].origin.value_or(own_origin(stencils[number], number));
    add_part(cotangent_from_sums(stencils[number], sums), origin.places, sum_of(origin.stencil));
  }
  for (const auto& [number, recipe] : recipes.adjoints) {
    if (!kernels.contains(number)) continue;
    const Stencil own = std::move(kernels.extract(number).mapped());
    Stencil& original = sum_of(recipe.original);
    add_part(recipe.is_flipped ? adjoint(own) : own, own_origin(original, 0).places, original);
  }

  // The way back has taken the params that terms read through their formulas already.
  ParamCotangents params;
  for (auto& [number, cotangent] : kernels) undo_recipe(recipes.kernels.at(number), cotangent, params);
  for (const auto& [number, formula] : recipes.scalars) {
    if (found.scalars.contains(number))
      add_cotangents_of_params(formula, {&found.scalars.at(number), 1}, params);
  }
  add_cotangents_through_formulas(recipes.params, params);
  for (const auto& [name, values] : found.params) {
    std::vector<double>& sums = params[name];
    sums.resize(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) sums[i] += values[i];
  }
  return {std::move(params), std::move(kernels)};
}

// None for a field, and for what the objective does not follow from.
std::optional<std::vector<double>> gradient_for(const GradientInput& input, const InputRecipes& recipes,
                                                const InputCotangents& found, const GivenCotangents& given) {
  using Kind = GradientInput::Kind;
  const int number = input.number;
  if (input.kind == Kind::param && given.params.contains(input.name)) return given.params.at(input.name);
  if (input.kind == Kind::scalar && found.scalars.contains(number))
    return std::vector{found.scalars.at(number)};
  if (input.kind == Kind::source && found.sources.contains(number))
    return recipes.sources.at(number).to_file(found.sources.at(number));
  if (input.kind != Kind::kernel || !given.kernels.contains(number)) return std::nullopt;
  const Stencil& cotangent = given.kernels.at(number);
  if (input.part.empty()) return recipes.kernels.at(number).order.to_file(cotangent.weights);
  return cotangent.factors.value()[kAxisNames.find(input.part)];
}

}  // namespace

std::vector<std::vector<double>> gradients_as_given(const Config& config, const InputCotangents& found) {
  const GivenCotangents given = cotangents_as_given(config, found);
  std::vector<std::vector<double>> gradients;
  for (const GradientInput& input : config.gradient.inputs) {
    gradients.push_back(
        gradient_for(input, *config.gradient.recipes, found, given).value_or(std::vector<double>()));
    gradients.back().resize(input.values.size());
  }
  return gradients;
}

bool is_reached(const Config& config, const InputCotangents& found, const GradientInput& input) {
  const Problem& problem = config.problem;
  if (input.kind == GradientInput::Kind::source)
    return problem.gradient.value().between_steps.fields.contains(problem.sources[input.number].field);
  return gradient_for(input, *config.gradient.recipes, found, cotangents_as_given(config, found)).has_value();
}

}  // namespace fp64sim
