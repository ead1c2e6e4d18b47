#include "engine/transform/usage.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/limits.hpp"
#include "engine/core/wording.hpp"
#include "engine/ir/reads.hpp"
#include "engine/ir/term_walk.hpp"

namespace fp64sim {
namespace {

enum class Phase { setup, step, monitors, way_back };

// How many cells from the face inwards the ghosts are made of.
Index cells_needed(Rule rule, Index ghosts) {
  if (rule == Rule::zero || rule == Rule::constant || rule == Rule::nearest) return 1;
  return rule == Rule::mirror ? ghosts + 1 : ghosts;
}

void check_ghosts(const Field& field, int axis, Index ghosts, Index length, const Position& where) {
  const char letter = kAxisNames[axis];
  const auto& [low, high] = field.faces[axis];
  if (ghosts > limits::kKernelReach) {
    throw ConfigError(where, fmt::format("this reaches {} cells along {}; the limit is {}", ghosts, letter,
                                         limits::kKernelReach));
  }
  if (low.rule == Rule::none || high.rule == Rule::none) {
    const std::string_view side = low.rule == high.rule ? "" : (low.rule == Rule::none ? "_low" : "_high");
    throw ConfigError(
        where,
        fmt::format("this reads neighbours of {} along {}, but no boundary rule is given for {}{}",
                    in_quotes(field.name), letter, letter, side),
        "give one under 'boundary', for all fields or for this one: zero, periodic, reflect, mirror or "
        "nearest");
  }
  const bool repeats = low.rule == high.rule && !low.value;
  if (!repeats && std::max(cells_needed(low.rule, ghosts), cells_needed(high.rule, ghosts)) > length) {
    throw ConfigError(
        where,
        fmt::format("this reaches {} along {}, where the grid has only {}: the boundary rule of {} "
                    "would need a cell past the far end",
                    counted(ghosts, "cell"), letter, length, in_quotes(field.name)),
        "use a longer axis or a narrower kernel, or the same rule without a value on both faces");
  }
}

void check_ghosts(const Field& field, const Offsets& offsets, const Grid& grid, const Position& where) {
  for (const int axis : {kZ, kY, kX}) {
    if (const Index ghosts = offsets.reach()[axis]; ghosts > 0)
      check_ghosts(field, axis, ghosts, grid.shape[axis], where);
  }
}

bool reads_varying_dt(const TermPtr& term) { return term && term->contains<term::TimeStep>(); }

class Tracer {
 public:
  Tracer(Problem& problem, Phase phase) : problem_(problem), phase_(phase), is_set_(problem.fields.size()) {}

  void follow(const Stages& stages) {
    for (const Stage& stage : stages) {
      // A loop tests `until` after its body, which may set a scratch field for it.
      if (const auto* loop = std::get_if<Loop>(&stage)) follow(loop->body);
      for (const TermPtr& term : terms_of(stage)) follow(*term);
      if (const auto* conditional = std::get_if<Conditional>(&stage)) follow(conditional->body);
      if (const auto* update = std::get_if<Update>(&stage)) note_writes(*update);
      if (const auto* solve = std::get_if<TransformSolve>(&stage)) note_write(solve->to);
    }
  }

  void follow(const Monitor& monitor, std::string_view noun) {
    record_ = fmt::format("the {} {}", noun, in_quotes(monitor.name));
    follow(monitor.before);
    follow(*monitor.value);
  }

  void follow(const Term& whole) {
    if (phase_ == Phase::setup && whole.contains<term::TimeStep>()) {
      const std::vector<const Term*> parts = parts_of(whole);
      const Term* dt = *std::ranges::find_if(parts, &Term::is<term::TimeStep>);
      throw ConfigError(dt->where, "dt varies from step to step, so 'setup' cannot use it", kNoStepYet);
    }
    for_each_read(problem_, whole,
                  [&](const Term& term, const term::FieldRead& read, const Offsets& offsets) {
                    Field& field = problem_.fields[read.field];
                    if (field.scratch && phase_ != Phase::way_back) check_scratch(read, term.where);
                    if (read.level > 0) check_past_level(term.where);
                    field.past_levels = std::max(field.past_levels, read.level);
                    check_ghosts(field, offsets, problem_.grid, term.where);
                    for (const int axis : {kZ, kY, kX}) {
                      if (phase_ == Phase::setup && offsets.reach()[axis] > 0)
                        check_walls_in_setup(field, axis, term.where);
                    }
                  });
  }

 private:
  static constexpr std::string_view kNoStepYet = "it is first worked out after 'setup', for the first step";

  void note_write(int field) {
    is_set_[field] = true;
    if (phase_ == Phase::step) problem_.fields[field].written = true;
  }

  void note_writes(const Update& update) {
    for (const Assignment& assignment : update.assignments) {
      // Outside a box, the field goes on with the values that it had. A hidden one may be read in the box
      // alone.
      const Field& field = problem_.fields[assignment.field];
      if (update.box && field.scratch && !field.hidden)
        check_scratch({assignment.field, 0, {}, {}}, assignment.value->where);
      note_write(assignment.field);
    }
    for (const ScalarAssignment& assignment : update.scalars) {
      if (phase_ == Phase::step) problem_.scalars[assignment.scalar].written = true;
    }
  }

  void check_past_level(const Position& where) const {
    if (phase_ == Phase::setup)
      throw ConfigError(where, "'setup' cannot read a past level",
                        "past levels start from what 'setup' leaves");
    if (!problem_.time.varies) return;
    throw ConfigError(where, "dt varies from step to step, so there are no past levels",
                      "they would lie at uneven times; keep the old value in a field of its own, or use "
                      "'integrate'");
  }

  static void check_walls_in_setup(const Field& field, int axis, const Position& where) {
    for (const Face& face : field.faces[axis]) {
      if (!reads_varying_dt(face.value) && !reads_varying_dt(face.transfer)) continue;
      throw ConfigError(
          where,
          fmt::format("dt varies from step to step, so 'setup' cannot read the boundary value of "
                      "{}, which uses it",
                      in_quotes(field.name)),
          kNoStepYet);
    }
  }

  void check_scratch(const term::FieldRead& read, const Position& where) const {
    if (read.level == 0 && (is_set_[read.field] || problem_.fields[read.field].holds_a_frame)) return;
    const std::string why = read.level > 0              ? "it has no past levels"
                            : phase_ == Phase::monitors ? record_ + " cannot read it"
                                                        : "an earlier stage must set it before it is read";
    throw ConfigError(
        where, fmt::format("{} is a scratch field, so {}", in_quotes(problem_.fields[read.field].name), why),
        "to keep its value from step to step, remove 'scratch: true'");
  }

  Problem& problem_;
  Phase phase_;
  std::string record_ = "the gradient's objective";  // that is being followed
  std::vector<bool> is_set_;
};

}  // namespace

void require_boundary_rules(const Problem& problem, const Term& term) {
  for_each_read(problem, term, [&](const Term& part, const term::FieldRead& read, const Offsets& offsets) {
    check_ghosts(problem.fields[read.field], offsets, problem.grid, part.where);
  });
}

void trace_field_usage(Problem& problem, const Monitors& monitors) {
  Tracer(problem, Phase::setup).follow(problem.setup);
  Tracer for_dt(problem, Phase::step);
  for_dt.follow(problem.before_dt);
  if (problem.time.formula) for_dt.follow(*problem.time.formula);
  Tracer(problem, Phase::step).follow(problem.step);
  for (const Source& source : problem.sources) problem.fields[source.field].written = true;
  for (Field& field : problem.fields) field.written |= field.feed != nullptr;
  Tracer(problem, Phase::step).follow(problem.refresh.stages);
  Tracer tracer(problem, Phase::monitors);
  tracer.follow(monitors.first_stages);
  for (const Monitor& monitor : monitors.values) tracer.follow(monitor, "monitor");
  for (const Profile& profile : monitors.profiles) tracer.follow(profile, "profile");
  for (const RecordedDefine& define : monitors.defines) tracer.follow(define, "recorded define");
  for (int number = 0; problem.gradient && number < std::ssize(problem.routines); ++number) {
    Tracer(problem, number == Gradient::objective ? Phase::monitors : Phase::way_back)
        .follow(problem.routines[number].stages);
  }
}

}  // namespace fp64sim
