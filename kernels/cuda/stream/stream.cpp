#include "kernels/cuda/stream/stream.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "kernels/cuda/arguments.hpp"
#include "kernels/cuda/stream/print_pipeline.hpp"
#include "kernels/cuda/stream/stream_model.hpp"

namespace fp64sim::cuda {
namespace {

constexpr Index kSector = 4;  // doubles that memory moves together
constexpr int kFirstWithAsyncCopies = 80;

const std::vector<TileShape> kTiles{{16, 32, 2}, {8, 32, 4},  {12, 32, 3}, {16, 24, 2}, {16, 16, 3},
                                    {16, 16, 2}, {32, 16, 1}, {24, 16, 1}, {16, 16, 1}, {16, 8, 1}};
const std::vector<TileShape> kLines{{1, 256, 1}, {1, 192, 1}, {1, 128, 1}, {1, 96, 1}, {1, 64, 1}};

int amounts_in(const Fusion& fusion) {
  std::size_t amounts = 0;
  for (const Node& node : fusion.nodes) {
    if (node.kind != Node::Kind::sources) continue;
    for (const Injection& each : fusion.plan->fields[node.field].injections) amounts += each.terms.size();
  }
  return static_cast<int>(amounts);
}

class Stream : public Schedule {
 public:
  Stream(Device& device, const Fusion& fusion, StreamModel model, bool pairs_are_aligned)
      : Schedule(device),
        fusion_(fusion),
        model_(std::move(model)),
        pipeline_(model_.pipeline()),
        pairs_are_aligned_(pairs_are_aligned) {}

  std::string name() const override {
    const TileShape& shape = model_.shape();
    return fmt::format("stream{}_{}x{}_by{}{}", fusion_.steps(), shape.height(), shape.width(), shape.rows,
                       model_.has_ring() ? "_ring" : (model_.is_long() ? "_long" : ""));
  }

  int family() const override { return model_.has_ring() ? 1 : 0; }
  Index3 least_extent() const override { return in_order_of(pipeline_.axes, model_.own_part(1)); }
  double clocks(const Index3& extent) const override { return chunks_for(extent).clocks; }

  std::string source() const override {
    return module_text({"totals.cuh", "stream.cuh", "stream_walls.cuh", "stream_points.cuh"}) +
           print_pipeline(pipeline_, model_.shape().height(), model_.shape().width()) + print_shape() +
           print_kernel(name(), "run_stream<Shape, Move>", "StreamArguments<Shape>", model_.shape().threads(),
                        model_.resident_blocks());
  }

  void run(const Layout& layout, const FusedLaunch& launch) override {
    const gpu::March march = march_for(layout, launch.box);
    const Index3 tiles =
        tiles_over(in_order_of(pipeline_.axes, launch.box.extent()) + Index3{0, 0, march.shift},
                   model_.own_part(march.chunk));
    Arguments arguments;
    arguments.add(frame_of(layout, launch.box, tiles, pipeline_.axes)).add(launch.scalars).add(march);
    for (double* buffer : launch.buffers) arguments.add(buffer + march.box_offset);
    for (const double uniform : launch.uniforms) arguments.add(uniform);
    add_points(arguments, launch);
    function().launch(product(tiles), {1, 1, model_.shape().threads()}, arguments,
                      device().stream(Lane::compute));
  }

 private:
  Function load(Module& module) const override { return module.function(name(), model_.shared_bytes()); }

  const StreamModel::Chunks& chunks_for(const Index3& extent) const {
    const auto [entry, is_new] = chunks_.try_emplace(extent);
    if (is_new) entry->second = model_.best_chunks(in_order_of(pipeline_.axes, extent));
    return entry->second;
  }

  template <class Visit>
  void for_each_entry(Visit visit) const {
    for (const Pipeline::Fetch& fetch : pipeline_.fetches) visit(fetch.entry);
    for (const Pipeline::Level& level : pipeline_.levels) std::ranges::for_each(level.entries, visit);
  }

  std::string print_shape() const {
    int least_lag = 0;
    for_each_entry([&](const Pipeline::Entry& entry) { least_lag = std::min(least_lag, entry.lag); });
    const auto has_walls = [&](Pipeline::Ghosts Pipeline::SharedPlane::*axis) {
      return std::ranges::any_of(pipeline_.shared_planes,
                                 [&](const auto& plane) { return (plane.*axis).any(); });
    };
    const std::array wraps = in_order_of(pipeline_.axes, fusion_.wrapped);
    const TileShape& shape = model_.shape();
    return fmt::format(
        "struct Shape {{\n"
        "  // The tile, the rim before the part that it writes, and that part.\n"
        "  static constexpr int threads_y = {}, threads_x = {}, rows = {};\n"
        "  static constexpr int rim_y = {}, rim_x = {}, own_y = {}, own_x = {};\n"
        "  // A cell's shift register, and shared memory.\n"
        "  static constexpr int slots = {}, planes = {}, padding = {}, ring_fetches = {};\n"
        "  static constexpr int accumulations = {}, copies_of_totals = {}, listed_ghosts = {};\n"
        "  // The arguments.\n"
        "  static constexpr int arrays = {}, uniforms = {}, derived = {}, first_derived = {}, points = {};\n"
        "  // Moves before the first plane to write and after the last, and the lags that queues have.\n"
        "  static constexpr int warm_up = {}, drain = {}, least_lag = {}, most_lag = drain;\n"
        "  static constexpr int moves_per_round = {};\n"
        "  static constexpr bool pairs_are_aligned = {};\n"
        "  static FP64SIM_INLINE constexpr bool wraps(int axis) {{ return axis == 0 ? {} : axis == 1 ? {} : "
        "{}; }}\n"
        "  static FP64SIM_INLINE constexpr bool has_walls(int axis) {{ return axis == 1 ? {} : {}; }}\n"
        "}};\n",
        shape.threads_y, shape.threads_x, shape.rows, model_.rim()[kRows], model_.rim()[kColumns],
        model_.own_part(1)[kRows], model_.own_part(1)[kColumns], std::max(pipeline_.slots, 1),
        pipeline_.shared_planes.size(), model_.padding(), model_.has_ring() ? pipeline_.fetches.size() : 0,
        model_.accumulations(), model_.copies_of_totals(), model_.listed_ghosts(), fusion_.arrays.size(),
        UniformList(fusion_).size() + amounts_in(fusion_), pipeline_.derived, pipeline_.first_derived,
        pipeline_.injects + pipeline_.samples, model_.warm_up(), model_.drain(), least_lag,
        model_.moves_per_round(), pairs_are_aligned_, wraps[kPlanes], wraps[kRows], wraps[kColumns],
        has_walls(&Pipeline::SharedPlane::rows), has_walls(&Pipeline::SharedPlane::columns));
  }

  gpu::March march_for(const Layout& layout, const Box& box) const {
    const Axes& axes = pipeline_.axes;
    const Box needed{box.lo - in_order_of(axes, pipeline_.before),
                     box.hi + in_order_of(axes, pipeline_.after)};
    const Box readable = intersect(needed, layout.block.grown(layout.halo));
    gpu::March march{};
    march.box_offset = layout.offset(box.lo);
    march.chunk = static_cast<int>(chunks_for(box.extent()).planes);
    march.shift = static_cast<int>(wrap(box.lo[kX] - layout.block.lo[kX], kSector));
    for (int axis = 0; axis < 3; ++axis) {
      march.first_readable[axis] = static_cast<int>((readable.lo - box.lo)[axes[axis]]);
      march.last_readable[axis] = static_cast<int>((readable.hi - box.lo)[axes[axis]] - 1);
    }
    for (int* end : {&march.first_readable[kColumns], &march.last_readable[kColumns]}) {
      if (pairs_are_aligned_) *end -= static_cast<int>(wrap(*end + march.shift, 2));
    }

    // A quiet plane can be fetched as it is, and neither is a ghost nor gives one.
    const int along = axes[kPlanes];
    Index begin = readable.lo[along];
    Index end = readable.hi[along];
    const auto keep_inside = [&](Index from_low_wall) {
      begin = std::max(begin, from_low_wall);
      end = std::min(end, layout.shape[along]);
    };
    if (fusion_.wrapped[along]) keep_inside(0);
    for_each_entry([&](const Pipeline::Entry& entry) {
      if (entry.ghosts.any()) keep_inside(entry.ghosts.counts[0] + 1);
    });
    march.quiet_begin = static_cast<int>(begin - box.lo[along]);
    march.quiet_end = static_cast<int>(end - box.lo[along]);
    return march;
  }

  // The amounts, which end the uniforms, and then the lists.
  void add_points(Arguments& arguments, const FusedLaunch& launch) const {
    std::vector<gpu::Points> lists;
    const auto add_list = [&](const CellList& list, bool is_due) -> gpu::Points& {
      gpu::Points& points = lists.emplace_back(points_of(list));
      if (!is_due) points.count = 0;
      for (int axis = 0; axis < 3; ++axis) {
        points.lo[axis] = static_cast<int>((list.bounds.lo - launch.box.lo)[pipeline_.axes[axis]]);
        points.hi[axis] = static_cast<int>((list.bounds.hi - launch.box.lo)[pipeline_.axes[axis]]);
      }
      return points;
    };
    auto next_amount = static_cast<int>(launch.uniforms.size());
    for (const Inject& inject : launch.injects) {
      gpu::Points& points = add_list(*inject.list, inject.is_due());
      points.first_amount = next_amount;
      points.values = const_cast<double*>(inject.table);
      for (const double amount : inject.amounts) arguments.add(amount);
      next_amount += static_cast<int>(inject.amounts.size());
    }
    for (const Sample& sample : launch.samples)
      add_list(*sample.list, sample.values != nullptr).values = sample.values;
    arguments.add(kEndOfArray);
    for (const gpu::Points& points : lists) arguments.add(points);
    arguments.add(gpu::Points{});
  }

  const Fusion& fusion_;
  StreamModel model_;
  const Pipeline& pipeline_;
  bool pairs_are_aligned_;
  mutable std::map<Index3, StreamModel::Chunks> chunks_;
};

// A march counts places, and the cells of a plane, in 32 bits.
bool can_stream(const Fusion& fusion, const Layout& layout, const Axes& axes) {
  constexpr Index kLargest = Index{1} << 30;
  constexpr std::size_t kLongestPass = 750;
  const auto is_short = [&](const Node& node) {
    if (node.kind != Node::Kind::pass) return true;
    const Pass& pass = fusion.plan->passes[node.call->pass];
    return pass.convolutions.empty() && pass.code.size() <= kLongestPass;
  };
  return std::ranges::all_of(fusion.nodes, is_short) && std::ranges::max(layout.shape) < kLargest &&
         (axes[kPlanes] == kZ ? layout.plane : layout.row) < kLargest;
}

bool arguments_fit(const Fusion& fusion, const Pipeline& pipeline) {
  const std::size_t words = fusion.arrays.size() + UniformList(fusion).size() + amounts_in(fusion) + 1;
  return sizeof(gpu::Frame) + sizeof(gpu::Scalars) + sizeof(gpu::March) + words * sizeof(double) +
             (pipeline.injects + pipeline.samples + 1) * sizeof(gpu::Points) <=
         Arguments::kMostBytes;
}

}  // namespace

Schedules stream_schedules(Device& device, const Fusion& fusion, const Layout& layout) {
  const Index3 reach = fusion.reach();
  const auto is_flat = [&](int axis) { return layout.shape[axis] == 1 && reach[axis] == 0; };
  const Axes axes = is_flat(kZ) ? Axes{kY, kZ, kX} : Axes{kZ, kY, kX};
  // A lone pass that reads no neighbour gains nothing from a march.
  if ((fusion.nodes.size() == 1 && reach == Index3{}) || !can_stream(fusion, layout, axes)) return {};
  const bool pairs_are_aligned =
      layout.row % Layout::kAlignment == 0 && !(fusion.wrapped[kX] && layout.shape[kX] % 2 != 0);

  Schedules schedules;
  const std::array pipelines{std::make_shared<const Pipeline>(make_pipeline(fusion, axes, 1)),
                             std::make_shared<const Pipeline>(make_pipeline(fusion, axes, 0))};
  if (!arguments_fit(fusion, *pipelines[0])) return {};
  const bool may_have_ring = pairs_are_aligned && device.traits().architecture >= kFirstWithAsyncCopies &&
                             !pipelines[0]->fetches.empty();
  for (const TileShape& shape : is_flat(axes[kRows]) ? kLines : kTiles) {
    for (const Fetching fetching : {Fetching::ahead, Fetching::ring, Fetching::at_once}) {
      StreamModel model(device.traits(), pipelines[fetching == Fetching::ahead ? 0 : 1], shape, fetching);
      if (model.fits() && (may_have_ring || !model.has_ring()))
        schedules.push_back(std::make_unique<Stream>(device, fusion, std::move(model), pairs_are_aligned));
    }
  }
  return schedules;
}

}  // namespace fp64sim::cuda
