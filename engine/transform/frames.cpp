#include "engine/transform/frames.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <set>
#include <unordered_set>
#include <utility>
#include <vector>

#include "engine/core/limits.hpp"
#include "engine/core/wording.hpp"
#include "engine/ir/algebra.hpp"
#include "engine/ir/frames/feed.hpp"

namespace fp64sim {
namespace {

using algebra::Expression;

// Follows NaN from one field through the step. A comparison or a `where` may be there to stop it.
class NanTrail {
 public:
  NanTrail(const Problem& problem, int source) : problem_(problem), fields_{source} {
    for (int round = 0; round < 2; ++round)  // an integration is visited before its `before`
      for_each_stage(problem.step, [&](const Stage& stage) { follow(stage); });
    fields_.erase(source);
  }

  bool outlasts_step() const {
    return !scalars_.empty() ||
           std::ranges::any_of(fields_, [&](int field) { return !problem_.fields[field].scratch; });
  }

 private:
  static bool may_stop_nan(Op op) {
    return std::ranges::count(
               std::array{Op::where, Op::less, Op::less_equal, Op::greater, Op::greater_equal, Op::equal,
                          Op::not_equal, Op::logical_and, Op::logical_or, Op::logical_not},
               op) > 0;
  }

  bool reaches(const TermPtr& term) const {
    std::unordered_set<const Term*> reached;
    for (const Term* part : parts_of(*term)) {
      const auto* field = std::get_if<term::FieldRead>(&part->node);
      const auto* scalar = std::get_if<term::ScalarRead>(&part->node);
      const auto* apply = std::get_if<term::Apply>(&part->node);
      if (apply != nullptr && may_stop_nan(apply->op)) continue;
      if ((field != nullptr && fields_.contains(field->field)) ||
          (scalar != nullptr && scalars_.contains(scalar->scalar)) ||
          std::ranges::any_of(part->operands,
                              [&](const TermPtr& each) { return reached.contains(each.get()); }))
        reached.insert(part);
    }
    return reached.contains(term.get());
  }

  void follow(const Stage& stage) {
    std::set<int> fields = fields_, scalars = scalars_;
    const auto note = [&](std::set<int>& reached, const auto& assignments, bool replaces) {
      for (const auto& [number, value] : assignments) {
        if (replaces) reached.erase(number);
        if (reaches(value)) reached.insert(number);
      }
    };
    if (const auto* update = std::get_if<Update>(&stage)) {
      note(fields, update->assignments, !update->box);
      note(scalars, update->scalars, true);
    } else if (const auto* integration = std::get_if<Integration>(&stage)) {
      note(fields, integration->derivatives, false);
      note(scalars, integration->scalar_derivatives, false);
    } else if (const auto* equation = std::get_if<Equation>(&stage)) {
      for (const Equation::Part& part : equation->parts) {
        if (reaches(part.left) || reaches(part.right)) fields.insert(part.unknown);
      }
    }
    fields_ = std::move(fields);
    scalars_ = std::move(scalars);
  }

  const Problem& problem_;
  std::set<int> fields_;
  std::set<int> scalars_;
};

Expression feed_scalar(int number) { return algebra::make_term(term::ScalarRead{number}); }

// `place` counts from the window's first frame. At a frame's own time, the next one may hold NaN.
Expression between_frames(const Problem& problem, const Feed& feed, const Expression& place) {
  const Expression whole = algebra::applied(Op::floor, {place});
  const auto frame_after = [&](int ahead) {
    Expression chosen = algebra::whole_field(problem, feed.window.back());
    for (auto i = static_cast<int>(feed.window.size()) - 2; i >= ahead; --i)
      chosen = where(whole <= i - ahead, algebra::whole_field(problem, feed.window[i]), chosen);
    return chosen;
  };
  const Expression share = place - whole, earlier = frame_after(0);
  return where(share, earlier + share * (frame_after(1) - earlier), earlier);
}

// As Feed::place_at, but in the window.
Expression place_of_t(const Feed& feed) {
  using algebra::applied;
  const Expression exact = Expression(algebra::make_term(term::Time{})) / feed.every_time;
  const Expression nearest = applied(Op::round, {exact});
  const Expression is_near =
      applied(Op::abs, {exact - nearest}) <= Feed::kRounding * applied(Op::abs, {nearest});
  const Expression place = where(is_near, nearest, exact) - feed_scalar(feed.first);
  return applied(Op::min, {applied(Op::max, {place, 0}), feed_scalar(feed.last)});
}

// A step of n frames' length that begins between two of them touches n + 2.
Index frames_in_window(const Problem& problem, const Field& field, const Feed& feed) {
  if (!feed.is_integrated) return 2;
  const double length =
      problem.time.varies ? 1 : std::ceil(problem.time.dt / feed.every_time * (1 - Feed::kRounding));
  const double most =
      feed.outside == Feed::Outside::periodic ? HUGE_VAL : static_cast<double>(feed.source->count());
  const double frames = std::max(std::min(length + 2, most), 2.0);
  if (frames <= limits::kFramesInAStep + 2) return static_cast<Index>(frames);
  throw ConfigError(
      feed.where,
      fmt::format("'integrate' reads {} at all times within a step, so dt may span at most {} of its "
                  "frames, but it spans {:.6g}",
                  in_quotes(field.name), limits::kFramesInAStep, problem.time.dt / feed.every_time),
      fmt::format("take a dt of at most {:.6g}", limits::kFramesInAStep * feed.every_time));
}

void complete_feed(Problem& problem, int number, Update& at_end) {
  const Field field = problem.fields[number];
  Feed feed = *field.feed;
  const auto add_scalar = [&](Scalar scalar) {
    problem.scalars.push_back(std::move(scalar));
    return static_cast<int>(problem.scalars.size()) - 1;
  };
  const auto note = [&](std::string_view what, double start) {
    return add_scalar({fmt::format("{}({})", what, field.name), start, Scalar::Kind::note});
  };
  feed.allows_nan = !NanTrail(problem, number).outlasts_step();
  feed.notes = {note("first frame read", 0), note("end of frames read", 0), note("hash of frames read", 0),
                note("hash of last frames", Feed::kNotNoted), note("stamp of file", Feed::kNotNoted)};
  if (feed.is_interpolated()) {
    feed.is_integrated = std::ranges::any_of(problem.step, [&](const Stage& stage) {
      const auto* integration = std::get_if<Integration>(&stage);
      return integration != nullptr &&
             (integration->method != Integration::Method::euler || !integration->after.empty()) &&
             std::ranges::count(interpolated_fields_in(problem, terms_in({&stage, 1})), number) > 0;
    });
    for (Index i = 0, frames = frames_in_window(problem, field, feed); i < frames; ++i) {
      feed.window.push_back(
          add_hidden_field(problem, fmt::format("{}, frame {}", field.name, i), field.channels));
      problem.fields.back().holds_a_frame = true;
    }
    for (int* scalar : {&feed.place, &feed.first, &feed.last})
      *scalar = add_scalar({.kind = Scalar::Kind::temporary});
    const TermPtr value = between_frames(problem, feed, feed_scalar(feed.place)).term;
    at_end.assignments.push_back({number, value});
    problem.fields[number].init = value;
  }
  problem.fields[number].feed = std::make_shared<const Feed>(std::move(feed));
}

bool moves_the_time(const Stage& stage) {
  const auto* update = std::get_if<Update>(&stage);
  return update != nullptr && update->time;
}

// Where the time moves twice in a row, only the second counts.
void insert_after_times(Stages& stages, const Update& inserted) {
  Stages given = std::exchange(stages, {});
  for (auto stage = given.begin(); stage != given.end(); ++stage) {
    for (Stages* body : bodies_of(*stage)) insert_after_times(*body, inserted);
    const bool is_overtaken =
        stage + 1 != given.end() && moves_the_time(stage[1]) && terms_of(std::as_const(stage[1])).size() == 1;
    const bool is_due = moves_the_time(*stage) && !is_overtaken;
    stages.push_back(std::move(*stage));
    if (is_due) stages.emplace_back(inserted);
  }
}

}  // namespace

void expand_frames(Problem& problem) {
  const algebra::SharedTerms shared;
  Update at_end;
  for (int field = 0; field < std::ssize(problem.fields); ++field) {
    if (problem.fields[field].feed) complete_feed(problem, field, at_end);
  }
  if (!at_end.assignments.empty()) problem.step.emplace_back(std::move(at_end));
}

// An integration ends by putting t back. Only later stages could tell if the fields did not go back too.
void follow_frames(const Problem& problem, const Stage& integration, std::span<const Stage> later,
                   Stages& stages) {
  Update at_t;
  for (const int field : interpolated_fields_in(problem, terms_in({&integration, 1}))) {
    const Feed& feed = *problem.fields[field].feed;
    if (feed.is_integrated)
      at_t.assignments.push_back({field, between_frames(problem, feed, place_of_t(feed)).term});
  }
  if (at_t.assignments.empty()) return;
  const bool ends_with_time = moves_the_time(stages.back());
  insert_after_times(stages, at_t);
  if (ends_with_time && interpolated_fields_in(problem, terms_in(later)).empty()) stages.pop_back();
}

}  // namespace fp64sim
