// Direct copies between a node's GPUs: peer access within a process, and CUDA IPC between processes.
#pragma once

#include <memory>

#include "engine/backend/peer_port.hpp"
#include "kernels/cuda/driver/device.hpp"

namespace fp64sim::cuda {

std::unique_ptr<PeerPort> make_peer_port(Device& device, bool across_processes);

// Whether NVLink joins it to another visible card. Otherwise they have PCIe at best.
bool has_nvlink(const Device& device);

}  // namespace fp64sim::cuda
