#include "engine/analysis/warnings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "engine/core/wording.hpp"
#include "engine/ir/reads.hpp"
#include "engine/ir/term_walk.hpp"

namespace fp64sim {
namespace {

bool changes_with_time(const Problem& problem, const TermPtr& term) {
  return term && any_part(*term, [&](const Term& part) {
           const auto* read = std::get_if<term::ScalarRead>(&part.node);
           return part.is<term::Time, term::StepNumber>() ||
                  (read != nullptr && problem.scalars[read->scalar].written);
         });
}

struct LoopWrites {
  Index passes;
  std::set<int> fields{};  // that it writes
  std::set<int> scalars{};
};

LoopWrites writes_of(const Loop& loop) {
  LoopWrites all{loop.count};
  for_each_stage(loop.body, [&](const Stage& stage) {
    const auto* update = std::get_if<Update>(&stage);
    if (update == nullptr) return;
    for (const Assignment& assignment : update->assignments) all.fields.insert(assignment.field);
    for (const ScalarAssignment& assignment : update->scalars) all.scalars.insert(assignment.scalar);
  });
  return all;
}

class WarningFinder {
 public:
  explicit WarningFinder(const Problem& problem) : problem_(problem) {}

  void follow(const Stages& stages) {
    for (const Stage& stage : stages) {
      const auto* loop = std::get_if<Loop>(&stage);
      const bool is_users_loop = loop != nullptr && loop->count > 1 && !loop->passes;
      if (is_users_loop) loops_.push_back(writes_of(*loop));
      if (loop != nullptr) follow(loop->body);
      for (const TermPtr& term : terms_of(stage)) follow(*term);
      if (const auto* conditional = std::get_if<Conditional>(&stage)) follow(conditional->body);
      if (is_users_loop) loops_.pop_back();
    }
  }

  void follow(const Term& whole) {
    check_seeds(whole);
    for_each_read(problem_, whole,
                  [&](const Term& term, const term::FieldRead& read, const Offsets& offsets) {
                    check_walls(term, read, offsets);
                  });
  }

  std::vector<std::string> warnings;

 private:
  void check_seeds(const Term& term) {
    if (!term.contains<term::Random>()) return;
    for (const Term* part : parts_of(term)) {
      if (const auto* random = std::get_if<term::Random>(&part->node)) check_seed(*part, *random);
    }
  }

  // What the innermost loop writes, the outer ones write too.
  void check_seed(const Term& term, const term::Random& random) {
    if (loops_.empty()) return;
    const LoopWrites& loop = loops_.back();
    const auto changes = [&](const Term& part) {
      if (const auto* read = std::get_if<term::ScalarRead>(&part.node))
        return loop.scalars.contains(read->scalar);
      const auto* read = std::get_if<term::FieldRead>(&part.node);
      return read != nullptr && read->level == 0 && loop.fields.contains(read->field);
    };
    if (any_part(term, changes) || !draws_seen_.emplace(term.where.line, term.where.column).second) return;
    const std::string_view name = random.normal ? "normal" : "uniform";
    const auto passes = static_cast<double>(loop.passes);
    warnings.push_back(diagnostic(
        term.where, "warning",
        fmt::format(
            "{}(...) gives the same random numbers in each pass of the loop, so the sum of {} passes has "
            "{} times the variance of one, not {} times",
            name, loop.passes, passes * passes, loop.passes),
        fmt::format(
            "for new ones, let the seed count the passes: put 'n: n + 1' in the loop, for a scalar n, and "
            "write {}(SEED + 1000*n); to keep these, draw them into a field before the loop",
            name)));
  }

  void check_walls(const Term& term, const term::FieldRead& read, const Offsets& offsets) {
    if (read.level == 0 || walls_seen_.contains(read.field)) return;
    const Field& field = problem_.fields[read.field];
    for (const int axis : {kZ, kY, kX}) {
      for (const int side : {0, 1}) {
        const Face& face = field.faces[axis][side];
        if (side == 0 ? offsets.lowest[axis] >= 0 : offsets.highest[axis] <= 0) continue;
        if (!changes_with_time(problem_, face.value) && !changes_with_time(problem_, face.transfer)) continue;
        walls_seen_.insert(read.field);
        warnings.push_back(diagnostic(
            term.where, "warning",
            fmt::format(
                "this reads {}[t-{}] beyond the wall {}_{}, whose value changes with time but is taken "
                "at t for past levels too; that makes the scheme first order in time",
                field.name, read.level, kAxisNames[axis], side == 0 ? "low" : "high"),
            fmt::format("compute this from the present {} into a field, and read that field's past level",
                        field.name)));
        return;
      }
    }
  }

  const Problem& problem_;
  std::vector<LoopWrites> loops_;
  std::set<std::pair<int, int>> draws_seen_;  // by line and column, since a define may be used many times
  std::set<int> walls_seen_;                  // by field
};

}  // namespace

std::vector<std::string> find_warnings(const Problem& problem, const Monitors& monitors) {
  WarningFinder finder(problem);
  finder.follow(problem.setup);
  finder.follow(problem.step);
  for (const Monitor& monitor : monitors.values) finder.follow(*monitor.value);
  return std::move(finder.warnings);
}

}  // namespace fp64sim
