#include "kernels/cuda/cuda_backend.hpp"

#include <algorithm>
#include <iterator>
#include <limits>
#include <map>
#include <utility>

#include "engine/backend/task_timer.hpp"
#include "engine/core/environment.hpp"
#include "engine/core/overloaded.hpp"
#include "kernels/cuda/conv/convolve.hpp"
#include "kernels/cuda/conv/correlation.hpp"
#include "kernels/cuda/conv/layer_mma.hpp"
#include "kernels/cuda/conv/mma.hpp"
#include "kernels/cuda/driver/event_clock.hpp"
#include "kernels/cuda/driver/peers.hpp"
#include "kernels/cuda/plain/formulas.hpp"
#include "kernels/cuda/plain/fourier.hpp"
#include "kernels/cuda/plain/plain.hpp"
#include "kernels/cuda/plain/sequence.hpp"
#include "kernels/cuda/search.hpp"
#include "kernels/cuda/stream/stream.hpp"

namespace fp64sim::cuda {
namespace {

constexpr double kLaunchSeconds = 4e-6;
constexpr double kPcieBytesPerSecond = 20e9;
constexpr double kMemoryOverNvlink = 10;  // in bandwidth, one way, from the V100 to the B200

class CudaBackend : public Backend, public Accelerator {
 public:
  explicit CudaBackend(int ordinal)
      : ordinal_(ordinal), device_(ordinal), copy_kernels_(device_), search_(device_, copy_kernels_) {
    if (const auto numbers = numbers_from_environment("FP64SIM_CUDA_SCHEDULE", 1, 0))
      forced_ = numbers->front();
  }

  std::string name() const override { return "cuda"; }
  std::string description() const override { return device_.description(); }
  bool on_host() const override { return false; }
  bool takes_transfers() const override { return true; }
  std::optional<int> gpu_ordinal() const override { return ordinal_; }
  Index free_bytes() const override { return device_.free_bytes(); }
  Buffer allocate(Index doubles, Memory memory) override { return device_.allocate(doubles, memory); }
  void attach() override { device_.context().enter(); }
  void detach() noexcept override { device_.context().leave(); }
  Accelerator* accelerator() override { return this; }
  DeviceClock* device_clock() override { return &clock_; }

  std::vector<std::unique_ptr<Kernel>> compile(std::span<const Pass> passes) override {
    return compile_plain(device_, passes);
  }

  void run(const Layout& layout, std::span<const Task> tasks) override {
    const Overloaded run_task{[&](const Launch& launch) {
                                if (sequence_ != nullptr) return sequence_->add(layout, launch);
                                static_cast<const PassKernel*>(launch.kernel)->run(layout, launch);
                              },
                              [&](const GridTransfer& transfer) { copy_kernels_.transfer(transfer, layout); },
                              [&](const Inject& source) { copy_kernels_.inject(source, layout); },
                              [&](const Sample& probe) { copy_kernels_.sample(probe, layout); }};
    run_each_task(tasks, run_task);
  }

  void compile_transform() override {
    if (!fourier_) fourier_.emplace(device_, Fourier::Kind::complex);
  }

  void transform(const FourierLines& lines) override {
    compile_transform();
    fourier_.value().run(lines);
  }

  void compile_real_transform() override {
    if (!real_fourier_) real_fourier_.emplace(device_, Fourier::Kind::real);
  }

  void transform_real(const RealLines& lines) override {
    compile_real_transform();
    real_fourier_.value().run(lines);
  }

  std::unique_ptr<CorrelationKernel> compile_correlation(const TiledCorrelation& correlation) override {
    return make_correlation(device_, correlation);
  }

  void copy(std::span<const BoxCopy> copies, Lane lane) override {
    sequence_ != nullptr ? sequence_->add(copies) : copy_kernels_.copy(copies, lane);
  }
  void order(Lane first, Lane then) override { device_.order(first, then); }
  void wait(Lane lane) override { device_.wait(lane); }

  double launch_clocks() const override { return kLaunchSeconds * device_.traits().clocks_per_second; }

  double memory_clocks(double bytes) const override {
    return bytes / (device_.traits().bytes_per_clock * device_.traits().multiprocessors);
  }

  double link_clocks(double bytes) const override {
    if (has_nvlink_) return kMemoryOverNvlink * memory_clocks(bytes);
    return bytes / kPcieBytesPerSecond * device_.traits().clocks_per_second;
  }

  PeerPort& peer_port(bool across_processes) override {
    if (!port_) port_ = make_peer_port(device_, across_processes);
    return *port_;
  }

  double plain_clocks(const Pass& pass, const Layout& layout) const override {
    return cuda::plain_clocks(device_.traits(), pass, layout.block.extent());
  }

  // A forced schedule costs nothing, so as much is fused as can be.
  std::optional<double> fused_clocks(const Fusion& fusion, const Layout& layout) override {
    if (forced_ == 0 || schedules_for(fusion, layout).empty()) return std::nullopt;
    if (forced_) return 0;
    double least = std::numeric_limits<double>::infinity();
    for (const auto& schedule : schedules_for(fusion, layout))
      least = std::min(least, schedule->clocks(layout.block.extent()));
    return least;
  }

  void compile_ahead(const KernelNeeds& needs) override {
    std::vector<Schedule*> to_try;
    for (const auto& [fusion, layout, share] : needs.fusions) {
      if (forced_) break;
      const auto [schedules, are_timed] =
          search_.finalists(schedules_for(fusion, layout), layout.block.extent(), share);
      to_try.insert(to_try.end(), schedules.begin(), are_timed ? schedules.end() : schedules.begin() + 1);
    }
    if (to_try.empty() && needs.sequences.empty()) return;
    std::vector<std::string> sources;  // the longest first
    if (!needs.passes.empty()) sources.push_back(plain_source(needs.passes));
    for (const std::vector<Pass>& passes : needs.sequences) sources.push_back(sequence_source(passes));
    for (const Schedule* schedule : to_try) sources.push_back(schedule->source());
    load_in_parallel(device_, sources);
    for (Schedule* schedule : to_try) schedule->function();
  }

  FusedKernel* choose(const Fusion& fusion, const Layout& layout, double share,
                      const std::function<Trial()>& set_up) override {
    const Schedules& schedules = schedules_for(fusion, layout);
    const Index3 extent = layout.block.extent();
    Schedule* chosen =
        forced_ ? schedules[(*forced_ - 1) % schedules.size()].get()
                : search_.choose(search_.finalists(schedules, extent, share), fusion, extent, set_up);
    if (chosen != nullptr) chosen->function();
    return chosen;
  }

  void forget_plan() override {
    device_.idle_modules().clear();  // those that even this plan had no use for
    schedules_.clear();
    search_.forget();
  }

  void try_all_candidates() override { search_.try_all(); }
  const std::vector<Candidate>& candidates() const override { return search_.candidates(); }

  std::unique_ptr<SequenceKernel> compile_sequence(std::span<const Pass> passes) override {
    return std::make_unique<Sequence>(device_, passes);
  }

  void run_as_one(SequenceKernel& kernel, const std::function<void()>& work) override {
    sequence_ = static_cast<Sequence*>(&kernel);
    sequence_->clear();
    try {
      work();
    } catch (...) {
      sequence_ = nullptr;
      throw;
    }
    std::exchange(sequence_, nullptr)->launch();
  }

  std::vector<std::unique_ptr<Kernel>> compile(std::span<const DeviceFormula> formulas) override {
    return compile_formulas(device_, formulas);
  }
  void derive(const Derivation& derivation) override { cuda::derive(device_, derivation); }

 private:
  // Of a layout they depend only on whether its rows are aligned.
  const Schedules& schedules_for(const Fusion& fusion, const Layout& layout) {
    const auto [entry, is_new] = schedules_.try_emplace({fusion, layout.row % Layout::kAlignment == 0});
    if (is_new) {
      const Fusion& kept = entry->first.first;
      std::array kinds{stream_schedules(device_, kept, layout), convolve_schedules(device_, kept),
                       mma_schedules(device_, kept), layer_mma_schedules(device_, kept)};
      for (Schedules& kind : kinds) std::ranges::move(kind, std::back_inserter(entry->second));
    }
    return entry->second;
  }

  int ordinal_;
  Device device_;
  EventClock clock_{device_};
  bool has_nvlink_ = has_nvlink(device_);
  std::unique_ptr<PeerPort> port_;
  CopyKernels copy_kernels_;
  Sequence* sequence_ = nullptr;  // while it takes the launches and copies
  Search search_;
  std::optional<Fourier> fourier_;
  std::optional<Fourier> real_fourier_;
  std::map<std::pair<Fusion, bool>, Schedules> schedules_;
  std::optional<Index> forced_;  // 0 is the plain kernel, and the other schedules count from 1
};

}  // namespace
}  // namespace fp64sim::cuda

namespace fp64sim {

std::unique_ptr<Backend> make_cuda_backend(int ordinal) {
  return std::make_unique<cuda::CudaBackend>(ordinal);
}

}  // namespace fp64sim
