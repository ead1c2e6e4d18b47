// One GPU: its memory, and a stream for each lane.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "engine/backend/backend.hpp"
#include "kernels/cuda/driver/libraries.hpp"

namespace fp64sim::cuda {

// What schedules are chosen by. Rates and sizes are those of one multiprocessor.
struct Traits {
  std::string name;
  int architecture = 0;  // that kernels are compiled for: 90 is sm_90
  int multiprocessors = 0;
  int registers = 0;
  int shared_bytes = 0;
  int shared_bytes_per_block = 0;
  double fp64_per_clock = 0;   // instructions, each on one value
  double bytes_per_clock = 0;  // to and from device memory
  double clocks_per_second = 0;
  bool has_fp64_tensor_cores = false;  // that are faster than its FMA units
};

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

CUdevice device_at(int ordinal);

// A card's primary context, which is the one that a CUDA-aware MPI uses. It is never released, since MPI
// outlives us. The thread gets its earlier context back, so that another library's work stays on its own
// card.
class Context {
 public:
  Context(CUdevice device, const std::string& description);  // and enters it
  ~Context() { leave(); }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  CUcontext handle() const { return own_; }
  void enter();
  void leave() noexcept;

 private:
  CUcontext own_ = nullptr;
  std::optional<CUcontext> earlier_;  // while it is entered; it may be null
};

using Event = std::unique_ptr<CUevent_st, CUresult (*)(CUevent)>;
Event make_event(unsigned flags);

// By their source.
using LoadedModules = std::multimap<std::string, std::unique_ptr<CUmod_st, CUresult (*)(CUmodule)>>;

class Device {
 public:
  // Throws MachineError, with a hint, if the card cannot be used.
  explicit Device(int ordinal);

  const Traits& traits() const { return traits_; }
  const std::string& description() const { return description_; }
  CUdevice handle() const { return device_; }
  Context& context() { return context_; }
  Index free_bytes() const;

  // Full of zeros. Freeing it waits for both lanes.
  Buffer allocate(Index doubles, Memory memory);
  bool is_pinned(const double* pointer) const;

  CUstream stream(Lane lane) const { return streams_.at(static_cast<int>(lane)).get(); }
  void order(Lane first, Lane then);
  void wait(Lane lane);
  void finish_quietly();  // waits for both lanes and throws nothing, for a destructor

  // Those that no Module holds now. The next one with the same source takes its code from here.
  LoadedModules& idle_modules() { return idle_modules_; }

  // How long the GPU takes over what `work` gives to the compute lane.
  double seconds_for(const std::function<void()>& work);

 private:
  using Stream = std::unique_ptr<CUstream_st, CUresult (*)(CUstream)>;

  static Stream make_stream(int priority);

  CUdevice device_;
  Traits traits_;
  std::string description_;
  Context context_;
  std::array<Stream, 2> streams_;
  Event ordering_;
  LoadedModules idle_modules_;
  std::map<const double*, const double*> pinned_;  // from the end of each allocation to its start
};

}  // namespace fp64sim::cuda
