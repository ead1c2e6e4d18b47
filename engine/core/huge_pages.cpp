#include "engine/core/huge_pages.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "engine/core/box.hpp"
#include "engine/core/error.hpp"

namespace fp64sim {

constexpr Index kHugePage = 2 << 20;

namespace {

void ask_for_huge_pages(void* start, std::size_t bytes) {
  if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
    madvise(start, bytes - bytes % kHugePage, MADV_HUGEPAGE);
}

}  // namespace

// malloc hands a freed block of up to 32 MiB out again, with no page to clear. aligned_alloc does not.
std::shared_ptr<double> allocate_doubles(std::size_t count) {
  constexpr Index kLine = 64, kMostDoubles = Index{1} << 56;
  if (count > kMostDoubles) throw MachineError("out of memory");
  const auto bytes = static_cast<Index>(sizeof(double) * std::max<std::size_t>(count, 1));
  const Index alignment = bytes >= 4 * kHugePage ? kHugePage : kLine;
  const std::size_t whole = round_up(bytes, alignment);
  std::size_t room = whole + alignment;
  void* const block = std::malloc(room);
  if (block == nullptr) throw MachineError("out of memory");
  void* start = block;
  std::align(alignment, whole, start, room);
  ask_for_huge_pages(start, whole);
  return {static_cast<double*>(start), [block](double*) { std::free(block); }};
}

std::vector<double> reserved_doubles(std::size_t count) {
  std::vector<double> values;
  values.reserve(count);
  ask_for_huge_pages(values.data(), count * sizeof(double));
  return values;
}

}  // namespace fp64sim
