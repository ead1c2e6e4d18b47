#include "tests/stand_in/machine.hpp"

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cmath>
#include <csignal>
#include <cstring>
#include <numeric>
#include <optional>
#include <random>
#include <utility>
#include <vector>

namespace stand_in {
namespace {

constexpr std::size_t kMostSharedBytes = 256 << 10;
constexpr std::size_t kStackBytes = 512 << 10;
constexpr std::size_t kWarp = 32;
constexpr std::size_t kCopyBytes = 16;
constexpr std::size_t kQueueDepth = 1024;

std::minstd_rand& luck() {
  static std::minstd_rand engine(setting("SEED", 1));
  return engine;
}

bool toss() { return std::bernoulli_distribution()(luck()); }

std::vector<Stream*> streams;

// A fiber for each thread of a block, kept from kernel to kernel.
struct Fiber {
  static constexpr int kReturned = 0, kWaitsForWarp = -1;
  boost::context::fiber self;
  boost::context::fiber scheduler;
  int stopped_at = kReturned;  // the line of a barrier

  struct Copy {
    double* to;
    const double* from;
    unsigned long group;
  };
  std::deque<Copy> copies;  // on their way
  unsigned long groups = 0;

  // Of its last two mmas, since a lane may come to the next before the others have finished this one.
  struct Operands {
    double upper, lower, factor;
  };
  std::array<Operands, 2> operands{};
  int turn = 0;
};

auto& fibers = *new std::array<Fiber, 1024>;  // never unwound

const Grid* running_grid = nullptr;
Fiber* running_fiber = nullptr;

void yield(int line) {
  Fiber& fiber = *running_fiber;
  fiber.stopped_at = line;
  fiber.scheduler = std::move(fiber.scheduler).resume();
}

// The copy arrives as late as it may, and until then its place holds NaN.
void start_copy(double* to, const double* from) {
  if ((reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from)) % kCopyBytes != 0)
    fail(running_grid->name + " started a misaligned copy");
  std::memset(to, kNanByte, kCopyBytes);
  running_fiber->copies.push_back({to, from, running_fiber->groups});
}

void wait_for_copies(unsigned pending) {
  Fiber& fiber = *running_fiber;
  ++fiber.groups;
  for (; !fiber.copies.empty() && fiber.copies.front().group + pending < fiber.groups;
       fiber.copies.pop_front())
    std::memcpy(fiber.copies.front().to, fiber.copies.front().from, kCopyBytes);
}

// As a chain of FMAs in rising k, unless the card is to round otherwise.
void multiply_add(double* sums, double upper, double lower, double factor) {
  static const bool is_backward = setting("BACKWARD_MMA", 0) != 0;
  Fiber& fiber = *running_fiber;
  const int turn = fiber.turn ^= 1;
  fiber.operands.at(turn) = {upper, lower, factor};
  yield(Fiber::kWaitsForWarp);
  const auto lane = static_cast<std::size_t>(&fiber - fibers.data()) % kWarp;
  const Fiber* warp = &fiber - lane;
  for (std::size_t i = 0; i < 4; ++i) {
    for (std::size_t term = 0; term < 4; ++term) {
      const std::size_t k = is_backward ? 3 - term : term;
      const Fiber::Operands& row = warp[lane / 4 * 4 + k].operands.at(turn);
      const Fiber::Operands& column = warp[(lane % 4 * 2 + i % 2) * 4 + k].operands.at(turn);
      sums[i] = std::fma(i < 2 ? row.upper : row.lower, column.factor, sums[i]);
    }
  }
}

int resume(unsigned thread) {
  Fiber& fiber = *(running_fiber = &fibers.at(thread));
  if (!fiber.self) {
    fiber.self = {std::allocator_arg, boost::context::protected_fixedsize_stack(kStackBytes),
                  [&fiber](boost::context::fiber&& scheduler) -> boost::context::fiber {
                    fiber.scheduler = std::move(scheduler);
                    for (;;) {
                      running_grid->entry->call(running_grid->argument.data());
                      if (!fiber.copies.empty()) fail(running_grid->name + " left copies on their way");
                      fiber.turn = 0;
                      yield(Fiber::kReturned);
                    }
                  }};
  }
  fiber.self = std::move(fiber.self).resume();
  return fiber.stopped_at;
}

struct Place {
  unsigned number;
  Dim3 index;
};

std::vector<Place> shuffled_places(Dim3 size) {
  std::vector<Place> places;
  for (unsigned i = 0; i < size.x * size.y * size.z; ++i) {
    places.push_back({i, {i % size.x, i / size.x % size.y, i / size.x / size.y}});
  }
  std::shuffle(places.begin(), places.end(), luck());
  return places;
}

// Takes the threads to their next stop, where all must be.
int run_to_one_stop(const Grid& grid, const std::vector<Place>& threads,
                    const std::function<int(const Place&)>& run) {
  std::optional<int> stop;
  for (const Place& thread : threads) {
    const int line = run(thread);
    if (stop && line != stop) fail("the threads of " + grid.name + " do not meet at one barrier");
    stop = line;
  }
  return stop.value();
}

void run_block(const Grid& grid, std::vector<Place>& threads) {
  static char* const arena = guarded_pages(kMostSharedBytes);
  const std::size_t bytes = round_up(grid.shared_bytes, 16);
  grid.thread->shared = toss() ? arena : arena + kMostSharedBytes - bytes;  // against either guard page
  std::memset(grid.thread->shared, kNanByte, bytes);
  const auto run_thread = [&](const Place& thread) {
    grid.thread->index = thread.index;
    return resume(thread.number);
  };
  // A thread that comes to an mma takes its warp along, as far as the block's next barrier.
  std::vector<bool> has_gone_ahead;
  const auto run_with_warp = [&](const Place& thread) {
    if (has_gone_ahead[thread.number / kWarp]) return fibers.at(thread.number).stopped_at;
    int stop = run_thread(thread);
    if (stop != Fiber::kWaitsForWarp) return stop;
    std::vector<Place> warp;
    std::ranges::copy_if(threads, std::back_inserter(warp),
                         [&](const Place& each) { return each.number / kWarp == thread.number / kWarp; });
    stop = run_to_one_stop(grid, warp, [&](const Place& each) {
      return each.number == thread.number ? stop : run_thread(each);
    });
    while (stop == Fiber::kWaitsForWarp) stop = run_to_one_stop(grid, warp, run_thread);
    has_gone_ahead[thread.number / kWarp] = true;
    return stop;
  };
  do {
    if (toss()) std::reverse(threads.begin(), threads.end());
    has_gone_ahead.assign(fibers.size() / kWarp, false);
  } while (run_to_one_stop(grid, threads, run_with_warp) != Fiber::kReturned);
}

void report_fault(int signal) {
  fail(running_grid->name +
       (signal == SIGSEGV ? " touched memory out of bounds" : " made a misaligned or out-of-range access"));
}

}  // namespace

Stream::Stream() { streams.push_back(this); }

void finish_all_streams() {
  for (Stream* stream : streams) stream->wait_until(stream->enqueued);
}

Stream::~Stream() {
  finish_all_streams();  // they may be waiting for this one
  std::erase(streams, this);
}

void Stream::enqueue(std::function<void()> work) {
  queue.push_back(std::move(work));
  if (++enqueued % kQueueDepth == 0) wait_until(enqueued - kQueueDepth);
}

void Stream::run_until(std::uint64_t count) {
  while (enqueued - queue.size() < count) {
    const auto work = std::move(queue.front());
    queue.pop_front();
    work();
  }
}

void Stream::wait_until(std::uint64_t count) {
  for (Stream* other : streams) {
    if (other != this && toss()) other->run_until(other->enqueued);
  }
  run_until(count);
  return_to_host();
}

void run_grid(const Grid& grid) {
  enter_kernel();
  running_grid = &grid;
  struct sigaction ours {};
  ours.sa_handler = report_fault;
  std::array<std::pair<int, struct sigaction>, 3> theirs{{{SIGSEGV, {}}, {SIGILL, {}}, {SIGTRAP, {}}}};
  for (auto& [signal, action] : theirs) sigaction(signal, &ours, &action);

  *grid.thread = {{},    {},         grid.threads,    grid.blocks, nullptr,
                  yield, start_copy, wait_for_copies, multiply_add};
  std::vector<Place> threads = shuffled_places(grid.threads);
  std::vector<Place> blocks = shuffled_places(grid.blocks);
  const char* faulty = std::getenv("FP64SIM_STAND_IN_FAULTY_KERNEL");
  if (faulty != nullptr && grid.name.find(faulty) != std::string::npos) blocks.pop_back();
  for (const Place& block : blocks) {
    grid.thread->block = block.index;
    run_block(grid, threads);
  }

  for (auto& [signal, action] : theirs) sigaction(signal, &action, nullptr);
  if (!has_all_canaries()) fail(grid.name + " wrote out of bounds");
}

}  // namespace stand_in
