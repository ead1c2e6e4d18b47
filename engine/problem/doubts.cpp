#include "engine/problem/doubts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "engine/core/wording.hpp"

namespace fp64sim {
namespace {

template <class Test>
bool any_part(const Term& term, const Test& test) {
  return test(term) ||
         std::ranges::any_of(term.operands, [&](const TermPtr& operand) { return any_part(*operand, test); });
}

bool changes_with_time(const TermPtr& term) {
  return term && any_part(*term, [](const Term& part) {
           return std::holds_alternative<term::Time>(part.node) ||
                  std::holds_alternative<term::StepNumber>(part.node);
         });
}

void collect_written(const std::vector<Stage>& stages, std::set<int>& fields) {
  for (const Stage& stage : stages) {
    for (const Assignment& assignment : stage.assignments) fields.insert(assignment.field);
    collect_written(stage.body, fields);
  }
}

class Doubter {
 public:
  explicit Doubter(const Problem& problem) : problem_(problem) {}

  void follow(const std::vector<Stage>& stages) {
    for (const Stage& stage : stages) {
      for (const Assignment& assignment : stage.assignments) follow(*assignment.value);
      if (stage.repeat > 1) collect_written(stage.body, loops_.emplace_back(Loop{stage.repeat, {}}).written);
      follow(stage.body);
      if (stage.until) follow(*stage.until);
      if (stage.repeat > 1) loops_.pop_back();
    }
  }

  void follow(const Term& term) {
    for (const TermPtr& operand : term.operands) follow(*operand);
    if (const auto* random = std::get_if<term::Random>(&term.node)) check_seed(term, *random);
    if (const auto* read = std::get_if<term::FieldRead>(&term.node)) check_walls(term, *read);
  }

  std::vector<std::string> warnings;

 private:
  struct Loop {
    Index passes;
    std::set<int> written;
  };

  // What the innermost loop writes, the outer ones write too.
  void check_seed(const Term& term, const term::Random& random) {
    if (loops_.empty()) return;
    const Loop& loop = loops_.back();
    const auto changes = [&](const Term& part) {
      const auto* read = std::get_if<term::FieldRead>(&part.node);
      return read != nullptr && read->level == 0 && loop.written.contains(read->field);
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
            "for new ones, let the seed count the passes: put 'n: n + 1' in the loop, for a field n, and "
            "write {}(SEED + 1000*n); to keep these, draw them into a field before the loop",
            name)));
  }

  void check_walls(const Term& term, const term::FieldRead& read) {
    if (read.level == 0 || walls_seen_.contains(read.field)) return;
    const Field& field = problem_.fields[read.field];
    const Stencil own_cell;
    const Stencil& stencil = read.stencil ? problem_.stencils[*read.stencil] : own_cell;
    const Index3 lowest = stencil.offset({}), highest = stencil.offset(stencil.shape - Index3{1, 1, 1});
    for (const int axis : {kZ, kY, kX}) {
      for (const int side : {0, 1}) {
        const auto crosses = [&](const term::ChannelRead& channel) {
          return side == 0 ? lowest[axis] + channel.shift[axis] < 0 : highest[axis] + channel.shift[axis] > 0;
        };
        const Face& face = field.faces[axis][side];
        if (std::ranges::none_of(read.reads, crosses)) continue;
        if (!changes_with_time(face.value) && !changes_with_time(face.transfer)) continue;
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
  std::vector<Loop> loops_;
  std::set<std::pair<int, int>> draws_seen_;  // by line and column, since a define may be used many times
  std::set<int> walls_seen_;                  // by field
};

}  // namespace

std::vector<std::string> doubts(const Problem& problem, const Monitors& monitors) {
  Doubter doubter(problem);
  doubter.follow(problem.setup);
  doubter.follow(problem.step);
  for (const Monitor& monitor : monitors.values) doubter.follow(*monitor.value);
  return std::move(doubter.warnings);
}

}  // namespace fp64sim
