// Fills halos from the neighbouring ranks, and from this one across periodic faces.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "engine/exec/storage.hpp"
#include "engine/parallel/halo_schedule.hpp"
#include "engine/parallel/messages.hpp"

namespace fp64sim {

// One exchange is pack, send and unpack in turn, with one message to each peer. Work on the compute lane
// between those calls overlaps it, and must neither write the volumes' blocks nor rely on the other ranks'
// cells.
class HaloExchange {
 public:
  HaloExchange(const Decomposition& decomposition, const Layout& layout, Backend& backend);

  struct Request {
    Volume* volume;
    Margin margin;
  };
  // False if nothing has to travel between ranks: then the halos are as good as filled.
  bool pack(std::span<const Request> requests);
  void send();
  void make_progress() { messages_.make_progress(); }
  void unpack();

 private:
  struct Piece {
    Volume* volume;
    Box box;
  };
  struct Traffic {
    std::map<int, std::vector<Piece>> by_peer;
    GrowingBuffer buffer;
    std::vector<std::pair<int, std::span<double>>> messages;
    std::vector<BoxCopy> copies;  // from the volumes to the messages
  };

  const HaloSchedule& schedule(const Request& request);
  void lay_out(Traffic& traffic) const;

  const Decomposition& decomposition_;
  const Layout& layout_;
  Backend& backend_;
  std::map<HaloShape, HaloSchedule> schedules_;
  Traffic outgoing_;
  Traffic incoming_;
  Messages messages_;
};

}  // namespace fp64sim
