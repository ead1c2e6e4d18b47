// setup and step.
#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "engine/core/wording.hpp"
#include "engine/ir/config_line.hpp"
#include "io/config/frames.hpp"
#include "io/config/reader.hpp"

namespace fp64sim {
namespace {

using yaml::Node;

Assignment read_assignment(Reader& reader, Resolver& resolver, const yaml::Entry& entry,
                           const std::string& key) {
  const int index = reader.field_named(*entry.key);
  const Field& field = reader.problem.fields[index];
  refuse_if_fed(field, *entry.key);
  return {index, reader.field_value(resolver, *entry.value, field, all_channels(field.channels),
                                    key + "." + field.name)};
}

TermPtr read_single_value(Reader& reader, Resolver& resolver, const Node& node, const std::string& key) {
  const Syntax syntax = node.expression();
  reader.facts.add(key, canonical_text(syntax), node.where());
  return reader.single_value(resolver, syntax);
}

// A map from fields and scalars to expressions.
Update read_values(Reader& reader, const Node& node, std::string_view example, const std::string& key) {
  Update stage;
  Resolver for_fields(reader.names, Context::stage);
  Resolver for_scalars(reader.names, Context::monitor);
  for (const yaml::Entry& entry : named_entries(&node, example)) {
    const Symbol* symbol = reader.names.find(entry.key->text);
    if (symbol != nullptr && symbol->kind == Symbol::Kind::scalar) {
      stage.scalars.push_back(
          {symbol->index, read_single_value(reader, for_scalars, *entry.value, key + "." + symbol->name)});
    } else {
      stage.assignments.push_back(read_assignment(reader, for_fields, entry, key));
    }
  }
  return stage;
}

Stage read_assignments(Reader& reader, const Node& node, const std::string& key) {
  Update stage = read_values(reader, node, "u: u + dt * lap(u)", key);
  if (node.entries.empty()) node.fail("this stage sets no field");
  return stage;
}

void read_error_control(Reader& reader, const Section& section, const std::string& key,
                        Integration& integration) {
  const Node* tolerance = section.find("tolerance");
  if (!integration.controls_error()) {
    if (tolerance != nullptr)
      tolerance->fail("only the methods dopri5 and stiff take a 'tolerance'",
                      "remove it, or choose one of those, as in 'method: dopri5'");
    return;
  }
  if (tolerance != nullptr) {
    integration.tolerance = reader.number(*tolerance).value;
    if (!(integration.tolerance >= 1e-15 && integration.tolerance < 1))
      tolerance->fail("a tolerance is at least 1e-15, and less than 1",
                      "it is a substep's largest error, as a share of the field's range, such as 1e-6");
  }
  reader.facts.add(key + ".tolerance", fmt::format("{}", integration.tolerance),
                   tolerance != nullptr ? tolerance->where() : integration.where);
  std::vector<Scalar>& scalars = reader.problem.scalars;
  for (const yaml::Entry& entry : section.require("integrate").entries) {
    const std::string name = substeps_name(entry.key->text);
    const auto place = std::ranges::find(scalars, name, &Scalar::name) - scalars.begin();
    if (place == std::ssize(scalars)) scalars.push_back({.name = name, .kind = Scalar::Kind::hidden});
    integration.substeps.push_back(static_cast<int>(place));
  }
}

void read_method(Reader& reader, const Section& section, const std::string& key, Integration& integration) {
  const Node* method = section.find("method");
  const int choice =
      read_choice(method, {Integration::kMethodNames.begin(), Integration::kMethodNames.end()});
  integration.method = static_cast<Integration::Method>(choice);
  reader.facts.add(key + ".method", std::string(Integration::kMethodNames[choice]),
                   (method != nullptr ? *method : section.require("integrate")).where());
  if (integration.method != Integration::Method::rkl2) {
    if (const Node* unused = section.find("euler_dt"))
      unused->fail("only the method rkl2 takes 'euler_dt'", "remove it, or add 'method: rkl2'");
    return;
  }
  const Node& euler_dt = section.require(
      "euler_dt",
      "rkl2 needs the largest step that the method 'euler' could take, such as dx^2 / (6 * alpha)");
  Resolver resolver(reader.names, Context::monitor);
  integration.euler_dt = read_single_value(reader, resolver, euler_dt, key + ".euler_dt");
  integration.euler_dt_where = euler_dt.where();
}

Stage read_integration(Reader& reader, const Node& node, const std::string& key) {
  const Section section(&node, "an integration");
  const Node& derivatives =
      section.require("integrate", "give each field's time derivative, as in {u: lap(u)}");
  Integration integration;
  Update rates = read_values(reader, derivatives, "u: lap(u)", key + ".integrate");
  if (derivatives.entries.empty()) derivatives.fail("this integrates no field");
  integration.derivatives = std::move(rates.assignments);
  integration.scalar_derivatives = std::move(rates.scalars);
  integration.where = node.where();
  read_method(reader, section, key, integration);
  integration.before = read_stages(reader, section.find("before"), key + ".before");
  integration.after = read_stages(reader, section.find("after"), key + ".after");
  read_error_control(reader, section, key, integration);
  return integration;
}

int iterations_scalar(Problem& problem, int unknown) {
  const std::string name = iterations_name(problem.fields[unknown].name);
  if (std::ranges::count(problem.scalars, name, &Scalar::name) == 0)
    problem.scalars.push_back({.name = name, .kind = Scalar::Kind::hidden});
  return static_cast<int>(std::ranges::find(problem.scalars, name, &Scalar::name) - problem.scalars.begin());
}

// The items of a list, or else the node itself.
std::vector<const Node*> one_or_more(const Node& node) {
  if (!node.is_list()) return {&node};
  std::vector<const Node*> items;
  for (const auto& item : node.items) items.push_back(&*item);
  return items;
}

// Returns the equation's text.
std::string read_sides(Resolver& resolver, const Node& node, const Field& unknown, Equation::Part& part) {
  const Syntax syntax = node.expression();
  if (syntax.kind != Syntax::Kind::chain || syntax.operators.size() != 1 ||
      syntax.operators[0].op != Op::equal)
    node.expected("an equation", "write LEFT == RIGHT, as in lap(p) == f");
  const auto refuse = [&](const Position& where, std::string_view what, int channels) {
    throw ConfigError(where,
                      fmt::format("this {} has {}, but its unknown {} has {}", what,
                                  counted(channels, "channel"), in_quotes(unknown.name), unknown.channels),
                      "the n-th equation belongs to the n-th name in 'for', and has as many channels");
  };
  const auto side = [&](const Syntax& written) {
    TermPtr term = resolver.resolve(written, all_channels(unknown.channels));
    if (term->channels != 1 && term->channels != unknown.channels)
      refuse(written.where, "side", term->channels);
    return term;
  };
  part.left = side(syntax.operands[0]);
  part.right = side(syntax.operands[1]);
  if (std::max(part.left->channels, part.right->channels) < unknown.channels)
    refuse(node.where(), "equation", 1);
  return canonical_text(syntax);
}

void read_parts(Reader& reader, const Node& sides, const Node& unknowns, const std::string& key,
                Equation& equation) {
  const std::vector<const Node*> equations = one_or_more(sides), names = one_or_more(unknowns);
  if (equations.empty()) sides.fail("this solves no equation");
  if (names.size() != equations.size()) {
    unknowns.fail(fmt::format("'solve' has {}, but 'for' has {}", counted(std::ssize(equations), "equation"),
                              counted(std::ssize(names), "unknown")),
                  "the n-th equation belongs to the n-th unknown, as in 'for: [u, v]'");
  }
  std::string listed;
  for (const Node* name : names) {
    const int field = reader.field_named(*name);
    refuse_if_fed(reader.problem.fields[field], *name);
    if (std::ranges::count(equation.unknowns(), field) > 0)
      name->fail(fmt::format("'for' names {} twice", in_quotes(reader.problem.fields[field].name)));
    equation.parts.push_back({field, {}, {}});
    equation.iterations.push_back(iterations_scalar(reader.problem, field));
    listed += (listed.empty() ? "" : ", ") + reader.problem.fields[field].name;
  }
  reader.facts.add(key + ".for", listed, unknowns.where());
  Resolver resolver(reader.names, Context::stage);
  for (std::size_t i = 0; i < equations.size(); ++i) {
    Equation::Part& part = equation.parts[i];
    equation.text +=
        (i > 0 ? "; " : "") + read_sides(resolver, *equations[i], reader.problem.fields[part.unknown], part);
  }
  equation.where = equations.front()->where();
  reader.facts.add(key + ".solve", equation.text, equation.where);
}

Stage read_equation(Reader& reader, const Node& node, const std::string& key) {
  const Section section(&node, "an equation");
  const Node& sides = section.require("solve", "write LEFT == RIGHT, as in lap(p) == f");
  Equation equation;
  read_parts(reader, sides, section.require("for", "name the field to find, as in 'for: p'"), key, equation);
  if (const Node* tolerance = section.find("tolerance")) {
    equation.tolerance = reader.number(*tolerance).value;
    if (!(equation.tolerance >= 1e-15 && equation.tolerance < 1))
      tolerance->fail("a tolerance is at least 1e-15, and less than 1",
                      "it is the largest error, as a share of the solution's range, such as 1e-8");
  }
  equation.limit = reader.integer(section.find("limit"), "the most iterations", equation.limit);
  equation.balances = read_flag(section.find("balance"));
  reader.facts.add(key + ".tolerance", fmt::format("{}", equation.tolerance), node.where());
  return equation;
}

Stage read_loop(Reader& reader, const Node& node, const std::string& key) {
  const Section section(&node, "a loop");
  Loop stage;
  stage.written_at = node.where();
  stage.count = reader.integer(section.require("repeat"), "the number of passes", {.least = 0});
  reader.facts.add(key + ".repeat", std::to_string(stage.count), node.where());
  const Node& body = section.require("do", "the stages to repeat go under 'do'");
  if (body.is_list() && body.items.empty()) body.fail("this loop has no stages");
  stage.body = read_stages(reader, &body, key + ".do");
  if (const Node* until = section.find("until")) {
    Resolver resolver(reader.names, Context::monitor);
    stage.until = read_single_value(reader, resolver, *until, key + ".until");
    stage.where = stage.until->where;
  }
  const Node* otherwise = section.find("otherwise");
  if (otherwise != nullptr && !stage.until)
    otherwise->fail("'otherwise' is for a loop whose 'until' never holds, but this loop has no 'until'");
  if (read_choice(otherwise, {"error", "continue"}) == 1) {
    stage.ran_out = static_cast<int>(reader.problem.scalars.size());
    reader.problem.scalars.push_back({.name = fmt::format("ran out({})", key), .kind = Scalar::Kind::note});
  }
  return stage;
}

bool is_loop(Reader& reader, const Node& stage) {
  return stage.entry("repeat") != nullptr ||
         (stage.entry("do") != nullptr && reader.names.find("do") == nullptr);
}

// A field or a scalar of that name wins over the word.
bool has_word(Reader& reader, const Node& stage, std::string_view word) {
  const Symbol* symbol = reader.names.find(word);
  return stage.entry(word) != nullptr &&
         (symbol == nullptr || (symbol->kind != Symbol::Kind::field && symbol->kind != Symbol::Kind::scalar));
}

// `list` is the key of the stages that this one stands among.
Stage read_stage(Reader& reader, const Node& node, const std::string& list, const std::string& key) {
  if (has_word(reader, node, "integrate")) {
    if (list == "step") return read_integration(reader, node, key);
    node.entry("integrate")
        ->key->fail(
            fmt::format("'integrate' cannot stand in {}", list == "setup"         ? "'setup'"
                                                          : list.ends_with(".do") ? "a loop"
                                                                                  : "another 'integrate'"),
            "it advances its fields by one dt, so it is one of the stages of 'step'");
  }
  if (has_word(reader, node, "solve")) return read_equation(reader, node, key);
  return is_loop(reader, node) ? read_loop(reader, node, key) : read_assignments(reader, node, key);
}

// As a flow style would have it, but without the braces and the quotes.
std::string start_of_text(const Node& node) {
  constexpr std::size_t kEnough = 256;
  std::string text = node.text.substr(0, kEnough);
  const auto add = [&](const std::string& key, const Node& value) {
    if (text.size() < kEnough) text += (text.empty() ? "" : ", ") + key + start_of_text(value);
  };
  for (const auto& item : node.items) add("", *item);
  for (const auto& [key, value] : node.entries) add(key->text + ": ", *value);
  return node.is_list() ? "[" + text + "]" : text;
}

ConfigLine line_of_stage(const Stage& stage, const Node& node) {
  const auto by_key = [&](const std::string& key) {
    const yaml::Entry& entry = *node.entry(key);
    return ConfigLine{entry.key->where(), key + ": " + start_of_text(*entry.value)};
  };
  if (const auto* equation = std::get_if<Equation>(&stage))
    return by_key("solve").counting("iterations", equation->iterations.front());
  if (const auto* integration = std::get_if<Integration>(&stage)) {
    const ConfigLine line = by_key("integrate");
    return integration->controls_error() ? line.counting("substeps", integration->substeps.front()) : line;
  }
  if (std::holds_alternative<Loop>(stage)) return by_key("repeat").counting("passes");
  return {node.entries.front().key->where(), start_of_text(node)};
}

}  // namespace

Stages read_stages(Reader& reader, const Node* stages, const std::string& key) {
  Stages result;
  if (stages == nullptr || (stages->is_map() && stages->entries.empty())) return result;
  int number = 0;
  for (const Node* node : one_or_many(*stages)) {
    Stage stage = read_stage(reader, *node, key, fmt::format("{}.{}", key, number++));
    stage.line = std::make_shared<const ConfigLine>(line_of_stage(stage, *node));
    stage.begins_line = true;
    const auto* loop = std::get_if<Loop>(&stage);
    if (loop == nullptr || (loop->count > 0 && !loop->body.empty())) result.push_back(std::move(stage));
  }
  return result;
}

}  // namespace fp64sim
