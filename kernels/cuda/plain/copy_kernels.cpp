#include "kernels/cuda/plain/copy_kernels.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>
#include <vector>

#include "engine/backend/box_copy.hpp"
#include "kernels/cuda/arguments.hpp"

namespace fp64sim::cuda {
namespace {

using Index4 = BoxCopy::Index4;

constexpr Index3 kCopyThreads{1, 1, gpu::kCopyThreads};

std::string source_text() {
  return module_text({"utilities.cuh"}) +
         print_kernel("copy_few", "copy_boxes", "CopyArguments<gpu::kFewBoxes>", gpu::kCopyThreads) +
         print_kernel("copy_many", "copy_boxes", "CopyArguments<gpu::kManyBoxes>", gpu::kCopyThreads) +
         print_kernel("inject", "inject_cells", "gpu::PointArguments", gpu::kCopyThreads) +
         print_kernel("sample", "sample_cells", "gpu::PointArguments", gpu::kCopyThreads) +
         print_kernel("transfer", "transfer_cells", "gpu::Transfer", gpu::kCopyThreads) +
         print_kernel("scramble", "scramble_region", "gpu::Region", gpu::kCopyThreads) +
         print_kernel("fingerprint", "fingerprint_region", "gpu::Region", gpu::kCopyThreads);
}

Index elements(const BoxCopy& copy) {
  return copy.extent[0] * copy.extent[1] * copy.extent[2] * copy.extent[3];
}

// The axes by rising key, and x before y, z and the channel where keys are equal.
template <class Key>
std::array<int, 4> axes_by(Key key) {
  std::array<int, 4> axes{3, 2, 1, 0};
  std::ranges::stable_sort(axes, {}, key);
  return axes;
}

// Neighbouring doubles on the host and in the staging buffer.
struct HostSpan {
  double* host;
  double* staged;
  Index doubles;
};

// Lays the host's side of a copy out densely at `next`, in the same order of axes, and points the copy there.
template <class Pointer>
void stage(Pointer& side, Index4& strides, const Index4& extent, double*& next, std::vector<HostSpan>& runs) {
  const Index4 host_strides = strides;
  std::vector<int> outer;  // the axes that do not continue a run
  Index length = 1;
  Index doubles = 1;
  for (const int axis : axes_by([&](int each) { return host_strides[each]; })) {
    if (extent[axis] == 1 || host_strides[axis] == 0) continue;
    strides[axis] = std::exchange(doubles, doubles * extent[axis]);
    if (outer.empty() && host_strides[axis] == length) {
      length = doubles;
    } else {
      outer.push_back(axis);
    }
  }
  for (Index number = 0; number < doubles / length; ++number) {
    HostSpan run{const_cast<double*>(side), next + number * length, length};
    Index rest = number;
    for (const int axis : outer)
      run.host += std::exchange(rest, rest / extent[axis]) % extent[axis] * host_strides[axis];
    if (!runs.empty() && runs.back().host + runs.back().doubles == run.host &&
        runs.back().staged + runs.back().doubles == run.staged) {
      runs.back().doubles += length;
    } else {
      runs.push_back(run);
    }
  }
  side = std::exchange(next, next + doubles);
}

// Threads run along whichever axes are densest on either side. So a row of interleaved channels is finished
// while the cache still holds it.
gpu::CopiedBox for_threads(const BoxCopy& copy, Index first_block) {
  gpu::CopiedBox box{copy.from, copy.to, {}, {}, {}, first_block};
  const auto densest = [&](int axis) {
    const Index from = std::abs(copy.from_strides[axis]), to = std::abs(copy.to_strides[axis]);
    return from == 0 ? to : std::min(from, to);
  };
  for (int place = 0; const int axis : axes_by(densest)) {
    box.from_strides[place] = copy.from_strides[axis];
    box.to_strides[place] = copy.to_strides[axis];
    box.extent[place++] = copy.extent[axis];
  }
  return box;
}

bool is_one_run(const BoxCopy& copy) {
  return elements(copy) == copy.extent[3] && copy.from_strides[3] == 1 && copy.to_strides[3] == 1;
}

void launch_on_cells(const Function& function, const gpu::PointArguments& cells, CUstream stream) {
  if (cells.points.count == 0) return;
  function.launch(ceil_div(cells.points.count, gpu::kCopyThreads), kCopyThreads, Arguments().add(cells),
                  stream);
}

}  // namespace

CopyKernels::CopyKernels(Device& device)
    : device_(device),
      module_(device, source_text()),
      copy_few_(module_.function("copy_few")),
      copy_many_(module_.function("copy_many")),
      inject_(module_.function("inject")),
      sample_(module_.function("sample")),
      transfer_(module_.function("transfer")),
      scramble_(module_.function("scramble")),
      fingerprint_(module_.function("fingerprint")) {}

double* CopyKernels::staging_for(std::span<const BoxCopy> copies, Lane lane) {
  Index doubles = 0;
  for (const BoxCopy& copy : copies) {
    for (const double* side : {copy.from, static_cast<const double*>(copy.to)}) {
      if (device_.is_pinned(side)) doubles += elements(copy);
    }
  }
  Staging& staging = staging_.at(static_cast<int>(lane));
  if (doubles > staging.doubles) {
    staging = {};
    staging = {device_.allocate(doubles, Memory::device), doubles};
  }
  return staging.buffer.get();
}

void CopyKernels::copy(std::span<const BoxCopy> copies, Lane lane) {
  CUstream stream = device_.stream(lane);
  std::vector<BoxCopy> boxes;
  std::vector<HostSpan> uploads;
  std::vector<HostSpan> downloads;
  for (const BoxCopy& copy : copies) {
    if (elements(copy) == 0) continue;
    const bool from_host = device_.is_pinned(copy.from);
    const bool to_host = device_.is_pinned(copy.to);
    auto* from = const_cast<double*>(copy.from);
    if (!is_one_run(copy) || from_host == to_host) {
      boxes.push_back(copy);
    } else if (from_host) {
      uploads.push_back({from, copy.to, elements(copy)});
    } else {
      downloads.push_back({copy.to, from, elements(copy)});
    }
  }
  double* next = staging_for(boxes, lane);
  for (BoxCopy& box : boxes) {
    if (device_.is_pinned(box.from)) stage(box.from, box.from_strides, box.extent, next, uploads);
    if (device_.is_pinned(box.to)) stage(box.to, box.to_strides, box.extent, next, downloads);
  }

  for (const auto& [host, staged, doubles] : uploads) {
    check(driver().cuMemcpyHtoDAsync(address_of(staged), host, doubles * sizeof(double), stream),
          "uploading");
  }
  for (std::span<const BoxCopy> rest = boxes; !rest.empty();) {
    const std::size_t count = std::min<std::size_t>(rest.size(), gpu::kManyBoxes);
    copy_on_device(rest.first(count), lane);
    rest = rest.subspan(count);
  }
  for (const auto& [host, staged, doubles] : downloads) {
    check(driver().cuMemcpyDtoHAsync(host, address_of(staged), doubles * sizeof(double), stream),
          "downloading");
  }
}

// A launch takes longer the larger its argument is, so there is a kernel for few boxes.
void CopyKernels::copy_on_device(std::span<const BoxCopy> copies, Lane lane) {
  const bool are_few = copies.size() <= gpu::kFewBoxes;
  Arguments arguments;
  arguments.add(static_cast<Index>(copies.size()));
  Index blocks = 0;
  for (const BoxCopy& copy : copies) {
    arguments.add(for_threads(copy, blocks));
    blocks += ceil_div(elements(copy), Index{gpu::kCopyThreads} * gpu::kCopiesPerThread);
  }
  for (Index i = std::ssize(copies); i < (are_few ? gpu::kFewBoxes : gpu::kManyBoxes); ++i) {
    arguments.add(gpu::CopiedBox{});
  }
  (are_few ? copy_few_ : copy_many_).launch(blocks, kCopyThreads, arguments, device_.stream(lane));
}

void CopyKernels::inject(const Inject& source, const Layout& layout) {
  gpu::PointArguments cells{points_of(*source.list), source.buffer + source.channel * layout.channel, {}};
  std::ranges::copy(source.amounts, cells.amounts);
  cells.points.values = const_cast<double*>(source.table);
  launch_on_cells(inject_, cells, device_.stream(Lane::compute));
}

void CopyKernels::sample(const Sample& probe, const Layout& layout) {
  gpu::PointArguments cells{
      points_of(*probe.list), const_cast<double*>(probe.buffer) + probe.channel * layout.channel, {}};
  cells.points.values = probe.values;
  launch_on_cells(sample_, cells, device_.stream(Lane::compute));
}

void CopyKernels::transfer(const GridTransfer& given, const Layout& layout) {
  gpu::Transfer cells{
      given.buffer, given.coarse, {}, {}, {}, {}, given.kind == GridTransfer::Kind::restriction};
  Index threads = 1;
  for (int axis = 0; axis < 3; ++axis) {
    cells.fine_strides[axis] = layout.strides()[axis];
    cells.coarse_strides[axis] = given.coarse_strides[axis];
    cells.fine_extent[axis] = layout.block.extent()[axis];
    cells.joined[axis] = given.coarsening[axis];
    threads *= ceil_div(layout.block.extent()[axis], given.coarsening[axis]);
  }
  transfer_.launch(ceil_div(threads, gpu::kCopyThreads), kCopyThreads, Arguments().add(cells),
                   device_.stream(Lane::compute));
}

void CopyKernels::launch_on_regions(const Function& function, std::span<const Trial::Region> regions,
                                    std::uint64_t seed, double* fingerprint, Values values) {
  constexpr Index kBlocksPerMultiprocessor = 8;
  for (std::uint64_t number = 0; const auto& [first, strides, extent] : regions) {
    gpu::Region region{first,
                       {},
                       {},
                       seed << 32 | number++,
                       reinterpret_cast<unsigned long long*>(fingerprint),
                       values == Values::awkward};
    std::ranges::copy(strides, region.strides);
    std::ranges::copy(extent, region.extent);
    const Index blocks = ceil_div(extent[0] * extent[1] * extent[2] * extent[3], gpu::kCopyThreads);
    function.launch(std::min(blocks, kBlocksPerMultiprocessor * device_.traits().multiprocessors),
                    kCopyThreads, Arguments().add(region), device_.stream(Lane::compute));
  }
}

void CopyKernels::scramble(std::span<const Trial::Region> regions, std::uint64_t seed, Values values) {
  launch_on_regions(scramble_, regions, seed, nullptr, values);
}

std::uint64_t CopyKernels::fingerprint(std::span<const Trial::Region> regions) {
  const Buffer sum = device_.allocate(1, Memory::device);
  const Buffer on_host = device_.allocate(1, Memory::pinned);
  launch_on_regions(fingerprint_, regions, 0, sum.get(), {});
  copy(std::array{linear_copy(sum.get(), on_host.get(), 1)}, Lane::compute);
  device_.wait(Lane::compute);
  return std::bit_cast<std::uint64_t>(*on_host);
}

}  // namespace fp64sim::cuda
