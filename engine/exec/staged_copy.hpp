// Copies between a device and any memory of the host, which the device cannot reach. They pass through two
// pinned slabs: the host packs or unpacks one while the other travels.
#pragma once

#include <span>

#include "engine/backend/backend.hpp"

namespace fp64sim {

Index doubles_to_pin(std::span<const BoxCopy> copies);

// These run on the compute lane, and wait for it.
void staged_upload(std::span<const BoxCopy> copies, Backend& backend, double* pinned);
void staged_download(std::span<const BoxCopy> copies, Backend& backend, double* pinned);

}  // namespace fp64sim
