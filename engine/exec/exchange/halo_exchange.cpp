#include "engine/exec/exchange/halo_exchange.hpp"

#include "engine/backend/box_copy.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {

HaloExchange::HaloExchange(const Decomposition& decomposition, const Layout& layout, Backend& backend)
    : decomposition_(decomposition),
      layout_(layout),
      backend_(backend),
      outgoing_{{}, {backend, message_memory()}, {}, {}},
      incoming_{{}, {backend, message_memory()}, {}, {}} {}

const HaloSchedule& HaloExchange::schedule(const Request& request) {
  const HaloShape shape{request.margin.width, request.volume->field->periodic, request.margin.corners};
  const auto [entry, is_new] = schedules_.try_emplace(shape);
  if (is_new) entry->second = halo_schedule(decomposition_, world::rank(), shape);
  return entry->second;
}

void HaloExchange::lay_out(Traffic& traffic) const {
  Index doubles = 0;
  for (const auto& [peer, pieces] : traffic.by_peer) {
    for (const auto& [volume, box] : pieces) doubles += box.cells() * volume->channels;
  }
  double* next = traffic.buffer.at_least(doubles);
  traffic.messages.clear();
  traffic.copies.clear();
  for (const auto& [peer, pieces] : traffic.by_peer) {
    double* first = next;
    for (const auto& [volume, box] : pieces) {
      traffic.copies.push_back({volume->cells + layout_.offset(box.lo), strides_of(layout_), next,
                                packed_strides(box), extent_of(box, volume->channels)});
      next += box.cells() * volume->channels;
    }
    traffic.messages.emplace_back(peer, std::span(first, next));
  }
  traffic.by_peer.clear();
}

bool HaloExchange::pack(std::span<const Request> requests) {
  std::vector<BoxCopy> local;
  for (const Request& request : requests) {
    Volume* volume = request.volume;
    const HaloSchedule& transfers = schedule(request);
    for (const Transfer& each : transfers.sends) outgoing_.by_peer[each.peer].push_back({volume, each.from});
    for (const Transfer& each : transfers.receives) incoming_.by_peer[each.peer].push_back({volume, each.to});
    for (const Transfer& each : transfers.local) {
      local.push_back({volume->cells + layout_.offset(each.from.lo), strides_of(layout_),
                       volume->cells + layout_.offset(each.to.lo), strides_of(layout_),
                       extent_of(each.from, volume->channels)});
    }
  }
  const bool has_messages = !outgoing_.by_peer.empty();
  if (has_messages) {
    lay_out(outgoing_);
    lay_out(incoming_);
    backend_.order(Lane::compute, Lane::halo);
    backend_.copy(outgoing_.copies, Lane::halo);
  }
  if (!local.empty()) backend_.copy(local, Lane::compute);
  return has_messages;
}

void HaloExchange::send() {
  backend_.wait(
      Lane::halo);  // MPI knows nothing of lanes; this also frees the last exchange's incoming buffer
  // Sends come first. A peer that is asked for its data before it hears of ours answers behind all that data,
  // and the two directions of the link then take turns.
  for (const auto& [peer, values] : outgoing_.messages) messages_.send(peer, values);
  for (const auto& [peer, values] : incoming_.messages) messages_.receive(peer, values);
}

void HaloExchange::unpack() {
  messages_.wait();
  for (BoxCopy& copy : incoming_.copies) {
    copy = {copy.to, copy.to_strides, const_cast<double*>(copy.from), copy.from_strides, copy.extent};
  }
  backend_.copy(incoming_.copies, Lane::halo);
  backend_.order(Lane::halo, Lane::compute);
}

}  // namespace fp64sim
