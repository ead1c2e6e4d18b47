#include <fmt/core.h>

#include "engine/core/wording.hpp"
#include "io/arrays/file_volume.hpp"
#include "io/config/reader.hpp"

namespace fp64sim {
namespace {

using yaml::Node;

bool is_long_form(const Node& field) { return field.is_map() && field.entry("file") == nullptr; }

const Node* init_of(const Node& field) {
  if (is_long_form(field)) return field.find("init");
  return field.is_null() ? nullptr : &field;
}

Array raw_array(const Section& section, const ArrayFile& file, const VolumeLayout& layout,
                const Index3& grid) {
  section.refuse_both("dtype", "dataset");
  const Node& dtype = section.require("dtype");
  const std::optional<NumberType> type = NumberType::parse(dtype.text);
  if (!type) {
    dtype.expected("a type of number as NumPy spells it",
                   "write, for instance, uint8, int16, float32, or \">u2\" for big-endian");
  }
  Extents shape;
  for (const char letter : layout.order.stored) shape.push_back(grid[kAxisNames.find(letter)]);
  return open_raw(file, *type, shape, layout.channels_first);
}

struct OpenedVolume {
  ArrayFile file;
  Array array;
  Reading reading;
  std::shared_ptr<const FileVolume> volume;
};

[[noreturn]] void refuse_shape(const OpenedVolume& opened, const Index3& grid) {
  const auto& [file, given, reading, volume] = opened;
  const Array array = given.with_three_axes();
  const Extents& stored = array.shape();
  const std::string cause =
      fmt::format("has the shape {}, but the grid's is {}", shape_text(given.shape()), shape_text(grid));
  if (const std::string settings = settings_for_dimensions(file, array, reading); !settings.empty()) {
    file.refuse(cause, "by the names of its dimensions, read it with " + settings);
  }
  if (is_one_time_of_a_volume(array) && std::equal(grid.begin(), grid.end(), stored.begin())) {
    file.refuse_once_misread(cause,
                             "its first axis is a time, not z: make the grid's shape that of the others");
  }
  for (const std::string_view order : kAxisOrders) {
    const Extents shape = in_grid_order(array, reading.layouts[0].first, {std::string(order)}).shape();
    if (!std::equal(grid.begin(), grid.end(), shape.begin() + reading.layouts[0].first)) continue;
    file.refuse(cause, fmt::format("its axes lie in another order: read it with 'axes: {}'", order));
  }
  if (!ends_in_channels(array) && std::equal(grid.begin(), grid.end(), stored.end() - 3)) {
    file.refuse(cause, "its first axis is not z: read it with 'layout: channels_first'");
  }
  file.refuse(cause, "make them agree; without grid.shape, the first file gives the shape");
}

// `grid` is null while the shape is still unknown.
OpenedVolume open_volume(const Reader& reader, const Node& node, const Index3* grid) {
  for (const std::string_view key : config_keys().at("a field")) {
    if (const yaml::Entry* entry = node.entry(key)) {
      entry->key->fail(fmt::format("'{}' belongs to the field, not to its file", key),
                       fmt::format("write {{init: {{file: ...}}, {}: ...}}", key));
    }
  }
  const Section section(&node, "a field's file");
  const ArrayFile file = reader.array_file(section);
  const Words layouts{"channels_last", "channels_first"};
  const int chosen = read_choice(section.find("layout"), layouts);
  Reading reading = read_axes(section);
  const VolumeLayout layout{chosen == 1, reading.order};
  const Array array =
      section.find("dtype") != nullptr ? raw_array(section, file, layout, *grid) : open_array(file);
  const Extents& stored = array.shape();
  if (array.axes() > 5 || (array.axes() == 5 && stored[0] != 1)) {
    file.refuse(fmt::format("has the shape {}, but a field is [z, y, x], or that with an axis of channels",
                            shape_text(stored)),
                "a run takes one volume, so a batch axis must have length 1: save array[0]");
  }
  for (const int choice : {chosen, 1 - chosen}) {
    reading.layouts.push_back({layouts[choice], first_spatial_axis(array, choice == 1)});
  }
  const auto volume = std::make_shared<const FileVolume>(array, layout);
  const OpenedVolume opened{file, array, reading, volume};
  if (grid != nullptr && volume->shape() != *grid) refuse_shape(opened, *grid);
  if (volume->channels() > limits::kChannels) {
    const std::string settings = settings_for_dimensions(file, array, reading);
    file.refuse(
        fmt::format("has the shape {}, so {} channels; the limit is {}", shape_text(stored),
                    volume->channels(), limits::kChannels),
        settings.empty() ? "check its 'layout', and for raw bytes grid.shape" : "read it with " + settings);
  }
  return opened;
}

Initial read_initial(Reader& reader, Resolver& resolver, const Node& node, Field& field,
                     const std::string& key) {
  const bool counts_channels = field.channels == 0;
  if (!node.is_map()) {
    if (counts_channels) {
      const Index spent = reader.names.usage.nodes;
      field.channels = resolver.resolve(node.expression())->channels;
      reader.names.usage.nodes = spent;
    }
    return reader.field_value(resolver, node, field, all_channels(field.channels), key);
  }
  const auto [file, array, reading, volume] = open_volume(reader, node, &reader.problem.grid.shape);
  reader.warn(input_warnings(file, array, reading));
  if (counts_channels) field.channels = volume->channels();
  if (volume->channels() != 1 && volume->channels() != field.channels) {
    node.fail(fmt::format("this file holds {} channels, but {} has {}", volume->channels(),
                          in_quotes(field.name), field.channels));
  }
  if (counts_channels && field.channels > 1 && node.find("dtype") != nullptr) {
    reader.warn(
        *node.find("dtype"), fmt::format("with this dtype the file holds {} channels", field.channels),
        fmt::format("if that is meant, give the field 'channels: {}'; if not, check dtype and grid.shape",
                    field.channels));
  }
  reader.facts.add(key, volume, node.where(), {file, array});
  return volume;
}

void read_history(Reader& reader, Resolver& resolver, const Node& history, Field& field) {
  if (field.scratch) history.fail("a scratch field has no past levels", "remove 'history' or 'scratch'");
  if (!history.is_list()) history.expected("a list, with the values at t-1 first", "write history: [VALUE]");
  if (history.items.size() > limits::kPastLevels) {
    history.fail(fmt::format("this history has {} levels; the limit is {} past levels", history.items.size(),
                             limits::kPastLevels));
  }
  for (const yaml::NodePtr& level : history.items) {
    const std::string key = fmt::format("fields.{}.history.{}", field.name, field.history.size());
    field.history.push_back(read_initial(reader, resolver, *level, field, key));
  }
}

Field read_field(Reader& reader, Resolver& resolver, const yaml::Entry& entry, const FaceNodes& shared) {
  const Section section(is_long_form(*entry.value) ? entry.value.get() : nullptr, "a field");
  Field field;
  field.name = entry.key->text;
  field.scratch = read_flag(section.find("scratch"));
  field.channels = static_cast<int>(
      reader.integer(section.find("channels"), "the number of channels", 0, {1, limits::kChannels}));
  const std::string key = "fields." + field.name;
  const Node zero{Node::Kind::scalar, entry.key->document, entry.key->offset, "0"};
  const Node* init = init_of(*entry.value);
  field.init = read_initial(reader, resolver, init != nullptr ? *init : zero, field, key + ".init");
  if (const Node* history = section.find("history")) read_history(reader, resolver, *history, field);
  read_faces(reader, field, section.find("boundary"), shared);
  reader.facts.add(key + ".channels", std::to_string(field.channels), entry.key->where());
  if (field.scratch) reader.facts.add(key + ".scratch", "true", entry.key->where());
  return field;
}

}  // namespace

std::optional<std::pair<Index3, Position>> shape_from_file(const Reader& reader, const Node& fields) {
  for (const yaml::Entry& entry : fields.entries) {
    const Node* init = init_of(*entry.value);
    if (init == nullptr || !init->is_map() || init->find("dtype") != nullptr) continue;
    return std::pair(open_volume(reader, *init, nullptr).volume->shape(), init->where());
  }
  return std::nullopt;
}

void read_fields(Reader& reader, const Section& top) {
  const FaceNodes shared = shared_faces(top.find("boundary"));
  Resolver resolver(reader.names, Context::init);
  for (const yaml::Entry& entry : top.require("fields").entries) {
    reader.problem.fields.push_back(read_field(reader, resolver, entry, shared));
  }
}

}  // namespace fp64sim
