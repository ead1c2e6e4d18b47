#include "engine/exec/exchange/peer_links.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <utility>

#include "engine/backend/accelerator.hpp"
#include "engine/backend/box_copy.hpp"
#include "engine/core/environment.hpp"
#include "engine/core/log.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

constexpr Index kTrialDoubles = 16;
constexpr Index kOutboxUnit = Index{1} << 18;  // 2 MB: a process can share only whole blocks of that size

bool are_wanted(Backend& backend) {
  bool wanted = false;
  world::agree([&] {
    const auto given = numbers_from_environment("FP64SIM_DIRECT_COPIES", 1, 0);
    wanted = !given || given->front() != 0;
  });
  return world::all_reduce(wanted && backend.accelerator() != nullptr ? 1 : 0, Combine::min) == 1;
}

void note_first_failure(const std::string& own) {
  for (const std::string& failure : world::gather(own)) {
    if (failure.empty()) continue;
    return log::notice(fmt::format("{}, so messages between such cards go through {}, which is slower",
                                   failure, world::transport().takes_device_pointers() ? "MPI" : "the host"));
  }
}

}  // namespace

// Its introduction follows these bytes.
struct PeerLinks::Offer {
  int rank = -1;  // none, if it has nothing to offer
  SharedBuffer outbox{};
  std::array<double, kTrialDoubles> values{};  // in the outbox, as its owner reads them
};

PeerLinks::PeerLinks(Backend& backend) : backend_(backend) {
  if (backend.on_host() || world::size() == 1 || !are_wanted(backend)) return;
  std::string failure;
  const auto attempt = [&](const std::string& what, const auto& work) {
    try {
      work();
    } catch (const MachineError& error) {
      if (failure.empty())
        failure = fmt::format("rank {} cannot {} ({})", world::rank(), what, error.cause());
    }
  };

  std::string own(sizeof(Offer), '\0');
  Offer offer;
  attempt("share its GPU's memory", [&] {
    if (world::node_size() == 1) return;
    const Offer made = make_offer();
    own += port_->introduction();
    offer = made;
  });
  std::memcpy(own.data(), &offer, sizeof offer);

  std::vector<int> ranks;  // on this node
  std::string reached;
  for (const std::string& text : world::share_on_node(own)) {
    Offer theirs;
    std::memcpy(&theirs, text.data(), sizeof theirs);
    if (offer.rank >= 0 && theirs.rank >= 0 && theirs.rank != offer.rank) {
      attempt(fmt::format("read the GPU of rank {} directly", theirs.rank),
              [&] { connect(theirs, text.substr(sizeof theirs)); });
    }
    ranks.push_back(theirs.rank);
    reached += reaches(theirs.rank) ? '1' : '0';
  }
  // A link serves both ways or not at all.
  for (int i = 0; const std::string& theirs : world::share_on_node(reached)) {
    if (theirs[world::node_rank()] == '0') peers_.erase(ranks[i]);
    ++i;
  }
  note_first_failure(failure);
}

// No peer may still be reading the outbox when it is freed.
PeerLinks::~PeerLinks() {
  try {
    await_readers(Lane::compute);
  } catch (const MachineError&) {
    return;  // the device has failed, and the run has said so
  }
}

PeerLinks::Offer PeerLinks::make_offer() {
  port_ = &backend_.accelerator()->peer_port(!world::is_one_process());
  const Buffer values = backend_.allocate(kTrialDoubles, Memory::pinned);
  std::iota(values.get(), values.get() + kTrialDoubles, world::rank() / (world::size() + 1.0));
  const BoxCopy upload = linear_copy(values.get(), open_outbox(kTrialDoubles, Lane::compute), kTrialDoubles);
  backend_.copy({&upload, 1}, Lane::compute);
  port_->set(Mark::packed, Lane::compute);
  Offer offer{world::rank(), shared_};
  std::ranges::copy(read_back(outbox_.get()), offer.values.begin());
  return offer;
}

// Some PCIe boards say that they can copy between cards, and then lose the data.
void PeerLinks::connect(const Offer& offer, const std::string& introduction) {
  std::unique_ptr<Peer> peer = port_->connect(introduction);
  peer->await(Mark::packed, Lane::compute);
  if (!std::ranges::equal(read_back(peer->reach(offer.outbox)), offer.values))
    throw MachineError("a trial transfer arrived damaged");
  peers_[offer.rank] = std::move(peer);
}

// First to this device, as a message would go.
std::vector<double> PeerLinks::read_back(const double* values) {
  const Buffer on_device = backend_.allocate(kTrialDoubles, Memory::device);
  const Buffer on_host = backend_.allocate(kTrialDoubles, Memory::pinned);
  for (const BoxCopy& copy : {linear_copy(values, on_device.get(), kTrialDoubles),
                              linear_copy(on_device.get(), on_host.get(), kTrialDoubles)})
    backend_.copy({&copy, 1}, Lane::compute);
  backend_.wait(Lane::compute);
  return {on_host.get(), on_host.get() + kTrialDoubles};
}

void PeerLinks::await_readers(Lane lane) {
  for (const int reader : std::exchange(readers_, {})) peers_.at(reader)->await(Mark::taken, lane);
}

double* PeerLinks::open_outbox(Index doubles, Lane lane) {
  await_readers(lane);
  if (doubles > capacity_) {
    outbox_.reset();  // which waits for the lanes
    capacity_ = 0;
    const Index rounded = world::is_one_process() ? doubles : ceil_div(doubles, kOutboxUnit) * kOutboxUnit;
    outbox_ = backend_.allocate(rounded, Memory::device);
    shared_ = port_->share(outbox_);
    capacity_ = rounded;
  }
  return outbox_.get();
}

void PeerLinks::set_packed(std::vector<int> readers, Lane lane) {
  port_->set(Mark::packed, lane);
  readers_ = std::move(readers);
}

const double* PeerLinks::await_message(int sender, const Notice& notice, Lane lane) {
  Peer& peer = *peers_.at(sender);
  const double* outbox = peer.reach(notice.outbox);
  peer.await(Mark::packed, lane);
  return outbox + notice.offset;
}

}  // namespace fp64sim
