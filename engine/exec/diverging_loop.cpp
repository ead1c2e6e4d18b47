#include "engine/exec/diverging_loop.hpp"

#include <fmt/core.h>

namespace fp64sim {

std::string diverging_loop_hint(const Position& loop) {
  return fmt::format(
      "the passes of the loop on line {} diverge. If they seek a fixed point, start nearer to it, or take "
      "only a "
      "part of each change, as in u: old + 0.3 * (u - old). If they are substeps, make them smaller",
      loop.line);
}

const Loop* find_unchecked_loop(const Stages& stages, const std::function<bool(const Loop&)>& is_suspect) {
  const Loop* found = nullptr;
  for_each_stage(stages, [&](const Stage& stage) {
    const auto* loop = std::get_if<Loop>(&stage);
    if (found != nullptr || loop == nullptr || !loop->is_users()) return;
    if (!loop->until && loop->count > 1 && is_suspect(*loop)) found = loop;
  });
  return found;
}

void blame_loop_for_overflow(const Loop& loop, Index pass, const Breakdown& breakdown) {
  const std::string& cause = breakdown.cause();
  if (cause.find("NaN") == std::string::npos || cause.find("of this loop") != std::string::npos) return;
  throw Breakdown(loop.written_at,
                  fmt::format("in pass {} of this loop {}", pass, cause.substr(cause.find(' ') + 1)),
                  diverging_loop_hint(loop.written_at));
}

}  // namespace fp64sim
