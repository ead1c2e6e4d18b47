#include "engine/parallel/total.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace fp64sim {
namespace {

constexpr std::uint64_t kSign = 1ULL << 63;
constexpr std::uint64_t kNanKey = ~0ULL;
constexpr std::int64_t kLimbMask = 0xffffffff;
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

double from_key(std::uint64_t key) { return std::bit_cast<double>((key & kSign) != 0 ? key ^ kSign : ~key); }

// The limbs are carried and not negative.
double round_to_double(const std::array<std::int64_t, Total::kLimbs>& limbs) {
  const auto bit = [&](int place) { return static_cast<std::uint64_t>(limbs[place / 32] >> place % 32 & 1); };
  int top = Total::kLimbs - 1;
  while (top > 0 && limbs[top] == 0) --top;
  const int width = 32 * top + static_cast<int>(std::bit_width(static_cast<std::uint64_t>(limbs[top])));
  const int dropped = std::max(width - 53, 0);
  std::uint64_t significand = 0;
  for (int place = width - 1; place >= dropped; --place) significand = significand << 1 | bit(place);
  if (dropped > 0 && bit(dropped - 1) == 1) {
    const int half = dropped - 1;
    const bool past_half =
        (limbs[half / 32] & ((1LL << half % 32) - 1)) != 0 ||
        std::any_of(limbs.begin(), limbs.begin() + half / 32, [](auto limb) { return limb != 0; });
    if (past_half || significand % 2 == 1) ++significand;
  }
  return std::ldexp(static_cast<double>(significand), dropped - 1074);
}

}  // namespace

std::uint64_t order_key(double value) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  return (bits & kSign) != 0 ? ~bits : bits | kSign;
}

void Total::add_to_sum(double term) {
  if (!std::isfinite(term)) {
    (std::isnan(term) ? nans : (term > 0 ? positive_infinities : negative_infinities)) = 1;
    return;
  }
  const auto bits = std::bit_cast<std::uint64_t>(term);
  const auto exponent = static_cast<int>(bits >> 52 & 0x7ff);
  const std::uint64_t significand = (bits & ((1ULL << 52) - 1)) | (exponent > 0 ? 1ULL << 52 : 0);
  const int place = std::max(exponent - 1, 0);
  const std::uint64_t upper = significand >> (32 - place % 32);
  const std::int64_t sign = term < 0 ? -1 : 1;
  limbs[place / 32] += sign * static_cast<std::int64_t>(significand << place % 32 & kLimbMask);
  limbs[place / 32 + 1] += sign * static_cast<std::int64_t>(upper & kLimbMask);
  limbs[place / 32 + 2] += sign * static_cast<std::int64_t>(upper >> 32);
}

void Total::add_to_min(double term) { key = std::max(key, std::isnan(term) ? kNanKey : ~order_key(term)); }
void Total::add_to_max(double term) { key = std::max(key, std::isnan(term) ? kNanKey : order_key(term)); }

void Total::merge(const Total& other) {
  Total carried = other;
  carried.carry();
  carry();
  for (int i = 0; i < kLimbs; ++i) limbs[i] += carried.limbs[i];
  nans |= other.nans;
  positive_infinities |= other.positive_infinities;
  negative_infinities |= other.negative_infinities;
  key = std::max(key, other.key);
}

void Total::carry() {
  for (int i = 0; i + 1 < kLimbs; ++i) {
    limbs[i + 1] += limbs[i] >> 32;
    limbs[i] &= kLimbMask;
  }
}

double Total::sum() const {
  if (nans != 0 || (positive_infinities != 0 && negative_infinities != 0)) return kNan;
  if (positive_infinities != 0) return kInfinity;
  if (negative_infinities != 0) return -kInfinity;
  Total magnitude = *this;
  magnitude.carry();
  if (magnitude.limbs.back() >= 0) return round_to_double(magnitude.limbs);
  for (auto& limb : magnitude.limbs) limb = -limb;
  magnitude.carry();
  return -round_to_double(magnitude.limbs);
}

double Total::min() const { return key == kNanKey ? kNan : (key == 0 ? kInfinity : from_key(~key)); }
double Total::max() const { return key == kNanKey ? kNan : (key == 0 ? -kInfinity : from_key(key)); }

}  // namespace fp64sim
