// An adjoint as stages that come before the expression that uses it. Under `mirror`, for a kernel of 3 taps:
//   {back's argument} = v                              a field with `zero` walls
//   {back's result} = back({back's argument})
//   {back's result} += the same at x = -1              on the box x = 1, and likewise at the other wall
//
// The work at the walls is in proportion to the ghosts. An FFT yields all of them at once, so it keeps them
// in up to 7 more fields, or more if the kernel is over half as wide as the grid.
#pragma once

#include <set>
#include <string_view>

#include "engine/transform/adjoint/transposition.hpp"

namespace fp64sim {

// A separable kernel takes one folded axis at a time, and so has no edges or corners.
bool folds_by_axis(const Problem& problem, const Transposition& use);

class StagedAdjoints {
 public:
  explicit StagedAdjoints(Problem& problem) : problem_(problem) {}

  // Adds to the stages, and returns what reads the adjoint's value after them.
  TermPtr add(const Transposition& use, Stages& stages);

  // The values so far have been read, so their fields may serve again.
  void release_fields() { busy_.clear(); }

 private:
  struct Job;
  int fold(const Job& job, const Walls& walls);
  void fold_directly(const Job& job, int result);
  void fold_by_fft(const Job& job, int result);
  void add_back(const Job& job, const GhostRegion& region, int ghosts, int result);
  int take_field(const Transposition& use, std::string_view role, int channels, const Walls& walls);
  int take_field_for_ghosts(const Job& job, int result);
  int add_kernel(Stencil stencil, const Transposition& use);

  Problem& problem_;
  std::set<int> busy_;
};

}  // namespace fp64sim
