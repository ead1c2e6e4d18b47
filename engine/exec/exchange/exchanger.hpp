// Takes boxes of cells from rank to rank, for halos, FFTs and coarse grids alike.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "engine/exec/exchange/peer_links.hpp"
#include "engine/exec/storage.hpp"
#include "engine/parallel/messages.hpp"

namespace fp64sim {

// One exchange is pack, send and unpack in turn, with one message to each peer, and a rank has one at a time.
// A message goes straight from device to device where there is a link. Otherwise the transport takes it, from
// pinned memory unless it can reach the device's.
class Exchanger {
 public:
  explicit Exchanger(Backend& backend);  // collective

  Backend& backend() const { return backend_; }
  const double* zero() const { return zero_.get(); }  // on the device, for cells that no rank has

  // By peer. Only this rank's side of each copy is given. Both ranks list the same extents, in one order.
  using Copies = std::map<int, std::vector<BoxCopy>>;

  // All of the exchange is on `lane`, which must have been ordered after the last exchange's.
  void pack(Copies outgoing, Copies incoming, Lane lane);
  void send();
  void make_progress() { messages_.make_progress(); }
  void unpack();

  // Of the exchange that has been packed.
  double bytes_sent() const;
  bool is_all_direct() const;

 private:
  struct Parcel {
    int peer;
    std::vector<BoxCopy> copies;
    bool is_direct;
    std::span<double> values{};  // unless it comes directly
    PeerLinks::Notice notice{};  // if it goes or comes directly
    char receipt = 0;
  };

  std::vector<Parcel> parcels_of(Copies copies) const;
  static Index doubles_in(const std::vector<Parcel>& parcels, bool are_direct);

  Backend& backend_;
  PeerLinks links_;
  Buffer zero_;
  GrowingBuffer outbox_;
  GrowingBuffer inbox_;
  Lane lane_ = Lane::compute;
  std::vector<Parcel> outgoing_;
  std::vector<Parcel> incoming_;
  Messages messages_;  // after the memory that they refer to
};

}  // namespace fp64sim
