#include "kernels/cuda/plain/sequence.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/error.hpp"
#include "kernels/codegen/print_pass.hpp"
#include "kernels/cuda/arguments.hpp"

namespace fp64sim::cuda {
namespace {

constexpr int kMostSequenceThreads = 1024;
constexpr Index kThreadsOfAWarp = 32;
constexpr Index kCopyKind = 0;

}  // namespace

std::string sequence_source(std::span<const Pass> passes) {
  std::string source = module_text({"totals.cuh", "plain.cuh", "sequence.cuh"});
  std::string names;
  for (std::size_t i = 0; i < passes.size(); ++i) {
    source += print_pass(passes[i], fmt::format("Pass{}", i));
    names += fmt::format("{}Pass{}", i == 0 ? "" : ", ", i);
  }
  return source + print_kernel("sequence", fmt::format("run_sequence<{}>", names), "SequenceArguments",
                               kMostSequenceThreads);
}

Sequence::Sequence(Device& device, std::span<const Pass> passes)
    : device_(device),
      passes_(passes.begin(), passes.end()),
      module_(device, sequence_source(passes)),
      function_(module_.function("sequence")) {}

void Sequence::clear() {
  list_.clear();
  most_cells_ = 0;
}

void Sequence::add_entry(Index kind, const Arguments& arguments, Index cells) {
  const Index words = 2 + std::ssize(arguments.bytes()) / Index{sizeof(double)};
  list_ += Arguments().add(kind).add(words).bytes();
  list_ += arguments.bytes();
  most_cells_ = std::max(most_cells_, cells);
}

void Sequence::add(const Layout& layout, const Launch& launch) {
  if (!kinds_.contains(launch.kernel)) {
    const auto found = std::ranges::find(passes_, launch.kernel->pass);
    if (found == passes_.end()) throw InternalError("a sequence was compiled without one of its passes");
    kinds_[launch.kernel] = found - passes_.begin() + 1;
  }
  add_entry(kinds_[launch.kernel], pass_arguments(layout, launch, {1, 1, 1}), launch.box.cells());
}

void Sequence::add(std::span<const BoxCopy> copies) {
  std::vector<gpu::CopiedBox> boxes;
  Index elements = 0;
  for (const BoxCopy& copy : copies) {
    gpu::CopiedBox& box = boxes.emplace_back(gpu::CopiedBox{copy.from, copy.to, {}, {}, {}, elements});
    std::ranges::reverse_copy(copy.from_strides, box.from_strides);
    std::ranges::reverse_copy(copy.to_strides, box.to_strides);
    std::ranges::reverse_copy(copy.extent, box.extent);
    elements += copy.extent[0] * copy.extent[1] * copy.extent[2] * copy.extent[3];
  }
  boxes.emplace_back().first_block = elements;
  Arguments arguments;
  arguments.add(elements);
  for (const gpu::CopiedBox& box : boxes) arguments.add(box);
  add_entry(kCopyKind, arguments, elements);
}

void Sequence::launch() {
  if (most_cells_ == 0) return;
  CUstream stream = device_.stream(Lane::compute);
  const Index words = std::ssize(list_) / Index{sizeof(double)};
  Buffer& on_device = uploaded_[list_];
  if (!on_device) {
    on_device = device_.allocate(words, Memory::device);
    check(driver().cuMemcpyHtoDAsync(address_of(on_device.get()), list_.data(), list_.size(), stream),
          "uploading");
  }
  const Index threads = std::min<Index>(round_up(most_cells_, kThreadsOfAWarp), kMostSequenceThreads);
  function_.launch(1, {1, 1, threads}, Arguments().add(on_device.get()).add(on_device.get() + words), stream);
}

}  // namespace fp64sim::cuda
