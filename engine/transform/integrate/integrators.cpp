#include "engine/transform/integrate/integrators.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

#include "engine/core/wording.hpp"
#include "engine/ir/reads.hpp"
#include "engine/transform/frames.hpp"
#include "engine/transform/integrate/error_control.hpp"
#include "engine/transform/integrate/fixed_step.hpp"
#include "engine/transform/integrate/variable.hpp"

namespace fp64sim {
namespace {

// A source acts once in a step, which is right only to first order in dt, whatever the substeps are.
void refuse_sources(const Problem& problem, const Stage& stage, const Integration& integration) {
  for (const Source& source : problem.sources) {
    if (!writes({&stage, 1}, source.field) && !reads_level(terms_in({&stage, 1}), source.field, 0)) continue;
    throw ConfigError(
        integration.where,
        fmt::format("{} cannot control the error of the source in {}, which acts only once in each dt",
                    integration.method_name(), in_quotes(problem.fields[source.field].name)),
        "write it as a term of the derivative, such as where(ix == 10, rate / dx, 0), or as a later stage if "
        "it is a kick; or use rk4 with a small dt");
  }
}

}  // namespace

void expand_integrators(Problem& problem) {
  const Stages given = std::exchange(problem.step, {});
  for (std::size_t place = 0; place < given.size(); ++place) {
    const auto* integration = std::get_if<Integration>(&given[place]);
    const algebra::SharedTerms shared;
    Stages stages;
    if (integration == nullptr) {
      stages = {given[place]};
    } else if (integration->controls_error()) {
      refuse_sources(problem, given[place], *integration);
      stages = integrate::controlled_step(problem, *integration, std::span(given).first(place),
                                          std::span(given).subspan(place + 1));
    } else {
      stages = integrate::fixed_step(problem, *integration);
    }
    if (integration != nullptr)
      follow_frames(problem, given[place], std::span(given).subspan(place + 1), stages);
    inherit_line(stages, given[place]);
    std::ranges::move(stages, std::back_inserter(problem.step));
  }
}

void expand_integrators_for_stability(Problem& problem) {
  expand_stages<Integration>(problem.step, [&](const Integration& integration) -> Stages {
    const algebra::SharedTerms shared;
    if (!integration.controls_error()) return integrate::fixed_step(problem, integration);
    Stages body = integration.before;
    body.emplace_back(Update{integration.derivatives, integration.scalar_derivatives});
    body.insert(body.end(), integration.after.begin(), integration.after.end());
    return {Conditional{algebra::Expression(1).term, std::move(body)}};
  });
}

}  // namespace fp64sim
