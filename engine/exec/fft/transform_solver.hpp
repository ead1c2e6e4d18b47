// Runs a plan's direct solves (TransformSolve) on a backend's line transforms.
//
// Each axis takes one trip through memory there and one back, but the last goes both ways and divides by the
// eigenvalues in a single one. On one rank all of that is done in the fields themselves.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "engine/analysis/waves.hpp"
#include "engine/exec/fft/fourier_pencils.hpp"
#include "engine/exec/storage.hpp"

namespace fp64sim {

class TransformSolver {
 public:
  // Local. Allocates the tables, and the arrays to transpose into.
  TransformSolver(const Plan& plan, const Decomposition& grid, Storage& storage, Exchanger& exchanger);
  ~TransformSolver();

  // Collective, and no sweep may be pending. It does not wait for the backend.
  Conditioning run(int number, const std::vector<double>& coefficients);

 private:
  struct Tables;
  struct Route;

  const Tables& tables_of(const Waves& waves);
  RealLines lines_of(const Layout& layout, const TransformSolve& solve, int axis);
  void add_eigenvalues(RealLines& real, const Layout& layout, const TransformSolve& solve, int axis);

  const Plan& plan_;
  Storage& storage_;
  Exchanger& exchanger_;
  std::map<Waves, std::unique_ptr<Tables>> tables_;
  std::map<Waves, Buffer> second_differences_;
  std::array<Buffer, 2> arrays_;
  std::vector<Route> routes_;
};

}  // namespace fp64sim
