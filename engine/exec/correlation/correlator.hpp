// Runs a plan's correlations, and keeps their tables of sums.
//
// A tile may lie in several blocks. So with several ranks, both arrays first move to blocks of whole tiles.
// Each rank then gets a slice of every tile's sums, adds them in the tiles' order, and keeps that slice of
// the table.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "engine/exec/exchange/exchanger.hpp"
#include "engine/parallel/decomposition.hpp"

namespace fp64sim {

class Correlator {
 public:
  Correlator(const Plan& plan, const Decomposition& grid, Storage& storage, Exchanger& exchanger);  // local
  ~Correlator();

  // These two are collective. The others are as the Executor's.
  void run(const Correlate& correlation);
  std::vector<double> sums(int stencil);
  void set_sums(int stencil, std::span<const double> sums);
  void clear_sums();

 private:
  struct Route;

  const double* gather_slice(const Route& route);

  const Plan& plan_;
  const Decomposition& grid_;
  Storage& storage_;
  Exchanger& exchanger_;
  std::map<Correlate, std::unique_ptr<Route>> routes_;
  std::map<int, Buffer> tables_;  // by stencil
  Buffer moved_, tile_sums_, slices_;
};

// Of device memory, on the rank that needs most.
double correlation_bytes(const Plan& plan, const Decomposition& grid);

}  // namespace fp64sim
