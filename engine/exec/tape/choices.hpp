// What a gradient takes as given: each step's dt, the passes of the config's loops, and the substeps. One run
// notes them, and runs with slightly other inputs then follow it, so that their differences can be compared.
#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "engine/ir/problem.hpp"

namespace fp64sim {

class Choices {
 public:
  // Before each run. The first takes the notes.
  void begin_run();
  // At each step, and at both ends of an attempt, since one that fails in only one run ends elsewhere.
  void begin_stretch() { ++stretch_; }

  // These return the first run's value in place of this one's.
  double dt(double own) { return held({stretch_, kDt, 0}, own); }
  double is_kept(double own) { return held({stretch_, kIsKept, 0}, own); }
  double scalar(const Problem& problem, int number, double own);

  std::optional<Index> passes(const Loop& loop);  // if this run follows
  void note_passes(const Loop& loop, Index passes);

 private:
  using Key = std::tuple<Index, int, int>;  // the stretch; then a loop's line and column, or one of these:
  static constexpr int kDt = -1, kIsKept = -2, kScalar = -3;

  double held(const Key& key, double own);
  std::optional<double> take(const Key& key);

  std::map<Key, std::vector<double>> noted_;
  std::map<Key, std::size_t> used_;
  Index stretch_ = 0;
  bool has_begun_ = false;
  bool follows_ = false;
};

}  // namespace fp64sim
