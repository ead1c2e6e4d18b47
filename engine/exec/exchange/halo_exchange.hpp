// Fills halos from the neighbouring ranks, and from this one across periodic faces.
#pragma once

#include <map>
#include <span>

#include "engine/exec/exchange/exchanger.hpp"
#include "engine/parallel/halo_schedule.hpp"

namespace fp64sim {

// One exchange is pack, send and unpack in turn, with one message to each peer. Work on the compute lane
// between those calls overlaps it, and must neither write the volumes' blocks nor rely on the other ranks'
// cells.
class HaloExchange {
 public:
  HaloExchange(const Decomposition& decomposition, const Layout& layout, Exchanger& exchanger);

  struct Request {
    Volume* volume;
    Margin margin;
  };
  // False if nothing has to travel between ranks: then the halos are as good as filled.
  bool pack(std::span<const Request> requests);
  void send() { exchanger_.send(); }
  void make_progress() { exchanger_.make_progress(); }
  void unpack();
  const Exchanger& exchanger() const { return exchanger_; }

 private:
  const HaloSchedule& schedule(const Request& request);

  const Decomposition& decomposition_;
  const Layout& layout_;
  Exchanger& exchanger_;
  std::map<HaloShape, HaloSchedule> schedules_;
};

}  // namespace fp64sim
