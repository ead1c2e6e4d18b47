// Defines, with and without arguments.
#include <fmt/core.h>

#include <algorithm>

#include "engine/core/limits.hpp"
#include "engine/core/wording.hpp"
#include "engine/frontend/resolver.hpp"

namespace fp64sim {
namespace {

// An argument is copied once for each define that hands it on.
constexpr Index kMostCopies = 5 * limits::kNodes;

std::string signature_of(const Symbol& define) {
  const std::vector<std::string_view> parameters(define.parameters.begin(), define.parameters.end());
  return fmt::format("{}({})", define.name, listed(parameters));
}

bool has_own_name(const Symbol& define, const Syntax& part) {
  return !part.name.empty() && std::ranges::count(define.parameters, part.name) == 0;
}

}  // namespace

Resolver::Value Resolver::expand(Symbol& define, const Position& use) {
  if (!define.parameters.empty()) {
    fail(use, fmt::format("{} takes arguments", in_quotes(define.name)), "write " + signature_of(define));
  }
  define.used = true;
  const ExpansionKey for_any_channels{&define, in_reduction_, {}};
  const ExpansionKey for_these_channels{&define, in_reduction_, channels_};
  auto found = expansions_.find(for_any_channels);
  if (found == expansions_.end()) found = expansions_.find(for_these_channels);
  if (found != expansions_.end()) return found->second;
  names_.enter(define, use);
  expanding_.emplace_back(&define, use.line);
  Value value = visit(define.formula);
  expanding_.pop_back();
  names_.leave();
  expansions_[value.reads_ic ? for_these_channels : for_any_channels] = value;
  return value;
}

// The arguments go in as they are written, so one may be an axis or a kernel, or end up inside a reduction.
Resolver::Value Resolver::expand_call(Symbol& define, const Syntax& call) {
  if (call.operands.size() != define.parameters.size()) {
    fail(call.where,
         fmt::format("{} takes {}, not {}", in_quotes(define.name),
                     counted(std::ssize(define.parameters), "argument"), call.operands.size()),
         "it is defined as " + signature_of(define));
  }
  define.used = true;
  check_cycles(define, call.where);
  expanding_.emplace_back(&define, call.where.line);
  Value value = visit(substituted(define.formula, define.parameters, call.operands));
  expanding_.pop_back();
  return value;
}

Syntax Resolver::substituted(const Syntax& body, const std::vector<std::string>& parameters,
                             const std::vector<Syntax>& given) {
  if (++names_.usage.copies > kMostCopies) spend(limits::kNodes + 1, body.where);
  go_deeper(body.where);
  Syntax result{body.kind, body.where, body.number, body.name, {}, body.operators};
  result.operands.reserve(body.operands.size());
  for (const Syntax& operand : body.operands)
    result.operands.push_back(substituted(operand, parameters, given));
  const std::size_t place = std::ranges::find(parameters, body.name) - parameters.begin();
  if (place < parameters.size()) {
    Syntax argument = substituted(given[place], {}, {});
    if (body.kind == Syntax::Kind::name) {
      result = std::move(argument);
    } else if (body.kind == Syntax::Kind::index) {
      result = with_indices(std::move(argument), std::move(result.operands));
    } else if (argument.kind == Syntax::Kind::name) {
      result.name = argument.name;
    } else {
      fail(
          argument.where,
          fmt::format("the argument {} is called, so it must be the name of a kernel, a function or a define",
                      in_quotes(body.name)));
    }
  }
  --names_.usage.depth;
  return result;
}

// By the formulas alone: once arguments are in them, f(f(u)) would look like a cycle.
void Resolver::check_cycles(Symbol& define, const Position& use) {
  if (define.is_checked) return;
  const auto follow = [&](const auto& self, const Syntax& part) -> void {
    go_deeper(part.where);
    Symbol* other = has_own_name(define, part) ? names_.find(part.name) : nullptr;
    if (other != nullptr && other->kind == Symbol::Kind::define) check_cycles(*other, part.where);
    for (const Syntax& operand : part.operands) self(self, operand);
    --names_.usage.depth;
  };
  names_.enter(define, use);
  follow(follow, define.formula);
  names_.leave();
  define.is_checked = true;
}

void Resolver::check_names(const Symbol& define, const Syntax& part) const {
  const std::string& name = part.name;
  if (has_own_name(define, part) && names_.find(name) == nullptr && !is_built_in_variable(name) &&
      !truth_of(name) && !is_function(name) && !offered_.contains(name))
    unknown(part);
  for (const Syntax& operand : part.operands) check_names(define, operand);
}

void Resolver::check_define(Symbol& define) {
  if (define.parameters.empty()) {
    resolve({.kind = Syntax::Kind::name, .where = define.where, .name = define.name});
    return;
  }
  check_cycles(define, define.where);
  check_names(define, define.formula);
}

}  // namespace fp64sim
