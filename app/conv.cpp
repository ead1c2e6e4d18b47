// `fp64sim conv`: one step of `output = weights(input)` with zero walls for each item of the batch.
// Padding and strides only choose which of its cells are kept.
#include <fmt/core.h>

#include <algorithm>

#include "app/agreement.hpp"
#include "app/commands.hpp"
#include "app/conv_output.hpp"
#include "app/prepare.hpp"
#include "engine/core/limits.hpp"
#include "engine/core/log.hpp"
#include "engine/core/wording.hpp"
#include "engine/parallel/communicator.hpp"
#include "engine/problem/weights.hpp"
#include "io/arrays/file_volume.hpp"

namespace fp64sim {
namespace {

constexpr int kInput = 0, kOutput = 1;  // the fields
constexpr Index kSlabDoubles = 1 << 20;

// The cells `first + i * stride` for each index i below `shape`.
struct Kept {
  Index3 first;
  Index3 stride;
  Index3 shape;

  // The indices of those that lie in `cells`.
  Box within(const Box& cells) const {
    Box box;
    for (const int axis : {kZ, kY, kX}) {
      box.lo[axis] = ceil_div(std::max<Index>(cells.lo[axis] - first[axis], 0), stride[axis]);
      box.hi[axis] = ceil_div(std::max<Index>(cells.hi[axis] - first[axis], 0), stride[axis]);
    }
    return intersect(box, {{}, shape});
  }
  Index3 cell(const Index3& index) const {
    return first + Index3{index[kZ] * stride[kZ], index[kY] * stride[kY], index[kX] * stride[kX]};
  }
};

// TensorFlow's rules: `same` pads just enough for ceil(n / stride) windows, with the odd cell at the far end.
Kept kept_cells(const Index3& grid, const Stencil& stencil, const Index3& stride, bool same) {
  Kept kept{{}, stride, {}};
  for (const int axis : {kZ, kY, kX}) {
    const Index window = (stencil.shape[axis] - 1) * stencil.dilation[axis] + 1;
    if (!same && window > grid[axis]) {
      throw ConfigError(fmt::format("the weights span {} cells along {}, but the input has only {}", window,
                                    kAxisNames[axis], grid[axis]),
                        "use --padding same, or check --layout");
    }
    kept.shape[axis] = ceil_div(same ? grid[axis] : grid[axis] - window + 1, stride[axis]);
    const Index padding = std::max<Index>((kept.shape[axis] - 1) * stride[axis] + window - grid[axis], 0);
    kept.first[axis] = stencil.center[axis] - padding / 2;
  }
  return kept;
}

Index3 triple_of(std::string_view flag, const std::string& given) {
  const bool one_for_all = given.find_first_not_of("0123456789") == std::string::npos;
  return three_counts(flag, one_for_all ? fmt::format("{0},{0},{0}", given) : given);
}

Array open_input(const ArrayFile& file, bool pytorch) {
  Array input = open_array(file);
  if (input.axes() < 3 || input.axes() > 5) {
    file.refuse(fmt::format("has the shape {}", shape_text(input.shape())),
                fmt::format("the input is {}, or that without the batch, or [z, y, x]",
                            pytorch ? "[batch, channels, z, y, x]" : "[batch, z, y, x, channels]"));
  }
  return input;
}

AxisOrder order_of(const std::optional<std::string>& axes) {
  if (!axes) return {};
  if (std::ranges::count(kAxisOrders, *axes) == 0) {
    throw ConfigError(fmt::format("--axes takes one of {}, not {}", listed(kAxisOrders), in_quotes(*axes)));
  }
  return {*axes};
}

Stencil read_weights(const ArrayFile& file, const Array& stored, const VolumeLayout& layout,
                     const Index3& dilation, int channels) {
  const bool pytorch = layout.channels_first;
  const std::string shape = fmt::format("has the shape {}", shape_text(stored.shape()));
  if (stored.axes() != 3 && stored.axes() != 5) {
    file.refuse(shape, fmt::format("the weights are {}, or [z, y, x] to act on each channel alone",
                                   pytorch ? "[out, in, z, y, x]" : "[z, y, x, in, out]"));
  }
  const Array weights = as_weights(stored, pytorch, layout.order);
  if (weights.axes() == 5 && weights.shape()[3] != channels) {
    file.refuse(
        fmt::format("{} and so takes {}, but the input has {}", shape, counted(weights.shape()[3], "channel"),
                    channels),
        fmt::format("if both are in {0}'s order, say --layout {0}", pytorch ? "tensorflow" : "pytorch"));
  }
  if (std::max<Index>(channels, weights.axes() == 5 ? weights.shape()[4] : 0) > limits::kChannels) {
    throw ConfigError(
        fmt::format("the input or the output has more than the limit of {} channels", limits::kChannels),
        "check --layout");
  }
  if (element_count(weights.shape()) > limits::kWeights) {
    file.refuse(fmt::format("{}, past the limit of {} weights", shape, limits::kWeights));
  }
  Stencil stencil = dense(weights.shape(), weights.values());
  stencil.dilation = dilation;
  stencil.center = same_padding_center(stencil);
  for (const Index cells : reach(stencil)) {
    if (cells <= limits::kReach) continue;
    file.refuse(fmt::format("reaches {} cells from its centre, past the limit of {}", cells, limits::kReach));
  }
  return stencil;
}

Problem one_convolution(const FileVolume& input, Stencil stencil) {
  Problem problem;
  problem.grid.shape = input.shape();
  problem.time.steps = 1;
  problem.fields.resize(2);
  problem.fields[kInput].channels = input.channels();
  for (auto& axis : problem.fields[kInput].faces) axis[0].rule = axis[1].rule = Rule::zero;
  problem.fields[kOutput].channels = stencil.mixes_channels ? stencil.outputs : input.channels();
  problem.fields[kOutput].written = true;
  problem.stencils.push_back(std::move(stencil));

  term::FieldRead read{kInput, 0, {}, 0};
  for (int channel = 0; channel < input.channels(); ++channel) read.reads.push_back({channel, {}});
  const auto value = std::make_shared<const Term>(Term{read, {}, problem.fields[kOutput].channels, {}});
  problem.step.emplace_back().assignments.push_back({kOutput, value});
  return problem;
}

// All that the command line and the files' headers say.
struct Job {
  explicit Job(const ConvOptions& options)
      : layout{options.layout == "pytorch", order_of(options.axes)},
        input_file(array_file_named(options.input)),
        input(open_input(input_file, layout.channels_first)) {
    apply_options(options.run, settings);
    const Index3 stride = triple_of("--strides", options.strides);
    const Index3 dilation = triple_of("--dilations", options.dilations);
    const FileVolume first = item(0);
    const ArrayFile weights_file = array_file_named(options.weights);
    const Array weights = open_array(weights_file);
    problem = one_convolution(first, read_weights(weights_file, weights, layout, dilation, first.channels()));
    kept = kept_cells(first.shape(), problem.stencils[0], stride, options.padding == "same");
    if (input.axes() == 3 && outputs() > 1) {
      throw ConfigError(
          fmt::format("the weights make {} channels, but the input has no axis for channels", outputs()),
          fmt::format("add one in NumPy: array[{}]", layout.channels_first ? "None" : "..., None"));
    }

    // The output runs as the input does, so the direction of an axis is of no concern.
    Reading reading{weight_layouts(weights, layout.channels_first), layout.order, options.axes.has_value(),
                    true};
    warnings = input_warnings(weights_file, weights, reading);
    for (LayoutChoice& each : reading.layouts) each.first = first_spatial_axis(input, each.word == "pytorch");
    for (std::string& warning : input_warnings(input_file, input, reading))
      warnings.push_back(std::move(warning));
  }

  Index items() const { return input.axes() == 5 ? input.shape()[0] : 1; }
  FileVolume item(Index number) const { return {input, layout, number}; }
  Index outputs() const { return problem.fields[kOutput].channels; }

  // From the order z, y, x to that of the files, and back.
  Index3 as_stored(const Index3& triple) const {
    return {triple[grid_axis(0)], triple[grid_axis(1)], triple[grid_axis(2)]};
  }
  Index3 as_in_grid(const Index3& stored) const {
    Index3 triple{};
    for (int axis = 0; axis < 3; ++axis) triple[grid_axis(axis)] = stored[axis];
    return triple;
  }
  std::size_t grid_axis(int stored) const { return kAxisNames.find(layout.order.stored[stored]); }

  Extents output_shape() const {
    const Index3 cells = as_stored(kept.shape);
    Extents shape(cells.begin(), cells.end());
    const bool keeps_time = !layout.channels_first && is_one_time_of_a_volume(input);
    if (keeps_time ? outputs() > 1 : input.axes() > 3) {
      shape.insert(layout.channels_first ? shape.begin() : shape.end(), outputs());
    }
    if (keeps_time || input.axes() > 4) shape.insert(shape.begin(), items());
    return shape;
  }

  VolumeLayout layout;
  ArrayFile input_file;
  Array input;
  RunSettings settings;
  Problem problem;
  Kept kept{};
  std::vector<std::string> warnings;
};

void require_same_job(const ConvOptions& options, const Job& job) {
  const Stencil& stencil = job.problem.stencils[0];
  const Extents weights{stencil.shape[kZ], stencil.shape[kY], stencil.shape[kX], stencil.inputs,
                        stencil.outputs};
  std::vector<Fact> facts{{"INPUT", fmt::format("an array of {}", shape_text(job.input.shape())), {}},
                          {"WEIGHTS", content_text(weights, stencil.weights), {}},
                          {"OUTPUT", options.output, {}},
                          {"--padding", options.padding, {}},
                          {"--strides", shape_text(job.kept.stride), {}},
                          {"--dilations", shape_text(stencil.dilation), {}},
                          {"--layout", options.layout, {}},
                          {"--axes", job.layout.order.stored, {}}};
  for (Fact& fact : options_to_agree_on(options.run, job.settings)) facts.push_back(std::move(fact));
  require_same_on_all_ranks(facts);
  require_same_values(job.input_file, job.input.findings(), [&](Share share) {
    std::uint64_t hash = 0;
    for (Index item = 0; item < job.items(); ++item) hash += (2 * item + 1) * hash_of(job.item(item), share);
    return hash;
  });
}

// `box` is of output indices in the file's order, within one of its planes.
void write_box(const Job& job, Index item, const Box& box, State& state, OutputWriter& writer) {
  constexpr Index3 kOne{1, 1, 1};
  const Box cells{job.kept.cell(job.as_in_grid(box.lo)), job.kept.cell(job.as_in_grid(box.hi) - kOne) + kOne};
  const Index channels = job.outputs();
  std::vector<double> values(cells.cells() * channels);
  state.read(kOutput, 0, cells, values);
  const Index3 extent = cells.extent(), stride = job.kept.stride;
  const Index3 apart = job.as_stored({stride[kZ] * extent[kY] * extent[kX] * channels,
                                      stride[kY] * extent[kX] * channels, stride[kX] * channels});

  // The file's axes are [item][outer][plane][row][column][inner], and the channels are one of outer and
  // inner.
  const Index inner = job.layout.channels_first ? 1 : channels;
  const Index outer = channels / inner;
  const auto [planes, rows, columns] = job.as_stored(job.kept.shape);
  const Index width = box.extent()[2];
  for (Index channel = 0; channel < outer; ++channel) {
    for (Index row = box.lo[1]; row < box.hi[1]; ++row) {
      const Index place =
          (((item * outer + channel) * planes + box.lo[0]) * rows + row) * columns + box.lo[2];
      double* to = writer.claim(place * inner, width * inner).data();
      const double* from = &values[(row - box.lo[1]) * apart[1] + channel];
      for (Index column = 0; column < width; ++column) to = std::copy_n(from + column * apart[2], inner, to);
    }
  }
}

void write_item(const Job& job, Index item, State& state, OutputWriter& writer) {
  const Box in_grid = job.kept.within(state.block());
  if (in_grid.empty()) return;
  const Box own{job.as_stored(in_grid.lo), job.as_stored(in_grid.hi)};
  const Index3 stride = job.as_stored(job.kept.stride);
  const Index most = kSlabDoubles / job.outputs() / stride[1] / stride[2];
  for (Index plane = own.lo[0]; plane < own.hi[0]; ++plane) {
    for (const Box& box : slabs(own.with_range(0, plane, plane + 1), std::max<Index>(most, 1))) {
      write_box(job, item, box, state, writer);
    }
  }
}

}  // namespace

ExitCode conv_command(const ConvOptions& options) {
  std::optional<Job> job;
  const Recording nothing;
  std::optional<Plan> plan;
  world::agree([&] { plan.emplace(make_plan(job.emplace(options).problem, nothing)); });
  if (world::size() > 1) require_same_job(options, *job);
  for (const std::string& warning : job->warnings) log::diagnostic(warning);
  Prepared prepared = prepare(*plan, job->settings);
  log_gpus_of_ranks(prepared.gpu);
  Executor executor(*plan, prepared.placement, *prepared.backend, std::move(prepared.kernels));
  write_output(array_file_named(options.output), job->output_shape(), [&](OutputWriter& writer) {
    for (Index item = 0; item < job->items(); ++item) {
      const FileVolume input = job->item(item);
      world::agree([&] {
        input.scan(
            executor.block(), kSlabDoubles / input.channels(),
            [&](const Box& box, std::span<const double> values) { executor.write(kInput, 0, box, values); });
      });
      executor.advance(1);
      executor.wait();
      world::agree([&] { write_item(*job, item, executor, writer); });
    }
  });
  log::info(fmt::format("wrote {} to {}, on the {} backend", shape_text(job->output_shape()), options.output,
                        prepared.backend->name()));
  return ExitCode::success;
}

}  // namespace fp64sim
