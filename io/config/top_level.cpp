// The order in which a config's sections are read, and the small ones: define, scalars and run.
#include <fmt/core.h>

#include <algorithm>

#include "engine/core/wording.hpp"
#include "io/config/reader.hpp"

namespace fp64sim {
namespace {

using yaml::Node;

// The key is a name, or a name with those of its arguments.
void declare_define(Reader& reader, const Node& key, const Node& value) {
  const bool has_arguments = key.text.find('(') != std::string::npos;
  if (has_arguments && key.text.find(')') == std::string::npos) {
    key.fail("this '(' is never closed",
             "inside {...}, put quotes round a key that has a comma: \"f(a, b)\"");
  }
  const Syntax head = has_arguments ? key.expression() : Syntax{.kind = Syntax::Kind::name, .name = key.text};
  if (has_arguments && (head.kind != Syntax::Kind::call || head.operands.empty()))
    key.expected("a name, or a name and its arguments", "write, for instance, speed(u, v): sqrt(u^2 + v^2)");
  Symbol& define = reader.names.declare(Symbol::Kind::define, head.name, key.where());
  if (std::ssize(head.operands) > limits::kArguments)
    key.fail(fmt::format("this passes the limit of {} arguments", limits::kArguments));
  for (const Syntax& parameter : head.operands) {
    if (parameter.kind != Syntax::Kind::name)
      throw ConfigError(parameter.where, "an argument must be a name here");
    if (is_built_in_variable(parameter.name)) {
      throw ConfigError(
          parameter.where,
          fmt::format("'{}' is a built-in variable, so no argument can have that name", parameter.name),
          "choose another name");
    }
    if (std::ranges::count(define.parameters, parameter.name) > 0)
      throw ConfigError(parameter.where, fmt::format("{} is listed twice", in_quotes(parameter.name)));
    define.parameters.push_back(parameter.name);
  }
  define.formula = value.expression();
  reader.facts.add("define." + canonical_text(head), canonical_text(define.formula), value.where());
}

void declare_names(Reader& reader, const Section& top) {
  using Kind = Symbol::Kind;
  const auto declare = [&](Kind kind, const Node* section, std::string_view example) {
    int index = 0;
    for (const auto& [name, value] : named_entries(section, example)) {
      Symbol& symbol = reader.names.declare(kind, name->text, name->where());
      symbol.index = index++;
      if (kind == Kind::param) symbol.formula = value->expression();
      if (kind != Kind::field && kind != Kind::scalar) continue;
      if (symbol.name == "repeat")
        name->fail(fmt::format("'repeat' starts a loop, so no {} can have that name", symbol.noun()));
      if (const int most = kind == Kind::field ? limits::kFields : limits::kScalars; index > most)
        name->fail(fmt::format("this passes the limit of {} {}s", most, symbol.noun()));
    }
  };
  const Node& fields = top.require("fields", "add at least one, as in fields: {u: 0}");
  if (fields.is_map() && fields.entries.empty()) fields.fail("the config needs at least one field");
  declare(Kind::param, top.find("params"), "alpha: 0.1");
  declare(Kind::field, &fields, "u: sin(x)");
  declare(Kind::kernel, top.find("kernels"), "lap: {type: laplacian}");
  declare(Kind::scalar, top.find("scalars"), "total: 0");
  declare_tables(reader, top.find("tables"));
  for (const auto& [key, value] : named_entries(top.find("define"), "speed: sqrt(u^2 + v^2)"))
    declare_define(reader, *key, *value);
}

void read_scalars(Reader& reader, const Node* scalars) {
  for (const auto& [name, value] : named_entries(scalars, "total: 0")) {
    const Number start = value->is_null() ? Number() : reader.number_with_formula(*value);
    if (start.formula)
      reader.recipes->scalars[static_cast<int>(reader.problem.scalars.size())] = start.formula;
    reader.problem.scalars.push_back({.name = name->text, .start = start.value});
    reader.facts.add("scalars." + name->text, start.text, name->where());
  }
}

// A mistake in one should not wait until the day that it is used.
void check_unused_defines(Names& names, const Monitors& monitors) {
  Resolver resolver(names, Context::stage);
  for (const Monitor& monitor : monitors.values) resolver.offer(monitor.name, 0);
  for (const std::string_view name : names.all_of(Symbol::Kind::define)) {
    if (Symbol& define = *names.find(name); !define.used) resolver.check_define(define);
  }
}

// The command line writes it as Z,Y,X.
Index3 read_decomposition(Reader& reader, const Node& node) {
  constexpr Range kBlocks{1, 1 << 20};
  if (!node.is_scalar()) return reader.integers3(&node, "the number of blocks", {1, 1, 1}, kBlocks);
  if (std::count(node.text.begin(), node.text.end(), ',') != 2) {
    node.expected("the number of blocks along each axis", "write Z,Y,X, as in 2,2,1");
  }
  Index3 split{};
  std::size_t start = 0;
  for (Index& blocks : split) {
    const std::size_t end = node.text.find(',', start);
    const Node part{Node::Kind::scalar, node.document, node.offset + start,
                    node.text.substr(start, end - start)};
    blocks = reader.integer(part, "the number of blocks", kBlocks);
    start = end + 1;
  }
  return split;
}

RunSettings read_run(Reader& reader, const Node* node) {
  const Section section(node, "run");
  RunSettings run;
  if (const Node* backend = section.find("backend")) run.backend = backend->text;
  if (const Node* out = section.find("out")) run.out = read_text(*out, "a folder's path");
  if (const Node* devices = section.find("devices")) {
    if (devices->is_list() && devices->items.empty()) devices->expected("at least one GPU");
    for (const Node* name : one_or_many(*devices))
      run.devices = (run.devices ? *run.devices + "," : "") + read_text(*name, "a GPU, or a list of them");
    run.devices_where = devices->where();
  }
  if (const Node* ranks = section.find("ranks")) {
    run.ranks = static_cast<int>(reader.integer(*ranks, "the number of ranks", {1, kMostRanks}));
    run.ranks_where = ranks->where();
  }
  if (const Node* threads = section.find("threads")) {
    run.threads = static_cast<int>(reader.integer(*threads, "the number of threads", {1, kMostThreads}));
  }
  if (const Node* split = section.find("decomposition"))
    run.decomposition = read_decomposition(reader, *split);
  if (const Node* walltime = section.find("walltime")) run.walltime_seconds = read_duration(*walltime);
  run.quiet = read_flag(section.find("quiet"));
  return run;
}

}  // namespace

void read_up_to_step(Reader& reader, const Section& top) {
  Problem& problem = reader.problem;
  declare_names(reader, top);
  read_grid_and_time(reader, top);
  choose_inputs(reader, top);
  read_kernels(reader, top.find("kernels"));
  read_scalars(reader, top.find("scalars"));
  read_fields(reader, top);
  read_varying_dt(reader);
  problem.setup = read_stages(reader, top.find("setup"), "setup");
  const Node& step = top.require("step", "say what a step does, as in step: {u: u + dt * lap(u)}");
  if (!step.is_scalar() && step.items.empty() && step.entries.empty()) step.fail("'step' has no stages");
  problem.step = read_stages(reader, &step, "step");
}

void read_config(Reader& reader, const Section& top) {
  read_up_to_step(reader, top);
  read_sources(reader, top.find("sources"));
  read_recording(reader, top);
  reader.config.run = read_run(reader, top.find("run"));
  read_unused_tables(reader);
  check_unused_defines(reader.names, reader.config.recording.monitors);
}

}  // namespace fp64sim
