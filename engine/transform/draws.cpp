#include "engine/transform/draws.hpp"

#include <algorithm>
#include <utility>

#include "engine/ir/algebra.hpp"

namespace fp64sim {
namespace {

// Null unless the stage is a loop that may draw more than once.
const Term* repeated_draw(const Stage& stage) {
  const auto* loop = std::get_if<Loop>(&stage);
  if (loop == nullptr || loop->count < 2) return nullptr;
  for (const TermPtr& term : terms_in({&stage, 1})) {
    if (term->contains<term::Random>()) {
      const std::vector<const Term*> parts = parts_of(*term);
      return *std::ranges::find_if(parts, &Term::is<term::Random>);
    }
  }
  return nullptr;
}

// Draws take three of every four streams. The fourth makes seeds, with a stream for each depth, so that the
// passes (0, 1) and (1, 0) of two nested loops differ.
void reseed(Loop& loop, const TermPtr& pass, int depth) {
  TermBuilder builder;
  TermRewriter rewriter([&](const TermPtr& part) -> TermPtr {
    if (!part->contains<term::Random>()) return part;
    if (!part->is<term::Random>()) return nullptr;
    const TermPtr seed = rewriter.rewrite(part->operands[0], builder);
    const algebra::Expression next = algebra::applied(Op::philox, {seed, pass, 4.0 * depth + 3});
    return builder.make(part->node, {where(pass, next, seed).term}, part->channels, part->where);
  });
  const auto rewrite = [&](TermPtr& term) { term = rewriter.rewrite(term, builder = {}); };
  for_each_stage(loop.body, [&](Stage& stage) {
    for (TermPtr* term : terms_of(stage)) rewrite(*term);
  });
  if (loop.until) rewrite(loop.until);
}

void count_passes(Problem& problem, Stages& stages, int depth) {
  for (Stage& stage : std::exchange(stages, {})) {
    for (Stages* body : bodies_of(stage)) count_passes(problem, *body, depth + 1);
    if (repeated_draw(stage) != nullptr) {
      const int counter = add_scalar(problem);
      const algebra::Expression pass = algebra::make_term(term::ScalarRead{counter});
      Loop& loop = std::get<Loop>(stage);
      reseed(loop, pass.term, depth);
      loop.body.insert(loop.body.begin(), Update{.scalars = {{counter, (pass + 1).term}}});
      stages.emplace_back(Update{.scalars = {{counter, algebra::Expression(-1).term}}});
    }
    stages.push_back(std::move(stage));
  }
}

}  // namespace

void count_passes_in_draws(Problem& problem) {
  count_passes(problem, problem.setup, 0);
  count_passes(problem, problem.step, 0);
}

std::optional<Position> first_draw_in_a_loop(const Problem& problem) {
  std::optional<Position> first;
  for (const Stages* stages : {&problem.setup, &problem.step}) {
    for_each_stage(*stages, [&](const Stage& stage) {
      if (const Term* draw = repeated_draw(stage); draw != nullptr && !first) first = draw->where;
    });
  }
  return first;
}

}  // namespace fp64sim
