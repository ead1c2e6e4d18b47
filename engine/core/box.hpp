// Index ranges. Every triple in the engine is in array order: z, y, x.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace fp64sim {

using Index = std::int64_t;
using Index3 = std::array<Index, 3>;
using Real3 = std::array<double, 3>;

inline constexpr int kZ = 0, kY = 1, kX = 2;
inline constexpr std::string_view kAxisNames = "zyx";

constexpr Index3 operator+(const Index3& a, const Index3& b) {
  return {a[0] + b[0], a[1] + b[1], a[2] + b[2]};
}
constexpr Index3 operator-(const Index3& a, const Index3& b) {
  return {a[0] - b[0], a[1] - b[1], a[2] - b[2]};
}
constexpr Index product(const Index3& a) { return a[0] * a[1] * a[2]; }
constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index multiple) { return ceil_div(a, multiple) * multiple; }
constexpr Index wrap(Index i, Index period) { return (i % period + period) % period; }
// The cell that has this number in array order.
constexpr Index3 cell_at(Index number, const Index3& shape) {
  return {number / (shape[kY] * shape[kX]), number / shape[kX] % shape[kY], number % shape[kX]};
}
Index3 max_each(const Index3& a, const Index3& b);

// The cells from `lo` up to but not including `hi`.
struct Box {
  Index3 lo{};
  Index3 hi{};

  Index3 extent() const { return hi - lo; }
  bool empty() const { return hi[0] <= lo[0] || hi[1] <= lo[1] || hi[2] <= lo[2]; }
  Index cells() const { return empty() ? 0 : product(extent()); }
  bool contains(const Index3& cell) const;
  Box grown(const Index3& by) const { return {lo - by, hi + by}; }
  Box shifted(const Index3& by) const { return {lo + by, hi + by}; }
  Box with_range(int axis, Index from, Index to) const;
  bool operator==(const Box&) const = default;
};

Box intersect(const Box& a, const Box& b);

// Up to six boxes that cover `outer` without `inner`, the ones with whole rows first.
std::vector<Box> subtract(const Box& outer, const Box& inner);

// Cuts a box, in array order, into pieces of at most `max_cells`: whole planes if they fit, else whole rows.
std::vector<Box> slabs(const Box& box, Index max_cells);

}  // namespace fp64sim
