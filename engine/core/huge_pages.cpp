#include "engine/core/huge_pages.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "engine/core/box.hpp"
#include "engine/core/error.hpp"

namespace fp64sim {

constexpr Index kHugePage = 2 << 20;

std::shared_ptr<double> allocate_doubles(std::size_t count) {
  constexpr Index kLine = 64, kMostDoubles = Index{1} << 56;
  if (count > kMostDoubles) throw MachineError("out of memory");
  const auto bytes = static_cast<Index>(sizeof(double) * std::max<std::size_t>(count, 1));
  const Index alignment = bytes >= kHugePage ? kHugePage : kLine;
  void* start = std::aligned_alloc(alignment, round_up(bytes, alignment));
  if (start == nullptr) throw MachineError("out of memory");
  if (alignment == kHugePage) madvise(start, round_up(bytes, alignment), MADV_HUGEPAGE);
  return {static_cast<double*>(start), [](double* values) { std::free(values); }};
}

std::vector<double> reserved_doubles(std::size_t count) {
  std::vector<double> values;
  values.reserve(count);
  void* start = values.data();
  std::size_t bytes = count * sizeof(double);
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
    madvise(start, bytes - bytes % kHugePage, MADV_HUGEPAGE);
  return values;
}

}  // namespace fp64sim
