// The stand-in driver's calls for copies between cards: peer access, and IPC.
#include <unistd.h>

#include <cstring>

#include "tests/stand_in/handles.hpp"

namespace {

enum class Link { none, nvlink, pcie };

Link link() { return static_cast<Link>(stand_in::setting("LINK", static_cast<long>(Link::nvlink))); }

int own_bus() { return stand_in::current_context()->counters.bus; }

}  // namespace

CUresult cuDeviceCanAccessPeer(int* can_access, CUdevice device, CUdevice peer) {
  *can_access = device != peer && link() != Link::none ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetP2PAttribute(int* value, CUdevice_P2PAttribute attribute, CUdevice from, CUdevice to) {
  if (from == to) return CUDA_ERROR_INVALID_DEVICE;
  if (attribute != CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED) return CUDA_ERROR_INVALID_VALUE;
  *value = link() == Link::nvlink ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned) {
  const auto turn = stand_in::take_turn();
  if (peer == stand_in::current_context()) return CUDA_ERROR_INVALID_DEVICE;
  if (link() == Link::none) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  return stand_in::allow_peer(own_bus(), peer->counters.bus) ? CUDA_SUCCESS
                                                             : CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  const auto turn = stand_in::take_turn();
  stand_in::Export exported{};
  if (!stand_in::export_memory(reinterpret_cast<void*>(address), exported)) return CUDA_ERROR_INVALID_VALUE;
  *handle = {};
  std::memcpy(handle->reserved, &exported, sizeof exported);
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned) {
  const auto turn = stand_in::take_turn();
  stand_in::Export exported{};
  std::memcpy(&exported, handle.reserved, sizeof exported);
  if (exported.process == getpid()) return CUDA_ERROR_INVALID_CONTEXT;
  if (exported.bus != own_bus() && link() == Link::none) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  *address = reinterpret_cast<CUdeviceptr>(stand_in::import_memory(exported));
  return *address != 0 ? CUDA_SUCCESS : CUDA_ERROR_MAP_FAILED;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  const auto turn = stand_in::take_turn();
  return stand_in::release(reinterpret_cast<void*>(address), stand_in::Space::device)
             ? CUDA_SUCCESS
             : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuIpcGetEventHandle(CUipcEventHandle* handle, CUevent event) {
  constexpr unsigned kNeeded = CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING;
  *handle = {};
  return (event->flags & kNeeded) == kNeeded ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

// There is nothing to wait for: see cuEventRecord.
CUresult cuIpcOpenEventHandle(CUevent* event, CUipcEventHandle) {
  *event = new CUevent_st;
  return CUDA_SUCCESS;
}
