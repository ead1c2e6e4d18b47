// monitors, profiles, snapshots, images and checkpoint.
#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <limits>

#include "engine/core/wording.hpp"
#include "engine/ir/term_walk.hpp"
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

Resolver resolver_for_records(Reader& reader, Context context) {
  Resolver resolver(reader.names, context);
  for (int number = 0; const Monitor& monitor : reader.config.recording.monitors.values)
    resolver.offer(monitor.name, number++);
  return resolver;
}

// Outside its reductions a profile has one cell at a time, so a neighbour there would be that cell again.
void refuse_neighbours(const TermPtr& value) {
  TermBuilder unused;
  TermRewriter([](const TermPtr& part) -> TermPtr {
    if (!part->is<term::Shifted, term::Convolved, term::Differential>())
      return part->is<term::Reduction>() ? part : nullptr;
    throw ConfigError(part->where, "a profile cannot read its own neighbours",
                      "put the shift or the kernel inside the reduction, as in mean(u[z+1])");
  }).rewrite(value, unused);
}

Profile read_profile(Reader& reader, const Node& name, const Node& node) {
  if (!is_safe_file_name(name.text)) {
    name.fail(fmt::format("{} cannot be the name of a profile", in_quotes(name.text)),
              "it names a file, so use up to 100 letters, digits, _ and -");
  }
  const Section section(&node, "an entry of profiles");
  const Node& value = section.require("value", "add it, as in value: mean(u)");
  const Node& along = section.require("along", "name the axis that its reductions keep, as in along: z");
  const auto axis = static_cast<int>(read_choice(&along, {"z", "y", "x"}));
  if (const Index cells = reader.problem.grid.shape[axis]; cells > limits::kProfileCells) {
    along.fail(fmt::format("this profile would have {} cells; the limit is {}", cells, limits::kProfileCells),
               "record the field in snapshots, or along a line of probes");
  }
  Resolver resolver = resolver_for_records(reader, Context::monitor);
  resolver.keep_axis(axis);
  const TermPtr term = reader.single_value(resolver, value.expression());
  refuse_neighbours(term);
  return {{name.text, term, value.where()}, axis, reader.cadence(section).value_or(Monitors().every)};
}

// The hidden field that stands for it.
int record_define(Reader& reader, const Node& name) {
  std::vector<RecordedDefine>& defines = reader.config.recording.monitors.defines;
  if (const auto known = std::ranges::find(defines, name.text, &Monitor::name); known != defines.end())
    return known->field;
  if (!reader.names.find(name.text)->parameters.empty()) {
    name.fail(fmt::format("{} takes arguments, so it cannot be recorded", in_quotes(name.text)),
              "add a define without arguments that calls it, and list that one");
  }
  Resolver resolver = resolver_for_records(reader, Context::stage);
  const Syntax use{.kind = Syntax::Kind::name, .where = name.where(), .name = name.text};
  const TermPtr value = resolver.resolve(use, all_channels(resolver.resolve(use)->channels));
  defines.push_back(
      {{name.text, value, name.where()}, add_hidden_field(reader.problem, name.text, value->channels)});
  return defines.back().field;
}

int recorded_field(Reader& reader, const Node& name) {
  const Symbol* symbol = reader.names.find(read_text(name, "the name of a field or a define"));
  if (symbol != nullptr && symbol->kind == Symbol::Kind::define) return record_define(reader, name);
  if (symbol == nullptr) {
    std::vector<std::string_view> choices = reader.names.all_of(Symbol::Kind::field);
    std::ranges::copy(reader.names.all_of(Symbol::Kind::define), std::back_inserter(choices));
    const std::string guess = did_you_mean(name.text, choices);
    name.fail(
        "unknown field " + in_quotes(name.text),
        guess.empty() ? "declare it under 'fields', or give an expression a name under 'define'" : guess);
  }
  const int field = reader.field_named(name);
  if (reader.problem.fields[field].scratch) {
    name.fail(fmt::format("{} is a scratch field, which is never recorded", in_quotes(name.text)),
              "remove 'scratch: true'");
  }
  return field;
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
    const int field = recorded_field(reader, *name);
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
  recording.probes = read_probes(reader, top.find("probes"));
  if (const Node* node = unless_empty(top.find("monitors")))
    recording.monitors = read_monitors(reader, *node);
  read_gradient(reader, top);
  for (const auto& [name, node] : named_entries(top.find("profiles"), "u_by_z: {value: mean(u), along: z}"))
    recording.monitors.profiles.push_back(read_profile(reader, *name, *node));
  if (const Node* node = unless_empty(top.find("snapshots")))
    recording.snapshots = read_snapshots(reader, *node);
  recording.checkpoints = read_checkpoints(reader, top.find("checkpoint"));
  if (const Node* node = unless_empty(top.find("images"))) recording.images = images_of(reader, *node);
  settle_misfits(reader);
}

}  // namespace fp64sim
