#include "engine/exec/sweep/batch.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "engine/backend/box_copy.hpp"
#include "engine/core/timings.hpp"
#include "engine/plan/interpreter.hpp"

namespace fp64sim {
namespace {

// Where `box` lies in `region`. Along a periodic axis it recurs in the halo, once for each turn round the
// grid.
std::vector<Box> images_in(const Box& region, const Box& box, const Index3& shape,
                           const std::array<bool, 3>& periodic) {
  std::vector<Box> images{region};
  for (int axis = 0; axis < 3; ++axis) {
    const Index length = box.extent()[axis];
    const Index period = shape[axis];
    if (periodic[axis] && length >= period) continue;
    const Index first =
        periodic[axis] ? region.lo[axis] - wrap(region.lo[axis] - box.lo[axis], period) : box.lo[axis];
    const Index last = periodic[axis] ? region.hi[axis] - 1 : first;
    for (const Box& whole : std::exchange(images, {})) {
      for (Index lo = first; lo <= last; lo += period) {
        const Box image = intersect(whole, whole.with_range(axis, lo, lo + length));
        if (!image.empty()) images.push_back(image);
      }
    }
  }
  return images;
}

// A kernel cannot be timed in parts, so the lines that it holds share an account.
int account_of_fusion(const Fusion& fusion, std::span<const NodeValues> values) {
  timings::Ledger* ledger = timings::ledger();
  if (ledger == nullptr || ledger->is_claimed) return 0;
  std::set<int> members;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Node::Kind kind = fusion.nodes[i].kind;
    members.insert(kind == Node::Kind::pass      ? values[i].account
                   : kind == Node::Kind::sources ? timings::kSources
                                                 : timings::kProbes);
  }
  const int account = ledger->account_shared_by(members);
  if (members.size() > 1) (*ledger)[account].calls += fusion.steps();
  return account;
}

}  // namespace

Box within_walls(Box box, const Index3& shape, const std::array<bool, 3>& periodic, const Index3& beyond) {
  for (int axis = 0; axis < 3; ++axis) {
    if (!periodic[axis])
      box = intersect(box, box.with_range(axis, -beyond[axis], shape[axis] + beyond[axis]));
  }
  return box;
}

void Batch::run(Backend& backend, const Layout& layout) const {
  if (!wraps.empty()) {
    const timings::Scope timed(timings::kWalls);
    backend.copy(wraps, Lane::compute);
  }
  if (!tasks.empty()) backend.run(layout, tasks);
  if (kernel == nullptr) return;
  const timings::Scope timed(account);
  kernel->run(layout, fused);
}

BatchBuilder::BatchBuilder(const SweepContext& context, const SweepGraph& graph, const Growths& growths,
                           std::span<const NodeValues> values, std::vector<Volume*>& buffers)
    : plan_(context.plan),
      rules_(context.rules),
      layout_(context.layout),
      kernels_(context.kernels),
      graph_(graph),
      growths_(growths),
      values_(values),
      buffers_(buffers) {}

bool BatchBuilder::writes_intermediate(const Node& node) const {
  return std::ranges::any_of(node.writes, [&](int version) {
    return version != Node::kUnused && volume_of(version).field == nullptr;
  });
}

// Where some fields wrap and others do not, only intermediates grow.
Box BatchBuilder::box_of(int number) const {
  return within_walls(layout_.block.grown(growths_.computed[number]), layout_.shape, plan_.periodic,
                      writes_intermediate(graph_.nodes[number]) ? plan_.reach : Index3{});
}

// As far as the nodes after the group read any of its outputs.
Box BatchBuilder::box_of(const Group& group) const {
  if (!group.fused->fusion.fills_ghosts) return box_of(group.begin);
  Index3 growth{};
  for (int number = group.end; number < std::ssize(graph_.nodes); ++number) {
    const Node& node = graph_.nodes[number];
    for (std::size_t i = 0; i < node.reads.size(); ++i) {
      const int producer = node.reads[i] == Node::kUnused ? -1 : graph_.versions[node.reads[i]].producer;
      if (producer < group.begin || producer >= group.end) continue;
      growth = max_each(growth, growths_.computed[number] + footprint_of(plan_, node, i).reach);
    }
  }
  return within_walls(layout_.block.grown(rules_.exchanged_part(growth)), layout_.shape, plan_.periodic);
}

// Copies the block, with its halo along the other axes, to each of its images that the ghosts overlap.
void BatchBuilder::add_wraps(const Volume& volume, const Index3& width, Batch& batch) const {
  Box padded = layout_.block.grown(width);  // a hoisted field has values beyond the walls too
  if (volume.field != nullptr) padded = within_walls(padded, layout_.shape, volume.field->periodic);
  Box own = padded;
  Index3 images{};
  for (int axis = 0; axis < 3; ++axis) {
    if (!rules_.wrapped[axis]) continue;
    own = own.with_range(axis, 0, layout_.shape[axis]);
    images[axis] = ceil_div(width[axis], layout_.shape[axis]);
  }
  if (images == Index3{}) return;
  for (const Box& image : slabs(Box{{}, {1, 1, 1}}.grown(images), 1)) {
    if (image.lo == Index3{}) continue;
    Index3 shift{};
    for (int axis = 0; axis < 3; ++axis) shift[axis] = image.lo[axis] * layout_.shape[axis];
    const Box ghosts = intersect(padded, own.shifted(shift));
    batch.wraps.push_back({volume.cells + layout_.offset(ghosts.lo - shift), strides_of(layout_),
                           volume.cells + layout_.offset(ghosts.lo), strides_of(layout_),
                           extent_of(ghosts, volume.channels)});
  }
}

// Pads along z, then y, then x: each axis takes in the ghosts of the ones before.
void BatchBuilder::add_walls(const Volume& volume, const Index3& width, const NodeValues& reader,
                             Batch& batch) const {
  const FieldPlan& field = *volume.field;
  Index3 beyond{};
  for (int axis = 0; axis < 3; ++axis) {
    beyond[axis] = field.reach[axis];
    if (!field.has_wall_pass(axis)) continue;
    const Box padded = within_walls(layout_.block.grown(width), layout_.shape, field.periodic, beyond);
    const std::array ghosts{padded.with_range(axis, padded.lo[axis], 0),
                            padded.with_range(axis, layout_.shape[axis], padded.hi[axis])};
    for (const int side : {0, 1}) {
      const std::optional<Call>& wall = field.walls[axis][side];
      if (!wall || ghosts[side].empty()) continue;
      batch.tasks.emplace_back(Launch{
          kernels_[wall->pass].get(), ghosts[side], {volume.cells}, evaluate(wall->uniforms, reader.clock)});
    }
  }
}

void BatchBuilder::add_ghosts_for(int number, Batch& batch) {
  const Node& node = graph_.nodes[number];
  const auto revision = static_cast<Index>(values_[number].clock[HostCode::kRevision]);
  const bool crosses_walls = writes_intermediate(node);
  for (std::size_t i = 0; i < node.reads.size(); ++i) {
    if (node.reads[i] == Node::kUnused) continue;
    Volume& volume = volume_of(node.reads[i]);
    const Index3 reach = footprint_of(plan_, node, i).reach;
    const bool is_hoisted = node.call != nullptr && plan_.slots[node.call->slots[i]].hoisted;
    if ((volume.field == nullptr && !is_hoisted) || (reach == Index3{} && !crosses_walls)) continue;
    const Index3 width = growths_.computed[number] + reach;
    if (!is_hoisted && volume.field->walls_change_with_time && volume.ghosts_revision != revision)
      volume.ghosts = {};
    if (max_each(volume.ghosts, width) == volume.ghosts) continue;
    volume.ghosts = width;
    volume.ghosts_revision = revision;
    if (!layout_.wraps_rows) add_wraps(volume, width, batch);
    if (!is_hoisted) add_walls(volume, width, values_[number], batch);
  }
}

void BatchBuilder::add_all_ghosts(Volume& volume, const NodeValues& reader, Batch& batch) const {
  volume.ghosts = layout_.halo;
  volume.ghosts_revision = static_cast<Index>(reader.clock[HostCode::kRevision]);
  if (!layout_.wraps_rows) add_wraps(volume, layout_.halo, batch);
  add_walls(volume, layout_.halo, reader, batch);
}

void BatchBuilder::add_pass(int number, Batch& batch, bool in_parts) {
  const Node& node = graph_.nodes[number];
  Launch launch{
      kernels_[node.call->pass].get(), box_of(number), {}, values_[number].uniforms, values_[number].scalars};
  launch.account = values_[number].account;
  launch.buffers.reserve(node.reads.size());
  for (std::size_t i = 0; i < node.reads.size(); ++i)
    launch.buffers.push_back(volume_of(std::max(node.reads[i], node.writes[i])).cells);
  if (node.call->box) return add_on_box(number, std::move(launch), batch);
  add_ghosts_for(number, batch);
  if (in_parts && !node.call->parts.empty()) return add_parts(number, std::move(launch), batch);
  batch.tasks.emplace_back(std::move(launch));
}

void BatchBuilder::add_parts(int number, Launch launch, Batch& batch) {
  const Node& node = graph_.nodes[number];
  const Box region = launch.box;
  launch.keeps_halo = true;
  int count = 0;
  for (const auto& [pass, box] : node.call->parts) {
    launch.kernel = kernels_[pass].get();
    for (const Box& image : images_in(region, box, layout_.shape, plan_.periodic)) {
      launch.box = image;
      launch.part = count++;
      batch.tasks.emplace_back(launch);
    }
  }
  for (const auto& [kept, spare] : node.call->traded_by_parts) {
    std::swap(buffers_[graph_.versions[node.reads[kept]].buffer],
              buffers_[graph_.versions[node.writes[spare]].buffer]);
  }
}

// A rank may have none of the box, and a box away from the faces needs no ghosts.
void BatchBuilder::add_on_box(int number, Launch launch, Batch& batch) {
  const Node& node = graph_.nodes[number];
  const std::vector<Box> images =
      images_in(launch.box, node.call->box.value(), layout_.shape, plan_.periodic);
  Index3 reach{};
  for (const Footprint& use : plan_.footprints[node.call->pass]) reach = max_each(reach, use.reach);
  const auto reads_ghosts = [&](const Box& image) {
    return intersect(image.grown(reach), {{}, layout_.shape}) != image.grown(reach);
  };
  if (std::ranges::any_of(images, reads_ghosts)) add_ghosts_for(number, batch);
  launch.keeps_halo = true;
  for (const Box& image : images) {
    launch.box = image;
    batch.tasks.emplace_back(launch);
  }
}

void BatchBuilder::add(int number, Batch& batch, bool in_parts) {
  const Node& node = graph_.nodes[number];
  if (node.kind == Node::Kind::pass) add_pass(number, batch, in_parts);
  for (Inject inject : values_[number].injects) {
    inject.buffer = volume_of(node.reads[0]).cells;
    if (inject.is_due()) batch.tasks.emplace_back(std::move(inject));
  }
  for (Sample sample : values_[number].samples) {
    sample.buffer = volume_of(node.reads[0]).cells;
    if (sample.values != nullptr) batch.tasks.emplace_back(sample);
  }
  for (const int version : node.writes) {
    if (version != Node::kUnused) volume_of(version).forget_surroundings();
  }
}

void BatchBuilder::add(const Group& group, FusedKernel* kernel, Batch& batch) {
  const auto& [fusion, versions, buffers] = *group.fused;
  const std::span values = values_.subspan(group.begin, group.end - group.begin);
  if (!fusion.fills_ghosts) add_ghosts_for(group.begin, batch);
  batch.kernel = kernel;
  batch.account = account_of_fusion(fusion, values);
  FusedLaunch& launch = batch.fused;
  launch.box = box_of(group);
  for (const int buffer : buffers) launch.buffers.push_back(buffers_[buffer]->cells);

  const UniformList uniforms(fusion);
  for (const UniformList::Segment& run : uniforms.runs()) {
    const auto& [changing, fixed] = run.call->uniforms;
    const bool is_wall = run.call != fusion.nodes[run.node].call;
    std::vector<double> numbers = !run.step ? fixed
                                  : is_wall ? evaluate(changing, values[run.node].clock)
                                            : values[run.node].uniforms;
    numbers.resize(run.step ? changing.results.size() : fixed.size());
    launch.uniforms.insert(launch.uniforms.end(), numbers.begin(), numbers.end());
  }
  for (const NodeValues& node : values) {
    launch.injects.insert(launch.injects.end(), node.injects.begin(), node.injects.end());
    launch.samples.insert(launch.samples.end(), node.samples.begin(), node.samples.end());
  }
  // Reductions end a sweep, so only its first pass can read their results, and only its last make more.
  launch.scalars = values.front().scalars;
  launch.scalars.totals = values.back().scalars.totals;

  // A version that stays on the chip counts as written too, since all ranks must agree on what to exchange.
  for (std::size_t i = 0; i < versions.size(); ++i) {
    if (fusion.arrays[i].is_output)
      std::swap(buffers_[graph_.versions[versions[i]].buffer], buffers_[buffers[i]]);
  }
  for (std::size_t i = 0; i < versions.size(); ++i) {
    if (!fusion.arrays[i].is_input) volume_of(versions[i]).forget_surroundings();
  }
}

}  // namespace fp64sim
