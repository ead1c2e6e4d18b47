#include "kernels/cuda/driver/peers.hpp"

#include <array>
#include <bit>
#include <utility>

#include "engine/core/error.hpp"

namespace fp64sim::cuda {
namespace {

using MarkEvents = std::array<std::shared_ptr<CUevent_st>, 2>;  // by Mark

template <class Plain>
std::string text_of(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class Plain>
Plain from_text(const std::string& text) {
  Plain value{};
  text.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

// What the two kinds of peer share.
class MarkedPeer : public Peer {
 public:
  MarkedPeer(Device& device, MarkEvents marks) : device_(device), marks_(std::move(marks)) {}

  void await(Mark mark, Lane lane) override {
    check(driver().cuStreamWaitEvent(device_.stream(lane), marks_.at(static_cast<int>(mark)).get(), 0),
          "waiting for another GPU");
  }

 protected:
  Device& device_;

 private:
  MarkEvents marks_;
};

class MarkedPort : public PeerPort {
 public:
  MarkedPort(Device& device, MarkEvents marks) : device_(device), marks_(std::move(marks)) {}

  void set(Mark mark, Lane lane) override {
    check(driver().cuEventRecord(marks_.at(static_cast<int>(mark)).get(), device_.stream(lane)),
          "ordering its streams");
  }

 protected:
  Device& device_;
  MarkEvents marks_;
};

// Within a process all cards have one space of addresses.
class ThreadPeer : public MarkedPeer {
 public:
  using MarkedPeer::MarkedPeer;
  const double* reach(const SharedBuffer& buffer) override { return buffer.address; }
};

class ThreadPort : public MarkedPort {
 public:
  explicit ThreadPort(Device& device)
      : MarkedPort(device, {make_event(CU_EVENT_DISABLE_TIMING), make_event(CU_EVENT_DISABLE_TIMING)}) {}

  std::string introduction() override { return text_of(reinterpret_cast<std::uintptr_t>(this)); }

  std::unique_ptr<Peer> connect(const std::string& introduction) override {
    const auto* other = reinterpret_cast<const ThreadPort*>(from_text<std::uintptr_t>(introduction));
    if (other->device_.handle() != device_.handle()) {
      int can_access = 0;
      check(driver().cuDeviceCanAccessPeer(&can_access, device_.handle(), other->device_.handle()),
            "describing itself");
      if (can_access == 0) throw MachineError("the driver offers no peer access between them");
      const CUresult result = driver().cuCtxEnablePeerAccess(other->device_.context().handle(), 0);
      if (result != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) check(result, "enabling peer access");
    }
    return std::make_unique<ThreadPeer>(device_, other->marks_);
  }

  SharedBuffer share(const Buffer& buffer) override { return {buffer.get()}; }
};

class ProcessPeer : public MarkedPeer {
 public:
  using MarkedPeer::MarkedPeer;
  ProcessPeer(const ProcessPeer&) = delete;
  ProcessPeer& operator=(const ProcessPeer&) = delete;
  ~ProcessPeer() override { unmap(); }

  const double* reach(const SharedBuffer& buffer) override {
    if (mapping_ == 0 || buffer != mapped_) {
      unmap();
      check(driver().cuIpcOpenMemHandle(&mapping_, std::bit_cast<CUipcMemHandle>(buffer.handle),
                                        CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
            "mapping another process's memory");
      mapped_ = buffer;
    }
    return reinterpret_cast<const double*>(mapping_);
  }

 private:
  void unmap() {
    if (mapping_ == 0) return;
    device_.finish_quietly();
    driver().cuIpcCloseMemHandle(std::exchange(mapping_, 0));
  }

  SharedBuffer mapped_;
  CUdeviceptr mapping_ = 0;
};

class ProcessPort : public MarkedPort {
 public:
  explicit ProcessPort(Device& device) : MarkedPort(device, {lasting_event(), lasting_event()}) {}

  std::string introduction() override {
    Handles handles{};
    for (std::size_t i = 0; i < handles.size(); ++i)
      check(driver().cuIpcGetEventHandle(&handles.at(i), marks_.at(i).get()), "sharing an event");
    return text_of(handles);
  }

  std::unique_ptr<Peer> connect(const std::string& introduction) override {
    MarkEvents theirs;
    for (std::size_t i = 0; const CUipcEventHandle& handle : from_text<Handles>(introduction)) {
      CUevent event = nullptr;
      check(driver().cuIpcOpenEventHandle(&event, handle), "opening another process's event");
      theirs.at(i++) = Event(event, driver().cuEventDestroy);
    }
    return std::make_unique<ProcessPeer>(device_, std::move(theirs));
  }

  SharedBuffer share(const Buffer& buffer) override {
    CUipcMemHandle handle{};
    check(driver().cuIpcGetMemHandle(&handle, address_of(buffer.get())), "sharing its memory");
    return {buffer.get(), std::bit_cast<decltype(SharedBuffer::handle)>(handle), ++shared_};
  }

 private:
  using Handles = std::array<CUipcEventHandle, 2>;

  // It ends with the context, since another process may still wait for it when this one is done.
  static std::shared_ptr<CUevent_st> lasting_event() {
    return {make_event(CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS).release(), [](CUevent) {}};
  }

  std::uint64_t shared_ = 0;
};

}  // namespace

std::unique_ptr<PeerPort> make_peer_port(Device& device, bool across_processes) {
  if (across_processes) return std::make_unique<ProcessPort>(device);
  return std::make_unique<ThreadPort>(device);
}

// Only NVLink carries atomic operations between cards.
bool has_nvlink(const Device& device) {
  int count = 0;
  driver().cuDeviceGetCount(&count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice other = 0;
    int has_atomics = 0;
    if (driver().cuDeviceGet(&other, ordinal) != CUDA_SUCCESS || other == device.handle()) continue;
    driver().cuDeviceGetP2PAttribute(&has_atomics, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED,
                                     device.handle(), other);
    if (has_atomics != 0) return true;
  }
  return false;
}

}  // namespace fp64sim::cuda
