// Collects stages into a sweep: a run of tasks with one halo exchange before it and none inside.
//
// Each pass is computed as far into the halo as later passes of the sweep will read it, so the boxes shrink
// towards the block. Ghosts beyond a wall are not evolved like that, which would reverse the order of the
// roundings: they are refilled from each level's own cells. The backend may then tile the whole run.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/run/halo_exchange.hpp"
#include "engine/run/placement.hpp"

namespace fp64sim {

class Sweep {
 public:
  Sweep(const Plan& plan, const Placement& placement, Storage& storage, Backend& backend,
        std::vector<std::unique_ptr<Kernel>> kernels);

  // Takes the buffers that are in the slots now. A sweep with no room for the stage runs first.
  void add(const Compute& stage, std::span<const double> scalars, Total* totals = nullptr);
  void add(const Inject& inject, Volume& volume);
  void add(const Sample& sample);
  void run();

 private:
  struct Item {
    Task task;
    std::vector<Volume*> volumes{};
    std::span<const Footprint> uses{};
    std::array<double, HostCode::kFirstResult> clock{};  // time and step, for the walls
    Index3 growth{};
  };

  std::vector<HaloExchange::Request> find_growths();
  bool is_read_from(std::span<const Item> items, const Volume& volume) const;
  void mark_transient_launches();
  void append(Item& item, std::vector<Task>& tasks);
  void append_walls(Volume& volume, const Index3& width, const Item& reader, std::vector<Task>& tasks) const;
  void run_overlapped(const std::vector<Task>& tasks);
  Index3 exchanged_part(const Index3& width) const;

  const Plan& plan_;
  const Placement& placement_;
  Storage& storage_;
  const Layout& layout_;
  Backend& backend_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
  std::vector<std::vector<Footprint>> footprints_;
  HaloExchange exchange_;
  Index most_stages_;

  std::vector<Item> items_;
  Index stages_ = 0;
  Index3 reach_{};
};

}  // namespace fp64sim
