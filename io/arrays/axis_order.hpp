// How the three axes of space lie in a file, and what the file's own dimensions say to that.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/arrays/array_file.hpp"

namespace fp64sim {

inline constexpr std::string_view kAxisOrders[] = {"zyx", "xyz", "zxy", "yzx", "yxz", "xzy"};

struct AxisOrder {
  std::string stored = "zyx";  // one of kAxisOrders
  std::string reversed{};      // the letters of those that run backwards
};

// The three axes from `first` on, put as z, y, x and running forwards.
Array in_grid_order(const Array& array, int first, const AxisOrder& order);

// Four axes, of which the first is a time of length 1 and the others are those of space.
bool is_one_time_of_a_volume(const Array& array);

// Four axes, of which the file says that the last is of channels. No layout can then move them.
bool ends_in_channels(const Array& array);

// A value of `layout`, and the axis at which it has the three of space begin.
struct LayoutChoice {
  std::string_view word;
  int first;
};

// Weights of up to three axes or of five, as [z, y, x] or [z, y, x, in, out], and their layouts with the one
// in use first.
Array as_weights(const Array& array, bool is_pytorch, const AxisOrder& order);
std::vector<LayoutChoice> weight_layouts(const Array& array, bool is_pytorch);

// How an array is being read. The first of `layouts` is the one in use.
struct Reading {
  std::vector<LayoutChoice> layouts;
  AxisOrder order;
  bool may_take_time_as_space = false;  // the user has said that this is meant
  bool may_run_backwards = false;       // likewise
};

// The keys or options that would put each named dimension in its place. Empty if it is there already.
std::string settings_for_dimensions(const ArrayFile& file, const Array& array, const Reading& reading);

// All that there is to say about the file, as whole diagnostics.
std::vector<std::string> input_warnings(const ArrayFile& file, const Array& stored, const Reading& reading);

}  // namespace fp64sim
