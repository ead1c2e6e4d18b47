// Runs a plan's FFT convolutions (engine/plan/fft_convolution.hpp) on a backend's line transforms.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "engine/exec/exchange/redistribution.hpp"
#include "engine/exec/fft/fourier_pencils.hpp"
#include "engine/exec/sweep/batch.hpp"

namespace fp64sim {

class FftRunner {
 public:
  // Local. Allocates the padded arrays and the spectra.
  FftRunner(const SweepContext& context, const Decomposition& decomposition, Storage& storage,
            Exchanger& exchanger);
  ~FftRunner();

  // Collective, and no sweep may be pending. With `checks`, it waits and says whether the result is finite.
  bool apply(int number, std::span<const double> scalars, bool checks);

 private:
  struct Route;

  void make_spectra(const FftConvolution& fft, Route& route);
  void fill_walls(const FftConvolution& fft, const Route& route, std::span<const double> scalars);
  void transform(FourierLines lines, Index blocks);
  void go_forward(const Route& route, int channels, bool whole_way);
  void multiply(const FftConvolution& fft, const Route& route);
  void go_back(const Route& route, int first_channel, int channels);
  bool is_finite(const Route& route, int first_channel, int channels);
  double* array_of(std::size_t stage) const;
  FourierLines lines_of(const Route& route, std::size_t stage, int axis, int channel) const;

  SweepContext context_;
  Storage& storage_;
  Backend& backend_;
  Exchanger& exchanger_;
  GrowingBuffer samples_;
  std::array<Buffer, 2> arrays_;
  std::map<Index, Buffer> roots_;  // these two by length
  std::map<Index, Buffer> twists_;
  std::vector<Route> routes_;
};

}  // namespace fp64sim
