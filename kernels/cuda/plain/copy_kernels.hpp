// Moves values without a pass: copies of boxes, sources and probes, transfers, and the data of trials.
//
// Kernels never touch the host's memory. What is there crosses the bus once, by the copy engine and in as few
// runs as its strides allow, to or from a staging buffer on the device. One launch then moves every box, and
// changes the order of axes and channels on the way.
#pragma once

#include <array>
#include <span>

#include "engine/backend/accelerator.hpp"
#include "kernels/cuda/driver/module.hpp"

namespace fp64sim::cuda {

class CopyKernels {
 public:
  explicit CopyKernels(Device& device);

  void copy(std::span<const BoxCopy> copies, Lane lane);
  void inject(const Inject& source, const Layout& layout);
  void sample(const Sample& probe, const Layout& layout);
  void transfer(const GridTransfer& given, const Layout& layout);

  // Random numbers that follow from the seed, the region's place in the list, and the place in the region.
  enum class Values { near_one, awkward };  // the second have both signs, zeros and subnormals
  void scramble(std::span<const Trial::Region> regions, std::uint64_t seed, Values values = Values::near_one);
  std::uint64_t fingerprint(std::span<const Trial::Region> regions);  // of their bits; it waits

 private:
  struct Staging {
    Buffer buffer;
    Index doubles = 0;
  };

  double* staging_for(std::span<const BoxCopy> copies, Lane lane);
  void copy_on_device(std::span<const BoxCopy> copies, Lane lane);
  void launch_on_regions(const Function& function, std::span<const Trial::Region> regions, std::uint64_t seed,
                         double* fingerprint, Values values);

  Device& device_;
  Module module_;
  Function copy_few_;
  Function copy_many_;
  Function inject_;
  Function sample_;
  Function transfer_;
  Function scramble_;
  Function fingerprint_;
  std::array<Staging, 2> staging_;  // by lane
};

}  // namespace fp64sim::cuda
