// Runs under scripts/with-stand-in-gpu.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "engine/backend/box_copy.hpp"
#include "engine/core/error.hpp"
#include "kernels/cuda/plain/copy_kernels.hpp"

namespace fp64sim::cuda {
namespace {

constexpr int kCells = 64;

struct Trial {
  double* values;
  Index option;
};

constexpr const char* kTrialKernels = R"(
struct Trial { double* values; Index option; };

FP64SIM_INLINE void reverse_values(const Trial& trial) {
  shared_arena[threadIdx.x] = threadIdx.x;
  if (trial.option == 1 || (trial.option == 2 && threadIdx.x > 0)) __syncthreads();
  trial.values[threadIdx.x] = shared_arena[blockDim.x - 1 - threadIdx.x];
}
FP64SIM_INLINE void write_value(const Trial& trial) { trial.values[trial.option] = 1; }
FP64SIM_INLINE void write_pair(const Trial& trial) {
  *reinterpret_cast<double2*>(trial.values + trial.option) = {1, 1};
}
FP64SIM_INLINE void copy_ahead(const Trial& trial) {
  start_copy(shared_arena, trial.values);
  wait_for_copies<1>();
  if (trial.option == 1) wait_for_copies<1>();
  trial.values[2] = shared_arena[0];
  wait_for_copies<0>();
}
)";

// The stand-in is worth something only if it can fail. Each test runs the right code beside the wrong one.
class StandIn : public testing::Test {
 protected:
  void launch(const char* kernel, Index option, Lane lane = Lane::compute, Index threads = kCells) {
    module.function(kernel, kCells * sizeof(double))
        .launch(1, {1, 1, threads}, Arguments().add(Trial{values.get(), option}), device.stream(lane));
  }

  std::vector<double> download(Lane lane = Lane::compute) {
    const BoxCopy copy = linear_copy(values.get(), pinned.get(), kCells);
    copy_kernels.copy({&copy, 1}, lane);
    device.wait(lane);
    return {pinned.get(), pinned.get() + kCells};
  }

  Device device{0};
  CopyKernels copy_kernels{device};
  Module module{device, module_text({}) + kTrialKernels +
                            print_kernel("reverse", "reverse_values", "Trial", kCells) +
                            print_kernel("copy", "copy_ahead", "Trial", kCells) +
                            print_kernel("write_one", "write_value", "Trial", kCells) +
                            print_kernel("write_two", "write_pair", "Trial", kCells)};
  Buffer values = device.allocate(kCells, Memory::device);
  Buffer pinned = device.allocate(kCells, Memory::pinned);
};

TEST_F(StandIn, CatchesAMissingBarrier) {
  std::vector<double> reversed(kCells);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  launch("reverse", 1);
  EXPECT_EQ(download(), reversed);
  launch("reverse", 0);
  EXPECT_THAT(download(), testing::Contains(testing::IsNan()));
  EXPECT_DEATH((launch("reverse", 2), download()), "do not meet at one barrier");
}

TEST_F(StandIn, CatchesAMissingEventBetweenStreams) {
  const auto count_stale_reads = [&](int first, bool ordered) {
    int stale = 0;
    for (int cell = first; cell < first + kCells / 2; ++cell) {
      launch("write_one", cell, Lane::compute);
      if (ordered) device.order(Lane::compute, Lane::halo);
      stale += download(Lane::halo)[cell] == 0 ? 1 : 0;
    }
    return stale;
  };
  EXPECT_EQ(count_stale_reads(0, true), 0);
  EXPECT_GT(count_stale_reads(kCells / 2, false), 0);
}

TEST_F(StandIn, DelaysAnAsynchronousCopyUntilItsWait) {
  launch("write_one", 0);
  launch("copy", 1, Lane::compute, 1);
  EXPECT_EQ(download()[2], 1);
  launch("copy", 0, Lane::compute, 1);
  EXPECT_THAT(download()[2], testing::IsNan());
}

TEST_F(StandIn, CatchesAWriteOutOfBounds) {
  launch("write_one", kCells - 1);
  EXPECT_EQ(download().back(), 1);
  for (const Index cell : {kCells, -1, 50'000, -50'000}) {
    EXPECT_DEATH((launch("write_one", cell), download()), "write_one .* out of bounds");
  }
}

TEST_F(StandIn, CatchesAMisalignedVector) {
  launch("write_two", 2);
  EXPECT_EQ(download()[3], 1);
  EXPECT_DEATH((launch("write_two", 1), download()), "misaligned");
}

TEST_F(StandIn, KeepsDeviceMemoryFromTheHost) {
  EXPECT_DEATH(*static_cast<volatile double*>(values.get()) = 1, "");
}

TEST_F(StandIn, RefusesLaunchesPastTheLimits) {
  EXPECT_THROW(launch("reverse", 1, Lane::compute, kCells + 1), MachineError);
  EXPECT_THROW(module.function("reverse", 228 << 10), MachineError);
  EXPECT_THROW(
      module.function("reverse").launch(1, {1, 1, 1}, Arguments().add(Index{}), device.stream(Lane::compute)),
      MachineError);
}

TEST_F(StandIn, AwkwardDataOfATrialHasZerosAndSubnormalsOfBothSigns) {
  const std::array regions{fp64sim::Trial::Region{values.get(), {0, 0, 0, 1}, {1, 1, 1, kCells}}};
  const auto kinds = [&](CopyKernels::Values wanted) {
    std::set<std::pair<int, bool>> seen;
    for (const std::uint64_t seed : {1, 2, 3}) {
      copy_kernels.scramble(regions, seed, wanted);
      for (const double value : download()) seen.emplace(std::fpclassify(value), std::signbit(value));
    }
    return seen;
  };
  using testing::Pair;
  EXPECT_THAT(kinds(CopyKernels::Values::near_one), testing::ElementsAre(Pair(FP_NORMAL, false)));
  EXPECT_THAT(kinds(CopyKernels::Values::awkward),
              testing::UnorderedElementsAre(Pair(FP_NORMAL, false), Pair(FP_NORMAL, true),
                                            Pair(FP_ZERO, false), Pair(FP_ZERO, true),
                                            Pair(FP_SUBNORMAL, false), Pair(FP_SUBNORMAL, true)));
}

// Any order and direction of axes, with or without gaps, within `kRoom` doubles. `first` moves to the start.
constexpr Index kRoom = 1500;
BoxCopy::Index4 random_strides(std::mt19937& random, const BoxCopy::Index4& extent, bool may_repeat,
                               Index& first) {
  std::array axes{0, 1, 2, 3};
  std::shuffle(axes.begin(), axes.end(), random);
  BoxCopy::Index4 strides{};
  Index next = 1;
  for (const int axis : axes) {
    if (may_repeat && random() % 8 == 0) continue;
    strides[axis] = next + (random() % 4 == 0 ? 1 : 0);
    next = strides[axis] * extent[axis];
    if (random() % 4 != 0) continue;
    first += (extent[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
  }
  return strides;
}

TEST(CopyKernels, CopiesManyBoxesWithAnyStridesBetweenAnyMemories) {
  Device device(0);
  CopyKernels copy_kernels(device);
  std::mt19937 random(1);
  for (const Index boxes : {1, 40, 300}) {
    const Index doubles = 2 * boxes * kRoom;  // the first half is read and the second written
    const Buffer pinned = device.allocate(doubles, Memory::pinned);
    const Buffer on_device = device.allocate(doubles, Memory::device);
    const Buffer mirror = device.allocate(doubles, Memory::pinned);
    std::vector<double> expected(2 * doubles);  // the pinned buffer, then the device's
    std::iota(expected.begin(), expected.end(), 0);
    std::copy_n(expected.begin(), doubles, pinned.get());
    std::copy_n(expected.begin() + doubles, doubles, mirror.get());
    copy_kernels.copy(std::array{linear_copy(mirror.get(), on_device.get(), doubles)}, Lane::halo);

    std::vector<BoxCopy> copies;
    for (Index box = 0; box < boxes; ++box) {
      BoxCopy::Index4 extent{};
      for (Index& length : extent) length = 1 + static_cast<Index>(random() % 5);
      Index from = box * kRoom + (random() % 2 == 0 ? 0 : doubles);
      Index to = (boxes + box) * kRoom + (random() % 2 == 0 ? 0 : doubles);
      const BoxCopy::Index4 from_strides = random_strides(random, extent, true, from);
      const BoxCopy::Index4 to_strides = random_strides(random, extent, false, to);
      copy_on_host({&expected[from], from_strides, &expected[to], to_strides, extent});
      const auto real = [&](Index at) {
        return at < doubles ? pinned.get() + at : on_device.get() + (at - doubles);
      };
      copies.push_back({real(from), from_strides, real(to), to_strides, extent});
    }
    copy_kernels.copy(copies, Lane::halo);
    copy_kernels.copy(std::array{linear_copy(on_device.get(), mirror.get(), doubles)}, Lane::halo);
    device.wait(Lane::halo);
    EXPECT_TRUE(std::equal(pinned.get(), pinned.get() + doubles, expected.begin()));
    EXPECT_TRUE(std::equal(mirror.get(), mirror.get() + doubles, expected.begin() + doubles));
  }
}

}  // namespace
}  // namespace fp64sim::cuda
