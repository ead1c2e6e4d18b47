// Which of an array's axes are z, y, x and the channels. The user's keys come first, then the names of the
// axes, then their order. What these leave open is refused, with the keys that would settle it.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "io/arrays/array_file.hpp"

namespace fp64sim {

inline constexpr std::string_view kAxisOrders[] = {"zyx", "xyz", "zxy", "yzx", "yxz", "xzy"};

// What an array is read for, and the keys that the user gave with it.
struct Reading {
  enum class Use { field, weights, conv_input };

  Use use = Use::field;
  std::optional<bool> channels_first{};   // `layout`
  std::optional<std::string> axes{};      // one of kAxisOrders
  std::optional<std::string> reversed{};  // the letters of those that run backwards
  std::optional<Index> frame{};
};

// An array, and what each of its axes is. Any other axis has the length 1.
struct PlacedArray {
  static constexpr int kAbsent = -1;

  Array array;
  std::array<int, 3> space{kAbsent, kAbsent, kAbsent};  // z, y, x
  int channels = kAbsent;
  int batch = kAbsent;  // only beside channels
  std::string reversed{};
  bool is_by_names = false;  // the order of the axes alone would have put them elsewhere

  Array in_grid_order() const;       // [batch,] z, y, x [, channels], running forwards
  std::string stored_order() const;  // one of kAxisOrders, with the absent axes first
};

// The first time axis with several times, or else any, or else the first axis.
int frame_axis(const Array& array);

PlacedArray place_axes(const ArrayFile& file, const Array& stored, const Reading& reading);

// As [z, y, x] or [z, y, x, in, out]. Weights that can be neither come back with their own shape.
Array as_weights(const ArrayFile& file, const Array& stored, Reading reading);

}  // namespace fp64sim
