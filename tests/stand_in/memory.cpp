#include "tests/stand_in/memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <set>
#include <thread>
#include <utility>

#include "tests/stand_in/cards.hpp"

namespace stand_in {
namespace {

constexpr std::size_t kAlignment = 256;
constexpr std::size_t kGuardBytes = 1 << 20;
constexpr char kCanary = '\x7b';

char* reserve_pages(std::size_t bytes) {
  void* mapping = mmap(nullptr, bytes + 2 * kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) fail("the host is out of memory");
  return static_cast<char*>(mapping) + kGuardBytes;
}

// It ends as near to the guard page as its alignment allows. Canaries fill the rest of its pages.
struct Allocation {
  Allocation(std::size_t size, Space where, int card)
      : space(where),
        bus(card),
        bytes(size),
        page_bytes(round_up(bytes, getpagesize())),
        pages(reserve_pages(page_bytes)),
        start(pages + page_bytes - round_up(bytes, kAlignment)) {}

  void set_reachable(bool reachable) {
    if (std::exchange(is_reachable, reachable) != reachable)
      mprotect(pages, page_bytes, reachable ? PROT_READ | PROT_WRITE : PROT_NONE);
  }

  void back_by(int descriptor) {
    if (mmap(pages, page_bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, descriptor, 0) == MAP_FAILED)
      fail("cannot share memory");
    is_reachable = false;
  }

  bool has_its_canaries() const {
    const auto intact = [](const char* from, const char* to) {
      return from == to || (*from == kCanary && std::memcmp(from, from + 1, to - from - 1) == 0);
    };
    return intact(pages, start) && intact(start + bytes, pages + page_bytes);
  }

  Space space;
  int bus;
  std::size_t bytes;
  std::size_t page_bytes;
  char* pages;
  char* start;
  bool is_reachable = false;
  bool is_imported = false;
  int file = -1;  // once it is exported
  std::thread::id owner = std::this_thread::get_id();
};

std::map<const void*, Allocation> allocations;
std::set<std::pair<int, int>> peers;

// Another thread may be at work on its own pinned memory meanwhile.
void set_reachable(bool device, bool pinned) {
  if (is_dry_run()) return;
  for (auto& [start, each] : allocations)
    each.set_reachable(each.space == Space::device ? device
                                                   : pinned || each.owner != std::this_thread::get_id());
}

const Allocation* allocation_at(const void* address) {
  const auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return nullptr;
  const Allocation& found = std::prev(after)->second;
  return address < found.start + found.bytes ? &found : nullptr;
}

}  // namespace

void fail(const std::string& cause) {
  std::fprintf(stderr, "stand-in GPU: %s\n", cause.c_str());
  _exit(70);
}

std::unique_lock<std::recursive_mutex> take_turn() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

char* guarded_pages(std::size_t bytes) {
  char* pages = reserve_pages(bytes);
  mprotect(pages, bytes, PROT_READ | PROT_WRITE);
  return pages;
}

void* allocate(std::size_t bytes, Space space, int bus) {
  Allocation made(bytes, space, bus);
  if (space == Space::pinned || !is_dry_run()) {
    made.set_reachable(true);
    std::memset(made.pages, kCanary, made.page_bytes);
    std::memset(made.start, kNanByte, bytes);
  }
  made.set_reachable(space == Space::pinned);
  return allocations.emplace(made.start, made).first->second.start;
}

bool release(void* start, Space space) {
  const auto found = allocations.find(start);
  if (found == allocations.end() || found->second.space != space) return false;
  munmap(found->second.pages - kGuardBytes, found->second.page_bytes + 2 * kGuardBytes);
  if (found->second.file >= 0) close(found->second.file);
  allocations.erase(found);
  return true;
}

bool holds(Space space, const void* start, std::size_t bytes) {
  const auto turn = take_turn();
  const Allocation* found = allocation_at(start);
  return found != nullptr && found->space == space &&
         static_cast<const char*>(start) + bytes <= found->start + found->bytes;
}

std::size_t device_bytes_in_use(int bus) {
  std::size_t bytes = 0;
  for (const auto& [start, each] : allocations)
    bytes += each.space == Space::device && each.bus == bus && !each.is_imported ? each.bytes : 0;
  return bytes;
}

bool has_all_canaries() {
  return std::ranges::all_of(allocations, [](const auto& entry) {
    const Allocation& each = entry.second;
    return each.space != Space::device || each.is_imported || each.has_its_canaries();
  });
}

bool export_memory(void* start, Export& result) {
  const auto found = allocations.find(start);
  if (found == allocations.end() || found->second.space != Space::device) return false;
  Allocation& each = found->second;
  if (each.file < 0) {
    each.file = memfd_create("device memory", MFD_CLOEXEC);
    if (!is_dry_run()) {
      each.set_reachable(true);
      if (write(each.file, each.pages, each.page_bytes) < 0) fail("cannot share memory");
      each.back_by(each.file);
    }
  }
  result = {getpid(), each.file, each.bus, each.bytes};
  return true;
}

// A link that is faulty leads to zeros.
void* import_memory(const Export& given) {
  const std::string path = "/proc/" + std::to_string(given.process) + "/fd/" + std::to_string(given.file);
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return nullptr;
  Allocation made(given.bytes, Space::device, given.bus);
  made.is_imported = true;
  if (setting("FAULTY_LINK", 0) != given.bus) made.back_by(file);
  close(file);
  return allocations.emplace(made.start, made).first->second.start;
}

bool allow_peer(int bus, int peer_bus) { return peers.emplace(bus, peer_bus).second; }

bool is_read_from_peer(const void* address, int bus) {
  const Allocation* found = allocation_at(address);
  if (found == nullptr || found->is_imported) return found != nullptr;
  if (found->bus != bus && !peers.contains({bus, found->bus}))
    fail("a kernel reads a card that is not its peer");
  return found->bus != bus;
}

void enter_kernel() { set_reachable(true, false); }

void return_to_host() { set_reachable(false, true); }

void as_copy_engine(const std::function<void()>& work) {
  const auto turn = take_turn();
  set_reachable(true, true);
  work();
  return_to_host();
}

}  // namespace stand_in
