#include "kernels/reference/reference_fourier.hpp"

#include <cmath>
#include <vector>

#include "engine/core/box.hpp"
#include "engine/core/float_mode.hpp"
#include "kernels/templates/common/fourier.hpp"
#include "kernels/templates/common/real_fourier.hpp"

namespace fp64sim {
namespace {

constexpr Index kElementsWorthThreads = 10'000;

struct OneLine {
  using Number = double;
  static constexpr Index imaginary = 1, step = 2;

  double* values;
  Index first;
  Index stride;
  Index row, column;

  static double fma(double a, double b, double c) { return std::fma(a, b, c); }
  static double splat(double value) { return value; }
  double* at(Index element, int /*line*/) const { return values + element * step; }
  double* part(Index number, int /*line*/) const { return values + number; }
  double along_row(const double* table, int /*line*/) const { return table[column]; }

  template <class Put>
  void load_each(const double* array, Index length, Put put) const {
    for (Index j = 0; j < length; ++j) put(j, 0, array[first + j * stride]);
  }

  template <class Get>
  void store_each(double* array, Index length, Get get) const {
    for (Index j = 0; j < length; ++j) array[first + j * stride] = get(j, 0);
  }

  template <class Work>
  void each(Index outer, Index inner, Work work) const {
    for (Index i = 0; i < outer; ++i) {
      for (Index j = 0; j < inner; ++j) work(i, j, 0);
    }
  }

  template <class Fetch, class Use>
  void each_fetched(Index length, Fetch fetch, Use use) const {
    for (Index j = 0; j < length; ++j) use(j, 0, fetch(j, 0));
  }

  fourier::Complex<double> read(const double* array, Index to_imaginary, Index element, int /*line*/) const {
    return {array[first + element * stride], array[first + element * stride + to_imaginary]};
  }
};

template <class Work>
void for_each_line(const FourierLines& lines, const Work& work) {
  const Index count = lines.count[0] * lines.count[1];
#pragma omp parallel for schedule(static) if (count * lines.length > kElementsWorthThreads)
  for (Index number = 0; number < count; ++number) {
    const DefaultFloatMode mode;
    std::vector<double> values(2 * (lines.length + RealLines::kSpareElements));
    const Index row = number / lines.count[1], column = number % lines.count[1];
    work(OneLine{values.data(), row * lines.apart[0] + column * lines.apart[1], lines.stride, row, column});
  }
}

}  // namespace

void transform_line_by_line(const FourierLines& lines) {
  for_each_line(lines, [&](const OneLine& line) {
    const auto place = [&](Index i) { return line.first + i / 2 * lines.stride + i % 2 * lines.imaginary; };
    for (Index i = 0; i < 2 * lines.length; ++i) line.values[i] = lines.from[place(i)];
    fourier::Transform<OneLine>::run(lines, line);
    for (Index i = 0; i < 2 * lines.length; ++i) lines.to[place(i)] = line.values[i];
  });
}

void transform_line_by_line(const RealLines& real) {
  for_each_line(real.lines, [&](const OneLine& line) { fourier::RealTransform<OneLine>::run(real, line); });
}

}  // namespace fp64sim
