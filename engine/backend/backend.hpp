// A backend owns memory and runs passes on boxes. It chooses the schedule, never the arithmetic,
// and knows nothing of ranks, files or the config. Its failures are MachineErrors.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "engine/backend/fourier_lines.hpp"
#include "engine/parallel/total.hpp"
#include "engine/plan/layout.hpp"
#include "engine/plan/pass.hpp"

namespace fp64sim {

enum class Memory {
  device,  // what kernels work on; the host may not touch it unless `Backend::on_host`
  pinned,  // the host's, which `Backend::copy` can reach too
};

// Work on one lane runs in order, and may still be running when the call returns.
enum class Lane { compute, halo };

using Buffer = std::unique_ptr<double, std::function<void(double*)>>;  // must not outlive its backend

// A pass made ready to run. Backends derive from it.
struct Kernel {
  explicit Kernel(const Pass& source) : pass(source) {}
  virtual ~Kernel() = default;
  const Pass& pass;
};

// The cells of some sources or of a probe, in array order. Sources that share a cell each have an entry.
struct CellList {
  std::vector<Index3> cells;
  Box bounds;
  // On the device, as doubles:
  Buffer offsets;  // each cell's Layout::offset
  Buffer weights;  // these two for sources: the cell's share, and which source it is a share of
  Buffer sources;
};

// Numbers in device memory that a launch reads or writes besides its buffers.
struct DeviceScalars {
  Total* totals = nullptr;          // of the accumulations, to add to
  const double* derived = nullptr;  // if set, the pass's `derived_uniforms` are here
  const double* stopped = nullptr;  // if set and not 0, the launch's loop has ended, and it does nothing
};

struct Launch {
  const Kernel* kernel;
  Box box;  // global indices, never empty; it may reach into the halo
  std::vector<double*> buffers;
  std::vector<double> uniforms;
  DeviceScalars scalars{};
  bool keeps_halo =
      false;  // outside `box`. Otherwise a backend may write more of the halo, if that is quicker
  std::optional<int> part{};  // among the launches in a row that stand for one pass over the block
  int account = 0;            // that its time goes to (engine/core/timings.hpp); 0 leaves it to the open one
};

struct Inject {  // cell i += weights[i] * amounts[sources[i]], in order, and rounded twice
  const CellList* list;
  int channel;
  std::vector<double> amounts;
  const double* table = nullptr;  // on the device, in place of `amounts`. With neither, nothing is added
  double* buffer = nullptr;

  bool is_due() const { return !list->cells.empty() && (table != nullptr || !amounts.empty()); }
};

struct Sample {  // values[i] = cell i
  const CellList* list;
  int channel;
  double* values;  // on the device; null if the probe is not due
  const double* buffer = nullptr;
};

// Between a block and that of a coarser grid, each of whose cells joins `coarsening` of its cells.
struct GridTransfer {
  enum class Kind {
    restriction,   // a coarse cell becomes their sum, with x running fastest and 0 for those past the end
    prolongation,  // each of them becomes the coarse cell
  };
  Kind kind;
  Index3 coarsening;
  double* coarse;  // the cell that joins the block's first
  Index3 coarse_strides;
  double* buffer = nullptr;
};

using Task = std::variant<Launch, Inject, Sample, GridTransfer>;

// Moves bits. The axes are channel, z, y, x; strides count doubles. They may be negative, and 0 on the side
// that is read.
struct BoxCopy {
  using Index4 = std::array<Index, 4>;
  const double* from;
  Index4 from_strides;
  double* to;
  Index4 to_strides;
  Index4 extent;
};

// What a backend needs to know to choose how many steps it takes in one sweep through memory. The
// triples are in storage order.
struct StepProfile {
  Index3 block;                     // the largest rank's extent
  Index3 reach;                     // how far information travels in one step
  Index channels;                   // that the step touches, over all buffers
  Index operations;                 // per cell
  const Pass* only_pass = nullptr;  // if one pass is all that works on the whole grid
};

class Accelerator;
class CorrelationKernel;
class DeviceClock;
struct TiledCorrelation;

class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;         // as --backend takes it
  virtual std::string description() const = 0;  // of the hardware in use
  virtual bool on_host() const = 0;
  virtual std::optional<int> gpu_ordinal() const { return std::nullopt; }
  virtual Index free_bytes() const = 0;  // of device memory, which other ranks may be about to take too

  // A backend is made for the calling thread. `detach` gives that thread's earlier GPU back to it, and
  // `attach` makes the backend usable again, by whichever thread calls it.
  virtual void attach() {}
  virtual void detach() noexcept {}

  // Filled with zeros and aligned to 256 bytes.
  virtual Buffer allocate(Index doubles, Memory memory) = 0;

  // One compiler run for all. The passes outlive the kernels, and the kernels do not outlive the backend.
  virtual std::vector<std::unique_ptr<Kernel>> compile(std::span<const Pass> passes) = 0;

  // The same, for the one layout that they will run on. Any but a plain layout needs this.
  virtual std::vector<std::unique_ptr<Kernel>> compile_for(std::span<const Pass> passes, const Layout&) {
    return compile(passes);
  }

  virtual StorageOrder storage_order(const Index3& /*grid_shape*/) const { return kArrayOrder; }

  // Whether its kernels for these passes can read round the ends of periodic rows. See Layout::wraps_rows.
  virtual bool can_wrap_rows(std::span<const Pass>, const StepProfile&) const { return false; }

  virtual bool takes_transfers() const { return false; }  // among the tasks of `run`

  // How many steps to hand to `run` at once, at the price of halos that many times as deep.
  // 0 asks for one stage at a time, with its halo exchange overlapped.
  virtual int sweep_depth(const StepProfile&) const { return 0; }

  // Null unless the backend fuses kernels. If it does, its cost model chooses the depth.
  virtual Accelerator* accelerator() { return nullptr; }

  // Null if the host's clock can time the work, because it is done when a call returns.
  virtual DeviceClock* device_clock() { return nullptr; }

  // Runs on the compute lane, with the result of running the tasks one after another.
  virtual void run(const Layout& layout, std::span<const Task> tasks) = 0;

  virtual void compile_transform() {}
  // On the compute lane, with the arithmetic of kernels/templates/common/fourier.hpp.
  virtual void transform(const FourierLines& lines) = 0;
  // Likewise, with that of real_fourier.hpp beside it.
  virtual void compile_real_transform() {}
  virtual void transform_real(const RealLines& lines) = 0;

  // See engine/backend/correlation.hpp. The kernel does not outlive the backend.
  virtual std::unique_ptr<CorrelationKernel> compile_correlation(const TiledCorrelation& correlation) = 0;

  // Either side of a copy is in device or pinned memory. No copy reads or writes what another one writes.
  virtual void copy(std::span<const BoxCopy> copies, Lane lane) = 0;

  // Later work on `then` waits for the work given to `first` so far.
  virtual void order(Lane first, Lane then) = 0;
  virtual void wait(Lane lane) = 0;
};

}  // namespace fp64sim
