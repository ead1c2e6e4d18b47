#include "engine/transform/refresh.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <set>

#include "engine/core/limits.hpp"
#include "engine/core/wording.hpp"
#include "engine/ir/reads.hpp"
#include "engine/ir/term_walk.hpp"

namespace fp64sim {
namespace {

using Sets = std::function<bool(std::span<const Stage>)>;  // some field or scalar

// The integration whose `before` is the last in the step to set it, or null.
const Integration* last_to_set(const Stages& step, const Sets& sets) {
  for (auto stage = step.rbegin(); stage != step.rend(); ++stage) {
    if (!sets({&*stage, 1})) continue;
    const auto* integration = std::get_if<Integration>(&*stage);
    if (integration == nullptr) return nullptr;
    Stage rest = *integration;
    std::get<Integration>(rest).before.clear();
    return sets({&rest, 1}) ? nullptr : integration;
  }
  return nullptr;
}

// Goes back through the step. A scratch field has no value between steps, so the stages that set those which
// `before` reads are taken along.
class RefreshCollector {
 public:
  RefreshCollector(const Problem& problem, const std::set<const Integration*>& wanted) : problem_(problem) {
    for (auto stage = problem.step.rbegin(); stage != problem.step.rend(); ++stage) {
      if (const auto* integration = std::get_if<Integration>(&*stage)) {
        go_back_through(integration->after, false);
        go_back_through(integration->before, wanted.contains(integration));
      } else {
        go_back_through({&*stage, 1}, false);
      }
    }
  }

  Stages stages() const { return {backwards_.rbegin(), backwards_.rend()}; }

 private:
  void go_back_through(std::span<const Stage> stages, bool takes_all) {
    for (auto given = stages.rbegin(); given != stages.rend(); ++given) {
      const auto is_set_here = [&](int field) { return writes({&*given, 1}, field); };
      if (!takes_all && std::ranges::none_of(needed_, is_set_here)) continue;
      Stage& stage = backwards_.emplace_back(*given);
      if (auto* update = std::get_if<Update>(&stage)) {
        if (!takes_all) {
          update->scalars.clear();
          std::erase_if(update->assignments,
                        [&](const Assignment& each) { return !needed_.contains(each.field); });
        }
        std::erase_if(needed_, is_set_here);
      }
      for (const TermPtr& term : terms_in({&stage, 1})) note_scratch_fields(*term);
    }
  }

  void note_scratch_fields(const Term& term) {
    for (const Term* part : parts_of(term)) {
      const auto* read = std::get_if<term::FieldRead>(&part->node);
      if (read != nullptr && problem_.fields[read->field].scratch) needed_.insert(read->field);
    }
  }

  const Problem& problem_;
  Stages backwards_;
  std::set<int> needed_;
};

bool reads_the_past(const std::vector<TermPtr>& terms, int field) {
  for (int level = 1; level <= limits::kPastLevels; ++level) {
    if (reads_level(terms, field, level)) return true;
  }
  return false;
}

// The past levels can hold the refreshed values or those that the steps left, but not both.
bool needs_refreshed_past(const Problem& problem, const Monitors& monitors, int field) {
  const std::vector<const Monitor*> all = monitors.all();
  const auto reader = std::ranges::find_if(all, [&](const Monitor* monitor) {
    return reads_the_past({monitor->value}, field) || reads_the_past(terms_in(monitor->before), field);
  });
  if (reader == all.end()) return false;
  if (!reads_the_past(terms_in(problem.step), field)) return true;
  throw ConfigError(
      (*reader)->where,
      fmt::format("'before' sets {}, so its past levels cannot serve both this monitor, which needs "
                  "them at the recorded times, and 'step', which needs them as it left them",
                  in_quotes(problem.fields[field].name)),
      "let 'before' copy it to a second field, and read that one in the monitor");
}

}  // namespace

void add_refresh(Problem& problem, const Monitors& monitors) {
  Refresh& refresh = problem.refresh;
  std::set<const Integration*> wanted;
  const auto is_set_by_before = [&](const Sets& sets) {
    const Integration* last = last_to_set(problem.step, sets);
    if (last != nullptr) wanted.insert(last);
    return last != nullptr;
  };
  for (int field = 0; field < std::ssize(problem.fields); ++field) {
    const auto sets = [&](std::span<const Stage> stages) { return writes(stages, field); };
    if (problem.fields[field].scratch || !is_set_by_before(sets)) continue;
    refresh.fields.push_back(field);
    if (needs_refreshed_past(problem, monitors, field)) refresh.fields_with_past.push_back(field);
  }
  for (int scalar = 0; scalar < std::ssize(problem.scalars); ++scalar) {
    const auto sets = [&](std::span<const Stage> stages) { return writes_scalar(stages, scalar); };
    if (problem.scalars[scalar].kind == Scalar::Kind::declared && is_set_by_before(sets))
      refresh.scalars.push_back(scalar);
  }
  refresh.stages = RefreshCollector(problem, wanted).stages();
}

}  // namespace fp64sim
