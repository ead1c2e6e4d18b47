#include "engine/exec/exchange/redistribution.hpp"

#include <utility>

#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

Index3 own_block(const Index3& split) {
  return world::rank() < product(split) ? cell_at(world::rank(), split) : Index3{-1, -1, -1};
}

BoxCopy sent_copy(StridedBox runs, const double* from) {
  for (StridedRange& run : runs) run.to = 0;
  return copy_of(runs, from, nullptr);
}

BoxCopy received_copy(StridedBox runs, double* to) {
  for (StridedRange& run : runs) run.from = 0;
  return copy_of(runs, nullptr, to);
}

// Two like copies go as the channels of one, so that a row whose cells they take in turn is fetched once.
std::vector<BoxCopy> paired(const std::vector<BoxCopy>& copies) {
  std::vector<BoxCopy> pairs;
  for (const BoxCopy& copy : copies) {
    BoxCopy* last = pairs.empty() ? nullptr : &pairs.back();
    if (last == nullptr || copy.extent[0] != 1 || last->extent != copy.extent || copy.to < last->to ||
        last->from_strides != copy.from_strides || last->to_strides != copy.to_strides) {
      pairs.push_back(copy);
      continue;
    }
    last->extent[0] = 2;
    last->from_strides[0] = copy.from - last->from;
    last->to_strides[0] = copy.to - last->to;
  }
  return pairs;
}

}  // namespace

Redistribution::Redistribution(const Index3& from_split, const Index3& to_split)
    : from_split_(from_split),
      to_split_(to_split),
      own_from_(own_block(from_split)),
      own_to_(own_block(to_split)) {}

void Redistribution::map(int axis, const std::optional<BlockOffset>& from, const BlockOffset& to) {
  if (to.block == own_to_[axis]) {
    extend(from ? sourced_[axis] : zeros_[axis], 0, to.offset);
    if (from) extend(receives_[axis][from->block], from->offset, to.offset);
  }
  if (from && from->block == own_from_[axis]) extend(sends_[axis][to.block], from->offset, to.offset);
}

Redistribution::Pieces Redistribution::pieces(const Lists& lists, const Index3& split,
                                              std::span<const StridedRange> channels) {
  Pieces by_peer;
  for (const auto& [z, planes] : lists[kZ]) {
    for (const auto& [y, rows] : lists[kY]) {
      for (const auto& [x, cells] : lists[kX])
        by_peer[static_cast<int>((z * split[kY] + y) * split[kX] + x)] =
            strided_boxes({channels, planes, rows, cells});
    }
  }
  return by_peer;
}

void Redistribution::fill_zeros(double* to, std::span<const StridedRange> channels,
                                Exchanger& exchanger) const {
  std::vector<BoxCopy> copies;
  for (unsigned zero_axes = 1; zero_axes < 8; ++zero_axes) {
    const auto along = [&](int axis) -> const std::vector<StridedRange>& {
      return (zero_axes >> axis & 1) != 0 ? zeros_[axis] : sourced_[axis];
    };
    for (StridedBox runs : strided_boxes({channels, along(kZ), along(kY), along(kX)})) {
      runs[0].from = runs[0].from_step = 0;
      copies.push_back(copy_of(runs, exchanger.zero(), to));
    }
  }
  if (!copies.empty()) exchanger.backend().copy(copies, Lane::compute);
}

void Redistribution::run(const double* from, double* to, std::span<const StridedRange> channels,
                         Exchanger& exchanger) const {
  Exchanger::Copies outgoing, incoming;
  std::vector<BoxCopy> local;
  for (const auto& [peer, boxes] : pieces(sends_, to_split_, channels)) {
    if (peer == world::rank()) continue;
    for (const StridedBox& runs : boxes) outgoing[peer].push_back(sent_copy(runs, from));
  }
  for (const auto& [peer, boxes] : pieces(receives_, from_split_, channels)) {
    for (const StridedBox& runs : boxes) {
      peer == world::rank() ? local.push_back(copy_of(runs, from, to))
                            : incoming[peer].push_back(received_copy(runs, to));
    }
  }

  const bool has_messages = !outgoing.empty() || !incoming.empty();
  if (has_messages) {
    exchanger.pack(std::move(outgoing), std::move(incoming), Lane::compute);
    exchanger.send();
  }
  fill_zeros(to, channels, exchanger);
  if (!local.empty()) exchanger.backend().copy(paired(local), Lane::compute);
  if (has_messages) exchanger.unpack();
}

}  // namespace fp64sim
