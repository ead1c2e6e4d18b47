#include "engine/transform/pipeline.hpp"

#include "engine/transform/adjoint/adjoints.hpp"
#include "engine/transform/adjoint/run_forms.hpp"
#include "engine/transform/calculus/calculus.hpp"
#include "engine/transform/calculus/wall_layers.hpp"
#include "engine/transform/calculus/walls.hpp"
#include "engine/transform/draws.hpp"
#include "engine/transform/fold.hpp"
#include "engine/transform/frames.hpp"
#include "engine/transform/gradient/gradient.hpp"
#include "engine/transform/integrate/integrators.hpp"
#include "engine/transform/newton/newton.hpp"
#include "engine/transform/past_walls.hpp"
#include "engine/transform/positions.hpp"
#include "engine/transform/refresh.hpp"
#include "engine/transform/solve/solver.hpp"
#include "engine/transform/tables/table_checks.hpp"
#include "engine/transform/usage.hpp"

namespace fp64sim {

std::span<const CompilerPass> compiler_passes() {
  static constexpr CompilerPass kPasses[] = {
      {"tables", add_table_checks},
      {"calculus", write_out_calculus},
      {"draws", [](Problem& problem, Monitors&) { count_passes_in_draws(problem); }},
      {"adjoints", expand_adjoints},
      {"positions",
       [](Problem& problem, Monitors& monitors) { check_periodic_positions(problem, monitors); }},
      {"walls", write_out_walls},
      {"refresh", [](Problem& problem, Monitors& monitors) { add_refresh(problem, monitors); }},
      {"frames", [](Problem& problem, Monitors&) { expand_frames(problem); }},
      {"integrators", [](Problem& problem, Monitors&) { expand_integrators(problem); }},
      {"past_walls", keep_past_walls},
      {"gradient", derive_gradient},
      {"run_forms", keep_run_forms},
      {"newton", [](Problem& problem, Monitors&) { expand_nonlinear_solves(problem); }},
      {"solves", [](Problem& problem, Monitors&) { expand_solves(problem); }},
      {"wall_layers", [](Problem& problem, Monitors&) { split_off_wall_layers(problem); }},
      {"usage", [](Problem& problem, Monitors& monitors) { trace_field_usage(problem, monitors); }},
      {"fold", fold_params},
  };
  return kPasses;
}

void lower_problem(Problem& problem, Monitors& monitors) {
  for (const CompilerPass& pass : compiler_passes()) pass.run(problem, monitors);
}

}  // namespace fp64sim
