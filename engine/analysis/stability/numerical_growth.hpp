// The test of stability: does some wave grow more at this dt than it would as dt goes to 0?
//
// Growth that the equation has, as in a reaction, is the same for each unit of time at any dt. So a wave that
// grows is tried again at ever smaller dt, until a step hardly changes it. What growth is left then is
// physical.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "engine/analysis/stability/amplification.hpp"

namespace fp64sim::stability {

struct Growth {
  double rate = 0;    // the logarithm of the numerical growth in one step
  double total = 0;   // and in all steps
  double factor = 1;  // of one step, physical growth included
  Wave wave{};
  int variable = 0;
  int field = 0;
  bool is_parasitic = false;  // a wave of the scheme alone, which grows as fast at any dt
};

// What is asked of one cell's coefficients.
struct Question {
  double dt;
  Index3 cell;
  double steps;
  double tolerated;             // as a `total`
  std::optional<int> field{};   // if set, only growth that involves it counts
  bool takes_any_wave = false;  // or else only those that fit between walls under every rule
  bool only_uniform = false;    // the wave number 0 alone
};

class GrowthTest {
 public:
  // Without a run, it counts a wave only until that reaches a wall.
  GrowthTest(const Problem& problem, const RunState* run);

  double dt() const { return dt_; }
  TangentStep& step() { return *step_at(dt_); }

  // The wave that grows most, if that is more than is tolerated.
  std::optional<Growth> worst_wave(const Question& question);

  bool grows_when_uniform(const Question& question) {
    return growth_of(question, {}).total > question.tolerated;
  }

  // Whether what was found holds on a patch of the grid, within so many steps.
  bool holds_on_patch(const Question& question, const Growth& growth, Index steps);
  // Whether that wave grows too much in the two cells on each side as well.
  bool holds_round(const Question& question, const Growth& growth);

  // To four digits. `steps_at` gives the number of steps for a dt.
  std::optional<double> largest_dt(Question question, const std::function<double(double)>& steps_at);

 private:
  TangentStep* step_at(double dt);
  Amplification* amplification_at(double dt, const Index3& cell);
  Growth growth_of(const Question& question, const Wave& wave);
  struct Limit {
    double rate;  // for each step of the question's dt
    bool is_parasitic = false;
  };
  Limit physical_rate(const Question& question, const Wave& wave, int variable, double rate);
  double steps_to_wall(Amplification& amplification, const Amplification::Block& block,
                       const Wave& wave) const;
  double nearest_wave(const Question& question, int axis, double wavenumber) const;
  bool is_periodic(int axis) const;

  const Problem& problem_;
  const RunState* run_;
  double dt_;
  std::map<double, std::unique_ptr<TangentStep>> steps_;  // by dt; null where the config does not allow it
  std::map<std::pair<double, Index3>, Amplification> amplifications_;
};

}  // namespace fp64sim::stability
