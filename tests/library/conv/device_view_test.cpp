// Runs under scripts/with-stand-in-gpu.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <vector>

#include "library/arrays.hpp"
#include "library/conv/conv_run.hpp"
#include "tests/stand_in/counters.hpp"

namespace fp64sim {
namespace {

using Values = std::vector<double>;

// Small whole numbers, so that a sum is exact in any order.
Values whole_numbers(Index count, Index period) {
  Values values(count);
  const Index middle = period / 2;
  for (Index i = 0; i < count; ++i) values[i] = static_cast<double>(i * i % period - middle);
  return values;
}

std::size_t bytes_over_the_bus() {
  return stand_in::counters_so_far().to_device + stand_in::counters_so_far().to_host;
}

// The arrays are in PyTorch's layout, and have 2 input channels and 3 output channels.
class DeviceView : public testing::Test {
 protected:
  static constexpr Index kInputs = 2, kOutputs = 3;
  static constexpr Box kCells{{}, {4, 5, 7}};

  double input_at(Index channel, const Index3& cell) const {
    return input[channel * kCells.cells() + offset_of(cell, packed_strides(kCells))];
  }

  // The output has its channels last. Only the second run is counted, since the first loads the kernel's
  // tables.
  Values convolve_on_device(const Extents& weights_shape, ConvOptions conv) {
    weights = whole_numbers(element_count(weights_shape), 11);
    conv.layout = "pytorch";
    const auto as_file = [](const Values& values, const Extents& shape) {
      return ArrayFile{.path = "array", .in_memory = borrowed_array({values.data(), shape})};
    };
    Options options;
    options.backend = "cuda";
    const Values unread(input.size());  // the job takes only the shape from it
    ConvJob job(
        {as_file(unread, {kInputs, 4, 5, 7}), as_file(weights, weights_shape), as_file(bias, {kOutputs})},
        conv, options);
    ConvRun run(job);
    Backend& backend = run.backend();
    cells = {{}, job.layer.output_shape()};
    const Index read = std::ssize(input), written = cells.cells() * kOutputs;
    const Buffer pinned = backend.allocate(read + written, Memory::pinned);
    const Buffer from = backend.allocate(read, Memory::device),
                 to = backend.allocate(written, Memory::device);
    const ConstView input_view{from.get(), kCells, packed_strides(kCells), Location::device};
    const View output_view{to.get(), cells, interleaved_strides(cells, kOutputs), Location::device};
    run.convolve(input_view, output_view);

    const std::size_t at_first = bytes_over_the_bus();
    std::ranges::copy(input, pinned.get());
    backend.copy(std::array{linear_copy(pinned.get(), from.get(), read)}, Lane::compute);
    EXPECT_EQ(bytes_over_the_bus() - at_first, read * sizeof(double));

    const std::size_t before = bytes_over_the_bus();
    run.convolve(input_view, output_view);
    bytes_of_the_run = bytes_over_the_bus() - before;

    backend.copy(std::array{linear_copy(to.get(), pinned.get() + read, written)}, Lane::compute);
    backend.wait(Lane::compute);
    return {pinned.get() + read, pinned.get() + read + written};
  }

  const Values input = whole_numbers(kInputs * kCells.cells(), 17);
  const Values bias{0.5, -2, 0};
  Values weights;
  Box cells;  // of the output
  std::size_t bytes_of_the_run = 0;
};

TEST_F(DeviceView, TakesAStridedAndPaddedLayerWithoutTheBus) {
  const Values output = convolve_on_device({kOutputs, kInputs, 3, 3, 3},
                                           {.padding = "1", .strides{2, 1, 3}, .boundary = "periodic"});
  ASSERT_EQ(cells.extent(), (Index3{2, 5, 3}));
  Values expected;
  for (Index place = 0; place < cells.cells(); ++place) {
    const auto [z, y, x] = cell_at(place, cells.extent());
    for (Index channel = 0; channel < kOutputs; ++channel) {
      double& sum = expected.emplace_back(bias[channel]);
      for (Index tap = 0; tap < kInputs * 27; ++tap) {
        const auto [dz, dy, dx] = cell_at(tap % 27, {3, 3, 3});
        const Index3 cell{wrap(2 * z + dz - 1, 4), wrap(y + dy - 1, 5), wrap(3 * x + dx - 1, 7)};
        sum += weights[channel * kInputs * 27 + tap] * input_at(tap / 27, cell);
      }
    }
  }
  EXPECT_EQ(output, expected);
  EXPECT_EQ(bytes_of_the_run, 0);
}

TEST_F(DeviceView, SendsOnlyTheBiasForCellsThatNoTapReaches) {
  const Values output = convolve_on_device({kInputs, kOutputs, 1, 1, 2},
                                           {.padding = "valid", .strides{1, 1, 3}, .transpose = true});
  ASSERT_EQ(cells.extent(), (Index3{4, 5, 20}));
  Values expected;
  for (Index place = 0; place < cells.cells(); ++place) {
    const auto [z, y, x] = cell_at(place, cells.extent());
    for (Index channel = 0; channel < kOutputs; ++channel) {
      double& sum = expected.emplace_back(bias[channel]);
      for (Index source = 0; source < kInputs && x % 3 < 2; ++source)
        sum += weights[(source * kOutputs + channel) * 2 + x % 3] * input_at(source, {z, y, x / 3});
    }
  }
  EXPECT_EQ(output, expected);
  EXPECT_EQ(bytes_of_the_run, kOutputs * sizeof(double));
}

}  // namespace
}  // namespace fp64sim
