// What a run would do and need, as `fp64sim check` prints it. docs/commands.md explains the figures.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "library/request.hpp"

namespace fp64sim {

// Triples are z, y, x.
struct CheckReport {
  using Cells = std::array<std::int64_t, 3>;

  struct Field {
    std::string name;
    std::string kind;  // "written", "static" or "scratch"
    int channels;
    int past_levels;
    Cells reach;
  };
  struct Scalar {
    std::string name;
    double start;
  };
  struct Stencil {
    std::string name;
    Cells shape;
    int inputs;
    int outputs;
    std::int64_t nonzero_weights;
    bool by_fft;
  };
  struct Solver {
    std::string unknown;
    std::string method;
    int grids;
    double memory_in_fields;
  };
  struct Traffic {  // of the rank that sends most
    double bytes_per_sweep;
    double messages_per_sweep;
    double sweeps_per_step;  // of those that start with messages
    double overlapped_share;
    double repeated_work;
    double reductions_per_step;
  };
  struct Fusion {
    double launches_per_step;
    double bytes_per_cell_and_step;
    std::int64_t spare_buffers;
    std::optional<std::string> obstacle;  // to running a sweep as one launch
  };
  struct Gradient {  // in bytes on each rank
    double memory;
    double state;
    double step_on_tape;
    bool is_exact;                         // if not, loops decide that size, and it is a guess
    std::optional<double> repeated_steps;  // none if the number of steps is not known
  };
  struct DiskBytes {
    double total;
    double checkpoints;
    double snapshots;
    double images;
    double tables;
  };

  Cells shape{};
  std::array<double, 3> spacing{};
  std::array<double, 3> origin{};
  std::optional<double> dt;  // none if it varies
  std::int64_t first_step = 0;
  std::optional<std::int64_t> last_step;  // none if a varying dt hides it
  std::vector<Field> fields;
  std::vector<Scalar> scalars;
  std::vector<Stencil> stencils;
  std::vector<Solver> solvers;

  std::string backend;
  std::string device;
  int threads = 0;
  int ranks = 0;
  Cells decomposition{};
  Cells block{};  // the largest
  Cells halo{};
  int depth = 0;
  std::string depth_reason;
  std::optional<Fusion> fusion;  // on a backend that fuses

  Traffic traffic{};
  bool has_loops = false;  // then the next two count one pass of each
  double flops_per_step = 0;
  double bytes_per_step = 0;
  double memory_bytes_per_rank = 0;  // the next three included
  double hoisted_bytes = 0;
  double probe_bytes = 0;
  double frame_bytes = 0;         // to read frames ahead
  bool are_frames_apart = false;  // on the host, while the rank's memory is a device's
  double input_bytes = 0;         // of compressed inputs, which stay in memory
  double background_bytes_per_rank = 0;
  std::int64_t free_bytes = 0;
  DiskBytes disk{};
  std::optional<Gradient> gradient;
};

// Collective, and only the root's report is filled in. Prepares the run, which leaves its kernels in the
// cache, but allocates no field. It plans for the request's `ranks`, whatever this node has, or else for
// those that a run would take.
CheckReport check_run(const RunRequest& request);

// Collective, and empty but on the root. The problem as written and after each pass, and then the plan, for a
// person to read. It needs no backend.
std::string dump_compilation(const RunRequest& request);

}  // namespace fp64sim
