#include "engine/analysis/linear_step.hpp"

#include <algorithm>

#include "engine/analysis/linearisation.hpp"

namespace fp64sim {
namespace {

constexpr std::size_t kMostReads = 1024, kMostTaps = 100'000;

std::vector<WeightedOffset> taps_of(const Stencil& stencil, const Index3& shift) {
  std::vector<WeightedOffset> taps;
  const Index3& shape = stencil.shape;
  for (Index i = 0; i < product(shape); ++i) {
    const Index3 tap{i / shape[kX] / shape[kY], i / shape[kX] % shape[kY], i % shape[kX]};
    if (stencil.weight(tap) != 0) taps.push_back({stencil.offset(tap) + shift, stencil.weight(tap)});
  }
  return taps;
}

// Whether a coefficient can be known does not depend on the values in the files.
CellSamples any_cell(const Problem& problem) {
  CellSamples sample{{Index3{}}, {}};
  for (int field = 0; field < std::ssize(problem.fields); ++field) {
    const auto* file = std::get_if<std::shared_ptr<const ArraySource>>(&problem.fields[field].init);
    if (file != nullptr) sample.from_files[field].assign((*file)->channels(), Column{1});
  }
  return sample;
}

}  // namespace

std::optional<LinearStep> LinearStep::of(const Problem& problem) {
  const Update* update = problem.step.size() == 1 ? std::get_if<Update>(&problem.step[0]) : nullptr;
  if (update == nullptr || update->assignments.size() != 1) return std::nullopt;
  const auto& [field, value] = update->assignments[0];
  if (problem.fields[field].channels != 1 || problem.time.varies) return std::nullopt;
  const std::optional<Linearisation> row = linearise(problem, value,
                                                     {.fields = {field},
                                                      .has_past_levels = true,
                                                      .opens_kernels = false,
                                                      .only_linear = true,
                                                      .most_reads = kMostReads});
  if (!row || row->nonlinear) return std::nullopt;

  LinearStep step(problem);
  const Stencil own_cell{.name = "", .weights = {1}, .factors = {}};
  std::size_t taps = 0;
  std::vector<const Term*> terms;
  for (const auto& [read, coefficient] : row->coefficients) {
    const Stencil& stencil = read.stencil ? problem.stencils[*read.stencil] : own_cell;
    taps += product(stencil.shape);
    if (read.level > 1 || stencil.inputs > 1 || taps > kMostTaps) return std::nullopt;
    step.reads_.push_back({read.level, taps_of(stencil, read.reads[0].shift)});
    terms.push_back(step.coefficients_.emplace_back(coefficient.term).get());
  }

  step.fields_needed_ = fields_behind(problem, terms);
  const CellSamples sample = any_cell(problem);
  StaticValues values(problem, step.fields_needed_, sample);
  if (std::ranges::any_of(terms, [&](const Term* term) { return values.of(*term).empty(); }))
    return std::nullopt;
  step.operations_ = values.operations() + std::ssize(step.reads_);
  return step;
}

std::vector<Column> LinearStep::coefficients(const CellSamples& samples) const {
  StaticValues values(*problem_, fields_needed_, samples);
  std::vector<Column> columns;
  columns.reserve(coefficients_.size());
  for (const TermPtr& term : coefficients_) columns.push_back(values.of(*term)[0]);
  return columns;
}

bool LinearStep::has_constant_coefficients() const {
  return std::ranges::all_of(coefficients_, [](const TermPtr& term) { return term->value() != nullptr; });
}

}  // namespace fp64sim
