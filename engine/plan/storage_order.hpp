#pragma once

#include <utility>

#include "engine/plan/layout.hpp"

namespace fp64sim {

// Short axes go first, so that rows are long. Axes that are all long enough keep their order.
// A correlation adds its cells in this order, so a change here changes its bits.
constexpr StorageOrder order_with_long_rows(const Index3& shape) {
  constexpr Index kLongEnough = 100;
  StorageOrder order = kArrayOrder;
  for (const int place : {1, 0, 1}) {
    const Index outer = shape[order[place]];
    const Index inner = shape[order[place + 1]];
    if (inner < kLongEnough && 2 * inner <= outer) std::swap(order[place], order[place + 1]);
  }
  return order;
}

}  // namespace fp64sim
