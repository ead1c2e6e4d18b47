#include "kernels/reference/reference_fourier.hpp"

#include <cmath>
#include <vector>

#include "engine/core/box.hpp"
#include "engine/core/float_mode.hpp"
#include "kernels/templates/common/fourier.hpp"

namespace fp64sim {
namespace {

constexpr Index kElementsWorthThreads = 10'000;

struct OneLine {
  using Number = double;
  static constexpr Index imaginary = 1, step = 2;

  double* values;
  Index first;
  Index stride;

  static double fma(double a, double b, double c) { return std::fma(a, b, c); }
  static double splat(double value) { return value; }
  double* at(Index element, int /*line*/) const { return values + element * step; }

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

}  // namespace

void transform_line_by_line(const FourierLines& lines) {
  const Index count = lines.count[0] * lines.count[1];
#pragma omp parallel for schedule(static) if (count * lines.length > kElementsWorthThreads)
  for (Index number = 0; number < count; ++number) {
    const DefaultFloatMode mode;
    std::vector<double> values(2 * lines.length);
    const OneLine line{values.data(),
                       number / lines.count[1] * lines.apart[0] + number % lines.count[1] * lines.apart[1],
                       lines.stride};
    const auto place = [&](Index i) { return line.first + i / 2 * lines.stride + i % 2 * lines.imaginary; };
    for (Index i = 0; i < std::ssize(values); ++i) values[i] = lines.from[place(i)];
    fourier::Transform<OneLine>::run(lines, line);
    for (Index i = 0; i < std::ssize(values); ++i) lines.to[place(i)] = values[i];
  }
}

}  // namespace fp64sim
