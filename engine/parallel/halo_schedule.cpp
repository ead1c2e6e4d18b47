#include "engine/parallel/halo_schedule.hpp"

#include <algorithm>

namespace fp64sim {
namespace {

// Along one axis: a stretch of a block or its halo that a single block owns.
struct Stretch {
  Index receiver;  // places along the axis
  Index sender;
  Index from;
  Index to;
  Index length;

  bool is_own() const { return receiver == sender && from == to; }
};

std::vector<Stretch> stretches(const Decomposition& blocks, const HaloShape& halo, int axis, Index receiver) {
  const Index cells = blocks.shape()[axis];
  Index to = blocks.first_cell(axis, receiver) - halo.width[axis];
  Index end = blocks.first_cell(axis, receiver + 1) + halo.width[axis];
  if (!halo.periodic[axis]) {
    to = std::max<Index>(to, 0);
    end = std::min(end, cells);
  }
  std::vector<Stretch> result;
  while (to < end) {
    const Index from = wrap(to, cells);
    const Index sender = blocks.place_of(axis, from);
    result.push_back(
        {receiver, sender, from, to, std::min(end - to, blocks.first_cell(axis, sender + 1) - from)});
    to += result.back().length;
  }
  return result;
}

std::vector<Transfer> combine(const Decomposition& blocks, const std::array<std::vector<Stretch>, 3>& along,
                              bool corners, Index Stretch::*peer) {
  std::vector<Transfer> transfers;
  for (const Stretch& z : along[kZ]) {
    for (const Stretch& y : along[kY]) {
      for (const Stretch& x : along[kX]) {
        const int own_axes = int{z.is_own()} + int{y.is_own()} + int{x.is_own()};
        if (own_axes == 3 || (own_axes < 2 && !corners)) continue;
        const Box size{{}, {z.length, y.length, x.length}};
        transfers.push_back({blocks.rank_at({z.*peer, y.*peer, x.*peer}),
                             size.shifted({z.from, y.from, x.from}), size.shifted({z.to, y.to, x.to})});
      }
    }
  }
  return transfers;
}

}  // namespace

HaloSchedule halo_schedule(const Decomposition& decomposition, int rank, const HaloShape& halo) {
  std::array<std::vector<Stretch>, 3> incoming;
  std::array<std::vector<Stretch>, 3> outgoing;
  for (int axis = 0; axis < 3; ++axis) {
    const Index own = decomposition.place_of(axis, decomposition.block(rank).lo[axis]);
    incoming[axis] = stretches(decomposition, halo, axis, own);
    for (Index receiver = 0; receiver < decomposition.split()[axis]; ++receiver) {
      for (const Stretch& stretch : stretches(decomposition, halo, axis, receiver)) {
        if (stretch.sender == own) outgoing[axis].push_back(stretch);
      }
    }
  }
  HaloSchedule schedule;
  for (const Transfer& transfer : combine(decomposition, incoming, halo.corners, &Stretch::sender)) {
    (transfer.peer == rank ? schedule.local : schedule.receives).push_back(transfer);
  }
  schedule.sends = combine(decomposition, outgoing, halo.corners, &Stretch::receiver);
  std::erase_if(schedule.sends, [&](const Transfer& transfer) { return transfer.peer == rank; });
  return schedule;
}

}  // namespace fp64sim
