// monitors, snapshots, images and checkpoint.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "engine/core/wording.hpp"
#include "io/config/reader.hpp"

namespace fp64sim {
namespace {

using yaml::Node;

const Node* unless_empty(const Node* section) {
  return section != nullptr && section->is_map() && section->entries.empty() ? nullptr : section;
}

Cadence required_cadence(Reader& reader, const Section& section, std::string_view records) {
  if (section.find("every_time") == nullptr) {
    section.require("every", fmt::format("add the steps between {}, as in every: 100, or the time, as in "
                                         "every_time: 0.5",
                                         records));
  }
  return reader.cadence(section).value();
}

Monitors read_monitors(Reader& reader, const Node& node) {
  const Section section(&node, "monitors");
  Monitors monitors;
  monitors.every = reader.cadence(section).value_or(monitors.every);
  Resolver resolver(reader.names, Context::monitor);
  Resolver by_name(reader.names, Context::stop_when);
  const Node& values = section.require("values", "add them, as in values: {total: sum(u)}");
  for (const auto& [name, value] : named_entries(&values, "total: sum(u)")) {
    if (!is_name(name->text) || name->text == "step" || name->text == "time") {
      name->fail(
          fmt::format("{} cannot be the name of a monitor", in_quotes(name->text)),
          "a name is letters, digits and _, with no digit first; 'step' and 'time' are always recorded");
    }
    const term::MonitorValue own{static_cast<int>(monitors.values.size())};
    by_name.bind(name->text, TermBuilder().make(own, {}, 1, name->where()));
    monitors.values.push_back(
        {name->text, reader.single_value(resolver, value->expression()), value->where()});
    resolver.offer(name->text, own.monitor);
  }
  if (const Node* condition = section.find("stop_when")) {
    if (monitors.values.empty()) values.fail("stop_when reads the monitors' values, but there are none");
    monitors.stop_when = reader.single_value(by_name, condition->expression());
  }
  return monitors;
}

// The fields listed, or else all that are stored, or `only_written` ones of those.
std::vector<int> read_recorded_fields(Reader& reader, const Section& section, bool only_written) {
  const std::vector<Field>& fields = reader.problem.fields;
  std::vector<int> recorded;
  const Node* chosen = section.find("fields");
  if (chosen == nullptr) {
    for (int field = 0; field < std::ssize(fields); ++field) {
      if (!fields[field].scratch && (!only_written || is_written(reader.problem, field)))
        recorded.push_back(field);
    }
    return recorded;
  }
  for (const Node* name : one_or_many(*chosen)) {
    const int field = reader.field_named(*name);
    if (fields[field].scratch) {
      name->fail(fmt::format("{} is a scratch field, which is never recorded", in_quotes(name->text)),
                 "remove 'scratch: true'");
    }
    if (std::ranges::count(recorded, field) > 0)
      name->fail(fmt::format("{} is listed twice", in_quotes(name->text)));
    recorded.push_back(field);
  }
  return recorded;
}

Snapshots read_snapshots(Reader& reader, const Node& node) {
  const Section section(&node, "snapshots");
  Snapshots snapshots;
  snapshots.every = required_cadence(reader, section, "snapshots");
  snapshots.stride = reader.integers3(section.find("stride"), "the stride", {1, 1, 1}, {1, limits::kCells});
  snapshots.single_precision = read_choice(section.find("precision"), {"float64", "float32"}) == 1;
  snapshots.compress = read_flag(section.find("compress"));
  snapshots.fields = read_recorded_fields(reader, section, false);
  if (snapshots.fields.empty()) node.fail("these snapshots would hold no field");
  return snapshots;
}

void read_slice(Reader& reader, const Node* node, Images& images) {
  const Grid& grid = reader.problem.grid;
  if (node == nullptr) {
    // A flat grid is shown whole, whichever way it lies.
    const auto* flat = std::ranges::find(grid.shape, 1);
    images.axis = flat == grid.shape.end() ? kZ : static_cast<int>(flat - grid.shape.begin());
    images.layer = grid.shape[images.axis] / 2;
    return;
  }
  const Section axes(node, "a slice");
  if (node->entries.size() != 1 || axes.find(node->entries[0].key->text) == nullptr)
    node->fail("a slice names one axis and a position along it", "write it as {z: 0.5}");
  const auto axis = static_cast<int>(kAxisNames.find(node->entries[0].key->text));
  const double cells = (reader.coordinate(axes, axis).value - grid.origin[axis]) / grid.spacing[axis];
  images.axis = axis;
  // A position on a face belongs to the cell above, however it was rounded.
  images.layer = std::clamp<Index>(static_cast<Index>(cells + 1e-6), 0, grid.shape[axis] - 1);
}

std::array<double, 2> read_colour_range(Reader& reader, const Node& node) {
  if (!node.is_list() || node.items.size() != 2) node.expected("two numbers, as in [-1, 1]");
  const std::array range{reader.number(*node.items[0]).value, reader.number(*node.items[1]).value};
  if (range[0] >= range[1]) {
    node.fail(fmt::format("the range from {} to {} is empty", range[0], range[1]),
              "give a lower and then a higher value");
  }
  return range;
}

Images images_of(Reader& reader, const Node& node) {
  const Section section(&node, "images");
  Images images;
  images.every = required_cadence(reader, section, "images");
  images.fields = read_recorded_fields(reader, section, true);
  if (images.fields.empty()) node.fail("these images would show no field", "list some under 'fields'");
  int channels = 1;  // the fewest of the fields that have several
  for (const int index : images.fields) {
    const Field& field = reader.problem.fields[index];
    if (!is_safe_file_name(field.name))
      node.fail(fmt::format("{} is too long to name an image's file", in_quotes(field.name)), "shorten it");
    if (field.channels > 1 && (channels == 1 || field.channels < channels)) channels = field.channels;
  }
  images.channel =
      static_cast<int>(reader.integer(section.find("channel"), "the channel", 0, {0, channels - 1}));
  read_slice(reader, section.find("slice"), images);
  if (const Node* range = section.find("range")) images.range = read_colour_range(reader, *range);
  return images;
}

Checkpoints read_checkpoints(Reader& reader, const Node* node) {
  constexpr double kUsualInterval = 30 * 60;
  const Section section(node, "checkpoint");
  Checkpoints checkpoints;
  checkpoints.every = reader.cadence(section);
  if (const Node* interval = section.find("interval"))
    checkpoints.interval_seconds = read_duration(*interval);
  if (!checkpoints.every && !checkpoints.interval_seconds) checkpoints.interval_seconds = kUsualInterval;
  checkpoints.keep = static_cast<int>(
      reader.integer(section.find("keep"), "'keep'", checkpoints.keep, {1, std::numeric_limits<int>::max()}));
  return checkpoints;
}

}  // namespace

void read_recording(Reader& reader, const Section& top) {
  Recording& recording = reader.config.recording;
  if (const Node* node = unless_empty(top.find("monitors")))
    recording.monitors = read_monitors(reader, *node);
  recording.probes = read_probes(reader, top.find("probes"));
  if (const Node* node = unless_empty(top.find("snapshots")))
    recording.snapshots = read_snapshots(reader, *node);
  recording.checkpoints = read_checkpoints(reader, top.find("checkpoint"));
  if (const Node* node = unless_empty(top.find("images"))) recording.images = images_of(reader, *node);
}

}  // namespace fp64sim
