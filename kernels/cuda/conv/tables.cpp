#include "kernels/cuda/conv/tables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "kernels/cuda/arguments.hpp"

namespace fp64sim::cuda {
namespace {

constexpr std::size_t kMostConstantWeights = 8000;  // of 64 KiB
constexpr int kMostChannels = 64;                   // a wider layer has one kernel for all its sizes
constexpr std::size_t kSpareWeights = 32;           // a thread's group of outputs may overhang the last one

// Each table once, as it is now.
std::vector<double> weights_in_turn(const Pass& pass) {
  std::vector<double> weights;
  std::set<const Table*> seen;
  for (const auto& [table, inputs] : pass.convolutions) {
    if (!seen.insert(table.get()).second) continue;
    for (Index entry = 0; entry < std::ssize(table->weights) / table->outputs; ++entry) {
      for (int output = 0; output < table->outputs; ++output)
        weights.push_back(table->weights_of(entry)[output * table->output_stride()]);
    }
  }
  return weights;
}

}  // namespace

PrintedPass print_with_tables(const Pass& pass, const std::string& suffix, bool constant_memory) {
  PrintedPass printed{"", "weights" + suffix, weights_in_turn(pass)};
  std::size_t count = 0;
  std::map<const Table*, std::size_t> first_weights;
  std::vector<int> first_outputs{0};
  std::string placed;
  for (std::size_t i = 0; i < pass.convolutions.size(); ++i) {
    const Table& table = *pass.convolutions[i].table;
    const auto [first, is_new] = first_weights.try_emplace(&table, count);
    if (is_new) count += table.weights.size();
    placed += fmt::format("{}Placed<Pass{}::Convolution{}, {}, {}>", i == 0 ? "" : ", ", suffix, i,
                          first->second, first_outputs.back());
    first_outputs.push_back(first_outputs.back() + table.outputs);
  }

  Pass renumbered = pass;
  for (Instruction& each : renumbered.code) {
    if (each.kind == Instruction::Kind::convolved) each.access.channel += first_outputs[each.index];
  }
  printed.text =
      print_pass(renumbered, "Pass" + suffix) +
      fmt::format(
          "{0} double {1}[{2}];\n"
          "struct Tables{3} {{\n"
          "  using Convolutions = List<{4}>;\n"
          "  static constexpr int outputs = {5};\n"
          "  static FP64SIM_INLINE double weight(int i) {{ return {1}[i]; }}\n"
          "}};\n",
          constant_memory && printed.weights.size() <= kMostConstantWeights ? "__constant__" : "__device__",
          printed.variable, printed.weights.size() + kSpareWeights, suffix, placed, first_outputs.back());
  return printed;
}

const Pass* convolving_pass(const Fusion& fusion) {
  if (fusion.fills_ghosts) return nullptr;
  const Pass& pass = fusion.plan->passes[fusion.nodes.front().call->pass];
  const auto fits_in_code = [](const Convolution& each) {
    return !each.table->is_list && std::max(each.table->inputs, each.table->outputs) <= kMostChannels;
  };
  const bool suits = !pass.convolutions.empty() && !pass.stores.empty() &&
                     std::ranges::all_of(pass.convolutions, fits_in_code);
  return suits ? &pass : nullptr;
}

std::string TableSchedule::source() const {
  return module_text({"totals.cuh", "plain.cuh"}) +
         print_with_tables(pass_, "", has_constant_weights()).text + print_rest();
}

Function TableSchedule::load(Module& module) const {
  const PrintedPass printed = print_with_tables(pass_, "", has_constant_weights());
  module.set_variable(printed.variable, printed.weights);
  return module.function(name(), shared_bytes());
}

void TableSchedule::launch_tiles(const Layout& layout, const FusedLaunch& launch, const Index3& tiles,
                                 int threads) {
  if (const Index revision = pass_.convolutions.front().table->revision(); revision != revision_) {
    module().set_variable("weights", weights_in_turn(pass_));
    revision_ = revision;
  }
  function().launch(product(tiles), {1, 1, threads}, pass_arguments(layout, as_launch(node_, launch), tiles),
                    device().stream(Lane::compute));
}

}  // namespace fp64sim::cuda
