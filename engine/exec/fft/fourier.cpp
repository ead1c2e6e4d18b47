#include "engine/exec/fft/fourier.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/exec/fft/fourier_weights.hpp"
#include "engine/parallel/world.hpp"
#include "engine/plan/interpreter.hpp"

namespace fp64sim {

// An array holds the real parts of all the working channels, and then the imaginary parts.
struct FftRunner::Route {
  using BlockOffset = Redistribution::BlockOffset;

  Route(const SweepContext& context, const Decomposition& grid, const FftConvolution& fft)
      : shape(fft.shape),
        width(working_channels(context.plan, fft)),
        pencils(choose_pencils(shape.complex_shape(), shape.transformed_axes(), grid.ranks())),
        gather(grid.split(), pencils.front().blocks.split()),
        scatter(pencils.front().blocks.split(), grid.split()) {
    for (const Pencils& each : pencils) layouts.push_back(each.layout(world::rank(), context.layout.order));
    for (std::size_t i = 1; i < pencils.size(); ++i) {
      forward.push_back(transpose(pencils[i - 1].blocks, layouts[i - 1], pencils[i].blocks, layouts[i]));
      backward.push_back(transpose(pencils[i].blocks, layouts[i], pencils[i - 1].blocks, layouts[i - 1]));
    }
    const Field& field = context.plan.problem.fields[context.plan.slots[fft.input].field.value()];
    for (int axis = 0; axis < 3; ++axis) {
      map_input(grid, context.layout, axis, field.faces[axis]);
      map_result(grid, context.layout, axis);
    }
  }

  // `index` counts within the FFT's block `number`.
  BlockOffset padded_place(int axis, Index number, Index index) const {
    const Index half = complex_block[axis];
    BlockOffset place = place_in(pencils.front().blocks, layouts.front(), axis, number * half + index % half);
    place.offset += index / half * width * layouts.front().channel;
    return place;
  }

  void map_input(const Decomposition& grid, const Layout& layout, int number,
                 const std::array<Face, 2>& faces) {
    const FourierAxis& axis = shape.axes[number];
    for (Index block = 0; block < axis.blocks; ++block) {
      for (Index index = 0; index < axis.length; ++index) {
        const Index cell = axis.origin + block * axis.step + index;
        const auto source = source_of(cell, grid.shape()[number], faces);
        const bool is_read = source && cell >= axis.begin && cell < axis.end;
        gather.map(number, is_read ? std::optional(place_in(grid, layout, number, *source)) : std::nullopt,
                   padded_place(number, block, index));
      }
    }
  }

  // Each rank's block gets the margin round it too.
  void map_result(const Decomposition& grid, const Layout& layout, int axis) {
    const Index margin = shape.axes[axis].margin, step = shape.axes[axis].step;
    for (Index block = 0; block < grid.split()[axis]; ++block) {
      const Index first = grid.first_cell(axis, block);
      for (Index cell = first - margin; cell < grid.first_cell(axis, block + 1) + margin; ++cell) {
        const Index number = step == 0 ? 0 : cell / step;
        if (number == shape.axes[axis].blocks) break;
        scatter.map(axis, padded_place(axis, number, cell - number * step + margin),
                    {block, (cell - first) * layout.strides()[axis]});
      }
    }
  }

  // Both parts of some channels, from one stage's array to another's.
  std::array<StridedRange, 2> channel_runs(std::size_t from, std::size_t to, int first, int count) const {
    const Index a = layouts[from].channel, b = layouts[to].channel;
    return {StridedRange{first * a, first * b, count, a, b},
            StridedRange{(width + first) * a, (width + first) * b, count, a, b}};
  }

  const FourierShape& shape;
  Index3 complex_block = shape.complex_block();
  int width;
  std::vector<Pencils> pencils;
  std::vector<Layout> layouts;  // by stage
  Redistribution gather;
  Redistribution scatter;
  std::vector<Redistribution> forward;  // from each stage to the next
  std::vector<Redistribution> backward;
  Buffer spectra;                 // for each pair of channels, its real and its imaginary part
  std::optional<Index> revision;  // of the weights that they were made from
};

FftRunner::FftRunner(const SweepContext& context, const Decomposition& decomposition, Storage& storage,
                     Exchanger& exchanger)
    : context_(context),
      storage_(storage),
      backend_(exchanger.backend()),
      exchanger_(exchanger),
      samples_(backend_, Memory::pinned) {
  std::array<Index, 2> doubles{};
  for (const FftConvolution& fft : context.plan.ffts) {
    const bool owns_spectra = fft.spectra_owner == std::ssize(routes_);
    Route& route = routes_.emplace_back(context, decomposition, fft);
    for (std::size_t stage = 0; stage < route.layouts.size(); ++stage)
      doubles[stage % 2] = std::max(doubles[stage % 2], route.layouts[stage].doubles(2 * route.width));
    if (owns_spectra) {
      route.spectra = backend_.allocate(route.layouts.back().doubles(2 * static_cast<int>(fft.pairs.size())),
                                        Memory::device);
    }
    for (const int axis : fft.shape.transformed_axes()) {
      const Index length = route.complex_block[axis];
      if (!roots_[length]) roots_[length] = storage.upload(roots_of_unity(length, -length));
      if (axis == fft.shape.packed && !twists_[length])
        twists_[length] = storage.upload(roots_of_unity(length, 4 * length));
    }
  }
  for (const int i : {0, 1}) {
    if (doubles[i] > 0) arrays_[i] = backend_.allocate(doubles[i], Memory::device);
  }
}

FftRunner::~FftRunner() = default;

double* FftRunner::array_of(std::size_t stage) const { return arrays_[stage % 2].get() + Layout::kSlack; }

FourierLines FftRunner::lines_of(const Route& route, std::size_t stage, int axis, int channel) const {
  const Layout& layout = route.layouts[stage];
  FourierLines lines = lines_along(layout, axis);
  lines.length = route.complex_block[axis];
  lines.from = lines.to = array_of(stage) + channel * layout.channel;
  lines.imaginary = route.width * layout.channel;
  lines.roots = roots_.at(lines.length).get();
  if (axis == route.shape.packed) lines.twist = twists_.at(lines.length).get();
  return lines;
}

// The same lines of every block along their axis. Where their plane has an axis to spare, the blocks take it.
void FftRunner::transform(FourierLines lines, Index blocks) {
  const Index apart = lines.length * lines.stride;
  if (blocks > 1 && lines.count[0] == 1) {
    lines.count[0] = std::exchange(blocks, 1);
    lines.apart[0] = apart;
    if (lines.count[1] < std::min<Index>(lines.count[0], Layout::kAlignment)) {
      std::swap(lines.count[0], lines.count[1]);
      std::swap(lines.apart[0], lines.apart[1]);
    }
  }
  for (Index block = 0; block < blocks; ++block, lines.from += apart, lines.to += apart) {
    backend_.transform(lines);
    if (lines.spectrum != nullptr) lines.spectrum += apart;
  }
}

// The packed axis comes last. Unless `whole_way`, it is left for `multiply`.
void FftRunner::go_forward(const Route& route, int channels, bool whole_way) {
  for (std::size_t stage = 0; stage < route.pencils.size(); ++stage) {
    if (stage > 0) {
      route.forward[stage - 1].run(array_of(stage - 1), array_of(stage),
                                   route.channel_runs(stage - 1, stage, 0, channels), exchanger_);
    }
    for (int channel = 0; channel < channels; ++channel) {
      for (const int axis : route.pencils[stage].axes) {
        FourierLines lines = lines_of(route, stage, axis, channel);
        lines.forward = 1;
        if (whole_way || axis != route.shape.packed) transform(lines, route.shape.axes[axis].blocks);
      }
    }
  }
}

// Then back along the packed axis. One channel alone goes there and back while its lines are in the cache.
void FftRunner::multiply(const FftConvolution& fft, const Route& route) {
  const bool mixes = context_.plan.problem.stencils[fft.stencil].mixes_channels;
  const std::size_t stage = route.layouts.size() - 1;
  const Index apart = route.layouts.back().channel;
  const auto inputs = static_cast<int>(fft.channels.size());
  const std::vector<ChannelPair>& pairs = fft.pairs;
  for (int i = 0; i < (mixes ? std::ssize(pairs) : inputs); ++i) {
    FourierLines lines = lines_of(route, stage, route.shape.packed, mixes ? inputs + pairs[i].output : i);
    lines.spectrum = routes_[fft.spectra_owner].spectra.get() + (mixes ? 2 * i * apart : 0);
    lines.spectrum_imaginary = apart;
    lines.forward = lines.inverse = mixes ? 0 : 1;
    if (mixes) {
      lines.from = array_of(stage) + pairs[i].input * apart;
      lines.adds = i > 0 && pairs[i - 1].output == pairs[i].output ? 1 : 0;
      lines.inverse = i + 1 == std::ssize(pairs) || pairs[i + 1].output != pairs[i].output ? 1 : 0;
    }
    transform(lines, route.shape.axes[route.shape.packed].blocks);
  }
}

void FftRunner::go_back(const Route& route, int first_channel, int channels) {
  for (std::size_t stage = route.pencils.size(); stage-- > 0;) {
    const std::vector<int>& axes = route.pencils[stage].axes;
    for (int channel = first_channel; channel < first_channel + channels; ++channel) {
      for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
        FourierLines lines = lines_of(route, stage, *axis, channel);
        lines.inverse = 1;
        if (*axis != route.shape.packed) transform(lines, route.shape.axes[*axis].blocks);
      }
    }
    if (stage > 0) {
      route.backward[stage - 1].run(array_of(stage), array_of(stage - 1),
                                    route.channel_runs(stage, stage - 1, first_channel, channels),
                                    exchanger_);
    }
  }
}

void FftRunner::make_spectra(const FftConvolution& fft, Route& route) {
  const Layout& first = route.layouts.front();
  const Index last_channel = route.layouts.back().channel;
  Buffer weights;
  world::agree([&] { weights = backend_.allocate(2 * first.channel, Memory::pinned); });
  for (Index i = 0; i < std::ssize(fft.pairs); ++i) {
    if (i > 0) std::fill_n(weights.get(), 2 * first.channel, 0.0);
    if (!first.block.empty())
      place_weights(context_.plan.problem.stencils[fft.stencil], fft, fft.pairs[i], first, weights.get());
    BoxCopy::Index4 apart = strides_of(first);
    apart[0] *= route.width;
    const BoxCopy in{weights.get(), strides_of(first), array_of(0), apart, extent_of(first.block, 2)};
    if (!first.block.empty()) backend_.copy({&in, 1}, Lane::compute);
    go_forward(route, 1, true);

    const Layout& last = route.layouts.back();
    apart = strides_of(last);
    apart[0] *= route.width;
    const BoxCopy out{array_of(route.layouts.size() - 1), apart, route.spectra.get() + 2 * i * last_channel,
                      strides_of(last), extent_of(last.block, 2)};
    if (!last.block.empty()) backend_.copy({&out, 1}, Lane::compute);
    backend_.wait(Lane::compute);
  }
}

// The ghosts hold the cells that they are made from. A rule with a value now changes them, in place.
void FftRunner::fill_walls(const FftConvolution& fft, const Route& route, std::span<const double> scalars) {
  const Index3& grid = context_.layout.shape;
  const Field& field = context_.plan.problem.fields[context_.plan.slots[fft.input].field.value()];
  Box gathered;
  Box sourced;
  for (int number = 0; number < 3; ++number) {
    const FourierAxis& axis = route.shape.axes[number];
    const auto is_zero = [&](int side) { return field.faces[number][side].rule == Rule::zero; };
    gathered = gathered.with_range(number, axis.begin, axis.end);
    sourced = sourced.with_range(number, is_zero(0) ? 0 : axis.begin, is_zero(1) ? grid[number] : axis.end);
  }
  for (const int part : {0, 1}) {
    Layout layout = route.layouts.front();
    Index3 origin{route.shape.axes[kZ].origin, route.shape.axes[kY].origin, route.shape.axes[kX].origin};
    origin[route.shape.packed] += part * layout.shape[route.shape.packed];
    layout.block = layout.block.shifted(origin);
    layout.shape = grid;
    Box box = intersect(gathered, sourced);
    for (int axis = 0; axis < 3; ++axis) {
      box = box.with_range(axis, gathered.lo[axis], gathered.hi[axis]);
      const std::array ghosts{box.with_range(axis, box.lo[axis], 0),
                              box.with_range(axis, grid[axis], box.hi[axis])};
      for (const int side : {0, 1}) {
        const std::optional<Call>& wall = fft.walls[axis][side];
        const Box own = intersect(intersect(ghosts[side], box), layout.block);
        if (!wall || own.empty()) continue;
        const Task task = Launch{context_.kernels[wall->pass].get(),
                                 own,
                                 {array_of(0) + part * route.width * layout.channel},
                                 evaluate(wall->uniforms, scalars)};
        backend_.run(layout, {&task, 1});
      }
    }
  }
}

// NaN spreads along every transformed axis, so one cell of each block tells.
bool FftRunner::is_finite(const Route& route, int first_channel, int channels) {
  const Layout& layout = route.layouts.front();
  Box box = layout.block;
  BoxCopy::Index4 apart = strides_of(layout);
  for (const int axis : route.shape.transformed_axes()) {
    box.hi[axis] = box.lo[axis] + ceil_div(box.extent()[axis], route.complex_block[axis]);
    apart[1 + axis] *= route.complex_block[axis];
  }
  bool finite = true;
  if (!layout.block.empty()) {
    const std::span values(samples_.at_least(box.cells() * channels), box.cells() * channels);
    const BoxCopy copy{array_of(0) + first_channel * layout.channel, apart, values.data(),
                       packed_strides(box), extent_of(box, channels)};
    backend_.copy({&copy, 1}, Lane::compute);
    backend_.wait(Lane::compute);
    finite = std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
  }
  return world::all_reduce(finite ? 1 : 0, world::Combine::min) == 1;
}

bool FftRunner::apply(int number, std::span<const double> scalars, bool checks) {
  const FftConvolution& fft = context_.plan.ffts[number];
  const Route& route = routes_[number];
  const auto& argument = context_.plan.problem.stencils[fft.stencil].argument;
  const Index revision = argument ? argument->revision : 0;
  if (Route& owner = routes_[fft.spectra_owner]; owner.revision != revision) {
    make_spectra(context_.plan.ffts[fft.spectra_owner], owner);
    owner.revision = revision;
  }

  const auto inputs = static_cast<int>(fft.channels.size());
  const Index padded_channel = route.layouts.front().channel;
  std::vector<StridedRange> channels;
  for (int i = 0; i < inputs; ++i)
    extend(channels, fft.channels[i] * context_.layout.channel, i * padded_channel);
  route.gather.run(storage_.in_slot(fft.input).cells, array_of(0), channels, exchanger_);
  fill_walls(fft, route, scalars);

  const bool mixes = route.width > inputs;
  const int first_output = mixes ? inputs : 0;
  Volume& result = storage_.in_slot(fft.output);
  go_forward(route, inputs, mixes);
  multiply(fft, route);
  go_back(route, first_output, result.channels);

  channels = {{first_output * padded_channel, 0, result.channels, padded_channel, context_.layout.channel}};
  route.scatter.run(array_of(0), result.cells, channels, exchanger_);
  result.forget_surroundings();
  result.halo = {{route.shape.axes[kZ].margin, route.shape.axes[kY].margin, route.shape.axes[kX].margin},
                 true};
  return !checks || is_finite(route, first_output, result.channels);
}

}  // namespace fp64sim
