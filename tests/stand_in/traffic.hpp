// The bytes that a launch loads from device memory and stores there. A dry run executes nothing, so they are
// worked out from the launch's argument, and from the loads, stores and loop bounds in the kernel's code.
//
// A kernel that takes tiles onto the chip counts all that each tile loads: its rim, the planes that warm a
// march up, and what overhangs the box. One that reads through the cache counts each cell once, with the rim
// of its whole box.
#pragma once

#include <cstddef>
#include <cstring>
#include <functional>
#include <string>

namespace stand_in {

using Traffic = std::function<std::size_t(const std::string& argument)>;

// Empty for a kernel that sweeps no array, and for the copies, which `Counters` follows box by box.
Traffic traffic_of(const std::string& kernel, const std::string& source);

// A layer's loops run over tables that the host uploads, and a dry run has no memory to hold them.
void remember_table(const void* address, const std::string& bytes);

template <class T>
T read_at(const std::string& bytes, std::size_t offset) {
  T value;
  std::memcpy(&value, &bytes.at(offset), sizeof value);
  return value;
}

}  // namespace stand_in
