#include "engine/exec/exchange/redistribution.hpp"

#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

Index3 own_block(const Index3& split) {
  return world::rank() < product(split) ? cell_at(world::rank(), split) : Index3{-1, -1, -1};
}

Index doubles_in(const StridedBox& runs) {
  return runs[0].count * runs[1].count * runs[2].count * runs[3].count;
}

BoxCopy::Index4 strides_in_message(const StridedBox& runs) {
  return {runs[1].count * runs[2].count * runs[3].count, runs[2].count * runs[3].count, runs[3].count, 1};
}

// One message for each peer, piece after piece. Returns the copies into them, or else out of them.
std::vector<BoxCopy> lay_out(const std::map<int, std::vector<StridedBox>>& pieces, const double* from,
                             double* to, GrowingBuffer& buffer, std::map<int, std::span<double>>& messages) {
  Index doubles = 0;
  for (const auto& [peer, boxes] : pieces) {
    for (const StridedBox& runs : boxes) doubles += doubles_in(runs);
  }
  double* next = buffer.at_least(doubles);
  std::vector<BoxCopy> copies;
  for (const auto& [peer, boxes] : pieces) {
    double* first = next;
    for (const StridedBox& runs : boxes) {
      BoxCopy& copy =
          copies.emplace_back(copy_of(runs, from != nullptr ? from : next, to != nullptr ? to : next));
      if (from == nullptr) copy.from = next, copy.from_strides = strides_in_message(runs);
      if (to == nullptr) copy.to = next, copy.to_strides = strides_in_message(runs);
      next += doubles_in(runs);
    }
    messages[peer] = {first, next};
  }
  return copies;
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

ExchangeBuffers::ExchangeBuffers(Backend& device)
    : backend(device),
      outgoing(device, message_memory()),
      incoming(device, message_memory()),
      zero(device.allocate(1, Memory::device)) {}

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
                                ExchangeBuffers& buffers) const {
  std::vector<BoxCopy> copies;
  for (unsigned zero_axes = 1; zero_axes < 8; ++zero_axes) {
    const auto along = [&](int axis) -> const std::vector<StridedRange>& {
      return (zero_axes >> axis & 1) != 0 ? zeros_[axis] : sourced_[axis];
    };
    for (StridedBox runs : strided_boxes({channels, along(kZ), along(kY), along(kX)})) {
      runs[0].from = runs[0].from_step = 0;
      copies.push_back(copy_of(runs, buffers.zero.get(), to));
    }
  }
  if (!copies.empty()) buffers.backend.copy(copies, Lane::compute);
}

void Redistribution::run(const double* from, double* to, std::span<const StridedRange> channels,
                         ExchangeBuffers& buffers) const {
  Backend& backend = buffers.backend;
  Pieces outgoing = pieces(sends_, to_split_, channels);
  Pieces incoming = pieces(receives_, from_split_, channels);
  std::vector<BoxCopy> local;
  for (const StridedBox& runs : incoming[world::rank()]) local.push_back(copy_of(runs, from, to));
  outgoing.erase(world::rank());
  incoming.erase(world::rank());

  std::vector<BoxCopy> unpacking;
  if (!outgoing.empty() || !incoming.empty()) {
    std::map<int, std::span<double>> sent, received;
    unpacking = lay_out(incoming, nullptr, to, buffers.incoming, received);
    backend.copy(lay_out(outgoing, from, nullptr, buffers.outgoing, sent), Lane::compute);
    backend.wait(Lane::compute);
    // In the order of HaloExchange::send, and for its reason.
    for (const auto& [peer, values] : sent) buffers.messages.send(peer, values);
    for (const auto& [peer, values] : received) buffers.messages.receive(peer, values);
  }
  fill_zeros(to, channels, buffers);
  if (!local.empty()) backend.copy(paired(local), Lane::compute);
  if (outgoing.empty() && incoming.empty()) return;
  buffers.messages.wait();
  backend.copy(unpacking, Lane::compute);
}

}  // namespace fp64sim
