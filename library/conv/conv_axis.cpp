#include "library/conv/conv_axis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <regex>

#include "engine/core/error.hpp"
#include "engine/core/wording.hpp"

namespace fp64sim {
namespace {

Index floor_div(Index a, Index b) { return (a - wrap(a, b)) / b; }

}  // namespace

Padding Padding::parse(const std::string& text) {
  constexpr std::size_t kLongestText = 100;
  const std::string one = R"(\s*(\d{1,9})(?::(\d{1,9}))?\s*)";
  static const std::regex form(fmt::format("(same|full)|valid|{0}(?:,{0},{0})?", one), std::regex::icase);
  std::smatch parts;
  if (text.size() > kLongestText || !std::regex_match(text, parts, form)) {
    throw ConfigError(
        fmt::format("--padding takes same, valid, full, one count or three, not {}", in_quotes(text)),
        "write, for instance, 1, or 0,2,2, or 0:1,0:1,0:1 for LOW:HIGH");
  }
  const bool is_full = parts[1].matched && (text.front() == 'f' || text.front() == 'F');
  Padding padding{parts[1].matched && !is_full, is_full};
  for (int axis = 0; axis < 3 && parts[2].matched; ++axis) {
    const int low = parts[4].matched ? 2 + 2 * axis : 2;
    padding.cells[axis] = {std::stol(parts[low]), std::stol(parts[parts[low + 1].matched ? low + 1 : low])};
  }
  return padding;
}

ConvAxis::ConvAxis(const Given& given, const Padding& padding) : given_(given) {
  given.is_transposed ? fit_transposed(padding) : fit_forward(padding);
  // A transposed layer is a plain one on an input with `stride - 1` zeros after each cell.
  const auto phase_of = [&](Index tap) {
    return wrap(given.is_transposed ? low_padding_ - tap * given.dilation : tap * given.dilation,
                given.stride);
  };
  for (Index tap = 0; tap < given.taps; ++tap) phases_.push_back(phase_of(tap));
  std::ranges::sort(phases_);
  phases_.erase(std::unique(phases_.begin(), phases_.end()), phases_.end());
  for (Index tap = 0; tap < given.taps; ++tap) {
    const Index distance = tap * given.dilation + (given.is_transposed ? phase_of(tap) - low_padding_ : 0);
    taps_.push_back({std::ranges::lower_bound(phases_, phase_of(tap)) - phases_.begin(),
                     floor_div(distance, given.stride)});
  }
  least_offset_ = taps_.front().offset;
  most_offset_ = taps_.back().offset;
}

// `same` is TensorFlow's: just enough for ceil(n / stride) windows, with the odd cell at the far end.
void ConvAxis::fit_forward(const Padding& padding) {
  auto [low, high] = padding.cells[given_.axis];
  if (padding.is_same) {
    const Index both =
        std::max<Index>(round_up(given_.input, given_.stride) - given_.stride + window() - given_.input, 0);
    low = padding.center ? (*padding.center)[given_.axis] : both / 2;
    high = both - low;
  }
  if (padding.is_full) low = high = window() - 1;
  if (window() > low + given_.input + high) {
    throw ConfigError(fmt::format("the weights span {} cells along {}, but the input has only {}{}", window(),
                                  kAxisNames[given_.axis], low + given_.input + high,
                                  low + high > 0 ? " with its padding" : ""),
                      "use --padding same, or check --layout");
  }
  low_padding_ = low;
  output_ = (low + given_.input + high - window()) / given_.stride + 1;
}

void ConvAxis::fit_transposed(const Padding& padding) {
  if (given_.output_padding >= std::max(given_.stride, given_.dilation)) {
    throw ConfigError(
        fmt::format("--output-padding is {} along {}, but must be less than the stride or the dilation",
                    given_.output_padding, kAxisNames[given_.axis]));
  }
  const Index whole = (given_.input - 1) * given_.stride + window() + given_.output_padding;
  auto [low, high] = padding.cells[given_.axis];
  if (padding.is_same) {
    low = std::max<Index>(whole - given_.input * given_.stride, 0) / 2;
    if (padding.center) low = (*padding.center)[given_.axis];
    high = whole - given_.input * given_.stride - low;
  }
  if (padding.is_full) low = high = window() - 1;
  if (padding.center && (low < 0 || low >= window())) {
    throw ConfigError(
        fmt::format("--center is {} along {}, but with --transpose it must lie among the weights", low,
                    kAxisNames[given_.axis]));
  }
  if (low + high >= whole) {
    throw ConfigError(fmt::format("--padding crops {} cells along {}, but the result has only {}", low + high,
                                  kAxisNames[given_.axis], whole));
  }
  low_padding_ = window() - 1 - low;
  output_ = whole - low - high;
}

ConvAxis::Reverse ConvAxis::reverse(bool keeps_padding) const {
  if (given_.is_transposed) {
    const Index cropped = window() - 1 - low_padding_;
    return {cropped, std::max<Index>((given_.input - 1) * given_.stride + window() - cropped - output_, 0)};
  }
  const Index read = (output_ - 1) * given_.stride + window();
  const Index high = read - low_padding_ - given_.input;  // negative if the last cells are in no window
  const bool is_unpadded = low_padding_ == 0 && high <= 0;
  if ((keeps_padding && !is_unpadded) || low_padding_ < 0 || -high >= given_.stride)
    return {.first = -low_padding_};
  return {low_padding_, std::max<Index>(high, 0), std::max<Index>(-high, 0)};
}

Index ConvAxis::input_index(Index cell, Index phase) const {
  return given_.is_transposed ? cell : cell * given_.stride + phases_[phase] - low_padding_;
}

Index ConvAxis::output_index(Index cell, Index phase) const {
  return given_.is_transposed ? cell * given_.stride + phases_[phase] : cell;
}

std::array<Index, 2> ConvAxis::cells_with_input() const {
  const Index apart = input_phases_apart();
  return {-floor_div(input_index(0, input_phases() - 1), apart),
          floor_div(given_.input - 1 - input_index(0, 0), apart) + 1};
}

}  // namespace fp64sim
