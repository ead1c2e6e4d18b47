// How a device reads the memory of another one on its node, with neither host waiting for either device.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "engine/backend/backend.hpp"

namespace fp64sim {

// Places in a lane's work that another device can wait for.
enum class Mark {
  packed,  // this one's messages are ready to be read
  taken,   // it has read those of the others
};

// Names a buffer to another rank. It is plain bytes, so it can go in a message.
struct SharedBuffer {
  const double* address = nullptr;     // in its own process
  std::array<std::byte, 64> handle{};  // for the others
  std::uint64_t number = 0;            // since a new buffer may have the address of an old one

  bool operator==(const SharedBuffer&) const = default;
};

// Another rank's device. Its failures are MachineErrors.
class Peer {
 public:
  virtual ~Peer() = default;
  // Later work on the lane waits for the last such mark that the other rank has set.
  virtual void await(Mark mark, Lane lane) = 0;
  // The buffer's start, for `Backend::copy` to read. It holds until a call with another buffer.
  virtual const double* reach(const SharedBuffer& buffer) = 0;
};

class PeerPort {
 public:
  virtual ~PeerPort() = default;

  // What another rank's `connect` takes. This port must live until that has returned.
  virtual std::string introduction() = 0;
  virtual std::unique_ptr<Peer> connect(const std::string& introduction) = 0;

  virtual SharedBuffer share(const Buffer& buffer) = 0;
  virtual void set(Mark mark, Lane lane) = 0;
};

}  // namespace fp64sim
