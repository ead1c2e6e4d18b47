#include "engine/transform/newton/nonlinear_system.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "engine/analysis/linearisation.hpp"
#include "engine/core/wording.hpp"
#include "engine/transform/newton/row_terms.hpp"
#include "engine/transform/solve/system.hpp"
#include "engine/transform/solve/writing.hpp"
#include "engine/transform/usage.hpp"

namespace fp64sim::newton {
namespace {

using namespace writing;
using algebra::make_term;

bool adds_flux(const Face& face) {
  return face.rule == Rule::robin || (face.rule == Rule::neumann && Expression(face.value).number() != 0.0);
}

class SystemReader {
 public:
  explicit SystemReader(NonlinearSystem& system) : system_(system), problem_(system.problem) {}

  void read() {
    for (const Equation::Part& part : system_.equation.parts) add_unknown(part.unknown);
    auto component = system_.components.begin();
    for (const Equation::Part& part : system_.equation.parts) {
      const TermPtr imbalance = with_reductions_kept((Expression(part.left) - part.right).term);
      require_boundary_rules(problem_, *imbalance);
      for (int channel = 0; channel < problem_.fields[part.unknown].channels; ++channel)
        describe(*component++, imbalance);
    }
  }

 private:
  // Solves for one unknown share their fields.
  int field(int unknown, std::string_view role, int channels,
            const std::function<Face(const Face&)>& wall = {}) {
    system_.memory += channels;
    const std::string name = fmt::format("{}'s {}", problem_.fields[unknown].name, role);
    const auto known = std::ranges::find(problem_.fields, name, &Field::name);
    if (known != problem_.fields.end()) return static_cast<int>(known - problem_.fields.begin());
    const int number = add_hidden_field(problem_, name, channels);
    for (int axis = 0; wall && axis < 3; ++axis)
      std::ranges::transform(problem_.fields[unknown].faces[axis],
                             problem_.fields[number].faces[axis].begin(), wall);
    return number;
  }

  Expression level_of(int unknown, int channel) {
    const std::string name = fmt::format("{}'s Newton level {}", problem_.fields[unknown].name, channel);
    const auto known = std::ranges::find(problem_.scalars, name, &Scalar::name);
    if (known == problem_.scalars.end())
      return new_scalar(problem_, {.name = name, .kind = Scalar::Kind::temporary});
    return make_term(term::ScalarRead{static_cast<int>(known - problem_.scalars.begin())});
  }

  void add_unknown(int number) {
    const int channels = problem_.fields[number].channels;
    Unknown unknown{.field = number,
                    .start = field(number, "Newton start", channels),
                    .base = field(number, "Newton base", channels, std::identity()),
                    .step = field(number, "Newton step", channels, without_value),
                    .residual = field(number, "Newton residual", channels)};
    const int first = system_.size();
    for (int channel = 0; channel < channels; ++channel)
      system_.components.push_back(
          {.unknown = unknown, .channel = channel, .level = level_of(number, channel)});
    const auto has_flux = [](const auto& sides) { return std::ranges::any_of(sides, adds_flux); };
    if (std::ranges::any_of(problem_.fields[number].faces, has_flux)) {
      const Expression levels = system_.stacked(unknown, [&](int c) { return system_.components[c].level; });
      unknown.lowered = lowered_[number] = field(number, "Newton deviation", channels,
                                                 [&](const Face& face) { return lowered_by(face, levels); });
      for (int c = first; c < system_.size(); ++c) system_.components[c].unknown = unknown;
    }
    system_.unknowns.push_back(unknown);
    fields_.insert(number);
    bases_[number] = unknown.base;
    steps_[number] = unknown.step;
  }

  TermPtr with_reductions_kept(const TermPtr& whole) {
    return algebra::replaced(whole, [&](const TermPtr& term) -> TermPtr {
      if (!term->is<term::Reduction>()) return nullptr;
      if (reads_any(*term, fields_)) {
        throw ConfigError(term->where, "an equation cannot hold a reduction of its unknown",
                          "keep it in a scalar, and put both stages in a loop that runs until they agree");
      }
      return kept(problem_, add_update(system_.preparation), term).term;
    });
  }

  Expression stored_slope(const Expression& slope) {
    for (const Assignment& known : system_.slopes.assignments) {
      if (known.value == slope.term) return value_of(known.field);
    }
    const int number = field(system_.unknowns.front().field,
                             fmt::format("Newton slope {}", system_.slopes.assignments.size()), 1);
    system_.slopes.assignments.push_back({number, slope.term});
    return value_of(number);
  }

  void describe(Component& component, const TermPtr& imbalance) {
    const int unknown = component.unknown.field;
    RowTerms row(problem_, imbalance, component.channel, fields_);
    component.is_solved = row.involves_unknowns();
    if (!component.is_solved.number()) {
      const int mask = field(unknown, fmt::format("Newton mask {}", component.channel), 1);
      system_.preparation.push_back(writing::setting(mask, component.is_solved));
      component.is_solved = value_of(mask);
    }
    component.cells = kept(problem_, add_update(system_.preparation), total(component.is_solved));

    const std::optional<Expression> tangent =
        row.tangent(steps_, [&](const Expression& slope) { return stored_slope(slope); });
    if (!tangent && component.is_solved.number() != 0.0) {
      throw ConfigError(
          system_.equation.where,
          fmt::format("the equation for {} changes with its unknowns only in jumps",
                      in_quotes(problem_.fields[unknown].name)),
          "Newton's method needs a slope; smooth the jumps, as tanh(v / width) does for sign(v)");
    }
    const auto if_solved = [&](const Expression& value) { return where(component.is_solved, value, 0); };
    const Expression value = row.value(lowered_), rounding = row.rounding();
    component.imbalance = if_solved(where(size_of(value) < kUnusable, value, kUnusable));
    component.tangent = tangent.value_or(0.0);
    component.rounding = if_solved(where(rounding < kUnusable, rounding, 0));
    component.crosses_pole = row.crosses_pole(bases_);
    if (component.crosses_pole.number() != 0.0) component.crosses_pole = if_solved(component.crosses_pole);
    describe_jacobian(component);
  }

  // In a system the diagonal may rightly be 0, as at a saddle point.
  void describe_jacobian(Component& component) const {
    constexpr std::size_t kMostReads = 1 << 16;  // the linear solver has the limit
    Variables variables{.fields = {}, .most_reads = kMostReads};
    for (const auto& entry : steps_) variables.fields.insert(entry.second);
    const std::optional<Linearisation> row = linearise(problem_, component.tangent.term, variables);
    if (!row) return;
    Expression sizes = 0;
    std::optional<Expression> centre;
    component.size_nearby = size_of(component.u());
    for (const auto& [read, coefficient] : row->coefficients) {
      sizes = sizes + size_of(coefficient);
      if (read.field != component.unknown.step || read.reads[0].channel != component.channel) continue;
      if (read.reads[0].shift == Index3{}) centre = coefficient;
      const Expression there = make_term(term::FieldRead{component.unknown.field, 0, read.reads, {}});
      component.size_nearby = larger(component.size_nearby, size_of(there));
    }
    component.is_flat = opposite(centre && system_.size() == 1 ? *centre : sizes);
    component.is_overflown = opposite(sizes < kUnusable);
  }

  NonlinearSystem& system_;
  Problem& problem_;
  std::set<int> fields_;
  StandIns bases_, steps_, lowered_;
};

}  // namespace

Expression Component::in(int field) const {
  return make_term(term::FieldRead{field, 0, {{channel, {}}}, {}});
}

Expression Component::mean_of(const Expression& values) const {
  return ratio(total(where(is_solved, values, 0)), cells);
}

NonlinearSystem::NonlinearSystem(Problem& given_problem, const Equation& given_equation)
    : problem(given_problem), equation(given_equation) {
  SystemReader(*this).read();
}

TermPtr NonlinearSystem::stacked(const Unknown& unknown, const ByComponent& value) const {
  std::vector<TermPtr> values;
  for (int c = 0; c < size(); ++c) {
    if (components[c].unknown.field == unknown.field) values.push_back(value(c).term);
  }
  const auto channels = static_cast<int>(values.size());
  return channels == 1 ? values.front() : make_term(term::Stack{}, std::move(values), channels);
}

Update NonlinearSystem::setting(int Unknown::*role, const ByComponent& value) const {
  Update update;
  for (const Unknown& each : unknowns) update.assignments.push_back({each.*role, stacked(each, value)});
  return update;
}

void NonlinearSystem::add_lowering(Stages& stages) const {
  for (const Unknown& each : unknowns) {
    if (!each.lowered) continue;
    const TermPtr rest = stacked(each, [&](int c) { return components[c].u() - components[c].level; });
    stages.push_back(writing::setting(*each.lowered, rest));
  }
}

std::vector<Expression> NonlinearSystem::new_scalars() const {
  std::vector<Expression> scalars;
  scalars.reserve(components.size());
  while (scalars.size() < components.size()) scalars.push_back(new_scalar(problem));
  return scalars;
}

}  // namespace fp64sim::newton
