#include "engine/transform/calculus/pieces.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "engine/ir/reads.hpp"

namespace fp64sim::calculus {

void for_each_group(Problem& problem, Monitors& monitors, const GroupVisitor& visit) {
  const auto together = [&](std::vector<TermPtr*> terms) {
    std::erase_if(terms, [](const TermPtr* term) { return term == nullptr || *term == nullptr; });
    const algebra::SharedTerms shared;
    visit(terms);
  };
  const auto each_of = [&](Stages& stages) {
    for_each_stage(stages, [&](Stage& stage) { together(terms_of(stage)); });
  };
  for (Stages* stages : {&problem.setup, &problem.before_dt, &problem.step, &monitors.first_stages})
    each_of(*stages);
  together({&problem.time.formula});
  std::vector<TermPtr*> values;
  for (Monitor* monitor : monitors.all()) {
    each_of(monitor->before);
    values.push_back(&monitor->value);
  }
  together(values);
}

std::vector<Index3> reaches_of_fields(const Problem& problem, const Monitors* monitors) {
  std::vector<Index3> reaches(problem.fields.size());
  const auto follow = [&](const std::vector<TermPtr>& terms) {
    for (const TermPtr& whole : terms) {
      for_each_read(problem, *whole, [&](const Term&, const term::FieldRead& read, const Offsets& offsets) {
        reaches[read.field] = max_each(reaches[read.field], offsets.reach());
      });
    }
  };
  for (const Stages* stages : {&problem.setup, &problem.before_dt, &problem.step}) follow(terms_in(*stages));
  if (problem.time.formula) follow({problem.time.formula});
  if (monitors == nullptr) return reaches;
  follow(terms_in(monitors->first_stages));
  for (const Monitor* monitor : monitors->all()) {
    follow(terms_in(monitor->before));
    follow({monitor->value});
  }
  return reaches;
}

bool has_wall_that_reads_fields(const Field& field) {
  return std::ranges::any_of(
      field.faces, [](const auto& sides) { return std::ranges::any_of(sides, &Face::reads_fields); });
}

bool is_uniform(const Term& term) {
  if (!term.contains<term::FieldRead, term::Coordinate, term::CellIndex, term::Random>()) return true;
  if (!term.contains<term::Reduction>()) return false;
  std::unordered_set<const Term*> uniform;
  for (const Term* part : parts_of(term)) {
    const bool has_uniform_operands = std::ranges::all_of(
        part->operands, [&](const TermPtr& each) { return uniform.contains(each.get()); });
    const bool varies = part->is<term::FieldRead, term::Coordinate, term::CellIndex, term::Random>();
    if (part->is<term::Reduction>() || (has_uniform_operands && !varies)) uniform.insert(part);
  }
  return uniform.contains(&term);
}

Index3 step_along(int axis, Index cells) {
  Index3 step{};
  step[axis] = cells;
  return step;
}

Expression index_along(int axis) { return algebra::make_term(term::CellIndex{axis}); }

Expression shifted(const Expression& value, const Index3& shift) {
  const Term& term = *value.term;
  if (shift == Index3{} || is_uniform(term)) return value;
  const auto* given = std::get_if<term::FieldRead>(&term.node);
  if (given == nullptr || given->stencil)
    return algebra::make_term(term::Shifted{shift}, {value.term}, term.channels);
  term::FieldRead read = *given;
  for (term::ChannelRead& each : read.reads) each.shift = each.shift + shift;
  return algebra::make_term(std::move(read), {}, term.channels, term.where);
}

Expression channel(const Expression& value, int which) {
  const Term& term = *value.term;
  if (term.channels == 1) return value;
  if (term.is<term::Stack>()) return term.operands[which];
  const auto* given = std::get_if<term::FieldRead>(&term.node);
  if (given == nullptr || given->stencil) return algebra::make_term(term::Picked{{which}}, {value.term});
  return algebra::make_term(term::FieldRead{given->field, given->level, {given->reads[which]}, {}}, {}, 1,
                            term.where);
}

Expression stacked(const std::vector<Expression>& channels) {
  if (channels.size() == 1) return channels[0];
  std::vector<TermPtr> terms;
  terms.reserve(channels.size());
  for (const Expression& each : channels) terms.push_back(each.term);
  return algebra::make_term(term::Stack{}, std::move(terms), static_cast<int>(channels.size()));
}

namespace {

// A param stays whatever its value, so that the arithmetic is the same for all values.
bool is_constant(const Expression& value, double number) {
  return value.term->is<term::Constant>() && value.number() == number;
}

}  // namespace

Expression plus(const Expression& a, const Expression& b) {
  if (is_constant(b, 0)) return a;
  return is_constant(a, 0) ? b : a + b;
}

Expression minus(const Expression& a, const Expression& b) { return is_constant(b, 0) ? a : a - b; }

Expression times(const Expression& a, const Expression& b) {
  if (is_constant(a, 0) || is_constant(b, 1)) return a;
  return is_constant(b, 0) || is_constant(a, 1) ? b : a * b;
}

Expression over(const Expression& a, const Expression& b) { return is_constant(b, 1) ? a : a / b; }

// In pairs, so that a long sum is not a deep tree.
Expression sum_of(std::span<const Expression> addends) {
  if (addends.size() <= 1) return addends.empty() ? 0.0 : addends.front();
  const std::size_t half = (addends.size() + 1) / 2;
  return plus(sum_of(addends.first(half)), sum_of(addends.subspan(half)));
}

}  // namespace fp64sim::calculus
