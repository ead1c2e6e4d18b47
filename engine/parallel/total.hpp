// Sums, minima and maxima that do not depend on the order of their terms, and so not on ranks or threads.
#pragma once

#include <array>
#include <cstdint>

namespace fp64sim {

// Kernels fill these words directly. All zeros is the empty total of every kind.
//
// A sum is a fixed-point number: limb i counts units of 2^(32 i - 1074). A finite double adds its
// significand, in three signed pieces below 2^32, to three neighbouring limbs. So 2^31 terms fit between two
// calls of `carry`.
//
// A maximum is the largest `order_key` so far, and a minimum the largest `~order_key`; NaN is all ones in
// both.
struct Total {
  static constexpr int kLimbs = 68;

  std::array<std::int64_t, kLimbs> limbs{};
  std::int64_t nans = 0;  // of a sum: not 0 if there was any such term
  std::int64_t positive_infinities = 0;
  std::int64_t negative_infinities = 0;
  std::uint64_t key = 0;

  void add_to_sum(double term);
  void add_to_min(double term);
  void add_to_max(double term);
  void merge(const Total& other);
  void carry();  // brings every limb but the last into [0, 2^32)

  double sum() const;  // rounded once, to nearest even
  double min() const;
  double max() const;

  bool operator==(const Total&) const = default;
};

// Unsigned integers in the order of the doubles: the bits with the sign flipped, or all flipped if negative.
std::uint64_t order_key(double value);

}  // namespace fp64sim
