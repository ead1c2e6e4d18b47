#include "io/records/canvas.hpp"

#include <png.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "engine/core/error.hpp"
#include "io/records/font.hpp"

namespace fp64sim {
namespace {

using Rgb = std::array<std::uint8_t, 3>;

std::uint8_t encode_srgb(double linear) {
  const double value = std::clamp(linear, 0.0, 1.0);
  return static_cast<std::uint8_t>(
      std::lround(255 * (value <= 0.0031308 ? 12.92 * value : 1.055 * std::pow(value, 1 / 2.4) - 0.055)));
}

// A spiral through the Oklab colour space. Its lightness rises evenly, so equal steps in value look equal,
// and still do in grey or to the colour-blind.
Rgb shade(double fraction) {
  const double lightness = 0.26 + 0.67 * fraction;
  const double chroma = 0.095 + 0.09 * std::pow(fraction, 3) + 0.02 * std::pow(1 - fraction, 3);
  const double hue = (305 - 200 * fraction) * std::numbers::pi / 180;
  const double a = chroma * std::cos(hue);
  const double b = chroma * std::sin(hue);
  const double l = std::pow(lightness + 0.39633778 * a + 0.21580376 * b, 3);
  const double m = std::pow(lightness - 0.10556135 * a - 0.06385417 * b, 3);
  const double s = std::pow(lightness - 0.08948418 * a - 1.29148555 * b, 3);
  return {encode_srgb(4.07674166 * l - 3.30771159 * m + 0.23096993 * s),
          encode_srgb(-1.26843800 * l + 2.60975740 * m - 0.34131940 * s),
          encode_srgb(-0.00419609 * l - 0.70341861 * m + 1.70761470 * s)};
}

std::array<Rgb, 256> palette() {
  std::array<Rgb, 256> colours{};
  for (int i = 0; i < kShades; ++i) colours[i] = shade(i / (kShades - 1.0));
  colours[kGrey] = {200, 200, 200};
  colours[kBlack] = {0, 0, 0};
  colours[kWhite] = {255, 255, 255};
  return colours;
}

}  // namespace

Canvas::Canvas(int width, int height)
    : width_(width), height_(height), pixels_(static_cast<std::size_t>(width) * height, kWhite) {}

void Canvas::fill(int left, int top, int width, int height, Colour colour) {
  for (int row = std::max(top, 0); row < std::min(top + height, height_); ++row) {
    for (int column = std::max(left, 0); column < std::min(left + width, width_); ++column)
      pixels_[row * width_ + column] = colour;
  }
}

void Canvas::write(int left, int top, std::string_view text) {
  constexpr int kDot = kLetterWidth / font::kWidth;
  for (const char letter : text) {
    for (int row = 0; row < font::kHeight; ++row) {
      for (int column = 0; column < font::kWidth; ++column) {
        if (font::is_inked(letter, column, row))
          fill(left + kDot * column, top + kDot * row, kDot, kDot, kBlack);
      }
    }
    left += kLetterWidth;
  }
}

std::string Canvas::png() const {
  static const auto colours = palette();
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = width_;
  image.height = height_;
  image.format = PNG_FORMAT_RGB_COLORMAP;
  image.colormap_entries = colours.size();
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels_.data(), 0, colours.data()) == 0)
    throw MachineError(std::string("cannot encode a picture: ") + image.message);
  bytes.resize(size);
  return bytes;
}

}  // namespace fp64sim
