// Values that lie outside the fields, on the host or on a device, and how their cells map onto a field's.
#pragma once

#include <array>
#include <vector>

#include "engine/backend/box_copy.hpp"

namespace fp64sim {

enum class Location {
  host,    // any memory of the process
  device,  // the backend's own, as Memory::device. Its values never pass through the host
};

// A box of an array's cells. It owns nothing.
template <class Number>
struct StridedView {
  Number* data;  // channel 0 of the cell `box.lo`
  Box box;
  BoxCopy::Index4 strides;  // in doubles, by channel, z, y and x
  Location location = Location::host;

  StridedView part(const Box& inside) const {
    return {data + offset_of(inside.lo - box.lo, strides), inside, strides, location};
  }
};
using ConstView = StridedView<const double>;
using View = StridedView<double>;

// Along each axis, an array is dealt out into phases, and each phase becomes channels of its own in a field.
// Those count through the phases along z, y and x, and then through the array's channels.
//
// A range goes `from` the array's indices `to` the field's. With a stride of 2 and 6 cells, the phases are
// {0, 0, 3, 2, 1} and {1, 0, 3, 2, 1}. Padding is further ranges, which read an index again or backwards.
using CellMap = std::array<std::vector<StridedRanges>, 3>;  // by axis and phase

}  // namespace fp64sim
