#include "engine/exec/tape/choices.hpp"

#include <algorithm>
#include <utility>

namespace fp64sim {

void Choices::begin_run() {
  follows_ = std::exchange(has_begun_, true);
  used_.clear();
  stretch_ = 0;
}

std::optional<double> Choices::take(const Key& key) {
  const auto found = noted_.find(key);
  if (!follows_ || found == noted_.end() || used_[key] == found->second.size()) return std::nullopt;
  return found->second[used_[key]++];
}

double Choices::held(const Key& key, double own) {
  if (!follows_) noted_[key].push_back(own);
  return take(key).value_or(own);
}

// Other values of the params may give a solver other scalars, so the held ones are counted by themselves.
double Choices::scalar(const Problem& problem, int number, double own) {
  if (number < 0 || number >= std::ssize(problem.scalars) || !problem.scalars[number].is_held) return own;
  const auto place = std::ranges::count_if(std::span(problem.scalars).first(number), &Scalar::is_held);
  return held({stretch_, kScalar, static_cast<int>(place)}, own);
}

std::optional<Index> Choices::passes(const Loop& loop) {
  const std::optional<double> noted = take({stretch_, loop.written_at.line, loop.written_at.column});
  return noted ? std::optional(static_cast<Index>(*noted)) : std::nullopt;
}

void Choices::note_passes(const Loop& loop, Index passes) {
  if (!follows_) held({stretch_, loop.written_at.line, loop.written_at.column}, static_cast<double>(passes));
}

}  // namespace fp64sim
