#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/ir/frames/frame_source.hpp"
#include "io/arrays/axis_order.hpp"

namespace fp64sim {

// The volumes along an array's `frame_axis`. It must outlive its readers.
class FileFrames : public FrameSource {
 public:
  // Throws ConfigError if the file lies so that reading it frame by frame would take ages.
  FileFrames(ArrayFile file, Array stored, Reading reading);

  std::string name() const override { return file_.path.string(); }
  Index count() const override { return stored_.shape()[axis_]; }
  int channels() const override { return channels_; }
  Reader open() const override;
  double bytes_of_reader() const override;
  std::optional<std::uint64_t> stamp() const override;

 private:
  void size_the_cache(const PlacedArray& placed);
  void require_unchanged(Index frame) const;

  ArrayFile file_;
  Array stored_;
  Reading reading_;
  int axis_;
  int channels_ = 1;
  std::vector<std::optional<std::uint64_t>> stamps_;  // of each file that holds values
};

}  // namespace fp64sim
