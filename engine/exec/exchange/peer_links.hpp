// The devices of this node whose memory this rank's device reads directly, and that read its own.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/backend/peer_port.hpp"

namespace fp64sim {

// A rank packs its messages into its outbox, and each peer unpacks its own straight from there:
//
//   sender                                   receiver
//   wait for the last readers' `taken`
//   pack, set `packed`
//   tell where the message lies     ------>  wait for `packed`
//                                            unpack, set `taken`
//                                   <------  give a receipt
//
// The waits are the devices'. The hosts only tell each other that a mark has been set, and run on ahead.
class PeerLinks {
 public:
  // Collective. Tries a transfer between each two ranks of a node, and logs a note if any fails.
  explicit PeerLinks(Backend& backend);
  ~PeerLinks();
  PeerLinks(const PeerLinks&) = delete;
  PeerLinks& operator=(const PeerLinks&) = delete;

  bool reaches(int rank) const { return peers_.contains(rank); }

  struct Notice {
    SharedBuffer outbox;
    Index offset = 0;  // of the message, in doubles
  };

  // The sender's steps. The outbox may move, and loses its content.
  double* open_outbox(Index doubles, Lane lane);
  Notice notice_of(const double* message) const { return {shared_, message - outbox_.get()}; }
  void set_packed(std::vector<int> readers, Lane lane);

  // The receiver's.
  const double* await_message(int sender, const Notice& notice, Lane lane);
  void set_taken(Lane lane) { port_->set(Mark::taken, lane); }

 private:
  struct Offer;
  Offer make_offer();
  void connect(const Offer& offer, const std::string& introduction);
  std::vector<double> read_back(const double* values);
  void await_readers(Lane lane);

  Backend& backend_;
  PeerPort* port_ = nullptr;
  Buffer outbox_;
  Index capacity_ = 0;
  SharedBuffer shared_;
  std::map<int, std::unique_ptr<Peer>> peers_;  // by rank
  std::vector<int> readers_;                    // of what is in the outbox
};

}  // namespace fp64sim
