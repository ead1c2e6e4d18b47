#include "engine/plan/device_formula.hpp"

#include <algorithm>
#include <bit>

#include "engine/plan/lower/graph.hpp"

namespace fp64sim {

DeviceFormula device_formula(const Plan& plan, const Compute& reductions, const HostCode& code, int count) {
  using Kind = Instruction::Kind;
  Graph graph;
  std::vector<Value> values;
  for (const Instruction& each : code.code) {
    if (each.kind == Kind::constant) {
      values.push_back(graph.constant(std::bit_cast<double>(each.bits)));
    } else if (each.kind == Kind::apply) {
      const auto [a, b, c] = each.operands;
      values.push_back(reads_table(each.op)
                           ? graph.look_up({each.op, code.tables[each.index]}, values[a], values[b])
                           : graph.plain(each.op, values[a], values[b], values[c]));
    } else if (std::ranges::count(reductions.results, each.index) == 0) {
      values.push_back(graph.scalar(each.index));
    } else {
      const auto total = std::ranges::find(reductions.results, each.index) - reductions.results.begin();
      values.push_back(graph.load({.channel = static_cast<int>(total)}));
    }
  }
  std::vector<Store> stores(count);
  for (int i = 0; i < count; ++i) stores[i] = {.buffer = 1, .channel = i, .value = values[code.results[i]]};
  Graph::Extract extract = graph.extract(stores);

  DeviceFormula formula{{}, std::move(extract.pass), std::move(extract.uniforms)};
  for (const Accumulation& each : plan.passes[reductions.calls.back().pass].accumulations)
    formula.totals.push_back(each.kind);
  return formula;
}

}  // namespace fp64sim
