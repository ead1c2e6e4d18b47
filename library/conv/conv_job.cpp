#include "library/conv/conv_job.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "engine/core/limits.hpp"
#include "engine/core/log.hpp"
#include "engine/core/units.hpp"
#include "engine/core/wording.hpp"
#include "engine/exec/placement/rank_count.hpp"
#include "engine/ir/weights.hpp"
#include "engine/parallel/world.hpp"
#include "library/agreement.hpp"
#include "library/configure.hpp"
#include "library/conv/conv_method.hpp"
#include "library/team.hpp"

namespace fp64sim {
namespace {

// The place of the word among the choices, whatever its case.
std::size_t choice(std::string_view option, std::string word,
                   std::initializer_list<std::string_view> choices) {
  for (char& letter : word) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (const auto* found = std::ranges::find(choices, word); found != choices.end())
    return found - choices.begin();
  throw ConfigError(fmt::format("{} takes {} or {}, not {}", option,
                                listed({choices.begin(), choices.end() - 1}), choices.end()[-1],
                                in_quotes(word)));
}

const Index3& counts(std::string_view option, const Index3& given, Index least = 1) {
  if (std::ranges::min(given) >= least && std::ranges::max(given) <= INT32_MAX) return given;
  throw ConfigError(fmt::format("{} takes three counts, such as 2,2,1, not {}", option, shape_text(given)));
}

// The output runs as the input does, so the coordinates are of no concern.
Reading reading_of(const ConvOptions& conv) {
  Reading reading{.use = Reading::Use::conv_input, .axes = conv.axes, .reversed = ""};
  if (conv.layout) reading.channels_first = choice("--layout", *conv.layout, {"tensorflow", "pytorch"}) == 1;
  if (conv.axes && std::ranges::count(kAxisOrders, *conv.axes) == 0) {
    throw ConfigError(
        fmt::format("--axes takes one of {}, not {}", listed(kAxisOrders), in_quotes(*conv.axes)));
  }
  return reading;
}

// For an axis that goes or comes at this place.
void renumber_axes(PlacedArray& placed, int first, int by) {
  for (int& axis : placed.space) axis += axis >= first ? by : 0;
  if (placed.channels >= first) placed.channels += by;
}

// Times that the options do not make space or channels are a batch. A TIFF's doubtful pages stay in doubt.
PlacedArray place_input(const ArrayFile& file, const Array& array, const Reading& reading) {
  try {
    return place_axes(file, array, reading);
  } catch (const ConfigError&) {
    int time = 0;
    while (time < array.axes() &&
           (array.dimensions()[time].role != Dimension::kTime || array.shape()[time] == 1))
      ++time;
    if (time == array.axes() || array.axes() == 1 || array.dimensions()[time].may_be_z) throw;
    PlacedArray placed = place_axes(file, array.at(time, 0), reading);
    if (placed.batch != PlacedArray::kAbsent || placed.array.axes() + 1 != array.axes()) throw;
    renumber_axes(placed, time, 1);
    placed.array = array;
    placed.batch = time;
    return placed;
  }
}

std::optional<double> memory_of(const ConvOptions& conv) {
  if (!conv.memory) return std::nullopt;
  if (const std::optional<double> bytes = parse_bytes(*conv.memory)) return bytes;
  throw ConfigError(fmt::format("--memory takes a size with its unit, such as 500MB or 8GB, not {}",
                                in_quotes(*conv.memory)));
}

PlacedArray open_input(const ArrayFile& file, const Reading& reading) {
  PlacedArray input = place_input(file, open_array(file), reading);
  const auto is_before = [&](int axis) { return axis != PlacedArray::kAbsent && axis < input.channels; };
  if (std::ranges::any_of(input.space, is_before) && std::ranges::max(input.space) > input.channels)
    file.refuse("has its channels between its axes of space",
                "transpose it, so that they come first or last");
  return input;
}

// Three axes are also those of PyTorch's conv1d.
void refuse_plain_arrays(const ConvJob& job, const Array& weights) {
  if (!job.reading.channels_first.value_or(false) || job.input.channels != PlacedArray::kAbsent ||
      weights.axes() > 3) {
    return;
  }
  throw ConfigError(
      fmt::format("in the layout pytorch, arrays of the shapes {} and {} may be a 1D layer or a plain volume",
                  shape_text(job.input.array.shape()), shape_text(weights.shape())),
      "for a volume, leave the layout out; for a 1D layer, give both arrays five axes, as in "
      "array[:, :, None, None, :]");
}

// Whether the weights would take the input's channels if both were read in the other layout.
bool suits_other_layout(const ConvLayer& layer, const Array& input, const Array& stored, bool pytorch) {
  if (stored.axes() != 5) return false;
  const Index channels = input.axes() < 4 ? 1 : input.shape()[input.axes() - (pytorch ? 1 : 4)];
  const Index narrow = stored.shape()[pytorch ? 3 : 1], whole = stored.shape()[pytorch ? 4 : 0];
  return channels == (layer.is_transposed ? whole : narrow * layer.groups);
}

std::string how_arrays_are_read(bool pytorch, bool is_transposed) {
  const char* const narrow = is_transposed ? "out" : "in";
  const char* const whole = is_transposed ? "in" : "out";
  return fmt::format("the input is read as {}, and the weights as {}",
                     pytorch ? "[batch, channels, z, y, x]" : "[batch, z, y, x, channels]",
                     pytorch ? fmt::format("[{}, {}, z, y, x]", whole, narrow)
                             : fmt::format("[z, y, x, {}, {}]", narrow, whole));
}

// Sets the layer's groups and outputs from the weights' last two axes.
void count_channels(ConvLayer& layer, const Array& input, const ArrayFile& file, const Array& stored,
                    const Array& weights, bool pytorch) {
  const std::string shape = fmt::format("has the shape {}", shape_text(stored.shape()));
  const bool mixes = weights.axes() == 5;
  if (!mixes && layer.groups != 1 && layer.groups != layer.inputs)
    file.refuse(shape + " and so acts on each channel alone", "leave --groups out");
  const Index narrow = mixes ? weights.shape()[3] : 1, whole = mixes ? weights.shape()[4] : layer.inputs;
  if (!mixes) layer.groups = layer.inputs;
  const Index inputs = layer.is_transposed ? whole : narrow * layer.groups;
  const Index outputs = layer.is_transposed ? narrow * layer.groups : whole;
  if (inputs != layer.inputs) {
    std::vector<std::string> advice;
    if (!layer.is_transposed && layer.inputs % narrow == 0 && whole % (layer.inputs / narrow) == 0)
      advice.push_back(fmt::format("if it is meant for groups, say --groups {}", layer.inputs / narrow));
    if (suits_other_layout(layer, input, stored, pytorch)) {
      advice.push_back(
          fmt::format("if both are in {0}'s order, say --layout {0}", pytorch ? "tensorflow" : "pytorch"));
    }
    if (advice.empty()) advice.push_back(how_arrays_are_read(pytorch, layer.is_transposed));
    file.refuse(fmt::format("{} and so takes {}{}, but the input has {}", shape, counted(inputs, "channel"),
                            layer.groups > 1 ? fmt::format(" in {} groups", layer.groups) : "", layer.inputs),
                fmt::format("{}", fmt::join(advice, "; ")));
  }
  if (whole % layer.groups != 0)
    file.refuse(fmt::format("{}, and {} channels cannot form {} equal groups", shape, whole, layer.groups));
  if (const Index most = std::max(inputs, outputs); most > limits::kChannels) {
    throw ConfigError(fmt::format("the {} has {} channels; the limit is {}",
                                  most == inputs ? "input" : "output", most, limits::kChannels),
                      how_arrays_are_read(pytorch, layer.is_transposed));
  }
  layer.outputs = static_cast<int>(outputs);
}

Stencil read_weights(const ArrayFile& file, const Array& stored, const Array& input, const Reading& reading,
                     const ConvOptions& conv, ConvLayer& layer) {
  const bool pytorch = reading.channels_first.value_or(false);
  const std::string shape = fmt::format("has the shape {}", shape_text(stored.shape()));
  const Array weights = as_weights(file, stored, reading);
  if (weights.axes() != 3 && weights.axes() != 5) {
    file.refuse(
        shape,
        fmt::format("the weights are {}, with a z of 1 in 2D; or [z, y, x], to act on each channel alone",
                    pytorch ? "[out, in, z, y, x]" : "[z, y, x, in, out]"));
  }
  count_channels(layer, input, file, stored, weights, pytorch);
  const bool is_repeated = weights.axes() == 3 && conv.strides != Index3{1, 1, 1};
  if (element_count(weights.shape()) > limits::kWeights / (is_repeated ? layer.inputs : 1)) {
    file.refuse(fmt::format("{}, past the limit of {} weights{}", shape, limits::kWeights,
                            is_repeated ? ", in which strides count each channel's" : ""));
  }
  Stencil stencil = dense(weights.shape(), weights.values());
  stencil.dilation = counts("--dilations", conv.dilations);
  stencil.center = same_padding_center(stencil);
  if (const Index cells = std::ranges::max(reach(stencil)); cells > limits::kKernelReach)
    file.refuse(
        fmt::format("reaches {} cells from its centre, past the limit of {}", cells, limits::kKernelReach));
  if (conv.flip) flip(stencil);
  if (layer.is_transposed) return adjoint(stencil);
  return stencil;
}

ConvLayer layer_of(const ConvOptions& conv, int channels) {
  constexpr std::array kRules{Rule::zero, Rule::periodic, Rule::reflect, Rule::mirror, Rule::nearest};
  if (conv.groups < 1 || conv.groups > limits::kChannels)
    throw ConfigError(
        fmt::format("--groups takes a count from 1 to {}, not {}", limits::kChannels, conv.groups));
  const Rule rule =
      kRules[choice("--boundary", conv.boundary, {"zero", "periodic", "reflect", "mirror", "nearest"})];
  if (conv.transpose && rule != Rule::zero)
    throw ConfigError("--boundary cannot go with --transpose, whose padding only crops the result");
  if (!conv.transpose && conv.output_padding != Index3{})
    throw ConfigError("--output-padding needs --transpose");
  return {{}, channels, channels, static_cast<int>(conv.groups), conv.transpose, rule};
}

// An axis that the input lacks is neither padded nor strided.
std::vector<ConvAxis> axes_of(const ConvJob& job, const Stencil& weights, const ConvOptions& conv) {
  Padding padding = Padding::parse(conv.padding);
  padding.center = conv.center;
  if (conv.center && !padding.is_same) throw ConfigError("--center needs --padding same");
  const auto is_far = [](Index cells) {
    return cells < -limits::kKernelReach || cells > 2 * limits::kKernelReach;
  };
  if (conv.center && std::ranges::any_of(*conv.center, is_far))
    throw ConfigError(
        fmt::format("--center is past the limit of {} cells from the weights", limits::kKernelReach));
  std::vector<ConvAxis> axes;
  double cells = 1;
  for (const int axis : {kZ, kY, kX}) {
    const bool is_missing = job.input.space[axis] == PlacedArray::kAbsent;
    if (is_missing && weights.shape[axis] > 1) {
      job.input_file.refuse(
          fmt::format("has the shape {} and so no {}, but the weights have {} cells along it",
                      shape_text(job.input.array.shape()), kAxisNames[axis], weights.shape[axis]),
          job.input.is_by_names ? "that is by the names of its axes; --axes zyx reads both arrays as they lie"
                                : "give both arrays the same axes of space");
    }
    const ConvAxis::Given given{axis,
                                job.item(0).shape()[axis],
                                weights.shape[axis],
                                weights.dilation[axis],
                                counts("--strides", conv.strides)[axis],
                                conv.transpose,
                                counts("--output-padding", conv.output_padding, 0)[axis]};
    if (conv.transpose && given.input > limits::kCells / given.stride) break;
    axes.push_back(is_missing ? ConvAxis({axis, 1, 1, 1, 1, conv.transpose, 0}, {})
                              : ConvAxis(given, padding));
    cells *= static_cast<double>(axes.back().output());
  }
  if (axes.size() < 3 || cells > limits::kCells)
    throw ConfigError("the output would pass the limit of 2^47 cells");
  return axes;
}

std::vector<double> read_bias(const ArrayFile& file, int outputs) {
  const Array bias = open_array(file);
  if (element_count(bias.shape()) != outputs || std::ranges::max(bias.with_three_axes().shape()) != outputs) {
    file.refuse(fmt::format("has the shape {}, but the output has {}", shape_text(bias.shape()),
                            counted(outputs, "channel")),
                "a bias is one value for each of them");
  }
  return bias.values();
}

AskedMethod method_of(const ConvOptions& conv) {
  constexpr std::array kMethods{AskedMethod::direct, AskedMethod::fft, AskedMethod::cheapest};
  return conv.method ? kMethods[choice("--method", *conv.method, {"direct", "fft", "auto"})]
                     : AskedMethod::none;
}

std::vector<Fact> facts_of(const ConvJob& job, const ConvOptions& conv, const Stencil& weights) {
  const Extents shape{weights.shape[kZ], weights.shape[kY], weights.shape[kX], weights.inputs,
                      weights.outputs};
  return {{"INPUT", fmt::format("an array of {}", shape_text(job.input.array.shape())), {}},
          {"WEIGHTS", content_text(shape, weights.weights), {}},
          {"--bias", content_text(std::array{std::ssize(job.layer.bias)}, job.layer.bias), {}},
          {"--padding", conv.padding, {}},
          {"--center", conv.center ? shape_text(*conv.center) : "absent", {}},
          {"--strides", shape_text(conv.strides), {}},
          {"--dilations", shape_text(conv.dilations), {}},
          {"--layout", conv.layout.value_or("absent"), {}},
          {"--axes", job.stored_order + " " + conv.axes.value_or("by default"), {}},
          {"--groups", std::to_string(conv.groups), {}},
          {"--transpose", conv.transpose ? "given" : "absent", {}},
          {"--output-padding", shape_text(conv.output_padding), {}},
          {"--boundary", conv.boundary, {}},
          {"--method", conv.method.value_or("absent"), {}},
          {"--dtype", conv.dtype, {}}};
}

// By the whole batch, since an instance may see only a tile of one item.
bool is_small(const ConvJob& job) {
  const auto cells = static_cast<double>(job.items() * product(job.layer.cells()));
  const Stencil& weights = job.lowered.value().stencil();
  const auto products =
      static_cast<double>(product(weights.shape) * weights.inputs * weights.outputs) / job.layer.groups;
  return !could_gain_from_a_device(cells * sizeof(double) * (weights.inputs + weights.outputs),
                                   2 * cells * products);
}

void require_same_job(const ConvJob& job, const std::string& output) {
  std::vector<Fact> facts = job.facts;
  facts.push_back({"OUTPUT", output, {}});
  for (Fact& fact : settings_to_agree_on(job.settings)) facts.push_back(std::move(fact));
  require_same_on_all_ranks(facts);
  require_same_values(job.input_file, job.input.array.notes(), [&](Share share) {
    std::uint64_t hash = 0;
    for (Index item = 0; item < job.items(); ++item) hash += (2 * item + 1) * hash_of(job.item(item), share);
    return hash;
  });
}

}  // namespace

ConvJob::ConvJob(const ConvArrays& arrays, const ConvOptions& conv, const Options& options)
    : reading(reading_of(conv)),
      input_file(arrays.input),
      input(open_input(input_file, reading)),
      stored_order(input.stored_order()),
      layer(layer_of(conv, item(0).channels())),
      single_precision(choice("--dtype", conv.dtype, {"float64", "float32"}) == 1),
      memory(memory_of(conv)) {
  apply_options(options, settings);
  const Array weights = open_array(arrays.weights);
  refuse_plain_arrays(*this, weights);
  Stencil stencil = read_weights(arrays.weights, weights, input.array, reading, conv, layer);
  layer.axes = axes_of(*this, stencil, conv);
  if (input.channels == PlacedArray::kAbsent && input.array.axes() <= 3 && layer.outputs > 1) {
    throw ConfigError(
        fmt::format("the weights make {} channels, but the input has no axis for channels", layer.outputs),
        fmt::format("add one in NumPy: numpy.array(array, ndmin=3)[{}]",
                    reading.channels_first.value_or(false) ? "None" : "..., None"));
  }
  layer.bias = arrays.bias ? read_bias(*arrays.bias, layer.outputs) : std::vector(layer.outputs, -0.0);
  if (world::size() > 1) facts = facts_of(*this, conv, stencil);
  const Index furthest = std::ranges::max(reach(stencil));
  lowered.emplace(layer, std::move(stencil));
  if (auto note = choose_method(*lowered, layer, method_of(conv), furthest)) warnings.push_back(*note);
}

FileVolume ConvJob::item(Index number) const {
  if (input.batch == PlacedArray::kAbsent) return FileVolume(input);
  PlacedArray one = input;
  one.array = input.array.at(input.batch, number);
  one.batch = PlacedArray::kAbsent;
  renumber_axes(one, input.batch, -1);
  return FileVolume(one);
}

int ConvJob::output_channel_axis() const {
  return input.channels == PlacedArray::kAbsent && layer.outputs > 1 ? input.array.axes() : input.channels;
}

bool ConvJob::has_channels_first() const {
  return input.channels != PlacedArray::kAbsent && input.channels < std::ranges::max(input.space);
}

Extents ConvJob::output_shape() const {
  Extents shape = input.array.shape();
  for (const int axis : {kZ, kY, kX}) {
    if (input.space[axis] != PlacedArray::kAbsent) shape[input.space[axis]] = layer.output_shape()[axis];
  }
  if (const int axis = output_channel_axis(); axis != PlacedArray::kAbsent) {
    shape.resize(std::max<std::size_t>(shape.size(), axis + 1));
    shape[axis] = layer.outputs;
  }
  return shape;
}

void run_conv_job(const std::function<ConvJob()>& make, const std::string& output, Caller caller,
                  const std::function<void(ConvJob&, int)>& work) {
  std::optional<ConvJob> first;
  world::agree([&] { first = make(); });
  for (const std::string& warning : first.value().warnings) log::diagnostic(warning);
  const bool is_for_cpu = may_leave_gpu_alone(first->settings, caller) && is_small(*first);
  Team(choose_team_size(first->lowered.value().problem, {}, first->settings, caller)).run([&](int member) {
    std::optional<ConvJob> own;
    world::agree([&] {
      if (world::process_size() > 1) own = make();
    });
    ConvJob& job = own ? *own : *first;
    if (world::size() > 1) require_same_job(job, output);
    job.settings.leaves_gpu_if_small = is_for_cpu;
    work(job, member);
  });
}

}  // namespace fp64sim
