// `fp64sim conv`: one step of `output = weights(input)` with zero walls for each item of the batch.
// Padding and strides only choose which of its cells are kept.
#include <fmt/core.h>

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

Stencil read_weights(const ArrayFile& file, bool pytorch, const Index3& dilation, int channels) {
  const Array stored = open_array(file);
  const std::string shape = fmt::format("has the shape {}", shape_text(stored.shape()));
  if (stored.axes() != 3 && stored.axes() != 5) {
    file.refuse(shape, fmt::format("the weights are {}, or [z, y, x] to act on each channel alone",
                                   pytorch ? "[out, in, z, y, x]" : "[z, y, x, in, out]"));
  }
  const Array weights = pytorch && stored.axes() == 5 ? stored.transposed({2, 3, 4, 1, 0}) : stored;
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
      : channels_first(options.layout == "pytorch"),
        input(open_input(array_file_named(options.input), channels_first)) {
    apply_options(options.run, settings);
    const Index3 stride = triple_of("--strides", options.strides);
    const Index3 dilation = triple_of("--dilations", options.dilations);
    const FileVolume first = item(0);
    problem = one_convolution(
        first, read_weights(array_file_named(options.weights), channels_first, dilation, first.channels()));
    kept = kept_cells(first.shape(), problem.stencils[0], stride, options.padding == "same");
    if (input.axes() == 3 && outputs() > 1) {
      throw ConfigError(
          fmt::format("the weights make {} channels, but the input has no axis for channels", outputs()),
          fmt::format("add one in NumPy: array[{}]", channels_first ? "None" : "..., None"));
    }
  }

  Index items() const { return input.axes() == 5 ? input.shape()[0] : 1; }
  FileVolume item(Index number) const { return {input, {.channels_first = channels_first}, number}; }
  Index outputs() const { return problem.fields[kOutput].channels; }

  Extents output_shape() const {
    Extents shape(kept.shape.begin(), kept.shape.end());
    if (input.axes() > 3) shape.insert(channels_first ? shape.begin() : shape.end(), outputs());
    if (input.axes() > 4) shape.insert(shape.begin(), items());
    return shape;
  }

  bool channels_first;
  Array input;
  RunSettings settings;
  Problem problem;
  Kept kept{};
};

// `box` is of output indices, in one plane.
void write_box(const Job& job, Index item, const Box& box, State& state, OutputWriter& writer) {
  const Box cells{job.kept.cell(box.lo), job.kept.cell(box.hi - Index3{1, 1, 1}) + Index3{1, 1, 1}};
  const Index channels = job.outputs();
  std::vector<double> values(cells.cells() * channels);
  state.read(kOutput, 0, cells, values);

  // The file's axes are [item][outer][z][y][x][inner], and the channels are one of outer and inner.
  const Index inner = job.channels_first ? 1 : channels;
  const Index outer = channels / inner;
  const auto [nz, ny, nx] = job.kept.shape;
  for (Index channel = 0; channel < outer; ++channel) {
    for (Index y = box.lo[kY]; y < box.hi[kY]; ++y) {
      const Index place = (((item * outer + channel) * nz + box.lo[kZ]) * ny + y) * nx + box.lo[kX];
      double* to = writer.claim(place * inner, box.extent()[kX] * inner).data();
      const double* row =
          &values[(y - box.lo[kY]) * job.kept.stride[kY] * cells.extent()[kX] * channels + channel];
      for (Index x = 0; x < box.extent()[kX]; ++x)
        to = std::copy_n(row + x * job.kept.stride[kX] * channels, inner, to);
    }
  }
}

void write_item(const Job& job, Index item, State& state, OutputWriter& writer) {
  const Box own = job.kept.within(state.block());
  if (own.empty()) return;
  const Index most = kSlabDoubles / job.outputs() / job.kept.stride[kY] / job.kept.stride[kX];
  for (Index z = own.lo[kZ]; z < own.hi[kZ]; ++z) {
    for (const Box& box : slabs(own.with_range(kZ, z, z + 1), std::max<Index>(most, 1))) {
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
