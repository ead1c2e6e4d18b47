// The stand-in GPU's memory. The host cannot reach device memory, nor kernels pinned memory, so every byte
// that crosses is counted. A card is known by its bus.
#pragma once

#include <cstddef>
#include <functional>
#include <mutex>
#include <string>

namespace stand_in {

// Prints the cause and ends the process, as a fault would.
[[noreturn]] void fail(const std::string& cause);

// The stand-in serves one thread at a time. All else here and in machine.hpp needs this lock.
std::unique_lock<std::recursive_mutex> take_turn();

enum class Space { device, pinned };

void* allocate(std::size_t bytes, Space space, int bus);  // full of NaN, between guard pages
bool release(void* start, Space space);
bool holds(Space space, const void* start, std::size_t bytes);  // in one allocation
std::size_t device_bytes_in_use(int bus);
bool has_all_canaries();

// What another process needs to map an allocation.
struct Export {
  int process;
  int file;
  int bus;
  std::size_t bytes;
};
bool export_memory(void* start, Export& result);  // false unless a device allocation starts there
void* import_memory(const Export& given);         // null if it fails; `release` takes it
bool allow_peer(int bus, int peer_bus);           // false if it was allowed already
// Whether a kernel on that card reads from another card or process there. It fails if that is not allowed.
bool is_read_from_peer(const void* address, int bus);

void enter_kernel();
void return_to_host();
void as_copy_engine(const std::function<void()>& work);  // with both spaces in reach

char* guarded_pages(std::size_t bytes);
inline std::size_t round_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }
inline constexpr char kNanByte = '\xff';

}  // namespace stand_in
