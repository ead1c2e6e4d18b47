// Each limit is the best of several ways and several tries: a low one would flatter every ratio to it.
#include "library/hardware/machine_limits.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>

#include "engine/backend/box_copy.hpp"
#include "engine/exec/signals.hpp"
#include "engine/exec/storage.hpp"
#include "engine/parallel/world.hpp"
#include "kernels/jit/host_compiler.hpp"

namespace fp64sim {

const std::map<std::string_view, std::string_view>& embedded_limit_loops();

namespace {

constexpr int kLimitTries = 3;
constexpr Index kMebibyte = (1 << 20) / sizeof(double);  // in doubles

struct Timing {
  double seconds = 0;
  double rate = 0;
};

// `work` returns how much it did. All ranks start together, and the slowest ends the try.
Timing best_of(int tries, const std::function<Index()>& work) {
  Timing best;
  for (int i = 0; i < tries; ++i) {
    world::all_reduce(0, world::Combine::sum);
    const double start = seconds_since_start();
    const Index amount = work();
    const auto nanoseconds = static_cast<Index>((seconds_since_start() - start) * 1e9);
    const double seconds = 1e-9 * static_cast<double>(world::all_reduce(nanoseconds, world::Combine::max));
    const double rate = static_cast<double>(world::all_reduce(amount, world::Combine::sum)) / seconds;
    if (rate > best.rate) best = {seconds, rate};
  }
  return best;
}

double rate_on_threads(int threads, int tries, const std::function<Index(int thread)>& work) {
  const auto on_all = [&] {
    Index amount = 0;
#pragma omp parallel for num_threads(threads) schedule(static, 1) reduction(+ : amount)
    for (int thread = 0; thread < threads; ++thread) amount += work(thread);
    return amount;
  };
  return best_of(tries, on_all).rate;
}

MachineLimits cpu_limits(Backend& backend, int threads) {
  // Far more than any cache holds. The odd lines keep the streams of a share out of each other's cache sets.
  const Index node_threads = world::sum_over_node(threads);
  const Index share = std::max<Index>(512 / node_threads, 32) * kMebibyte + 8 * 8 * 37;
  std::optional<HostLibrary> loops;
  Buffer from;
  Buffer to;
  world::agree([&] {
    loops.emplace(fmt::format("constexpr int kLanes = {}, kRegisters = {};\n{}", cpu_target().lanes,
                              cpu_target().registers, embedded_limit_loops().at("limit_loops.hpp")));
    from = backend.allocate(share * threads, Memory::device);
    to = backend.allocate(share * threads, Memory::device);
  });
  // Pages of zeros may be shared, and some CPUs skip a store of zeros over zeros.
#pragma omp parallel for num_threads(threads) schedule(static, 1)
  for (int thread = 0; thread < threads; ++thread) std::fill_n(from.get() + thread * share, share, 0.7);

  using Loop = void (*)(const double* from, double* to, Index doubles, Index streams);
  const auto named = [&](const char* name) { return reinterpret_cast<Loop>(loops->symbol(name)); };
  const auto array_bytes_per_second = [&](Loop loop, std::initializer_list<Index> stream_counts) {
    double best = 0;
    for (const Index streams : stream_counts) {
      best = std::max(best, rate_on_threads(threads, kLimitTries, [&](int thread) {
                        loop(from.get() + thread * share, to.get() + thread * share, share, streams);
                        return 8 * share;
                      }));
    }
    return best;
  };
  const Loop library_copy = [](const double* source, double* target, Index doubles, Index) {
    std::memcpy(target, source, doubles * sizeof(double));
  };
  const auto multiply_add = reinterpret_cast<Index (*)(Index)>(loops->symbol("multiply_add"));
  return {.copy_bytes = 2 * std::max({array_bytes_per_second(named("copy_streaming"), {1, 2, 4}),
                                      array_bytes_per_second(named("copy_ordinary"), {1, 2, 4}),
                                      array_bytes_per_second(library_copy, {1})}),
          .read_bytes = array_bytes_per_second(named("read_only"), {1, 2, 4, 8}),
          .flops = rate_on_threads(threads, 4 * kLimitTries, [&](int) { return multiply_add(10'000'000); })};
}

// Loads a cell, takes it through independent chains of FMAs, and stores their sum.
Pass chains_of_fmas(int chains, int length) {
  using Kind = Instruction::Kind;
  Pass pass;
  pass.buffers = 2;
  const auto add = [&](const Instruction& instruction) {
    pass.code.push_back(instruction);
    return static_cast<Value>(pass.code.size() - 1);
  };
  const Value cell = add({.kind = Kind::load});
  Value sum = cell;
  for (int chain = 0; chain < chains; ++chain) {
    Value link = add({.kind = Kind::constant, .bits = std::bit_cast<std::uint64_t>(chain + 2.0)});
    for (int i = 0; i < length; ++i) {
      link = add({.kind = Kind::apply, .op = Op::fma, .operands = {link, cell, cell}});
    }
    sum = add({.kind = Kind::apply, .op = Op::add, .operands = {sum, link}});
  }
  pass.stores.push_back({.buffer = 1, .value = sum});
  return pass;
}

// A card draws more power on random bits than on zeros, and may lower its clock for that.
Pass random_values() {
  using Kind = Instruction::Kind;
  Pass pass;
  pass.buffers = 1;
  for (const int axis : {kZ, kY, kX}) pass.code.push_back({.kind = Kind::cell_index, .index = axis});
  pass.code.push_back({.kind = Kind::apply, .op = Op::philox, .operands = {0, 1, 2}});
  pass.stores.push_back({.value = 3});
  return pass;
}

// The way that a file's values take: from the host's ordinary memory, with the channels last.
double upload_rate(Backend& backend, int channels, Index doubles) {
  const Box box{{}, {ceil_div(doubles / channels, 16 * 256), 16, 256}};
  const Layout layout(box.hi, box, {1, 1, 1});
  const Problem nothing;
  const Recording unrecorded;
  Plan plan{nothing, unrecorded};
  plan.slots.push_back({channels, std::nullopt});
  std::optional<Storage> storage;
  std::vector<double> values;
  world::agree([&] {
    storage.emplace(plan, plan.slots, layout, backend);
    values.assign(box.cells() * channels, 0.7);
  });
  return best_of(kLimitTries,
                 [&] {
                   storage.value().write(0, box, values);
                   return 8 * std::ssize(values);
                 })
      .rate;
}

// On arrays that grow to 1 GiB, unless the device is so slow that smaller ones already take long.
MachineLimits gpu_limits(Backend& backend) {
  constexpr int kChains = 8;
  constexpr int kLength = 128;
  const std::array passes{chains_of_fmas(0, 0), chains_of_fmas(kChains, kLength), random_values()};
  std::vector<std::unique_ptr<Kernel>> kernels;
  world::agree([&] { kernels = backend.compile(passes); });
  for (Index planes = 2;; planes *= 8) {
    const Box box{{}, {planes, 32, 512}};
    const Layout layout(box.hi, box, {});
    Buffer from;
    Buffer to;
    world::agree([&] {
      from = backend.allocate(layout.doubles(1), Memory::device);
      to = backend.allocate(layout.doubles(1), Memory::device);
    });
    const Task fill = Launch{kernels[2].get(), box, {from.get() + layout.origin}, {}};
    backend.run(layout, {&fill, 1});
    backend.wait(Lane::compute);
    const auto launches = [&](const Kernel& kernel, Index amount_per_cell) {
      const Task launch = Launch{&kernel, box, {from.get() + layout.origin, to.get() + layout.origin}, {}};
      return best_of(kLimitTries, [&] {
        backend.run(layout, {&launch, 1});
        backend.wait(Lane::compute);
        return amount_per_cell * box.cells();
      });
    };
    const Timing arithmetic = launches(*kernels[1], 2 * kChains * kLength);
    if (arithmetic.seconds < 0.1 && box.cells() < 1024 * kMebibyte) continue;
    const BoxCopy whole = linear_copy(from.get(), to.get(), box.cells());
    const Timing copied = best_of(kLimitTries, [&] {
      backend.copy({&whole, 1}, Lane::compute);
      backend.wait(Lane::compute);
      return 16 * box.cells();
    });
    MachineLimits limits{std::max(copied.rate, launches(*kernels[0], 16).rate), std::nullopt,
                         arithmetic.rate};
    for (const int channels : {3, 4, 18})
      limits.upload_bytes[channels] = upload_rate(backend, channels, box.cells() / 4);
    return limits;
  }
}

}  // namespace

void MachineLimits::keep_best(const MachineLimits& other) {
  copy_bytes = std::max(copy_bytes, other.copy_bytes);
  read_bytes = std::max(read_bytes, other.read_bytes);
  flops = std::max(flops, other.flops);
  for (const auto& [channels, rate] : other.upload_bytes)
    upload_bytes[channels] = std::max(upload_bytes[channels], rate);
}

MachineLimits measure_limits(Backend& backend, int threads) {
  return backend.on_host() ? cpu_limits(backend, threads) : gpu_limits(backend);
}

}  // namespace fp64sim
