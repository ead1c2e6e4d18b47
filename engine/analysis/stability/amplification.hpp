// Von Neumann's analysis: what a step does to the plane wave exp(i k x), if all cells are like one of them.
// A shift becomes a phase, a `solve` a small linear system, and the step a small matrix over the variables.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "engine/analysis/stability/spectral_radius.hpp"
#include "engine/analysis/stability/tangent_step.hpp"

namespace fp64sim::stability {

using Wave = Real3;  // k, in radians per cell

class Amplification {
 public:
  Amplification(TangentStep& step, const Index3& cell);

  // Variables that all act on each other, and on which nothing unknown acts. Each such block has its own
  // eigenvalues, so that one field's growth does not hide another's.
  using Block = std::vector<int>;
  const std::vector<Block>& blocks() const { return blocks_; }
  const Block* block_of(int variable) const;

  void set_wave(const Wave& wave);
  double rate(const Block& block) const;  // the logarithm of the growth in one step
  // By how much the fastest wave that changes its sign in each step outgrows the fastest that keeps it. Only
  // for a step that is so short that those are the two kinds.
  double lead_of_alternating(const Block& block) const;
  Complex trace(const Block& block) const;

  bool has_shifts(int axis) const { return has_shifts_[axis]; }
  Index work_for_a_wave() const { return work_; }

 private:
  struct Tap {
    int variable;
    int offset;  // among `offsets_`
    double weight;
    int unknown;  // the variable's place in the same `solve`, or -1
  };
  struct TapRow {
    int variable;
    bool is_equation;
    std::vector<Tap> taps{};
  };
  using Line = std::vector<Complex>;  // by carried variable

  struct Symbol {
    Complex value = 0;
    double size = 0;  // had nothing in it cancelled
  };

  Line apply_row(const TapRow& row, const std::vector<Complex>& phases, std::vector<Symbol>& own) const;
  static std::vector<Line> solved(std::vector<std::vector<Symbol>> symbols, std::vector<Line> lines);
  double rate_of(const Block& block, double factor, double added) const;  // of factor * matrix + added
  void find_blocks(const std::vector<bool>& is_unknown);

  const TangentStep& step_;
  std::vector<Index3> offsets_;
  std::vector<std::vector<TapRow>> stages_;
  std::array<bool, 3> has_shifts_{};
  Index work_ = 0;
  std::vector<Block> blocks_;
  std::optional<Wave> wave_;
  std::vector<Line> matrix_;  // by variable
};

}  // namespace fp64sim::stability
