#include "engine/ir/print/print_terms.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "engine/core/overloaded.hpp"
#include "engine/expr/lookup_table.hpp"
#include "engine/expr/syntax.hpp"
#include "engine/ir/term_walk.hpp"

namespace fp64sim {
namespace {

std::vector<std::string> shift_indices(const Index3& shift) {
  std::vector<std::string> indices;
  for (const int axis : {kX, kY, kZ}) {
    if (shift[axis] != 0) indices.push_back(fmt::format("{}{:+}", kAxisNames[axis], shift[axis]));
  }
  return indices;
}

std::string in_brackets(const std::vector<std::string>& items) {
  return items.empty() ? "" : fmt::format("[{}]", fmt::join(items, ", "));
}

}  // namespace

std::string field_text(const Problem& problem, int field) {
  const std::string& name = problem.fields[field].name;
  if (std::ranges::count(problem.fields, name, &Field::name) > 1)
    return fmt::format("{{{} {}}}", name, field);
  return is_name(name) ? name : "{" + name + "}";
}

std::string kernel_text(const Problem& problem, int kernel) {
  const Stencil& stencil = problem.stencils[kernel];
  return stencil.hidden ? fmt::format("{{{} {}}}", stencil.name, kernel) : stencil.name;
}

std::string scalar_text(const Problem& problem, int scalar) {
  const std::string& name = problem.scalars[scalar].name;
  return name.empty() ? fmt::format("${}", scalar) : name;
}

std::string_view rule_text(Rule rule) {
  constexpr std::string_view kNames[] = {"none",    "zero",     "periodic",  "reflect", "mirror",
                                         "nearest", "constant", "dirichlet", "neumann", "robin"};
  return kNames[static_cast<int>(rule)];
}

std::string numbers_to_text(std::span<const double> numbers) {
  return numbers.size() == 1 ? fmt::format("{}", numbers[0]) : fmt::format("[{}]", fmt::join(numbers, ", "));
}

TermPrinter::TermPrinter(const Problem& problem, const Monitors& monitors, std::span<const TermPtr> terms)
    : problem_(problem), monitors_(monitors) {
  std::vector<const Term*> roots;
  std::unordered_map<const Term*, int> uses;
  for (const TermPtr& term : terms) ++uses[roots.emplace_back(term.get())];
  const std::vector<const Term*> parts = parts_of(roots);
  for (const Term* part : parts) {
    for (const TermPtr& each : part->operands) ++uses[each.get()];
  }
  for (const Term* part : parts) {
    if (uses[part] == 1 || part->operands.empty()) continue;
    const std::string name = fmt::format("%{}", definitions_.size() + 1);
    definitions_.push_back(name + " = " + by_kind(*part).text);
    names_[part] = name;
  }
}

TermPrinter::Printed TermPrinter::print(const Term& term) const {
  const auto named = names_.find(&term);
  return named != names_.end() ? Printed{named->second} : by_kind(term);
}

TermPrinter::Printed TermPrinter::by_kind(const Term& term) const {
  constexpr std::string_view kReductions[] = {"sum", "mean", "min", "max"};
  constexpr std::string_view kDifferentials[] = {"grad", "div", "curl"};
  const auto call = [&](std::string_view name) {
    return Printed{fmt::format("{}({})", name, operands(term))};
  };
  return std::visit(
      Overloaded{
          [](const term::Constant& constant) {
            const bool has_sign = constant.values.size() == 1 && std::signbit(constant.values[0]);
            return Printed{numbers_to_text(constant.values), has_sign ? grammar::kSign : grammar::kAtom};
          },
          [](const term::Param& param) { return Printed{param.name}; },
          [](const term::Coordinate& along) { return Printed{{kAxisNames[along.axis]}}; },
          [](const term::CellIndex& along) {
            return Printed{{'i', kAxisNames[along.axis]}};
          },
          [](const term::Time&) { return Printed{"t"}; },
          [](const term::StepNumber&) { return Printed{"it"}; },
          [](const term::TimeStep&) { return Printed{"dt"}; },
          [&](const term::ScalarRead& read) { return Printed{scalar_text(problem_, read.scalar)}; },
          [&](const term::MonitorValue& value) { return Printed{monitors_.values[value.monitor].name}; },
          [&](const term::FieldRead& read) { return Printed{field_read(read)}; },
          [&](const term::Shifted& shifted) {
            return Printed{operand(term, 0, grammar::kAtom) + in_brackets(shift_indices(shifted.shift))};
          },
          [&](const term::Picked& picked) {
            const std::vector<double> channels(picked.channels.begin(), picked.channels.end());
            return Printed{operand(term, 0, grammar::kAtom) + in_brackets({numbers_to_text(channels)})};
          },
          [&](const term::Convolved& kernel) { return call(kernel_text(problem_, kernel.stencil)); },
          [&](const term::Differential& which) { return call(kDifferentials[static_cast<int>(which.kind)]); },
          [&](const term::Apply& apply) {
            if (!apply.table) return operation(term, apply.op);
            return call(apply.table->name() + (apply.op == Op::table ? "" : "'"));
          },
          [&](const term::Stack&) { return Printed{in_brackets({operands(term)})}; },
          [&](const term::ChannelSum&) { return call("channel_sum"); },
          [&](const term::Reduction& reduction) {
            return call(kReductions[static_cast<int>(reduction.kind)]);
          },
          [&](const term::Random& random) { return call(random.normal ? "normal" : "uniform"); },
      },
      term.node);
}

// Brackets show the order of the roundings, so a + (b + c) keeps them.
TermPrinter::Printed TermPrinter::operation(const Term& term, Op op) const {
  const auto* spelling = std::ranges::find(grammar::kOperators, op, &grammar::Spelling::op);
  if (spelling == std::end(grammar::kOperators))
    return {fmt::format("{}({})", info(op).name, operands(term))};
  const auto [symbol, unused, level] = *spelling;
  if (term.operands.size() == 1)
    return {fmt::format("{}{}{}", symbol, op == Op::negate ? "" : " ", operand(term, 0, level + 1)), level};
  const bool chains = level != grammar::kPower && level != grammar::kComparison;
  const std::string_view space = level == grammar::kPower ? "" : " ";
  return {fmt::format("{}{}{}{}{}", operand(term, 0, chains ? level : level + 1), space, symbol, space,
                      operand(term, 1, level + 1)),
          level};
}

std::string TermPrinter::field_read(const term::FieldRead& read) const {
  const auto one = [&](const Index3& shift, std::optional<int> channel) {
    std::vector<std::string> indices = shift_indices(shift);
    if (read.level > 0) indices.insert(indices.begin(), fmt::format("t-{}", read.level));
    if (channel) indices.push_back(std::to_string(*channel));
    return field_text(problem_, read.field) + in_brackets(indices);
  };
  bool is_whole_field = std::ssize(read.reads) == problem_.fields[read.field].channels;
  std::vector<std::string> items;
  for (const auto& [channel, shift] : read.reads) {
    is_whole_field &= channel == std::ssize(items) && shift == read.reads[0].shift;
    items.push_back(one(shift, channel));
  }
  const std::string text = is_whole_field      ? one(read.reads[0].shift, std::nullopt)
                           : items.size() == 1 ? items[0]
                                               : in_brackets(items);
  return read.stencil ? fmt::format("{}({})", kernel_text(problem_, *read.stencil), text) : text;
}

std::string TermPrinter::operand(const Term& term, std::size_t which, int least_level) const {
  const Printed printed = print(*term.operands[which]);
  return printed.level < least_level ? "(" + printed.text + ")" : printed.text;
}

std::string TermPrinter::operands(const Term& term) const {
  std::vector<std::string> items;
  items.reserve(term.operands.size());
  for (const TermPtr& each : term.operands) items.push_back(text(each));
  return fmt::format("{}", fmt::join(items, ", "));
}

}  // namespace fp64sim
