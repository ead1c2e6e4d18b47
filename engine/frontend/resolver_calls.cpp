// The built-in functions.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <iterator>

#include "engine/core/wording.hpp"
#include "engine/frontend/resolver.hpp"

namespace fp64sim {
namespace {

// Only these can be called, so the hints that list them are complete.
std::vector<std::string_view> function_names() {
  std::vector<std::string_view> names{"clamp",  "channel_sum", "sum",      "mean",  "uniform",
                                      "normal", "iterations",  "substeps", "grad",  "div",
                                      "curl",   "dot",         "cross",    "misfit"};
  for (const OpInfo& op : all_ops()) {
    if (op.callable) names.push_back(op.name);
  }
  return names;
}

// What other languages call things.
constexpr std::pair<std::string_view, std::string_view> kSynonyms[] = {
    {"ln", "log"},
    {"arctan", "atan"},
    {"arctan2", "atan2"},
    {"fabs", "abs"},
    {"power", "pow"},
    {"clip", "clamp"},
    {"minimum", "min"},
    {"maximum", "max"},
    {"avg", "mean"},
    {"if", "where"},
    {"rand", "uniform(seed)"},
    {"random", "uniform(seed)"},
    {"e", "exp(1)"},
    {"randn", "normal(seed)"},
    {"arcsin", "asin"},
    {"arccos", "acos"},
    {"arcsinh", "asinh"},
    {"arccosh", "acosh"},
    {"arctanh", "atanh"},
    {"rint", "round"},
    {"exp2", "2^v"},
    {"exp10", "10^v"},
    {"sqr", "v^2"},
    {"square", "v^2"},
    {"sec", "1 / cos(v)"},
    {"csc", "1 / sin(v)"},
    {"cot", "1 / tan(v)"},
    {"sech", "1 / cosh(v)"},
    {"csch", "1 / sinh(v)"},
    {"coth", "1 / tanh(v)"},
    {"trunc", "sign(v) * floor(abs(v))"},
    {"relu", "max(v, 0)"},
    {"step", "it"},
    {"time", "t"},
    {"gradient", "grad"},
    {"divergence", "div"},
    {"rot", "curl"},
};

// Short names of functions lie close together: `sinc` is one letter from `sinh`, and `cot` from `cos`. So
// only the same letters, in another order or case, count as a slip for one of those.
bool may_be_slip_for(std::string_view word, std::string_view function) {
  constexpr std::size_t kLongestShortName = 6;
  const auto lower = [](char letter) { return std::tolower(static_cast<unsigned char>(letter)); };
  return function.size() > kLongestShortName || std::ranges::is_permutation(word, function, {}, lower, lower);
}

bool starts_with_number(const Syntax& syntax) {
  return syntax.kind == Syntax::Kind::chain ? starts_with_number(syntax.operands.front())
                                            : syntax.kind == Syntax::Kind::number;
}

bool ends_with_number(const Syntax& syntax) {
  const bool has_parts = syntax.kind == Syntax::Kind::chain || syntax.kind == Syntax::Kind::unary;
  return has_parts ? ends_with_number(syntax.operands.back()) : syntax.kind == Syntax::Kind::number;
}

std::string_view hint_on_arguments(const Syntax& call, std::size_t count) {
  const auto may_be_one_number = [](const Syntax& before, const Syntax& after) {
    return ends_with_number(before) && starts_with_number(after);
  };
  if (call.name == "uniform" || call.name == "normal")
    return "the argument is a seed; scale the result, as in 2 * uniform(1) - 1";
  if (call.operands.size() > count &&
      std::ranges::adjacent_find(call.operands, may_be_one_number) != call.operands.end())
    return "if one of the commas is a decimal comma, write a point: 0.5";
  if (call.name == "sum" || call.name == "mean")
    return "it covers the whole grid and all channels; for a part, write sum(where(y > 0.5, u, 0))";
  return "";
}

}  // namespace

Resolver::Value Resolver::called(const Syntax& call) {
  const std::string& name = call.name;
  if (Symbol* symbol = names_.find(name)) {
    if (!symbol->parameters.empty()) return expand_call(*symbol, call);
    if (symbol->kind == Symbol::Kind::kernel) return convolved(*symbol, call);
    if (symbol->kind == Symbol::Kind::table) return looked_up(*symbol, call);
    fail(call.where, fmt::format("{} is a {}, not a function", in_quotes(name), symbol->noun()),
         symbol->kind == Symbol::Kind::field
             ? "indices go in square brackets, as in u[x+1]; a product needs its *"
             : "a product needs its *");
  }
  if (!is_function(name)) unknown(call);
  const bool single = call.operands.size() == 1;
  if (name == "sum") return reduced(call, ReductionKind::sum);
  if (name == "mean") return reduced(call, ReductionKind::mean);
  if (name == "min") return single ? reduced(call, ReductionKind::min) : extreme(call, Op::min);
  if (name == "max") return single ? reduced(call, ReductionKind::max) : extreme(call, Op::max);
  if (name == "channel_sum") return channel_sum(call);
  if (name == "uniform" || name == "normal") return random(call);
  if (name == "iterations" || name == "substeps") return iterations(call);
  if (name == "misfit") return misfit(call);
  if (name == "grad") return differentiated(call, term::Differential::Kind::grad);
  if (name == "div") return differentiated(call, term::Differential::Kind::div);
  if (name == "curl") return differentiated(call, term::Differential::Kind::curl);
  if (name == "dot") return dot(call);
  if (name == "cross") return cross(call);
  if (name == "clamp") {
    const std::vector<Value> values = arguments(call, 3);
    return applied(Op::min, {applied(Op::max, {values[0], values[1]}, call.where), values[2]}, call.where);
  }
  const OpInfo& op = *std::ranges::find(all_ops(), name, &OpInfo::name);
  return applied(op.op, arguments(call, op.arity), call.where);
}

std::vector<Resolver::Value> Resolver::arguments(const Syntax& call, std::size_t count) {
  if (call.operands.size() != count) {
    fail(call.where,
         fmt::format("{} takes {}, not {}", in_quotes(call.name),
                     counted(static_cast<Index>(count), "argument"), call.operands.size()),
         hint_on_arguments(call, count));
  }
  std::vector<Value> values;
  values.reserve(count);
  for (const Syntax& operand : call.operands) values.push_back(visit(operand));
  return values;
}

Resolver::Value Resolver::reduced(const Syntax& call, ReductionKind kind) {
  require(Needs::reduction, call);
  if (in_reduction_) {
    fail(call.where, "reductions cannot be nested",
         "compute the inner one into a scalar in an earlier stage, or as an earlier monitor");
  }
  in_reduction_ = true;
  const std::vector<Value> operand = arguments(call, 1);
  in_reduction_ = false;
  const Value made = make(term::Reduction{kind}, operand, 1, call.where);
  return {made.term, made.reproducible, made.reads_ic, true};
}

Resolver::Value Resolver::extreme(const Syntax& call, Op op) {
  const std::vector<Value> values = arguments(call, std::max<std::size_t>(call.operands.size(), 2));
  Value result = values[0];
  for (std::size_t i = 1; i < values.size(); ++i) result = applied(op, {result, values[i]}, call.where);
  return result;
}

Resolver::Value Resolver::channel_sum(const Syntax& call) {
  const std::vector<Value> operand = arguments(call, 1);
  if (operand[0].term->channels == 1 || context_ == Context::profile) return operand[0];
  return make(term::ChannelSum{}, operand, 1, call.where);
}

Resolver::Value Resolver::random(const Syntax& call) {
  require(Needs::cells, call);
  const std::vector<Value> seed = arguments(call, 1);
  if (seed[0].term->channels != 1) {
    fail(call.operands[0].where, fmt::format("a seed is one number, not {}", seed[0].term->channels),
         "each channel already gets numbers of its own");
  }
  Value value = make(term::Random{call.name == "normal", channels_}, seed, static_cast<int>(channels_.size()),
                     call.where);
  value.reads_ic = value.is_random = true;
  return value;
}

Resolver::Value Resolver::iterations(const Syntax& call) {
  const std::vector<Scalar>& scalars = names_.problem().scalars;
  const bool has_name = call.operands.size() == 1 && call.operands[0].kind == Syntax::Kind::name;
  const auto scalar_name = call.name == "substeps" ? substeps_name : iterations_name;
  const auto found =
      std::ranges::find(scalars, scalar_name(has_name ? call.operands[0].name : ""), &Scalar::name);
  if (found == scalars.end() && call.name == "substeps") {
    fail(call.where, "'substeps' takes the name of what an earlier stage integrates by dopri5 or stiff",
         "substeps(u) counts those of the last step; it can stand in later stages and in monitors");
  }
  if (found == scalars.end()) {
    fail(call.where, "'iterations' takes the name of a field that an earlier stage solves for",
         "iterations(p) counts those of the last stage with 'for: p'; it can stand in later stages and in "
         "monitors");
  }
  return changing(term::ScalarRead{static_cast<int>(found - scalars.begin())}, call);
}

// The probes are read after the stages, so only records and the gradient find the scalar.
Resolver::Value Resolver::misfit(const Syntax& call) {
  const std::vector<Scalar>& scalars = names_.problem().scalars;
  const bool has_name = call.operands.size() == 1 && call.operands[0].kind == Syntax::Kind::name;
  const std::string wanted = has_name ? call.operands[0].name : "";
  const auto found = std::ranges::find(scalars, misfit_name(wanted), &Scalar::name);
  if (found != scalars.end())
    return changing(term::ScalarRead{static_cast<int>(found - scalars.begin())}, call);
  fail(call.where,
       "'misfit' takes the name of a probe that has 'observed', and stands in a monitor or in gradient.of",
       "write probes: {receivers: {..., observed: {file: traces.npy}}}, and then misfit(receivers); such a "
       "probe's name is letters, digits and _");
}

bool Resolver::is_function(std::string_view name) { return std::ranges::count(function_names(), name) > 0; }

void Resolver::unknown(const Syntax& syntax) const {
  const std::string name = in_quotes(syntax.name);
  const bool is_call = syntax.kind == Syntax::Kind::call;
  std::vector<std::string_view> candidates = function_names();
  if (is_function(syntax.name)) {
    fail(syntax.where, fmt::format("{} is a function, not a value", name),
         fmt::format("write {}(...)", syntax.name));
  }
  std::erase_if(candidates,
                [&](std::string_view each) { return !is_call || !may_be_slip_for(syntax.name, each); });
  const std::vector<std::string_view> declared = is_call ? names_.all_of(Symbol::Kind::kernel) : names_.all();
  candidates.insert(candidates.begin(), declared.begin(), declared.end());
  for (const auto& entry : bound_) candidates.push_back(entry.first);
  for (const auto& entry : offered_) candidates.push_back(entry.first);
  for (const std::string_view define : names_.all_of(Symbol::Kind::define)) {
    if (is_call && !names_.find(define)->parameters.empty()) candidates.push_back(define);
  }
  if (is_call) std::ranges::copy(names_.all_of(Symbol::Kind::table), std::back_inserter(candidates));
  std::string hint = did_you_mean(syntax.name, candidates);
  for (const auto& [theirs, ours] : kSynonyms) {
    if (theirs == syntax.name) hint = fmt::format("write {}", ours);
  }
  if (is_call && syntax.name == "step") hint = "a comparison, such as v > 0, gives 1 or 0";
  if (hint.empty()) {
    hint = is_call ? "declare it under 'kernels'; the functions are " + listed(function_names())
           : context_ == Context::stop_when ? "declare it under monitors.values or 'params'"
                                            : "declare it under 'params', 'fields' or 'define'";
  }
  fail(syntax.where, fmt::format("unknown {} {}", is_call ? "function or kernel" : "name", name), hint);
}

}  // namespace fp64sim
