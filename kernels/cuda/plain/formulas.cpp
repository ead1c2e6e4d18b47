#include "kernels/cuda/plain/formulas.hpp"

#include <fmt/core.h>

#include "kernels/codegen/print_pass.hpp"
#include "kernels/cuda/arguments.hpp"

namespace fp64sim::cuda {
namespace {

constexpr int kFormulaThreads = 32;

struct FormulaKernel : Kernel {
  FormulaKernel(const DeviceFormula& formula, std::shared_ptr<Module> owner, const std::string& name)
      : Kernel(formula.pass),
        module(std::move(owner)),
        function(module->function(name, std::ssize(formula.totals) * Index{sizeof(double)})) {}

  std::shared_ptr<Module> module;
  Function function;
};

std::string name_of(std::size_t number) { return fmt::format("formula{}", number); }

}  // namespace

std::vector<std::unique_ptr<Kernel>> compile_formulas(Device& device,
                                                      std::span<const DeviceFormula> formulas) {
  std::string source = module_text({"totals.cuh", "formula.cuh"});
  for (std::size_t i = 0; i < formulas.size(); ++i) {
    std::string kinds;
    for (const Accumulation::Kind kind : formulas[i].totals)
      kinds += fmt::format(", Reduce::{}", reduce_name(kind));
    source += print_pass(formulas[i].pass, fmt::format("Formula{}", i)) +
              print_kernel(name_of(i), fmt::format("run_formula<Formula{}{}>", i, kinds),
                           fmt::format("FormulaArguments<Formula{}>", i), kFormulaThreads);
  }
  const auto module = std::make_shared<Module>(device, source);
  std::vector<std::unique_ptr<Kernel>> kernels;
  for (std::size_t i = 0; i < formulas.size(); ++i)
    kernels.push_back(std::make_unique<FormulaKernel>(formulas[i], module, name_of(i)));
  return kernels;
}

void derive(Device& device, const Derivation& derivation) {
  Arguments arguments;
  arguments.add(DeviceScalars{derivation.totals, nullptr, derivation.stopped})
      .add(gpu::Derivation{derivation.values, reinterpret_cast<gpu::LoopState*>(derivation.loop),
                           derivation.passes, derivation.stops_if_non_finite ? 1 : 0});
  for (const double uniform : derivation.uniforms) arguments.add(uniform);
  arguments.add(kEndOfArray);
  static_cast<const FormulaKernel*>(derivation.formula)
      ->function.launch(1, {1, 1, kFormulaThreads}, arguments, device.stream(Lane::compute));
}

}  // namespace fp64sim::cuda
