// Pixels in the colours of one palette, with text, as a PNG file. Row 0 is at the top.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fp64sim {

// The colours 0 to kShades - 1 are the colour map, from dark violet to light yellow.
using Colour = std::uint8_t;
inline constexpr Colour kShades = 253, kGrey = 253, kBlack = 254, kWhite = 255;

class Canvas {
 public:
  static constexpr int kLetterWidth = 12, kLetterHeight = 14;  // of a digit

  Canvas(int width, int height);  // white

  // What falls outside is left out.
  void fill(int left, int top, int width, int height, Colour colour);
  void write(int left, int top, std::string_view text);

  std::string png() const;

 private:
  int width_;
  int height_;
  std::vector<Colour> pixels_;
};

}  // namespace fp64sim
