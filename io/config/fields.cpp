#include <fmt/core.h>

#include "engine/core/wording.hpp"
#include "io/arrays/file_volume.hpp"
#include "io/config/frames.hpp"
#include "io/config/reader.hpp"

namespace fp64sim {
namespace {

using yaml::Node;

bool is_long_form(const Node& field) { return field.is_map() && field.entry("file") == nullptr; }

const Node* init_of(const Node& field) {
  if (is_long_form(field)) return field.find("init");
  return field.is_null() ? nullptr : &field;
}

Array raw_array(const Section& section, const ArrayFile& file, const Reading& reading, const Index3& grid) {
  section.refuse_both("dtype", "dataset");
  const Node& dtype = section.require("dtype");
  const std::optional<NumberType> type = NumberType::parse(dtype.text);
  if (!type) {
    dtype.expected("a type of number as NumPy spells it",
                   "write, for instance, uint8, int16, float32, or \">u2\" for big-endian");
  }
  Extents shape;
  for (const char letter : reading.axes.value_or("zyx")) shape.push_back(grid[kAxisNames.find(letter)]);
  return open_raw(file, *type, shape, reading.frame || reading.channels_first.value_or(false));
}

struct OpenedVolume {
  ArrayFile file;
  PlacedArray placed;
  std::shared_ptr<const FileVolume> volume;
  Array stored;
  Reading reading;
};

[[noreturn]] void refuse_shape(const OpenedVolume& opened, const Index3& grid) {
  const ArrayFile& file = opened.file;
  const PlacedArray& placed = opened.placed;
  const FileVolume* volume = opened.volume.get();
  const Extents& stored = placed.array.shape();
  const std::string cause =
      fmt::format("has the shape {}, but the grid's is {}", shape_text(stored), shape_text(grid));
  const bool has_dropped_an_axis = stored.size() > 3 && placed.channels == PlacedArray::kAbsent;
  if (placed.is_by_names || has_dropped_an_axis) {
    file.refuse_once_misread(
        cause, fmt::format("by the names of its axes, a time axis aside, its z, y and x are {}: "
                           "make that the grid's shape",
                           shape_text(volume->shape())));
  }
  const std::string used = placed.stored_order();
  const Index3 shape = volume->shape();
  for (const std::string_view order : kAxisOrders) {
    const auto fits = [&](int place) {
      return grid[kAxisNames.find(order[place])] == shape[kAxisNames.find(used[place])];
    };
    if (fits(0) && fits(1) && fits(2))
      file.refuse(cause, fmt::format("its axes lie in another order: read it with 'axes: {}'", order));
  }
  if (stored.size() > 3 && placed.array.dimensions().back().role == 0 &&
      std::equal(grid.begin(), grid.end(), stored.end() - 3)) {
    file.refuse(cause,
                "its first axis is not z: read it with 'layout: channels_first', or one item with 'frame', "
                "or all in turn with 'frames'");
  }
  file.refuse(cause, "make them agree; without grid.shape, the first file gives the shape");
}

// `grid` is null while the shape is still unknown.
OpenedVolume open_volume(const Reader& reader, const Node& node, std::optional<Index> frame,
                         const Index3* grid) {
  for (const std::string_view key : config_keys().at("a field")) {
    if (const yaml::Entry* entry = node.entry(key)) {
      entry->key->fail(fmt::format("'{}' belongs to the field, not to its file", key),
                       fmt::format("write {{init: {{file: ...}}, {}: ...}}", key));
    }
  }
  const Section section(&node, "a field's file");
  section.refuse_both("frame", "frames");
  ArrayFile file = reader.array_file(section);
  if (section.find("frames") != nullptr) {
    frame = 0;
    if (!file.in_memory)
      file.path = std::filesystem::absolute(file.path);  // a program may change its folder later
  }
  Reading reading = read_axes(section, {"channels_last", "channels_first"});
  reading.frame = frame;
  const Array array =
      section.find("dtype") != nullptr ? raw_array(section, file, reading, *grid) : open_array(file);
  const PlacedArray placed = place_axes(file, array, reading);
  const OpenedVolume opened{file, placed, std::make_shared<const FileVolume>(placed), array, reading};
  if (grid != nullptr && opened.volume->shape() != *grid) refuse_shape(opened, *grid);
  if (opened.volume->channels() > limits::kChannels) {
    file.refuse(fmt::format("has the shape {}, so {} channels; the limit is {}", shape_text(array.shape()),
                            opened.volume->channels(), limits::kChannels),
                "check its 'layout', and for raw bytes grid.shape");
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
  std::optional<Index> frame;
  if (const Node* given = node.find("frame")) frame = reader.integer(*given, "the frame", {.least = 0});
  const auto [file, placed, volume, stored, reading] =
      open_volume(reader, node, frame, &reader.problem.grid.shape);
  if (counts_channels) field.channels = volume->channels();
  if (volume->channels() != 1 && volume->channels() != field.channels) {
    node.fail(fmt::format("this file holds {} channels, but {} has {}", volume->channels(),
                          in_quotes(field.name), field.channels));
  }
  // Doubles that are read as float32 look like two channels.
  if (counts_channels && field.channels > 1 && node.find("dtype") != nullptr &&
      node.find("layout") == nullptr) {
    node.find("dtype")->fail(
        fmt::format("with this dtype the file holds {} values for each cell", field.channels),
        "check dtype and grid.shape; if they are channels, say where they lie: 'layout: channels_last'");
  }
  reader.facts.add(key, volume, node.where(), {file, placed.array});
  if (const Node* frames = node.find("frames"))
    field.feed = read_feed(reader, *frames, {file, stored}, reading, key);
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
    if (const Node* frames = level->find("frames"))
      frames->fail("a past level starts from one volume, so it takes no 'frames'", "write 'frame: N'");
    const std::string key = fmt::format("fields.{}.history.{}", field.name, field.history.size());
    field.history.push_back(read_initial(reader, resolver, *level, field, key));
  }
}

Field read_field(Reader& reader, Resolver& resolver, const yaml::Entry& entry) {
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
  if (field.feed && field.scratch)
    section.require("scratch").fail("a field from frames keeps its values, so it is no scratch field",
                                    "remove 'scratch'");
  if (const Node* history = section.find("history")) read_history(reader, resolver, *history, field);
  reader.facts.add(key + ".channels", std::to_string(field.channels), entry.key->where());
  if (field.scratch) reader.facts.add(key + ".scratch", "true", entry.key->where());
  return field;
}

}  // namespace

std::optional<std::pair<Index3, Position>> shape_from_file(const Reader& reader, const Node& fields) {
  for (const yaml::Entry& entry : fields.entries) {
    const Node* init = init_of(*entry.value);
    if (init == nullptr || !init->is_map() || init->find("dtype") != nullptr) continue;
    // All frames have one shape, and the params that choose one may need the grid.
    const auto frame = init->find("frame") != nullptr ? std::optional<Index>(0) : std::nullopt;
    return std::pair(open_volume(reader, *init, frame, nullptr).volume->shape(), init->where());
  }
  return std::nullopt;
}

void read_fields(Reader& reader, const Section& top) {
  const FaceNodes shared = shared_faces(top.find("boundary"));
  Resolver resolver(reader.names, Context::init);
  const std::vector<yaml::Entry>& entries = top.require("fields").entries;
  for (const yaml::Entry& entry : entries)
    reader.problem.fields.push_back(read_field(reader, resolver, entry));
  // A wall may read any field, so all must have their channels by now.
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const Node& given = *entries[i].value;
    read_faces(reader, reader.problem.fields[i], is_long_form(given) ? given.find("boundary") : nullptr,
               shared);
  }
}

}  // namespace fp64sim
