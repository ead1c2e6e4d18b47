#include "engine/exec/exchange/halo_exchange.hpp"

#include <utility>
#include <vector>

#include "engine/backend/box_copy.hpp"
#include "engine/core/timings.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {

HaloExchange::HaloExchange(const Decomposition& decomposition, const Layout& layout, Exchanger& exchanger)
    : decomposition_(decomposition), layout_(layout), exchanger_(exchanger) {}

const HaloSchedule& HaloExchange::schedule(const Request& request) {
  const HaloShape shape{request.margin.width, request.volume->field->periodic, request.margin.corners};
  const auto [entry, is_new] = schedules_.try_emplace(shape);
  if (is_new) entry->second = halo_schedule(decomposition_, world::rank(), shape);
  return entry->second;
}

bool HaloExchange::pack(std::span<const Request> requests) {
  if (requests.empty()) return false;
  const timings::Scope timed(decomposition_.ranks() > 1 ? timings::kHalos : timings::kWalls);
  Exchanger::Copies outgoing, incoming;
  std::vector<BoxCopy> local;
  const BoxCopy::Index4 strides = strides_of(layout_);
  for (const Request& request : requests) {
    const Volume& volume = *request.volume;
    const auto cells = [&](const Box& box) { return volume.cells + layout_.offset(box.lo); };
    const HaloSchedule& transfers = schedule(request);
    for (const Transfer& each : transfers.sends)
      outgoing[each.peer].push_back(
          {cells(each.from), strides, nullptr, {}, extent_of(each.from, volume.channels)});
    for (const Transfer& each : transfers.receives)
      incoming[each.peer].push_back(
          {nullptr, {}, cells(each.to), strides, extent_of(each.to, volume.channels)});
    for (const Transfer& each : transfers.local)
      local.push_back(
          {cells(each.from), strides, cells(each.to), strides, extent_of(each.from, volume.channels)});
  }
  const bool has_messages = !outgoing.empty();
  if (has_messages) {
    exchanger_.backend().order(Lane::compute, Lane::halo);
    exchanger_.pack(std::move(outgoing), std::move(incoming), Lane::halo);
  }
  if (!local.empty()) exchanger_.backend().copy(local, Lane::compute);
  return has_messages;
}

void HaloExchange::unpack() {
  exchanger_.unpack();
  exchanger_.backend().order(Lane::halo, Lane::compute);
}

}  // namespace fp64sim
