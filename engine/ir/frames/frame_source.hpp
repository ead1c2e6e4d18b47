#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "engine/ir/array_source.hpp"

namespace fp64sim {

// Volumes of the grid's shape, one after another.
class FrameSource {
 public:
  virtual ~FrameSource() = default;
  virtual std::string name() const = 0;
  virtual Index count() const = 0;
  virtual int channels() const = 0;

  // It keeps the file open, and serves any thread, one at a time. It throws if the file has changed.
  using Reader = std::function<void(Index frame, const Box& box, const ArraySource::Consumer& consume)>;
  virtual Reader open() const = 0;
  virtual double bytes_of_reader() const = 0;

  // The same for as long as nobody writes the file. None for an array in memory.
  virtual std::optional<std::uint64_t> stamp() const = 0;
};

}  // namespace fp64sim
