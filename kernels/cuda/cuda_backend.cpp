#include "kernels/cuda/cuda_backend.hpp"

#include <algorithm>
#include <iterator>

#include "engine/core/environment.hpp"
#include "kernels/cuda/choice.hpp"
#include "kernels/cuda/convolve.hpp"
#include "kernels/cuda/mover.hpp"
#include "kernels/cuda/plain.hpp"
#include "kernels/cuda/stream.hpp"

namespace fp64sim::cuda {
namespace {

// Odd, so that a sweep ends in the other buffer of a pair than it starts in. Deepest first.
constexpr std::array kFusedDepths{5, 3};

// A deeper sweep needs deeper halos and gives up their overlap, so it has to promise this much.
constexpr double kLeastGain = 1.15;

Schedules joined(Schedules first, Schedules second) {
  std::ranges::move(second, std::back_inserter(first));
  return first;
}

Schedules single_step_schedules(Device& device, const Pass& pass) {
  return joined(stream_schedules(device, pass, {}, 1), convolve_schedules(device, pass));
}

// How `next` takes over from `launch`, if the two differ only in that pairs of buffers have changed places.
std::optional<Feeds> feeds_between(const Launch& launch, const Launch& next) {
  if (!launch.is_transient || next.kernel != launch.kernel) return std::nullopt;
  Feeds feeds;
  std::vector<double*> swapped = launch.buffers;
  for (const Store& store : launch.kernel->pass.stores) {
    const auto input = std::ranges::find(next.buffers, launch.buffers[store.buffer]) - next.buffers.begin();
    if (input == std::ssize(swapped) || input == store.buffer) return std::nullopt;
    if (feeds.emplace(input, store.buffer).second) std::swap(swapped[input], swapped[store.buffer]);
  }
  return swapped == next.buffers ? std::optional(feeds) : std::nullopt;
}

// The launches at the start of `tasks` that are steps of one pass, with nothing between them.
struct Chain {
  explicit Chain(std::span<const Task> tasks) : steps{&std::get<Launch>(tasks.front())} {
    for (const Task& task : tasks.subspan(1)) {
      const auto* next = std::get_if<Launch>(&task);
      if (next == nullptr || std::ssize(steps) == kFusedDepths.front()) break;
      const std::optional<Feeds> found = feeds_between(*steps.back(), *next);
      if (!found || (steps.size() > 1 && *found != feeds)) break;
      feeds = *found;
      steps.push_back(next);
    }
  }

  std::vector<const Launch*> steps;
  Feeds feeds;
};

class CudaKernel : public Kernel {
 public:
  CudaKernel(Device& device, const Pass& source, std::unique_ptr<Schedule> plain)
      : Kernel(source), device_(device), plain_(*plain), single_(device, with_plain(std::move(plain))) {}

  // Takes the first of the steps, or more at once, and returns how many.
  std::size_t run(const Layout& layout, const Chain& chain, std::optional<Index> forced) const {
    const bool is_plain = forced == 0 || (!can_stream(layout) && pass.convolutions.empty());
    for (const int depth : kFusedDepths) {
      if (is_plain || depth > std::ssize(chain.steps)) continue;
      const Steps steps = std::span(chain.steps).first(depth);
      const Index3 extent = steps.back()->box.extent();
      Choice& choice = fused(chain.feeds, depth);
      if (forced ? choice.size() == 0 : choice.clocks(extent) >= depth * single_.clocks(extent)) continue;
      (forced ? choice[(*forced - 1) % choice.size()] : choice.fastest(layout, steps)).run(layout, steps);
      return depth;
    }
    const Steps step = std::span(chain.steps).first(1);
    if (is_plain || single_.size() == 1) {
      plain_.run(layout, step);
    } else {
      (forced ? single_[1 + (*forced - 1) % (single_.size() - 1)] : single_.fastest(layout, step))
          .run(layout, step);
    }
    return 1;
  }

  void compile_single_steps(const Index3& extent) const { single_.compile_finalists(extent); }

  void compile_fused_steps(const Index3& extent, const Feeds& feeds, int deepest) const {
    for (const int depth : kFusedDepths) {
      if (depth <= deepest) fused(feeds, depth).compile_finalists(extent);
    }
  }

 private:
  Schedules with_plain(std::unique_ptr<Schedule> plain) const {
    Schedules first;
    first.push_back(std::move(plain));
    return joined(std::move(first), single_step_schedules(device_, pass));
  }

  Choice& fused(const Feeds& feeds, int depth) const {
    const auto known = fused_.find({feeds, depth});
    if (known != fused_.end()) return known->second;
    return fused_.try_emplace({feeds, depth}, device_, stream_schedules(device_, pass, feeds, depth))
        .first->second;
  }

  Device& device_;
  Schedule& plain_;
  mutable Choice single_;  // the plain schedule is its first
  mutable std::map<std::pair<Feeds, int>, Choice> fused_;
};

class CudaBackend : public Backend {
 public:
  explicit CudaBackend(int ordinal) : device_(ordinal), mover_(device_) {
    if (const auto numbers = numbers_from_environment("FP64SIM_CUDA_SCHEDULE", 1, 0))
      forced_ = numbers->front();
  }

  std::string name() const override { return "cuda"; }
  std::string description() const override { return device_.description(); }
  bool on_host() const override { return false; }
  Index free_bytes() const override { return device_.free_bytes(); }
  Buffer allocate(Index doubles, Memory memory) override { return device_.allocate(doubles, memory); }

  std::vector<std::unique_ptr<Kernel>> compile(std::span<const Pass> passes) override {
    Schedules plain = plain_schedules(device_, passes);
    std::vector<std::unique_ptr<Kernel>> kernels;
    for (std::size_t i = 0; i < passes.size(); ++i) {
      kernels.push_back(std::make_unique<CudaKernel>(device_, passes[i], std::move(plain[i])));
    }
    return kernels;
  }

  // Fusing repeats the arithmetic of the tiles' rims, so it does not pay on a card with few FP64 units.
  int sweep_depth(const StepProfile& profile) const override {
    if (profile.only_pass == nullptr || forced_ == 0) return 0;
    const Pass& pass = *profile.only_pass;
    int best_depth = 0;
    double best_clocks =
        std::min(plain_clocks(device_.traits(), Work(pass), profile.block),
                 Choice(device_, single_step_schedules(device_, pass)).clocks(profile.block));
    for (auto shallowest = kFusedDepths.rbegin(); shallowest != kFusedDepths.rend(); ++shallowest) {
      const int depth = *shallowest;
      const double clocks =
          Choice(device_, stream_schedules(device_, pass, profile.feeds, depth)).clocks(profile.block) /
          depth;
      if (clocks * kLeastGain > best_clocks) continue;
      best_depth = depth;
      best_clocks = clocks;
    }
    planned_ = {&pass, profile.feeds, best_depth};
    return best_depth;
  }

  // Keeps the compiler out of the time that steps take.
  void specialize(std::span<const std::unique_ptr<Kernel>> kernels, const Layout& layout) override {
    if (forced_) return;
    for (const auto& each : kernels) {
      const auto& kernel = static_cast<const CudaKernel&>(*each);
      kernel.compile_single_steps(layout.block.extent());
      if (&kernel.pass == planned_.pass)
        kernel.compile_fused_steps(layout.block.extent(), planned_.feeds, planned_.depth);
    }
  }

  void run(const Layout& layout, std::span<const Task> tasks) override {
    while (!tasks.empty()) {
      std::size_t taken = 1;
      if (const auto* launch = std::get_if<Launch>(&tasks.front())) {
        taken = static_cast<const CudaKernel*>(launch->kernel)->run(layout, Chain(tasks), forced_);
      } else if (const auto* source = std::get_if<Inject>(&tasks.front())) {
        mover_.inject(*source);
      } else {
        mover_.sample(std::get<Sample>(tasks.front()));
      }
      tasks = tasks.subspan(taken);
    }
  }

  void copy(std::span<const BoxCopy> copies, Lane lane) override { mover_.copy(copies, lane); }
  void order(Lane first, Lane then) override { device_.order(first, then); }
  void wait(Lane lane) override { device_.wait(lane); }

 private:
  mutable Device device_;  // schedules hold it even to give an estimate
  Mover mover_;
  mutable struct {
    const Pass* pass = nullptr;
    Feeds feeds;
    int depth = 0;
  } planned_;                    // the last sweep that `sweep_depth` asked for
  std::optional<Index> forced_;  // 0 is the plain kernel, and the other schedules count from 1
};

}  // namespace
}  // namespace fp64sim::cuda

namespace fp64sim {

std::unique_ptr<Backend> make_cuda_backend(int ordinal) {
  return std::make_unique<cuda::CudaBackend>(ordinal);
}

}  // namespace fp64sim
