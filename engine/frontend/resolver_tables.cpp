// A table as a function.
#include <fmt/core.h>

#include <set>
#include <utility>

#include "engine/expr/lookup_table.hpp"
#include "engine/frontend/resolver.hpp"
#include "engine/ir/term_walk.hpp"

namespace fp64sim {

Resolver::Value Resolver::looked_up(Symbol& table, const Syntax& call) {
  const std::vector<Value> argument = arguments(call, 1);
  const term::Apply lookup{Op::table, names_.table(table, call.where)};
  return make(lookup, argument, argument[0].term->channels, call.where);
}

// Other expressions are checked as they run, by engine/transform/tables.
void Resolver::require_within_tables(const Term& constant) const {
  const auto is_lookup = [](const Term& part) {
    return part.is<term::Apply>() && std::get<term::Apply>(part.node).table;
  };
  if (!any_part(constant, is_lookup)) return;
  std::set<std::pair<const Term*, int>> seen;
  const auto follow = [&](const auto& self, const Term& term, int channel) -> void {
    if (term.channels == 1) channel = 0;
    if (term.operands.empty() || !seen.emplace(&term, channel).second) return;
    if (const auto* picked = std::get_if<term::Picked>(&term.node))
      return self(self, *term.operands[0], picked->channels[channel]);
    if (term.is<term::Stack>()) return self(self, *term.operands[channel], 0);
    const auto* apply = std::get_if<term::Apply>(&term.node);
    if (apply == nullptr) {
      for (int each = 0; each < term.operands[0]->channels; ++each) self(self, *term.operands[0], each);
      return;
    }
    const std::vector<double>& values = *term.operands[0]->value();
    const double first = values[values.size() == 1 ? 0 : channel];
    for (std::size_t i = 0; i < term.operands.size(); ++i) {
      if (apply->op != Op::where || i != (first != 0 ? 2U : 1U)) self(self, *term.operands[i], channel);
    }
    const LookupTable* table = apply->table.get();
    if (table == nullptr || table->outside() != LookupTable::Outside::error) return;
    if (first < table->lowest_allowed() || first > table->highest_allowed()) {
      fail(term.where, fmt::format("{}, but is read at {:.12g}", table->range_text(), first),
           LookupTable::kHintIfOutside);
    }
  };
  for (int channel = 0; channel < constant.channels; ++channel) follow(follow, constant, channel);
}

}  // namespace fp64sim
