// grid, time and params.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "engine/core/wording.hpp"
#include "io/config/reader.hpp"

namespace fp64sim {
namespace {

using yaml::Node;

Syntax formula_of(const Node* node, double otherwise, const Position& where) {
  if (node == nullptr) return {.where = where, .number = otherwise};
  if (!node->is_scalar()) node->expected("a number");
  return node->expression();
}

Symbol& declare(Names& names, Symbol::Kind kind, const std::string& name, Syntax formula) {
  Symbol& symbol = names.declare(kind, name, formula.where);
  symbol.formula = std::move(formula);
  return symbol;
}

Syntax divided(Syntax size, const std::string& length) {
  Syntax quotient{.kind = Syntax::Kind::chain, .where = size.where};
  quotient.operators.push_back({Op::divide, size.where});
  quotient.operands.push_back(std::move(size));
  quotient.operands.push_back({.kind = Syntax::Kind::name, .where = quotient.where, .name = length});
  return quotient;
}

Number single(Names& names, Symbol& symbol) {
  const Constants& constants = names.value(symbol);
  if (constants.values.size() != 1) {
    throw ConfigError(symbol.where,
                      fmt::format("expected one number, but this is a list of {}", constants.values.size()),
                      "pick one, as in n[0]; a list for the three axes is written out, as [n[0], n[1], n[2]] "
                      "with each in quotes");
  }
  return {constants.values[0], constants_text(constants, symbol.formula)};
}

Number positive(Names& names, Symbol& symbol) {
  Number number = single(names, symbol);
  if (number.value > 0) return number;
  throw ConfigError(symbol.where,
                    fmt::format("{} must be positive, but it comes to {}", symbol.name, number.value));
}

struct GridSymbols {
  std::array<Symbol*, 3> lengths{};
  std::array<Symbol*, 3> spacings{};
};

GridSymbols declare_grid(Reader& reader, const Section& top, const Section& grid) {
  Index3 otherwise{1, 1, 1};
  Position& where = reader.problem.grid.where;
  if (const Node* shape = grid.find("shape")) {
    where = shape->where();
  } else if (const auto found = shape_from_file(reader, top.require("fields"))) {
    std::tie(otherwise, where) = *found;
  } else {
    const Node* section = top.find("grid");
    (section != nullptr ? *section : top.require("fields"))
        .fail("the grid has no shape, and no field is read from a file that gives one",
              "add it, as in grid: {shape: [64, 128, 128]}");
  }
  grid.refuse_both("spacing", "size");
  const auto lengths = axes_of(grid.find("shape"));
  const auto spacings = axes_of(grid.find("spacing"));
  const auto sizes = axes_of(grid.find("size"));
  GridSymbols symbols;
  for (const int axis : {kZ, kY, kX}) {
    const std::string length = {'n', kAxisNames[axis]};
    symbols.lengths[axis] = &declare(reader.names, Symbol::Kind::length, length,
                                     formula_of(lengths[axis], static_cast<double>(otherwise[axis]), where));
    symbols.spacings[axis] =
        &declare(reader.names, Symbol::Kind::step, {'d', kAxisNames[axis]},
                 sizes[axis] != nullptr ? divided(formula_of(sizes[axis], 1, where), length)
                                        : formula_of(spacings[axis], 1, where));
  }
  return symbols;
}

void read_grid(Reader& reader, const Section& section, const GridSymbols& symbols) {
  Grid& grid = reader.problem.grid;
  Real3 lengths{};
  for (const int axis : {kZ, kY, kX}) lengths[axis] = single(reader.names, *symbols.lengths[axis]).value;
  if (const double cells = lengths[kZ] * lengths[kY] * lengths[kX];
      cells > static_cast<double>(limits::kCells)) {
    throw ConfigError(grid.where,
                      fmt::format("this grid has {:.3g} cells, so each field would need {:.3g} PB of memory; "
                                  "the limit is 2^47 cells",
                                  cells, cells * 8e-15),
                      "the shape counts cells; a length in your own units is the grid's 'size'");
  }
  for (const int axis : {kZ, kY, kX}) {
    grid.shape[axis] = whole_in_range(lengths[axis], fmt::format("the shape along {}", kAxisNames[axis]), {},
                                      symbols.lengths[axis]->where);
  }
  Numbers3 spacing;
  for (const int axis : {kZ, kY, kX}) spacing[axis] = positive(reader.names, *symbols.spacings[axis]);
  const Numbers3 origin = reader.numbers3(section.find("origin"));
  grid.spacing = values_of(spacing);
  grid.origin = values_of(origin);
  reader.facts.add("grid.shape", shape_text(grid.shape), grid.where);
  reader.facts.add("grid.spacing", numbers_text(spacing), symbols.spacings[kX]->where);
  reader.facts.add("grid.origin", numbers_text(origin),
                   section.find("origin") != nullptr ? section.find("origin")->where() : grid.where);
}

// Whether a formula reads the time, a scalar or the cells, itself or through defines.
bool changes(Names& names, const Syntax& formula) {
  std::vector<std::pair<const Syntax*, const Symbol*>> pending{{&formula, nullptr}};  // with its define
  std::set<const Symbol*> seen;
  while (!pending.empty()) {
    const auto [part, define] = pending.back();
    pending.pop_back();
    for (const Syntax& operand : part->operands) pending.emplace_back(&operand, define);
    const std::string& name = part->name;
    if (define != nullptr && std::ranges::count(define->parameters, name) > 0) continue;
    const Symbol* symbol = names.find(name);
    if (symbol == nullptr) {
      const bool reduces = part->kind == Syntax::Kind::call && part->operands.size() == 1 &&
                           (name == "sum" || name == "mean" || name == "min" || name == "max");
      if (reduces || name == "t" || name == "it") return true;
    } else if (symbol->kind == Symbol::Kind::define) {
      if (seen.insert(symbol).second) pending.emplace_back(&symbol->formula, symbol);
    } else if (symbol->kind == Symbol::Kind::scalar || symbol->kind == Symbol::Kind::field) {
      return true;
    }
  }
  return false;
}

void read_time(Reader& reader, const Section& section, Symbol& dt_symbol) {
  TimeSpan& time = reader.problem.time;
  const Number dt =
      time.varies ? Number{0, canonical_text(dt_symbol.formula)} : positive(reader.names, dt_symbol);
  time.dt = dt.value;
  time.dt_where = dt_symbol.where;
  reader.facts.add("time.dt", dt.text, dt_symbol.where);
  section.refuse_both("steps", "end");
  if (const Node* end = section.find("end")) {
    time.end = reader.number(*end).value;
    time.where = end->where();
    if (time.end < 0) end->fail(fmt::format("the end time must be at least 0, not {}", time.end));
    if (!time.varies && time.end / time.dt > static_cast<double>(limits::kSteps)) {
      end->fail(fmt::format("this end time is {:.3g} steps away; the limit is 2^53", time.end / time.dt));
    }
    return;
  }
  const Node& steps =
      section.require("steps", "give the number of steps, or else the time to reach as 'end'");
  time.steps = reader.integer(steps, "the number of steps", {.least = 0});
  time.where = steps.where();
}

}  // namespace

void read_grid_and_time(Reader& reader, const Section& top) {
  const Node& time_node = top.require("time", "add it, as in time: {steps: 100}");
  const Section time(&time_node, "time");
  const Section grid(top.find("grid"), "grid");
  const GridSymbols symbols = declare_grid(reader, top, grid);
  const Syntax formula = formula_of(time.find("dt"), 1, time_node.where());
  const bool varies = reader.problem.time.varies = changes(reader.names, formula);
  Symbol& dt = declare(reader.names, varies ? Symbol::Kind::varying_dt : Symbol::Kind::step, "dt", formula);
  read_grid(reader, grid, symbols);
  for (const std::string_view name : reader.names.all_of(Symbol::Kind::param)) {
    Symbol& param = *reader.names.find(name);
    reader.facts.add("params." + param.name, constants_text(reader.names.value(param), param.formula),
                     param.formula.where);
    reader.problem.params.push_back({param.name, param.value->formula});
  }
  read_time(reader, time, dt);
}

void read_varying_dt(Reader& reader) {
  TimeSpan& time = reader.problem.time;
  if (!time.varies) return;
  Resolver resolver(reader.names, Context::monitor);
  time.formula = reader.single_value(resolver, reader.names.find("dt")->formula);
  if (time.formula->contains<term::TimeStep>()) {
    throw ConfigError(time.dt_where, "'dt' depends on itself",
                      "to limit how fast it grows, keep the last one in a scalar: put 'last: dt' in a stage");
  }
}

}  // namespace fp64sim
