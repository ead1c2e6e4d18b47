#include "kernels/reference/host_backend.hpp"

#include <fmt/core.h>
#include <omp.h>
#include <sys/mman.h>

#include <algorithm>

#include "engine/backend/box_copy.hpp"
#include "engine/core/control_group.hpp"
#include "engine/core/error.hpp"
#include "engine/core/memory.hpp"
#include "kernels/reference/plain_correlation.hpp"

namespace fp64sim {
namespace {

constexpr Index kPageDoubles = 512;
constexpr Index kHugePageDoubles = 1 << 18;

template <class Visit>
void for_each_cell(const CellList& list, const Box& box, Visit visit) {
  const auto end = list.cells.end();
  for (auto cell = std::lower_bound(list.cells.begin(), end, box.lo);
       cell != end && (*cell)[kZ] < box.hi[kZ];) {
    const auto [z, y, x] = *cell;
    if (y < box.lo[kY] || y >= box.hi[kY]) {  // a tile has only a few rows of a plane
      cell = std::lower_bound(cell, end, Index3{y < box.lo[kY] ? z : z + 1, box.lo[kY], box.lo[kX]});
      continue;
    }
    const auto i = cell++ - list.cells.begin();
    if (x >= box.lo[kX] && x < box.hi[kX]) visit(i, static_cast<Index>(list.offsets.get()[i]));
  }
}

}  // namespace

HostBackend::HostBackend(int threads) : threads_(threads) { omp_set_num_threads(threads); }

std::string HostBackend::threads_in_words() const {
  return fmt::format("{} thread{}", threads_, threads_ == 1 ? "" : "s");
}

Index HostBackend::free_bytes() const {
  const Index available = available_memory();
  return std::min(available, control_group_memory().value_or(available));
}

Buffer HostBackend::allocate(Index doubles, Memory) {
  // The rest of a huge page costs less to clear than the small pages that would stand for it.
  const std::size_t bytes =
      round_up(doubles, doubles >= kHugePageDoubles ? kHugePageDoubles : 1) * sizeof(double);
  void* mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) {
    throw MachineError(
        fmt::format("out of memory: could not allocate {:.3g} GB", static_cast<double>(bytes) / 1e9),
        "use more nodes or a smaller grid, or raise the job's memory limit");
  }
  auto* values = static_cast<double*>(mapped);
  if (doubles >= kHugePageDoubles) {
    madvise(mapped, bytes, MADV_HUGEPAGE);
    // The first touch is slow, and decides which socket gets the page. Every thread works on every plane.
#pragma omp parallel for schedule(static, kHugePageDoubles / kPageDoubles)
    for (Index i = 0; i < doubles; i += kPageDoubles) values[i] = 0;
  }
  return {values, [bytes](double* start) { munmap(start, bytes); }};
}

std::unique_ptr<CorrelationKernel> HostBackend::compile_correlation(const TiledCorrelation& correlation) {
  return std::make_unique<PlainCorrelation>(correlation);
}

void HostBackend::copy(std::span<const BoxCopy> copies, Lane) {
  for (const BoxCopy& each : copies) copy_on_host(each);
}

void run_points(const Inject& inject, const Layout& layout, const Box& box) {
  double* channel = inject.buffer + inject.channel * layout.channel;
  const double* weights = inject.list->weights.get();
  const double* sources = inject.list->sources.get();
  const double* amounts = inject.table != nullptr ? inject.table : inject.amounts.data();
  for_each_cell(*inject.list, box, [&](Index i, Index offset) {
    channel[offset] += weights[i] * amounts[static_cast<std::size_t>(sources[i])];
  });
}

void run_points(const Sample& sample, const Layout& layout, const Box& box) {
  const double* channel = sample.buffer + sample.channel * layout.channel;
  for_each_cell(*sample.list, box, [&](Index i, Index offset) { sample.values[i] = channel[offset]; });
}

}  // namespace fp64sim
