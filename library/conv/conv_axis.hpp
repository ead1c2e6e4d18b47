// One axis of a convolution layer, and the coarse grid on which it has no stride.
//
// With a stride s, every s-th cell of the input is a phase, and each phase becomes channels of its own on a
// grid with the output's cells. A transposed layer has phases in its output instead. Either way only the
// results that are kept are computed, and neighbouring cells lie side by side in memory.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "engine/core/box.hpp"

namespace fp64sim {

struct Padding {
  bool is_same = false;
  bool is_full = false;
  std::array<std::array<Index, 2>, 3> cells{};  // otherwise; [axis][low, high]
  std::optional<Index3> center{};               // in place of the low side of `same`

  static Padding parse(const std::string& text);  // as --padding takes it; throws ConfigError
};

class ConvAxis {
 public:
  struct Given {
    int axis;
    Index input;  // these two count cells
    Index taps;
    Index dilation;
    Index stride;
    bool is_transposed;  // then the taps are those of the flipped weights
    Index output_padding;
  };
  struct PhaseOffset {
    Index phase;   // its number among `phases`
    Index offset;  // on the coarse grid
  };

  ConvAxis(const Given& given, const Padding& padding);  // throws ConfigError

  Index input() const { return given_.input; }
  Index output() const { return output_; }
  Index cells() const { return ceil_div(output_, output_phases_apart()); }  // of the coarse grid
  const std::vector<PhaseOffset>& taps() const { return taps_; }
  Index least_offset() const { return least_offset_; }
  Index most_offset() const { return most_offset_; }
  Index span() const { return most_offset_ - least_offset_ + 1; }

  // Only the phases that some tap uses are kept.
  Index input_phases() const { return given_.is_transposed ? 1 : std::ssize(phases_); }
  Index output_phases() const { return given_.is_transposed ? std::ssize(phases_) : 1; }
  Index input_phases_apart() const { return given_.is_transposed ? 1 : given_.stride; }
  Index output_phases_apart() const { return given_.is_transposed ? given_.stride : 1; }

  // The array's index for a coarse cell. That of the input may lie in the padding.
  Index input_index(Index cell, Index phase) const;
  Index output_index(Index cell, Index phase) const;
  std::array<Index, 2> cells_with_input() const;  // from, and up to; beyond them is only padding

  // The layer of the other kind that is this one's transpose. Its result's first cell stands for the index
  // `first` of the input. It may cover the padding too, and does so on request.
  struct Reverse {
    Index low = 0;
    Index high = 0;
    Index output_padding = 0;
    Index first = 0;
  };
  Reverse reverse(bool keeps_padding) const;

 private:
  void fit_forward(const Padding& padding);
  void fit_transposed(const Padding& padding);
  Index window() const { return (given_.taps - 1) * given_.dilation + 1; }

  Given given_;
  Index output_ = 0;
  Index low_padding_ = 0;
  std::vector<Index> phases_;
  std::vector<PhaseOffset> taps_;
  Index least_offset_ = 0;
  Index most_offset_ = 0;
};

}  // namespace fp64sim
