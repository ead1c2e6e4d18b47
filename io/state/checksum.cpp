#include "io/state/checksum.hpp"

#include <bit>

namespace fp64sim {

std::uint64_t checksum(std::span<const double> values, Index first) {
  constexpr std::uint64_t kCanonicalNan = 0x7ff8000000000000;
  const auto count = static_cast<Index>(values.size());
  std::uint64_t sum = 0;
#pragma omp parallel for reduction(+ : sum) if (count > 100000)
  for (Index i = 0; i < count; ++i) {
    // SplitMix64, seeded with the value. It is a bijection, so a change to any one value changes the sum.
    std::uint64_t hash = values[i] == values[i] ? std::bit_cast<std::uint64_t>(values[i]) : kCanonicalNan;
    hash += static_cast<std::uint64_t>(first + i + 1) * 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
    hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
    sum += hash ^ hash >> 31;
  }
  return sum;
}

}  // namespace fp64sim
