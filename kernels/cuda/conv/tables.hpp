// A pass with the weights of its convolutions, which are a variable of the module and no part of its text.
#pragma once

#include <string>
#include <vector>

#include "kernels/codegen/print_pass.hpp"
#include "kernels/cuda/schedule.hpp"

namespace fp64sim::cuda {

struct PrintedPass {
  // The structs Pass<suffix> and Tables<suffix> of plain.cuh. `convolved` counts through the outputs of all
  // the pass's convolutions.
  std::string text;
  std::string variable;  // to be set to `weights`, if there are any
  std::vector<double> weights;
};

// In `constant_memory`, if they fit, weights reach the FMAs without a load.
PrintedPass print_with_tables(const Pass& pass, const std::string& suffix, bool constant_memory);

// The fusion's pass, if it is just one that stores what follows from convolutions.
const Pass* convolving_pass(const Fusion& fusion);

// A schedule for such a pass, whose kernel takes a PassArguments.
class TableSchedule : public Schedule {
 public:
  TableSchedule(Device& device, const Fusion& fusion)
      : Schedule(device), node_(fusion.nodes.front()), pass_(*convolving_pass(fusion)) {}

  std::string source() const override;

 protected:
  const Pass& pass() const { return pass_; }
  void launch_tiles(const Layout& layout, const FusedLaunch& launch, const Index3& tiles, int threads);

 private:
  virtual bool has_constant_weights() const = 0;
  virtual std::string print_rest() const = 0;  // what follows the structs Pass and Tables
  virtual Index shared_bytes() const = 0;
  Function load(Module& module) const override;

  const Node& node_;
  const Pass& pass_;
  Index revision_ = 0;  // of the weights in the module
};

}  // namespace fp64sim::cuda
