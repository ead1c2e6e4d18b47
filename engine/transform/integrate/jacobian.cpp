#include "engine/transform/integrate/jacobian.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_map>

#include "engine/analysis/linearisation.hpp"
#include "engine/analysis/varied_params.hpp"
#include "engine/core/wording.hpp"

namespace fp64sim::integrate {
namespace {

constexpr std::size_t kLongestRow = 512;
constexpr Index kMostTapsInRow = 125;

// `linearise` differentiates by fields. So while it works, fields that are added for the purpose stand in
// for the unknown scalars, and others, which it takes as given, for the results of wide kernels.
class Differentiator {
 public:
  explicit Differentiator(const Substep& substep) : substep_(substep), problem_(substep.problem) {}

  Jacobian run() {
    const std::size_t fields = problem_.fields.size();
    const Integration& integration = substep_.integration;
    result_.is_exact = integration.before.empty() && integration.after.empty() &&
                       (integration.derivatives.empty() || integration.scalar_derivatives.empty());
    for (int number = 0; const Component& component : substep_.components) {
      const Unknown& u = substep_.unknowns[component.unknown];
      const int field = u.is_scalar ? add_stand_in(u.term) : u.number;
      if (u.is_scalar) fields_of_scalars_[u.number] = field;
      (u.is_scalar ? scalars_ : fields_).fields.insert(field);
      components_[{field, component.channel}] = number++;
    }
    for (const Component& component : substep_.components) result_.rows.push_back(row_of(component));
    problem_.fields.resize(fields);
    return std::move(result_);
  }

 private:
  int add_stand_in(const TermPtr& term) {
    const int field = add_hidden_field(problem_, "", term->channels);
    stood_for_[field] = term;
    return field;
  }

  TermPtr with_stand_ins(const TermPtr& whole, bool is_scalar) {
    return algebra::replaced(whole, [&](const TermPtr& part) -> TermPtr {
      if (const auto* read = std::get_if<term::ScalarRead>(&part->node);
          read != nullptr && is_scalar && fields_of_scalars_.contains(read->scalar))
        return algebra::value_of(fields_of_scalars_.at(read->scalar)).term;
      std::optional<int> stencil;
      if (const auto* read = std::get_if<term::FieldRead>(&part->node)) stencil = read->stencil;
      if (const auto* kernel = std::get_if<term::Convolved>(&part->node)) stencil = kernel->stencil;
      if (!stencil) return nullptr;
      if (const Stencil& kernel = problem_.stencils[*stencil]; !is_too_wide_for_jacobian(kernel)) {
        if (kernel.varies == Stencil::Varies::no || substep_.integration.method != Integration::Method::stiff)
          return nullptr;
        throw ConfigError(
            part->where,
            fmt::format("the method stiff has no gradient for the weights of {}", in_quotes(kernel.name)),
            "use 'method: dopri5' or rkl2, or write the weights as params times shifts");
      }
      result_.is_exact = false;
      return algebra::whole_field(problem_, add_stand_in(part)).term;
    });
  }

  SparseRow row_of(const Component& component) {
    const bool is_scalar = substep_.unknowns[component.unknown].is_scalar;
    const TermPtr rate = with_stand_ins(component.inlined.term, is_scalar);
    const std::optional<Linearisation> found = linearise(problem_, rate, is_scalar ? scalars_ : fields_);
    if (!found) {
      throw ConfigError(
          substep_.integration.where,
          fmt::format("the derivative of {} is too large for the method stiff: the limit is {} values of the "
                      "unknowns for each cell",
                      in_quotes(component.name), kLongestRow),
          "use narrower kernels, or 'method: dopri5'");
    }
    result_.is_exact &= found->is_whole;
    SparseRow row;
    for (const auto& [read, coefficient] : found->coefficients) {
      if (is_always_zero(coefficient.term)) continue;
      const Expression slope = algebra::replaced(coefficient.term, [&](const TermPtr& part) -> TermPtr {
        const auto* given = std::get_if<term::FieldRead>(&part->node);
        return given != nullptr && stood_for_.contains(given->field) ? stood_for_.at(given->field) : nullptr;
      });
      // An infinite slope, as sqrt has at 0, would hold the value where it is.
      const bool is_finite = !found->nonlinear || slope.number();
      row.emplace(Column{components_.at({read.field, read.reads[0].channel}), read.reads[0].shift},
                  is_finite ? slope : where(algebra::applied(Op::abs, {slope}) < HUGE_VAL, slope, 0));
    }
    return row;
  }

  const Substep& substep_;
  Problem& problem_;
  Variables fields_{.fields = {}, .most_reads = kLongestRow};
  Variables scalars_ = fields_;
  std::map<std::pair<int, int>, int> components_;  // by field and channel
  std::unordered_map<int, int> fields_of_scalars_;
  std::unordered_map<int, TermPtr> stood_for_;
  Jacobian result_;
};

}  // namespace

Jacobian jacobian_of(const Substep& substep) { return Differentiator(substep).run(); }

std::optional<Jacobian> affordable_jacobian(const Substep& substep) {
  const std::size_t fields = substep.problem.fields.size();
  try {
    return jacobian_of(substep);
  } catch (const ConfigError&) {
    substep.problem.fields.resize(fields);
    return std::nullopt;
  }
}

bool reads_neighbours(const SparseRow& row) {
  return std::ranges::any_of(row, [](const auto& entry) { return entry.first.second != Index3{}; });
}

bool is_too_wide_for_jacobian(const Stencil& stencil) {
  return stencil.method == Method::fft || stencil.weights.empty() ||
         std::ssize(stencil.weights) - std::ranges::count(stencil.weights, 0.0) > kMostTapsInRow;
}

}  // namespace fp64sim::integrate
