#include "engine/analysis/varied_params.hpp"

#include <gtest/gtest.h>

#include "engine/transform/adjoint/run_forms.hpp"
#include "tests/engine/transform/written.hpp"

namespace fp64sim {
namespace {

TEST(VariedParams, GetTheirCotangentsThroughFormulasInAnyOrder) {
  Written written(
      "params: {a: 'b * c[1] + c[1]', b: 'where(z0 > 0, 1 / z0, c[0]^2)', c: [3, 5], z0: 0}\n"
      "fields: {u: 0}\nstep: {u: u}\n");
  ParamCotangents cotangents{{"a", {2}}};
  add_cotangents_through_formulas(written.problem().params, cotangents);
  EXPECT_EQ(cotangents, (ParamCotangents{{"a", {2}}, {"b", {10}}, {"c", {60, 20}}, {"z0", {0}}}));
}

TEST(VariedParams, GiveAnAdjointASecondFormThatTheRunDoesNotKeep) {
  const auto step_after = [](const std::string& inputs, bool keeps_run_forms) {
    Config config = read_as_written(
        {"test.yaml",
         "grid: {shape: {x: 8}}\ntime: {steps: 1}\nboundary: zero\nparams: {a: 0, b: 1}\nfields: {u: x}\n"
         "kernels: {k: {type: laplacian}, back: {adjoint: k}}\nstep: {u: back(u + a)}\n"
         "gradient: {of: sum(u), for: " +
             inputs + "}\n"});
    std::ranges::find(compiler_passes(), "adjoints", &CompilerPass::name)
        ->run(config.problem, config.recording.monitors);
    if (keeps_run_forms) keep_run_forms(config.problem, config.recording.monitors);
    return to_text(config.problem, Stages{config.problem.step.back()});
  };
  EXPECT_NE(step_after("a", false), step_after("b", false));
  EXPECT_EQ(step_after("a", true), step_after("b", false));
}

}  // namespace
}  // namespace fp64sim
