#include "engine/run/sweep.hpp"

#include <algorithm>
#include <utility>

#include "engine/plan/cost.hpp"
#include "engine/plan/interpreter.hpp"

namespace fp64sim {
namespace {

constexpr Index kProgressCalls = 4;  // while the host computes an interior

bool is_launch(const Task& task) { return std::holds_alternative<Launch>(task); }

// Cuts a box off `beyond` cells past each wall.
Box within_walls(Box box, const Index3& shape, const std::array<bool, 3>& periodic,
                 const Index3& beyond = {}) {
  for (int axis = 0; axis < 3; ++axis) {
    if (!periodic[axis])
      box = intersect(box, box.with_range(axis, -beyond[axis], shape[axis] + beyond[axis]));
  }
  return box;
}

Launch on_box(Launch launch, const Box& box) {
  launch.box = box;
  return launch;
}

}  // namespace

Sweep::Sweep(const Plan& plan, const Placement& placement, Storage& storage, Backend& backend,
             std::vector<std::unique_ptr<Kernel>> kernels)
    : plan_(plan),
      placement_(placement),
      storage_(storage),
      layout_(storage.layout()),
      backend_(backend),
      kernels_(std::move(kernels)),
      exchange_(placement.decomposition, layout_, backend),
      most_stages_(std::max<Index>(1, placement.depth * step_cost(plan).stages)) {
  for (const Pass& pass : plan.passes) footprints_.push_back(footprints(pass));
}

Index3 Sweep::exchanged_part(const Index3& width) const {
  Index3 part{};
  for (int axis = 0; axis < 3; ++axis) {
    if (is_exchanged(plan_, placement_.decomposition, axis)) part[axis] = width[axis];
  }
  return part;
}

void Sweep::add(const Compute& stage, std::span<const double> scalars, Total* totals) {
  const bool fits_halo = max_each(exchanged_part(reach_ + stage.reach), layout_.halo) == layout_.halo;
  if (stages_ == most_stages_ || !fits_halo) run();
  ++stages_;
  reach_ = reach_ + stage.reach;
  for (const Call& call : stage.calls) {
    Launch launch{kernels_[call.pass].get(), {}, {}, evaluate(call.uniforms, scalars), totals};
    std::vector<Volume*> volumes;
    for (const int slot : call.slots) {
      volumes.push_back(&storage_.in_slot(slot));
      launch.buffers.push_back(volumes.back()->cells);
    }
    items_.push_back({std::move(launch),
                      std::move(volumes),
                      footprints_[call.pass],
                      {scalars[HostCode::kTime], scalars[HostCode::kStep]}});
  }
}

void Sweep::add(const Inject& inject, Volume& volume) { items_.push_back({inject, {&volume}}); }
void Sweep::add(const Sample& sample) { items_.push_back({sample}); }

// Walks backwards, from what each pass reads to how far out its inputs must be right.
// What is still wanted at the start has to be exchanged. Every rank finds the same.
std::vector<HaloExchange::Request> Sweep::find_growths() {
  std::map<Volume*, Margin> wanted;
  for (auto item = items_.rbegin(); item != items_.rend(); ++item) {
    for (std::size_t i = 0; i < item->uses.size(); ++i) {
      if (!item->uses[i].written) continue;
      const Index3 width = std::exchange(wanted[item->volumes[i]], {}).width;
      item->growth =
          max_each(item->growth, item->volumes[i]->field != nullptr ? exchanged_part(width) : width);
    }
    for (std::size_t i = 0; i < item->uses.size(); ++i) {
      if (!item->uses[i].read) continue;
      Margin& margin = wanted[item->volumes[i]];
      margin.width = max_each(margin.width, item->growth + item->uses[i].reach);
      margin.corners |= item->uses[i].diagonal || item->growth != Index3{};
    }
  }
  std::vector<HaloExchange::Request> requests;
  for (auto& [volume, margin] : wanted) {
    margin.width = exchanged_part(margin.width);
    if (margin.width == Index3{} || volume->halo.covers(margin)) continue;
    requests.push_back({volume, margin});
    volume->halo = margin;
    volume->walls = {};
  }
  return requests;
}

// Whether these items, or anything after the sweep, may read what the volume holds before them.
bool Sweep::is_read_from(std::span<const Item> items, const Volume& volume) const {
  for (const Item& item : items) {
    if (const auto* sample = std::get_if<Sample>(&item.task)) {
      if (sample->channel >= volume.cells &&
          sample->channel < volume.cells + volume.channels * layout_.channel)
        return true;
    }
    const auto use = std::ranges::find(item.volumes, &volume) - item.volumes.begin();
    if (use < std::ssize(item.volumes))
      return !is_launch(item.task) || item.uses[use].read || !item.uses[use].written;
  }
  // A field without past levels has no use for what is in its other buffers.
  return volume.field == nullptr || volume.field->levels.size() > 1 ||
         &storage_.in_slot(volume.field->levels.front()) == &volume;
}

void Sweep::mark_transient_launches() {
  for (std::size_t i = 0; i + 1 < items_.size(); ++i) {
    Item& item = items_[i];
    auto* launch = std::get_if<Launch>(&item.task);
    if (launch == nullptr || !is_launch(items_[i + 1].task)) continue;
    launch->is_transient = true;
    for (std::size_t use = 0; use < item.uses.size(); ++use) {
      if (item.uses[use].written && is_read_from(std::span(items_).subspan(i + 2), *item.volumes[use])) {
        launch->is_transient = false;
      }
    }
  }
}

// Pads along z, then y, then x: each axis takes in the ghosts of the ones before.
void Sweep::append_walls(Volume& volume, const Index3& width, const Item& reader,
                         std::vector<Task>& tasks) const {
  const FieldPlan& field = *volume.field;
  const auto step = static_cast<Index>(reader.clock[HostCode::kStep]);
  if (field.walls_change_with_time && volume.walls_step != step) volume.walls = {};
  if (max_each(volume.walls, width) == volume.walls) return;
  volume.walls = width;
  volume.walls_step = step;
  Index3 beyond{};
  for (int axis = 0; axis < 3; ++axis) {
    beyond[axis] = field.reach[axis];
    const Box padded = within_walls(layout_.block.grown(width), layout_.shape, field.periodic, beyond);
    const std::array ghosts{padded.with_range(axis, padded.lo[axis], 0),
                            padded.with_range(axis, layout_.shape[axis], padded.hi[axis])};
    for (const int side : {0, 1}) {
      const std::optional<Call>& wall = field.walls[axis][side];
      if (!wall || ghosts[side].empty()) continue;
      tasks.emplace_back(Launch{
          kernels_[wall->pass].get(), ghosts[side], {volume.cells}, evaluate(wall->uniforms, reader.clock)});
    }
  }
}

void Sweep::append(Item& item, std::vector<Task>& tasks) {
  auto* launch = std::get_if<Launch>(&item.task);
  if (launch == nullptr) {
    // A source adds to its cells in every rank's halo too, so only the walls go stale.
    for (Volume* volume : item.volumes) volume->walls = {};
    tasks.push_back(item.task);
    return;
  }
  bool is_intermediate = false;  // then its box crosses the walls
  for (std::size_t i = 0; i < item.uses.size(); ++i) {
    is_intermediate |= item.uses[i].written && item.volumes[i]->field == nullptr;
  }
  for (std::size_t i = 0; i < item.uses.size(); ++i) {
    Volume& volume = *item.volumes[i];
    const Footprint& use = item.uses[i];
    if (use.read && volume.field != nullptr && (is_intermediate || use.reach != Index3{})) {
      append_walls(volume, item.growth + use.reach, item, tasks);
    }
    if (use.written) {
      volume.halo = {item.growth, true};
      volume.walls = {};
    }
  }
  // Where some fields wrap and others do not, only intermediates grow.
  launch->box = within_walls(layout_.block.grown(item.growth), layout_.shape, plan_.periodic,
                             is_intermediate ? plan_.reach : Index3{});
  tasks.push_back(std::move(item.task));
}

// For a sweep of one pass. Its walls are filled twice: for the interior, and with their corners for the rim.
void Sweep::run_overlapped(const std::vector<Task>& tasks) {
  const auto pass = std::find_if(tasks.rbegin(), tasks.rend(), is_launch).base() - 1;
  const auto& whole = std::get<Launch>(*pass);
  Box interior = whole.box;
  for (int axis = 0; axis < 3; ++axis) {
    if (placement_.decomposition.split()[axis] == 1) continue;
    if (interior.lo[axis] > 0 || plan_.periodic[axis]) interior.lo[axis] += reach_[axis];
    if (interior.hi[axis] < layout_.shape[axis] || plan_.periodic[axis]) interior.hi[axis] -= reach_[axis];
  }

  std::vector<Task> batch(tasks.begin(), pass);
  if (backend_.on_host()) {
    exchange_.send();
    for (const Box& slab : slabs(interior, ceil_div(interior.cells(), kProgressCalls))) {
      batch.emplace_back(on_box(whole, slab));
      backend_.run(layout_, std::exchange(batch, {}));
      exchange_.make_progress();
    }
  } else {
    if (!interior.empty()) {
      batch.emplace_back(on_box(whole, interior));
      backend_.run(layout_, batch);
    }
    exchange_.send();
  }
  exchange_.unpack();

  batch.assign(tasks.begin(), pass);
  for (const Box& rim : subtract(whole.box, interior)) batch.emplace_back(on_box(whole, rim));
  batch.insert(batch.end(), pass + 1, tasks.end());
  backend_.run(layout_, batch);
}

void Sweep::run() {
  if (items_.empty()) return;
  const bool has_messages = exchange_.pack(find_growths());
  const bool is_one_pass =
      is_launch(items_.front().task) &&
      std::none_of(items_.begin() + 1, items_.end(), [](const Item& item) { return is_launch(item.task); });
  mark_transient_launches();
  std::vector<Task> tasks;
  for (Item& item : items_) append(item, tasks);

  if (has_messages && is_one_pass) {
    run_overlapped(tasks);
  } else {
    if (has_messages) {
      exchange_.send();
      exchange_.unpack();
    }
    backend_.run(layout_, tasks);
  }
  items_.clear();
  stages_ = 0;
  reach_ = {};
}

}  // namespace fp64sim
