#include "io/state/state_copy.hpp"

#include <algorithm>
#include <cmath>
#include <new>

#include "engine/core/control_group.hpp"
#include "engine/core/environment.hpp"
#include "engine/core/memory.hpp"
#include "engine/parallel/world.hpp"
#include "io/state/slab_exchange.hpp"

namespace fp64sim {
namespace {

constexpr double kShareOfFreeMemory = 0.8;
constexpr double kSlabsOverEvenShare = 4;  // ranks get equal counts of slabs, but the slabs differ

Index room_for(const StoredArray& array) {
  return static_cast<Index>(values_in_copy({&array, 1}, world::size()));
}

bool node_has_room(double bytes) {
  const Index used = world::sum_over_node(resident_memory()) / world::process_size();
  Index free = available_memory();
  if (const auto limit = control_group_memory()) free = std::min(free, *limit - used);
  return bytes * world::node_size() <= kShareOfFreeMemory * static_cast<double>(free);
}

}  // namespace

double values_in_copy(std::span<const StoredArray> arrays, int ranks) {
  double values = 0;
  for (const StoredArray& array : arrays) {
    double all = array.channels;
    for (const Index length : array.shape) all *= static_cast<double>(length);
    values += std::min(all, std::ceil(all / ranks) + kSlabsOverEvenShare * kSlabValues);
  }
  return values;
}

bool StateCopy::allocate(double values) {
  const double bytes = values * sizeof(double);
  const bool fits = node_has_room(bytes);
  capacity_ = static_cast<Index>(values);
  world::agree([&] {
    const auto most = numbers_from_environment("FP64SIM_BACKGROUND_BYTES", 1, 0);
    if (fits && (!most || bytes <= static_cast<double>(most->front())))
      memory_.reset(new (std::nothrow) double[capacity_]);
  });
  if (world::all_reduce(memory_ ? 1 : 0, world::Combine::min) == 0) memory_.reset();
  return is_allocated();
}

const StateCopy::Copied* StateCopy::find(const StoredArray& array) const {
  const auto found = std::ranges::find_if(copied_, [&](const Copied& each) {
    return each.array.field == array.field && each.array.level == array.level &&
           each.array.shape == array.shape;
  });
  return found == copied_.end() ? nullptr : &*found;
}

bool StateCopy::has_room_for(const StateHeader& header) const {
  Index needed = used_;
  for (const StoredArray& array : header.arrays) needed += find(array) != nullptr ? 0 : room_for(array);
  return header.step == step_ && needed <= capacity_;
}

void StateCopy::clear() {
  copied_.clear();
  used_ = 0;
}

std::vector<StateCopy::Slabs> StateCopy::add(const StateContents& contents) {
  step_ = contents.header.step;
  std::vector<Slabs> all;
  for (const StoredArray& array : contents.header.arrays) {
    if (find(array) == nullptr) gather(contents, all.size());
    all.push_back(find(array)->slabs);
  }
  return all;
}

void StateCopy::gather(const StateContents& contents, std::size_t number) {
  const StoredArray& array = contents.header.arrays[number];
  SlabExchange exchange(array.shape, array.channels, contents.share.block, kSlabValues);
  Index next = used_;
  used_ += room_for(array);
  Slabs slabs;
  for (Index round = 0; round < exchange.rounds(); ++round) {
    const Index count = exchange.slab(round).cells() * array.channels;
    if (next + count > std::min(used_, capacity_)) throw InternalError("a state outgrew its copy");
    const std::span<double> values(memory_.get() + next, count);
    world::agree([&] {
      exchange.gather(round, values, [&](const Box& box, std::span<double> part) {
        contents.share.read(number, box, part);
      });
    });
    if (count > 0) slabs.push_back({array.place_of(exchange.slab(round).lo), values});
    next += count;
  }
  copied_.push_back({array, std::move(slabs)});
}

}  // namespace fp64sim
