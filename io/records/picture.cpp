#include "io/records/picture.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "io/records/canvas.hpp"

namespace fp64sim {
namespace {

constexpr int kLetter = Canvas::kLetterWidth, kText = Canvas::kLetterHeight;
constexpr int kGap = 10, kLine = kText + kGap, kTop = 2 * kGap + 2 * kLine;
constexpr int kLeastLongSide = 384, kLeastShortSide = 32, kLeastBarHeight = 160, kGraphHeight = 256;
constexpr int kBarWidth = 18, kTick = 4, kIntervals = 4;
constexpr int kLabelLetters = 11, kTitleLetters = 44;  // the latter beside the field's name

std::string label(double value) { return fmt::format("{:.4g}", value + 0.0); }  // never -0
int width_of(std::string_view text) { return kLetter * static_cast<int>(text.size()); }
bool is_line(const Slice& slice) { return slice.up.samples == 1; }

// In pixels.
struct Frame {
  int left = kGap;
  int width = 0;
  int height = 0;
  int bar_left = 0;
  int bar_height = 0;
  int full_width = 0;
  int full_height = 0;
};

// The plot has the box's proportions, as far as each sample still gets a pixel.
Frame frame_of(const Slice& slice) {
  const auto length = [](const SliceAxis& of) { return of.high - of.low; };
  const SliceAxis& longer =
      is_line(slice) || length(slice.across) >= length(slice.up) ? slice.across : slice.up;
  const auto longer_pixels = static_cast<double>(round_up(kLeastLongSide, longer.samples));
  const auto pixels = [&](const SliceAxis& of) {
    const double share = length(of) < length(longer) ? length(of) / length(longer) : 1;
    return static_cast<int>(
        std::max<Index>({std::llround(share * longer_pixels), of.samples, kLeastShortSide}));
  };
  Frame frame;
  frame.width = pixels(slice.across);
  frame.height = is_line(slice) ? kGraphHeight : pixels(slice.up);
  if (!is_line(slice))
    frame.left += kGap + std::max(width_of(label(slice.up.low)), width_of(label(slice.up.high)));
  frame.bar_left = frame.left + frame.width + 2 * kGap;
  frame.bar_height = std::max(frame.height, kLeastBarHeight);
  const int least_width = std::max(frame.bar_left + kBarWidth + kGap + kLabelLetters * kLetter,
                                   kGap + width_of(slice.name) + kTitleLetters * kLetter);
  // Video encoders want even sizes.
  frame.full_width = static_cast<int>(round_up(least_width, 2));
  frame.full_height = static_cast<int>(round_up(kTop + frame.bar_height + kGap + kLine, 2));
  return frame;
}

struct Scale {
  double low = std::numeric_limits<double>::infinity();
  double high = -low;

  bool is_empty() const { return low > high; }
  double fraction(double value) const {
    if (low == high) return 0.5;
    const double shrink = std::isinf(high - low) ? 0.5 : 1;  // the difference of halves cannot overflow
    return std::clamp((shrink * value - shrink * low) / (shrink * high - shrink * low), 0.0, 1.0);
  }
  // What to take off the bar's labels, if they would otherwise differ only in their last digits.
  double offset() const { return low < high && high - low < std::abs(low) / 100 ? low : 0; }
};

Scale scale_of(const std::vector<double>& values) {
  Scale scale;
  for (const double value : values) {
    if (std::isfinite(value)) scale = {std::min(scale.low, value), std::max(scale.high, value)};
  }
  return scale;
}

Colour colour_of(double fraction) { return static_cast<Colour>(std::lround(fraction * (kShades - 1))); }

// A line of cells becomes a graph, whose vertical axis is the colour bar.
void draw_values(Canvas& canvas, const Frame& frame, const Slice& slice, const Scale& scale) {
  for (int row = 0; row < frame.height; ++row) {
    const int from_bottom = frame.height - 1 - row;
    const Index first = from_bottom * slice.up.samples / frame.height * slice.across.samples;
    for (int column = 0; column < frame.width; ++column) {
      const double value = slice.values[first + column * slice.across.samples / frame.width];
      Colour colour = kGrey;
      if (std::isfinite(value)) {
        const double fraction = scale.fraction(value);
        colour = is_line(slice) && from_bottom > fraction * (frame.height - 1) ? kWhite : colour_of(fraction);
      }
      canvas.fill(frame.left + column, kTop + row, 1, 1, colour);
    }
  }
}

void draw_axes(Canvas& canvas, const Frame& frame, const Slice& slice) {
  canvas.fill(frame.left - 1, kTop - 1, frame.width + 2, frame.height + 2, kBlack);
  const int bottom = kTop + frame.height;
  const std::string low = label(slice.across.low);
  const std::string high = label(slice.across.high);
  canvas.write(frame.left + (frame.width - kLetter) / 2, bottom + kGap,
               kAxisNames.substr(slice.across.axis, 1));
  if (frame.width >= 2 * std::max(width_of(low), width_of(high)) + 3 * kLetter) {
    canvas.write(frame.left, bottom + kGap, low);
    canvas.write(frame.left + frame.width - width_of(high), bottom + kGap, high);
  }
  if (is_line(slice)) return;
  const auto beside = [&](int top, std::string_view text) {
    canvas.write(frame.left - kGap - width_of(text), top, text);
  };
  beside(kTop + (frame.height - kText) / 2, kAxisNames.substr(slice.up.axis, 1));
  if (frame.height >= 3 * kLine) {
    beside(kTop, label(slice.up.high));
    beside(bottom - kText, label(slice.up.low));
  }
}

void draw_bar(Canvas& canvas, const Frame& frame, const Scale& scale) {
  const int last = frame.bar_height - 1;
  canvas.fill(frame.bar_left - 1, kTop - 1, kBarWidth + 2, frame.bar_height + 2, kBlack);
  for (int row = 0; row <= last; ++row) {
    const double fraction = scale.low < scale.high ? static_cast<double>(last - row) / last : 0.5;
    canvas.fill(frame.bar_left, kTop + row, kBarWidth, 1, scale.is_empty() ? kGrey : colour_of(fraction));
  }
  for (int tick = 0; tick <= kIntervals; ++tick) {
    if (scale.low >= scale.high && tick != kIntervals / 2) continue;
    const double value = std::lerp(scale.low - scale.offset(), scale.high - scale.offset(),
                                   static_cast<double>(tick) / kIntervals);
    const int row = kTop + last - last * tick / kIntervals;
    canvas.fill(frame.bar_left + kBarWidth, row, kTick, 1, kBlack);
    canvas.write(frame.bar_left + kBarWidth + kGap, row - kText / 2,
                 scale.is_empty() ? "not finite" : label(value));
  }
}

}  // namespace

std::string picture_png(const Slice& slice, const std::optional<std::array<double, 2>>& range, Index step,
                        double time) {
  const Frame frame = frame_of(slice);
  const Scale scale = range ? Scale{(*range)[0], (*range)[1]} : scale_of(slice.values);
  std::string title = slice.name;
  if (const double offset = scale.offset(); offset != 0)
    title += fmt::format(" {} {}", offset > 0 ? '-' : '+', std::abs(offset));
  if (!slice.place.empty()) title += " at " + slice.place;

  Canvas canvas(frame.full_width, frame.full_height);
  canvas.write(kGap, kGap, title);
  canvas.write(kGap, kGap + kLine, fmt::format("step {}, t = {:.6g}", step, time));
  draw_axes(canvas, frame, slice);
  draw_values(canvas, frame, slice, scale);
  draw_bar(canvas, frame, scale);
  return canvas.png();
}

double picture_pixels(const Slice& outline) {
  const Frame frame = frame_of(outline);
  return static_cast<double>(frame.full_width) * frame.full_height;
}

}  // namespace fp64sim
