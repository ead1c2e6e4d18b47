// Keeps the plans of recent convolutions ready to run, with their backends and buffers. A call takes one out
// while it uses it, so threads never share one. A forked process inherits those that are on the host.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "fp64sim/convolve.hpp"
#include "library/run/instance.hpp"

namespace fp64sim {

inline constexpr double kMostKeptBytes = 512e6;
inline constexpr std::size_t kMostKeptConvs = 128;

class KeptConv {
 public:
  virtual ~KeptConv() = default;
  virtual Instance& instance() = 0;
};

// All that shapes a plan.
class ConvKey {
 public:
  ConvKey(std::string_view purpose, const ConvOptions& conv, const Options& options);
  void add_shape(const ArrayView& array);
  void add_zeros(const ArrayView& weights);  // with their shape and strides

  // Not for arrays with labels, or the ranks of a communicator.
  bool is_whole() const { return is_whole_; }
  const std::string& bytes() const { return bytes_; }

 private:
  void add(Index number);
  void add(std::string_view text);
  void add(std::span<const Index> numbers);
  template <class T>
  void add_optional(const std::optional<T>& value);

  std::string bytes_;
  bool is_whole_ = true;
};

// Null if there is none. Its instance is attached to the calling thread.
std::unique_ptr<KeptConv> take_kept(const ConvKey& key);
// Ends the oldest ones to stay within the bounds. Only for a run on one rank.
void keep(const ConvKey& key, std::unique_ptr<KeptConv> conv);

}  // namespace fp64sim
