#include "engine/frontend/resolver.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numbers>
#include <numeric>

#include "engine/core/limits.hpp"
#include "engine/core/wording.hpp"

namespace fp64sim {
namespace {

struct ContextWords {
  std::string_view name;
  std::string_view reads;
};

ContextWords words(Context context) {
  switch (context) {
    case Context::constant:
      return {"a constant", "a constant is made of numbers, params, pi, dt, dx, dy, dz, nx, ny and nz"};
    case Context::profile:
      return {"a kernel's profile", "a profile reads constants, the offset x, y, z and its length r"};
    case Context::init:
      return {"a starting value", "compute it in a stage under 'setup'"};
    case Context::boundary:
      return {"a boundary value",
              "a boundary value reads position, t, params, scalars and fields; compute anything else into a "
              "field or a scalar, in a stage"};
    case Context::source:
      return {"a source", "a source reads t, params and scalars; for anything else, add a term to a stage"};
    case Context::stop_when:
      return {"stop_when", "give it a name under monitors.values, and use that name here"};
    default:
      return {"a monitor, a scalar, dt or 'until'", "no field is being set here"};
  }
}

}  // namespace

std::optional<bool> truth_of(std::string_view name) {
  if (name == "true" || name == "True" || name == "TRUE") return true;
  if (name == "false" || name == "False" || name == "FALSE") return false;
  return std::nullopt;
}

std::vector<int> all_channels(int count) {
  std::vector<int> channels(count);
  std::iota(channels.begin(), channels.end(), 0);
  return channels;
}

TermPtr Resolver::resolve(const Syntax& syntax, std::vector<int> channels) {
  channels_ = std::move(channels);
  return visit(syntax).term;
}

Constants Resolver::constants(const Syntax& syntax) {
  Constants result = with_formula(syntax);
  if (result.formula->contains<term::Param>()) names_.folded.push_back({result.formula, syntax.where});
  return result;
}

Constants Resolver::with_formula(const Syntax& syntax) {
  const Value value = visit(syntax);
  require_within_tables(*value.term);
  const std::vector<double>& values = *value.term->value();
  for (const double each : values) {
    if (std::isfinite(each)) continue;
    fail(syntax.where,
         fmt::format("this comes to {}, not to a finite number", std::isnan(each) ? "NaN" : "infinity"),
         "look for a division by zero, an overflow, or the root or log of a negative number");
  }
  return {values, value.reproducible, value.term};
}

void Resolver::go_deeper(const Position& where) {
  // Enough for the deepest expression that parses, and little enough for the stack.
  constexpr int kDeepestVisit = 10 * limits::kNesting;
  if (++names_.usage.depth <= kDeepestVisit) return;
  fail(where, fmt::format("with its defines substituted, this expression is nested far more than {} deep",
                          limits::kNesting));
}

Resolver::Value Resolver::visit(const Syntax& syntax) {
  go_deeper(syntax.where);
  Value value = by_kind(syntax);
  --names_.usage.depth;
  return value;
}

Resolver::Value Resolver::by_kind(const Syntax& syntax) {
  switch (syntax.kind) {
    case Syntax::Kind::number:
      return constant({syntax.number}, syntax.where);
    case Syntax::Kind::name:
      return named(syntax);
    case Syntax::Kind::call:
      return called(syntax);
    case Syntax::Kind::index:
    case Syntax::Kind::indexed:
      return indexed(syntax);
    case Syntax::Kind::list:
      return stacked(syntax);
    case Syntax::Kind::unary:
      return applied(syntax.operators[0].op, {visit(syntax.operands[0])}, syntax.where);
    case Syntax::Kind::chain:
      break;
  }
  Value value = visit(syntax.operands[0]);
  for (std::size_t i = 0; i < syntax.operators.size(); ++i) {
    value =
        applied(syntax.operators[i].op, {value, visit(syntax.operands[i + 1])}, syntax.operators[i].where);
  }
  return value;
}

Resolver::Value Resolver::named(const Syntax& syntax) {
  if (const auto found = bound_.find(syntax.name); found != bound_.end()) return {found->second};
  Symbol* symbol = names_.find(syntax.name);
  const auto offered = offered_.find(syntax.name);
  if (offered != offered_.end() &&
      (symbol == nullptr ? !is_built_in_variable(syntax.name) && !truth_of(syntax.name)
                         : symbol->kind == Symbol::Kind::kernel || symbol->kind == Symbol::Kind::table))
    return changing(term::MonitorValue{offered->second}, syntax);
  if (symbol == nullptr) return variable(syntax);
  if (symbol->kind == Symbol::Kind::scalar) return changing(term::ScalarRead{symbol->index}, syntax);
  if (symbol->kind == Symbol::Kind::varying_dt) return varying_dt(syntax);
  if (symbol->kind == Symbol::Kind::define) return expand(*symbol, syntax.where);
  if (symbol->kind == Symbol::Kind::field) return whole_field(*symbol, syntax);
  if (symbol->kind == Symbol::Kind::kernel) {
    fail(syntax.where, fmt::format("{} is a kernel, not a value", in_quotes(syntax.name)),
         fmt::format("apply it to a field: {}(u)", syntax.name));
  }
  if (symbol->kind == Symbol::Kind::table) {
    fail(syntax.where, fmt::format("{} is a table, not a value", in_quotes(syntax.name)),
         fmt::format("give it its argument, as in {}(t)", syntax.name));
  }
  const Constants& constants = names_.value(*symbol);
  if (context_ == Context::profile && constants.values.size() > 1) {
    fail(syntax.where,
         fmt::format("{} is a list, but a profile is the same for all channels", in_quotes(syntax.name)),
         "pick one of its values, as in b[0]");
  }
  const bool stays_a_name =
      symbol->kind == Symbol::Kind::param && (context_ != Context::profile || symbol->is_varied);
  Value value = stays_a_name ? make(term::Param{symbol->name, {constants.values}, symbol->is_varied}, {},
                                    static_cast<int>(constants.values.size()), syntax.where)
                             : constant(constants.values, syntax.where);
  value.reproducible = constants.reproducible;
  return value;
}

Resolver::Value Resolver::variable(const Syntax& syntax) {
  const std::string& name = syntax.name;
  if (name == "pi") return constant({std::numbers::pi}, syntax.where);
  if (const std::optional<bool> truth = truth_of(name)) return constant({*truth ? 1.0 : 0.0}, syntax.where);
  if (name == "t") return changing(term::Time{}, syntax);
  if (name == "it") return changing(term::StepNumber{}, syntax);
  if (name == "ic") {
    require(Needs::channel, syntax);
    Value value = constant({channels_.begin(), channels_.end()}, syntax.where);
    value.reads_ic = true;
    return value;
  }
  const bool is_index = name.size() == 2 && name[0] == 'i';
  const std::size_t found = kAxisNames.find(name.back());
  if (found == std::string_view::npos || (name.size() > 1 && !is_index)) unknown(syntax);
  const int axis = static_cast<int>(found);
  if (axis != kept_axis_) require(Needs::position, syntax);
  return make(is_index ? Node(term::CellIndex{axis}) : Node(term::Coordinate{axis}), {}, 1, syntax.where);
}

Resolver::Value Resolver::changing(Node node, const Syntax& syntax) {
  require(Needs::time, syntax);
  Value value = make(std::move(node), {}, 1, syntax.where);
  value.reads_clock = true;
  return value;
}

Resolver::Value Resolver::varying_dt(const Syntax& syntax) {
  if (context_ == Context::constant || context_ == Context::profile || context_ == Context::init) {
    fail(syntax.where, fmt::format("dt varies from step to step, so {} cannot use it", words(context_).name),
         "use dt in a stage of 'step', or in a define that such a stage reads");
  }
  return changing(term::TimeStep{}, syntax);
}

Resolver::Value Resolver::stacked(const Syntax& list) {
  const int count = static_cast<int>(list.operands.size());
  if (count > limits::kChannels || context_ == Context::profile) {
    fail(list.where,
         context_ == Context::profile
             ? "a profile is the same for all channels, so it cannot use a list"
             : fmt::format("this list has {} values; the limit is {} channels", count, limits::kChannels));
  }
  const std::vector<int> outer = channels_;
  std::vector<Value> parts;
  for (int i = 0; i < count; ++i) {
    channels_ = {std::ssize(outer) == count ? outer[i] : i};
    parts.push_back(visit(list.operands[i]));
    if (const int channels = parts.back().term->channels; channels != 1) {
      fail(list.operands[i].where,
           fmt::format("each item of a list gives one channel, but this one has {}", channels),
           "pick a channel, as in u[0]");
    }
  }
  channels_ = outer;
  return count == 1 ? parts[0] : make(term::Stack{}, parts, count, list.where);
}

Resolver::Value Resolver::applied(Op op, const std::vector<Value>& operands, const Position& where) {
  int channels = 1;
  for (const Value& operand : operands) {
    const int own = operand.term->channels;
    if (own != 1 && channels != 1 && own != channels) {
      fail(where, fmt::format("cannot combine {} channels with {}", channels, own),
           "arithmetic is channel by channel, and only a single channel stretches; pick one, as in u[0]");
    }
    channels = std::max(channels, own);
  }
  Value value = make(term::Apply{op}, operands, channels, where);
  value.reproducible = value.reproducible && !is_transcendental(op);
  return value;
}

Resolver::Value Resolver::make(Node node, const std::vector<Value>& operands, int channels,
                               const Position& where) {
  constexpr int kChannelsPerNode = 32;  // a wide term takes more memory
  spend(1 + (context_ == Context::profile ? 0 : channels / kChannelsPerNode), where);
  std::vector<TermPtr> terms;
  terms.reserve(operands.size());
  for (const Value& operand : operands) terms.push_back(operand.term);
  // A profile's constants have a value for each tap, and are too long to keep.
  TermBuilder unshared;
  Value value{(context_ == Context::profile ? unshared : terms_)
                  .make(std::move(node), std::move(terms), channels, where)};
  for (const Value& operand : operands) {
    value.reproducible = value.reproducible && operand.reproducible;
    value.reads_ic = value.reads_ic || operand.reads_ic;
    if (value.term->value() != nullptr) continue;
    value.reads_clock = value.reads_clock || operand.reads_clock;
    value.reads_fields = value.reads_fields || operand.reads_fields;
    value.is_random = value.is_random || operand.is_random;
    value.shifts = &operand == &operands.front() ? operand.shifts : value.shifts.joined(operand.shifts);
  }
  if (value.term->depth > limits::kTermDepth) {
    fail(
        where,
        fmt::format("this expression chains more than {} operations, which is the limit", limits::kTermDepth),
        "write a sum over neighbours as a kernel, or group the terms in brackets");
  }
  if (const auto* read = std::get_if<term::FieldRead>(&value.term->node)) {
    value.reads_fields = true;
    value.shifts = Offsets::of(read->reads);
  }
  return value;
}

Resolver::Value Resolver::constant(std::vector<double> values, const Position& where) {
  const int channels = static_cast<int>(values.size());
  return make(term::Constant{std::move(values)}, {}, channels, where);
}

void Resolver::spend(Index nodes, const Position& where) {
  names_.usage.nodes += nodes;
  if (names_.usage.nodes <= limits::kNodes) return;
  fail(where,
       fmt::format("with defines substituted, the config's expressions pass the limit of {} nodes",
                   limits::kNodes),
       "compute a part that is used many times into a field, in an earlier stage");
}

void Resolver::require(Needs needs, const Syntax& syntax) const {
  const bool per_cell = context_ == Context::init || context_ == Context::stage || in_reduction_;
  bool allowed = false;
  switch (needs) {
    case Needs::time:
      allowed = context_ != Context::constant && context_ != Context::profile;
      break;
    case Needs::position:
      allowed = per_cell || context_ == Context::boundary;
      break;
    case Needs::cells:
      allowed = per_cell;
      break;
    case Needs::channel:
      allowed = context_ == Context::init || context_ == Context::stage || context_ == Context::boundary ||
                context_ == Context::source;
      break;
    case Needs::reduction:
      allowed = context_ == Context::stage || context_ == Context::monitor;
      break;
  }
  if (allowed) return;
  if (context_ == Context::monitor && needs != Needs::channel) {
    fail(syntax.where,
         fmt::format("{} differs from cell to cell, but one number is needed here", in_quotes(syntax.name)),
         "put it inside a reduction: sum(...), mean(...), min(...) or max(...)");
  }
  const std::string what = needs == Needs::reduction ? "the reduction " : "";
  fail(syntax.where, fmt::format("{} cannot use {}{}", words(context_).name, what, in_quotes(syntax.name)),
       words(context_).reads);
}

void Resolver::fail(const Position& where, std::string_view cause, std::string_view hint) const {
  if (expanding_.empty()) throw ConfigError(where, cause, hint);
  const auto [define, line] = expanding_.front();
  throw ConfigError(where, fmt::format("{} (through {} on line {})", cause, in_quotes(define->name), line),
                    hint);
}

}  // namespace fp64sim
