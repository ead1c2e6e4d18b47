#include "engine/transform/gradient/idle_loops.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "engine/core/wording.hpp"
#include "engine/ir/reads.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim::gradient {
namespace {

constexpr double kIdleShareOfRange = 1e-3, kIdleShareOfSize = 1e-6;
constexpr double kMostLeftOfStart = 1e-5;

void add_values_read(const TermPtr& term, std::set<Quantity>& values) {
  for (const Term* part : parts_of(*term)) {
    if (const auto* read = std::get_if<term::FieldRead>(&part->node); read != nullptr && read->level == 0)
      values.insert(Quantity::field(read->field));
    if (const auto* read = std::get_if<term::ScalarRead>(&part->node))
      values.insert(Quantity::scalar(read->scalar));
  }
}

// Through jumps too.
std::set<Quantity> behind_condition(const Loop& loop) {
  std::set<Quantity> values;
  add_values_read(loop.until, values);
  for (std::size_t known = 0; known != values.size();) {
    known = values.size();
    for_each_stage(loop.body, [&](const Stage& stage) {
      const auto follow = [&](const Quantity& target, const TermPtr& value) {
        if (values.contains(target)) add_values_read(value, values);
      };
      if (const auto* update = std::get_if<Update>(&stage)) {
        for (const Assignment& each : update->assignments) follow(Quantity::field(each.field), each.value);
        for (const ScalarAssignment& each : update->scalars)
          follow(Quantity::scalar(each.scalar), each.value);
      } else if (const auto* equation = std::get_if<Equation>(&stage)) {
        for (const int unknown : equation->unknowns()) {
          for (const TermPtr& side : terms_of(stage)) follow(Quantity::field(unknown), side);
        }
      }
    });
  }
  return values;
}

bool carries_scalar(const Stages& body, int scalar) {
  for (const Stage& stage : body) {
    if (std::ranges::any_of(terms_in({&stage, 1}),
                            [&](const TermPtr& term) { return reads_scalar(term, scalar); }))
      return writes_scalar(body, scalar);
    if (writes_scalar({&stage, 1}, scalar)) break;
  }
  return false;
}

}  // namespace

std::optional<IdleLoops::Watch> IdleLoops::watch(const Loop& loop, const std::vector<int>& carried) {
  using namespace writing;
  if (!loop.is_users() || !loop.until) return std::nullopt;
  Problem& problem = workspace_.problem;
  std::vector<Quantity> iterates;
  iterates.reserve(carried.size());
  for (const int field : carried) iterates.push_back(Quantity::field(field));
  for (int scalar = 0; scalar < std::ssize(problem.scalars); ++scalar) {
    if (problem.scalars[scalar].kind == Scalar::Kind::declared && carries_scalar(loop.body, scalar))
      iterates.push_back(Quantity::scalar(scalar));
  }

  Watch watch{{}, {}, {}, {}, add_scalar(problem)};
  const Expression was_idle = algebra::make_term(term::ScalarRead{watch.was_idle});
  const std::set<Quantity> steering = behind_condition(loop);
  Update starts, at_exit, at_entry;
  std::optional<Expression> is_idle;
  for (const Quantity& iterate : iterates) {
    const bool is_field = iterate.kind == Quantity::Kind::field;
    const auto most = [&](const Expression& values) { return is_field ? greatest(values) : values; };
    const Expression value = is_field ? algebra::whole_field(problem, iterate.number)
                                      : Expression(algebra::make_term(term::ScalarRead{iterate.number}));
    if (steering.contains(iterate)) {
      Expression start = 0;
      if (is_field) {
        const int copy = add_hidden_field(problem, problem.fields[iterate.number].name + " before its loop",
                                          value.term->channels);
        starts.assignments.push_back({copy, value.term});
        start = algebra::whole_field(problem, copy);
      } else {
        start = kept(problem, starts, value);
      }
      const Expression range = is_field ? greatest(value) - least(value) : size_of(value);
      is_idle =
          both(is_idle.value_or(1), most(size_of(value - start)) <=
                                        kIdleShareOfRange * range + kIdleShareOfSize * most(size_of(value)));
    }
    if (!workspace_.activity.is_active(iterate)) continue;
    const std::optional<Expression> cotangent =
        is_field ? cotangents_.of(Level{iterate.number}) : cotangents_.of(Uniform{iterate});
    if (!cotangent) continue;
    if (!sizes_.contains(iterate))
      sizes_.emplace(iterate, Sizes{new_scalar(problem), new_scalar(problem), {}});
    Sizes& sizes = sizes_.at(iterate);
    sizes.where = loop.where;
    const Expression size = most(where(size_of(*cotangent) < kHuge, size_of(*cotangent), 0));
    set(at_exit, sizes.largest, larger(sizes.largest, size));
    set(at_entry, sizes.left, where(was_idle, size, 0));
  }
  if (at_exit.scalars.empty()) return std::nullopt;
  add_unless_empty(watch.before, starts);
  set(add_update(watch.after), was_idle, is_idle.value_or(0));
  watch.before_way_back = {std::move(at_exit)};
  watch.after_way_back = {std::move(at_entry)};
  return watch;
}

Stages IdleLoops::verdict() const {
  const Problem& problem = workspace_.problem;
  Stages stages;
  for (const auto& [iterate, sizes] : sizes_) {
    const bool is_field = iterate.kind == Quantity::Kind::field;
    stages.emplace_back(Requirement{
        (sizes.left <= kMostLeftOfStart * sizes.largest).term, writing::ratio(sizes.left, sizes.largest).term,
        fmt::format(
            "this loop began with {} as good as converged, so it ended before the gradient had: {{:.3g}} of "
            "that still rests on the start",
            in_quotes(is_field ? problem.fields[iterate.number].name : problem.scalars[iterate.number].name)),
        "leave out 'until', and give 'repeat' as many passes as a start far from the answer needs; or write "
        "the "
        "equation as a 'solve'",
        sizes.where});
  }
  return stages;
}

std::vector<int> IdleLoops::scalars() const {
  std::vector<int> all;
  for (const auto& entry : sizes_) {
    for (const Expression& each : {entry.second.largest, entry.second.left})
      all.push_back(std::get<term::ScalarRead>(each.term->node).scalar);
  }
  return all;
}

}  // namespace fp64sim::gradient
