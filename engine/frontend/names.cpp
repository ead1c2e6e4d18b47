#include "engine/frontend/names.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/wording.hpp"
#include "engine/frontend/resolver.hpp"

namespace fp64sim {
namespace {

constexpr std::string_view kVariables[] = {"x",  "y",  "z",  "t",  "dt", "dx", "dy", "dz", "nx",
                                           "ny", "nz", "pi", "ix", "iy", "iz", "ic", "it"};

void collect_names(const Syntax& syntax, std::vector<const Syntax*>& names) {
  if (syntax.kind == Syntax::Kind::name || syntax.kind == Syntax::Kind::index) names.push_back(&syntax);
  for (const Syntax& operand : syntax.operands) collect_names(operand, names);
}

Constants evaluate(Names& names, const Symbol& constant) {
  Resolver resolver(names, Context::constant);
  Constants result = constant.kind == Symbol::Kind::param ? resolver.with_formula(constant.formula)
                                                          : resolver.constants(constant.formula);
  if (constant.kind == Symbol::Kind::length) {
    if (const auto whole = as_whole(result.values[0])) result.values[0] = static_cast<double>(*whole);
    result.reproducible = true;
  }
  return result;
}

}  // namespace

std::string_view Symbol::noun() const {
  switch (kind) {
    case Kind::param:
      return "param";
    case Kind::define:
      return "define";
    case Kind::scalar:
      return "scalar";
    case Kind::varying_dt:
      return "built-in variable";
    case Kind::field:
      return "field";
    case Kind::kernel:
      return "kernel";
    case Kind::table:
      return "table";
    default:
      return "built-in constant";
  }
}

Symbol& Names::declare(Symbol::Kind kind, const std::string& name, const Position& where) {
  Symbol symbol{kind, name, where};
  if (!is_name(name)) {
    throw ConfigError(
        where, fmt::format("{} cannot be the name of a {}", in_quotes(name), symbol.noun()),
        "a name is letters, digits and _, with no digit first, and is not 'and', 'or' or 'not'");
  }
  const bool built_in =
      kind == Symbol::Kind::length || kind == Symbol::Kind::step || kind == Symbol::Kind::varying_dt;
  if (!built_in && is_built_in_variable(name)) {
    const std::string_view key = name == "dt"     ? "time.dt"
                                 : name[0] == 'd' ? "grid.spacing"
                                 : name[0] == 'n' ? "grid.shape"
                                                  : "";
    throw ConfigError(
        where, fmt::format("'{}' is a built-in variable, so no {} can have that name", name, symbol.noun()),
        key.empty() ? "choose another name" : fmt::format("'{}' is set by {}", name, key));
  }
  if (const Symbol* other = find(name)) {
    throw ConfigError(where,
                      fmt::format("{} is already the name of the {} on line {}", in_quotes(name),
                                  other->noun(), other->where.line),
                      "params, scalars, fields, kernels, tables and defines share one set of names");
  }
  return symbols_.emplace(name, std::move(symbol)).first->second;
}

Symbol* Names::find(std::string_view name) {
  const auto found = symbols_.find(name);
  return found == symbols_.end() ? nullptr : &found->second;
}

std::vector<std::string_view> Names::all_of(Symbol::Kind kind) const {
  std::vector<std::string_view> names;
  for (const auto& [name, symbol] : symbols_) {
    if (symbol.kind == kind) names.push_back(name);
  }
  return names;
}

std::vector<std::string_view> Names::all() const {
  std::vector<std::string_view> names;
  names.reserve(symbols_.size());
  for (const auto& entry : symbols_) names.push_back(entry.first);
  names.insert(names.end(), std::begin(kVariables), std::end(kVariables));
  return names;
}

const Constants& Names::value(Symbol& constant) {
  // Depth first, on a stack of our own: a chain of params may be thousands long.
  struct Pending {
    Symbol* symbol;
    std::vector<const Syntax*> needs;
  };
  std::vector<Pending> pending;
  const auto require = [&](Symbol* symbol, const Position& use) {
    if (symbol == nullptr || !symbol->is_constant() || symbol->value) return;
    enter(*symbol, use);
    pending.push_back({symbol, {}});
    collect_names(symbol->formula, pending.back().needs);
  };
  require(&constant, constant.where);
  while (!pending.empty()) {
    Pending& top = pending.back();
    if (top.needs.empty()) {
      top.symbol->value = evaluate(*this, *top.symbol);
      pending.pop_back();
      leave();
    } else {
      const Syntax* need = top.needs.back();
      top.needs.pop_back();
      require(find(need->name), need->where);
    }
  }
  return constant.value.value();
}

const std::shared_ptr<const LookupTable>& Names::table(Symbol& table, const Position& use) {
  if (table.table) return table.table;
  enter(table, use);
  table.table = table.read_table();
  leave();
  return table.table;
}

void Names::enter(const Symbol& symbol, const Position& use) {
  const auto [place, is_new] = place_on_path_.emplace(&symbol, path_.size());
  if (is_new) {
    path_.push_back(&symbol);
    return;
  }
  constexpr std::size_t kMostShown = 8;
  const std::size_t end = std::min(path_.size(), place->second + kMostShown);
  std::string cycle;
  for (std::size_t i = place->second; i < end; ++i) cycle += path_[i]->name + " -> ";
  throw ConfigError(use,
                    fmt::format("{} depends on itself, in the cycle {}{}{}", in_quotes(symbol.name), cycle,
                                end < path_.size() ? "... -> " : "", symbol.name),
                    "give one of them a value of its own");
}

void Names::leave() {
  place_on_path_.erase(path_.back());
  path_.pop_back();
}

bool is_built_in_variable(std::string_view name) { return std::ranges::count(kVariables, name) > 0; }

std::string misfit_name(std::string_view probe) { return fmt::format("misfit({})", probe); }

std::optional<Index> as_whole(double value) {
  const double nearest = std::round(value);
  if (!is_whole(nearest) || std::abs(value - nearest) > std::min(1e-14 * std::abs(nearest), 1e-3)) return {};
  return static_cast<Index>(nearest);
}

}  // namespace fp64sim
