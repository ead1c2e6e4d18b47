#include "engine/exec/exchange/exchanger.hpp"

#include <algorithm>
#include <utility>

#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

Index values_in(const BoxCopy& copy) {
  return copy.extent[0] * copy.extent[1] * copy.extent[2] * copy.extent[3];
}

Index values_in(const std::vector<BoxCopy>& copies) {
  Index doubles = 0;
  for (const BoxCopy& copy : copies) doubles += values_in(copy);
  return doubles;
}

BoxCopy::Index4 strides_in_message(const BoxCopy& copy) {
  const BoxCopy::Index4& extent = copy.extent;
  return {extent[1] * extent[2] * extent[3], extent[2] * extent[3], extent[3], 1};
}

Memory memory_for_transport() {
  bool takes_device_pointers = false;
  world::agree([&] { takes_device_pointers = world::transport().takes_device_pointers(); });
  return takes_device_pointers ? Memory::device : Memory::pinned;
}

}  // namespace

Exchanger::Exchanger(Backend& backend)
    : backend_(backend),
      links_(backend),
      outbox_(backend, memory_for_transport()),
      inbox_(backend, outbox_.memory()) {
  world::agree([&] { zero_ = backend.allocate(1, Memory::device); });
}

std::vector<Exchanger::Parcel> Exchanger::parcels_of(Copies copies) const {
  std::vector<Parcel> parcels;
  parcels.reserve(copies.size());
  for (auto& [peer, boxes] : copies) parcels.push_back({peer, std::move(boxes), links_.reaches(peer)});
  return parcels;
}

Index Exchanger::doubles_in(const std::vector<Parcel>& parcels, bool are_direct) {
  Index doubles = 0;
  for (const Parcel& parcel : parcels)
    doubles += parcel.is_direct == are_direct ? values_in(parcel.copies) : 0;
  return doubles;
}

void Exchanger::pack(Copies outgoing, Copies incoming, Lane lane) {
  lane_ = lane;
  outgoing_ = parcels_of(std::move(outgoing));
  incoming_ = parcels_of(std::move(incoming));

  double* next_received = inbox_.at_least(doubles_in(incoming_, false));
  for (Parcel& parcel : incoming_) {
    if (parcel.is_direct) continue;
    parcel.values = std::span(next_received, values_in(parcel.copies));
    next_received += parcel.values.size();
  }

  double* next_sent = outbox_.at_least(doubles_in(outgoing_, false));
  double* next_direct = links_.open_outbox(doubles_in(outgoing_, true), lane);
  std::vector<BoxCopy> packing;
  std::vector<int> readers;
  for (Parcel& parcel : outgoing_) {
    double*& next = parcel.is_direct ? next_direct : next_sent;
    parcel.values = std::span(next, values_in(parcel.copies));
    if (parcel.is_direct) {
      parcel.notice = links_.notice_of(next);
      readers.push_back(parcel.peer);
    }
    for (const BoxCopy& copy : parcel.copies) {
      packing.push_back({copy.from, copy.from_strides, next, strides_in_message(copy), copy.extent});
      next += values_in(copy);
    }
  }
  backend_.copy(packing, lane);
  if (!readers.empty()) links_.set_packed(std::move(readers), lane);
}

double Exchanger::bytes_sent() const {
  return sizeof(double) * static_cast<double>(doubles_in(outgoing_, true) + doubles_in(outgoing_, false));
}

bool Exchanger::is_all_direct() const {
  return std::ranges::all_of(outgoing_, &Parcel::is_direct) &&
         std::ranges::all_of(incoming_, &Parcel::is_direct);
}

// Sends come first. A peer that is asked for its data before it hears of ours answers behind all that data,
// and the two directions of the link then take turns.
void Exchanger::send() {
  // The transport knows nothing of lanes. This also frees the inbox of the last exchange.
  if (!is_all_direct()) backend_.wait(lane_);
  for (Parcel& parcel : outgoing_) {
    parcel.is_direct ? messages_.send(parcel.peer, std::span(&parcel.notice, 1))
                     : messages_.send(parcel.peer, parcel.values);
  }
  for (Parcel& parcel : incoming_) {
    parcel.is_direct ? messages_.receive(parcel.peer, std::span(&parcel.notice, 1))
                     : messages_.receive(parcel.peer, parcel.values);
  }
}

void Exchanger::unpack() {
  messages_.wait();
  std::vector<BoxCopy> unpacking;
  for (const Parcel& parcel : incoming_) {
    const double* next =
        parcel.is_direct ? links_.await_message(parcel.peer, parcel.notice, lane_) : parcel.values.data();
    for (const BoxCopy& copy : parcel.copies) {
      unpacking.push_back({next, strides_in_message(copy), copy.to, copy.to_strides, copy.extent});
      next += values_in(copy);
    }
  }
  backend_.copy(unpacking, lane_);

  if (std::ranges::any_of(incoming_, &Parcel::is_direct)) links_.set_taken(lane_);
  for (Parcel& parcel : incoming_) {
    if (parcel.is_direct) messages_.send(parcel.peer, std::span(&parcel.receipt, 1));
  }
  for (Parcel& parcel : outgoing_) {
    if (parcel.is_direct) messages_.receive(parcel.peer, std::span(&parcel.receipt, 1));
  }
  messages_.wait();
}

}  // namespace fp64sim
