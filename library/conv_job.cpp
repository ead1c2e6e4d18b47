#include "library/conv_job.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/limits.hpp"
#include "engine/core/log.hpp"
#include "engine/core/wording.hpp"
#include "engine/parallel/communicator.hpp"
#include "engine/problem/weights.hpp"
#include "library/agreement.hpp"
#include "library/configure.hpp"

namespace fp64sim {
namespace {

bool is_second(std::string_view option, std::string word, std::string_view first, std::string_view second) {
  for (char& letter : word) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (word == first || word == second) return word == second;
  throw ConfigError(fmt::format("{} takes {} or {}, not {}", option, first, second, in_quotes(word)));
}

const Index3& counts(std::string_view option, const Index3& given) {
  if (std::ranges::min(given) >= 1 && std::ranges::max(given) <= INT32_MAX) return given;
  throw ConfigError(fmt::format("{} takes three counts, such as 2,2,1, not {}", option, shape_text(given)));
}

// TensorFlow's rules: `same` pads just enough for ceil(n / stride) windows, with the odd cell at the far end.
KeptCells kept_cells(const Index3& grid, const Stencil& stencil, const Index3& stride, bool same) {
  KeptCells kept{{}, stride, {}};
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
  problem.fields[ConvJob::kInput].channels = input.channels();
  for (auto& axis : problem.fields[ConvJob::kInput].faces) axis[0].rule = axis[1].rule = Rule::zero;
  problem.fields[ConvJob::kOutput].channels = stencil.mixes_channels ? stencil.outputs : input.channels();
  problem.fields[ConvJob::kOutput].written = true;
  problem.stencils.push_back(std::move(stencil));

  term::FieldRead read{ConvJob::kInput, 0, {}, 0};
  for (int channel = 0; channel < input.channels(); ++channel) read.reads.push_back({channel, {}});
  const auto value =
      std::make_shared<const Term>(Term{read, {}, problem.fields[ConvJob::kOutput].channels, {}});
  problem.step.emplace_back().assignments.push_back({ConvJob::kOutput, value});
  return problem;
}

void require_same_job(const ConvJob& job, const std::string& output) {
  const Stencil& stencil = job.problem.stencils[0];
  const Extents weights{stencil.shape[kZ], stencil.shape[kY], stencil.shape[kX], stencil.inputs,
                        stencil.outputs};
  std::vector<Fact> facts{{"INPUT", fmt::format("an array of {}", shape_text(job.input.shape())), {}},
                          {"WEIGHTS", content_text(weights, stencil.weights), {}},
                          {"OUTPUT", output, {}},
                          {"--padding", job.pads ? "same" : "valid", {}},
                          {"--strides", shape_text(job.kept.stride), {}},
                          {"--dilations", shape_text(stencil.dilation), {}},
                          {"--layout", job.layout.channels_first ? "pytorch" : "tensorflow", {}},
                          {"--axes", job.layout.order.stored, {}}};
  for (Fact& fact : settings_to_agree_on(job.settings)) facts.push_back(std::move(fact));
  require_same_on_all_ranks(facts);
  require_same_values(job.input_file, job.input.findings(), [&](Share share) {
    std::uint64_t hash = 0;
    for (Index item = 0; item < job.items(); ++item) hash += (2 * item + 1) * hash_of(job.item(item), share);
    return hash;
  });
}

}  // namespace

Box KeptCells::within(const Box& cells) const {
  Box box;
  for (const int axis : {kZ, kY, kX}) {
    box.lo[axis] = ceil_div(std::max<Index>(cells.lo[axis] - first[axis], 0), stride[axis]);
    box.hi[axis] = ceil_div(std::max<Index>(cells.hi[axis] - first[axis], 0), stride[axis]);
  }
  return intersect(box, {{}, shape});
}

ConvJob::ConvJob(ArrayFile given_input, const ArrayFile& weights_file, const ConvOptions& conv,
                 const Options& options)
    : layout{is_second("--layout", conv.layout, "tensorflow", "pytorch"), order_of(conv.axes)},
      pads(!is_second("--padding", conv.padding, "same", "valid")),
      input_file(std::move(given_input)),
      input(open_input(input_file, layout.channels_first)) {
  apply_options(options, settings);
  const FileVolume first = item(0);
  const Array weights = open_array(weights_file);
  problem = one_convolution(first, read_weights(weights_file, weights, layout,
                                                counts("--dilations", conv.dilations), first.channels()));
  kept = kept_cells(first.shape(), problem.stencils[0], counts("--strides", conv.strides), pads);
  if (input.axes() == 3 && outputs() > 1) {
    throw ConfigError(
        fmt::format("the weights make {} channels, but the input has no axis for channels", outputs()),
        fmt::format("add one in NumPy: array[{}]", layout.channels_first ? "None" : "..., None"));
  }

  // The output runs as the input does, so the direction of an axis is of no concern.
  Reading reading{weight_layouts(weights, layout.channels_first), layout.order, conv.axes.has_value(), true};
  warnings = input_warnings(weights_file, weights, reading);
  for (LayoutChoice& each : reading.layouts) each.first = first_spatial_axis(input, each.word == "pytorch");
  for (std::string& warning : input_warnings(input_file, input, reading))
    warnings.push_back(std::move(warning));
}

Index3 ConvJob::as_stored(const Index3& triple) const {
  Index3 stored{};
  for (int axis = 0; axis < 3; ++axis) stored[axis] = triple[kAxisNames.find(layout.order.stored[axis])];
  return stored;
}

Index3 ConvJob::as_in_grid(const Index3& stored) const {
  Index3 triple{};
  for (int axis = 0; axis < 3; ++axis) triple[kAxisNames.find(layout.order.stored[axis])] = stored[axis];
  return triple;
}

Extents ConvJob::output_shape() const {
  const Index3 cells = as_stored(kept.shape);
  Extents shape(cells.begin(), cells.end());
  const bool keeps_time = !layout.channels_first && is_one_time_of_a_volume(input);
  if (keeps_time ? outputs() > 1 : input.axes() > 3) {
    shape.insert(layout.channels_first ? shape.begin() : shape.end(), outputs());
  }
  if (keeps_time || input.axes() > 4) shape.insert(shape.begin(), items());
  return shape;
}

ConvJob agreed_conv_job(const std::function<ConvJob()>& make, const std::string& output) {
  std::optional<ConvJob> job;
  world::agree([&] { job = make(); });
  if (world::size() > 1) require_same_job(*job, output);
  for (const std::string& warning : job->warnings) log::diagnostic(warning);
  return std::move(job).value();
}

}  // namespace fp64sim
