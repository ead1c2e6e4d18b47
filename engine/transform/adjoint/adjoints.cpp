#include "engine/transform/adjoint/adjoints.hpp"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "engine/core/limits.hpp"
#include "engine/ir/config_line.hpp"
#include "engine/ir/print/print_terms.hpp"
#include "engine/ir/weights.hpp"
#include "engine/transform/adjoint/run_forms.hpp"
#include "engine/transform/adjoint/staged.hpp"
#include "engine/transform/adjoint/written_out.hpp"

namespace fp64sim {
namespace {

bool has_adjoints(const Problem& problem) {
  return std::ranges::any_of(problem.stencils,
                             [](const Stencil& each) { return each.adjoint_of.has_value(); });
}

class AdjointExpander {
 public:
  AdjointExpander(Problem& problem, const Monitors& monitors)
      : problem_(problem), transposer_(problem, monitors), staged_(problem) {}

  void expand(Stages& stages) {
    for (Stage& stage : std::exchange(stages, {})) {
      const std::size_t first_made = stages.size();
      for (Stages* body : bodies_of(stage)) expand(*body);
      if (auto* loop = std::get_if<Loop>(&stage)) {
        expand(terms_of(stage), loop->body);
      } else if (auto* integration = std::get_if<Integration>(&stage)) {
        std::vector<TermPtr*> derivatives;
        for (Assignment& derivative : integration->derivatives) derivatives.push_back(&derivative.value);
        for (ScalarAssignment& derivative : integration->scalar_derivatives)
          derivatives.push_back(&derivative.value);
        expand({&integration->euler_dt}, stages);
        expand(derivatives, integration->before);
      } else {
        const auto* equation = std::get_if<Equation>(&stage);
        expand(terms_of(stage), stages, equation != nullptr ? equation->unknowns() : std::vector<int>());
      }
      stages.push_back(std::move(stage));
      share_line(std::span(stages).subspan(first_made), stages.back().line);
    }
  }

  // These terms are computed together, just after the stages.
  void expand(const std::vector<TermPtr*>& terms, Stages& stages, std::vector<int> unknowns = {}) {
    const algebra::SharedTerms shared;
    Rewrite rewrite{stages, std::move(unknowns)};
    for (TermPtr* term : terms) {
      if (*term) *term = rewritten(*term, rewrite);
    }
    staged_.release_fields();
  }

  // Monitors share their passes over the grid, so none may take another's fields.
  void expand(Monitors& monitors) {
    for (Monitor* monitor : monitors.all()) {
      Rewrite rewrite{monitor->before, {}};
      monitor->value = rewritten(monitor->value, rewrite);
    }
  }

 private:
  struct Rewrite {
    Stages& stages;
    std::vector<int> unknowns;
    std::unordered_map<TermPtr, TermPtr> done{};
    std::vector<std::pair<TermPtr, Transposition>> written{};  // the adjoints that read the unknown
  };

  // Inner adjoints come first, since the outer ones read them.
  TermPtr rewritten(const TermPtr& term, Rewrite& rewrite) {
    if (const auto known = rewrite.done.find(term); known != rewrite.done.end()) return known->second;
    std::vector<TermPtr> operands = term->operands;
    for (TermPtr& operand : operands) operand = rewritten(operand, rewrite);
    TermPtr result = operands == term->operands
                         ? term
                         : algebra::make_term(term->node, operands, term->channels, term->where);
    if (transposer_.applies_adjoint(*term)) {
      Transposition use = transposer_.transposition_of(*term),
                    general = transposer_.transposition_of(*term, true);
      if (!operands.empty()) {
        general.argument = operands[0];
        use.argument = problem_.gradient ? in_run_form(operands[0]) : operands[0];
      }
      if (have_one_form(use, general)) {
        result = made_exact(result, general, rewrite);
      } else {
        const TermPtr as_run = made_exact(in_run_form(result), use, rewrite);
        result = with_two_forms(made_exact(result, general, rewrite), as_run);
      }
    } else if (term->is<term::Shifted, term::Convolved>()) {
      check_reads_of_written(*result, rewrite);
    }
    return rewrite.done[term] = result;
  }

  bool have_one_form(const Transposition& use, const Transposition& general) const {
    for (const int axis : {kZ, kY, kX}) {
      if (use.folds_along(axis) != general.folds_along(axis)) return false;
    }
    return is_padded(problem_, use, Obedience::exact) == is_padded(problem_, general, Obedience::exact) &&
           folds_by_axis(problem_, use) == folds_by_axis(problem_, general);
  }

  void check_reads_of_written(const Term& reader, const Rewrite& rewrite) const {
    Offsets offsets;
    if (const auto* shifted = std::get_if<term::Shifted>(&reader.node))
      offsets = offsets.moved(shifted->shift);
    if (const auto* kernel = std::get_if<term::Convolved>(&reader.node))
      offsets = offsets.through(problem_.stencils[kernel->stencil]);
    for (const auto& [written, use] : rewrite.written) {
      if (std::ranges::count(parts_of(reader), written.get()) > 0)
        require_read_inside(problem_, use, offsets.reach());
    }
  }

  TermPtr made_exact(const TermPtr& term, const Transposition& use, Rewrite& rewrite) {
    const bool is_exact = !use.folds() && is_padded(problem_, use, Obedience::exact);
    const bool reads_unknown = any_part(*use.argument, [&](const Term& part) {
      const auto* read = std::get_if<term::FieldRead>(&part.node);
      return read != nullptr && std::ranges::count(rewrite.unknowns, read->field) > 0 && read->level == 0;
    });
    if (reads_unknown)
      return is_exact ? term : rewrite.written.emplace_back(written_out(problem_, use), use).first;
    // An FFT needs a field. As for any kernel, a narrow one goes directly over an expression of fields.
    const Stencil& stencil = problem_.stencils[use.kernel];
    const bool needs_field =
        term->contains<term::Random>() ||
        (stencil.method == Method::fft && term->is<term::Convolved>() &&
         (!term->contains<term::FieldRead>() || std::ranges::max(reach(stencil)) > limits::kReach));
    return is_exact && !needs_field ? term : staged_.add(use, rewrite.stages);
  }

  Problem& problem_;
  Transposer transposer_;
  StagedAdjoints staged_;
};

}  // namespace

void expand_adjoints(Problem& problem, Monitors& monitors) {
  if (!has_adjoints(problem)) return;
  AdjointExpander expander(problem, monitors);
  expander.expand(problem.setup);
  expander.expand({&problem.time.formula}, problem.before_dt);
  expander.expand(problem.step);
  expander.expand(monitors);
  for (Stencil& stencil : problem.stencils) stencil.adjoint_of.reset();
}

std::vector<AdjointAtWalls> adjoints_that_walls_change(const Problem& problem, const Monitors& monitors) {
  if (!has_adjoints(problem)) return {};
  const Transposer transposer(problem, monitors);
  std::vector<AdjointAtWalls> changed;
  for (const Term* part : parts_of(terms_that_may_apply_kernels(problem))) {
    if (!transposer.applies_adjoint(*part)) continue;
    const Transposition use = transposer.transposition_of(*part);
    if (!use.folds() && is_padded(problem, use, Obedience::if_finite)) continue;
    std::string name = problem.stencils[use.kernel].name;
    for (const auto& faces : use.walls) {
      for (const Face& face : faces) (name += '.') += rule_text(face.rule);
    }
    changed.push_back({std::move(name), use.where});
  }
  return changed;
}

}  // namespace fp64sim
