#include "library/run/packed_run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <memory>
#include <span>
#include <utility>

#include "engine/core/version.hpp"
#include "io/arrays/memory_array.hpp"
#include "library/arrays.hpp"

namespace fp64sim {
namespace {

// A run of values comes after its length in bytes.
class Packer {
 public:
  template <class Values>
  void add(const Values& values) {
    const auto part = std::as_bytes(std::span(values));
    const Index size = std::ssize(part);
    bytes.append(reinterpret_cast<const char*>(&size), sizeof size);
    bytes.append(reinterpret_cast<const char*>(part.data()), part.size());
  }
  void add_count(Index count) { add(std::array{count}); }

  std::string bytes;
};

class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  std::string_view text() {
    Index size = 0;
    std::memcpy(&size, take(sizeof size).data(), sizeof size);
    return take(size);
  }

  template <class T>
  void fill(std::span<T> values) {
    const std::string_view part = text();
    require(part.size() == values.size_bytes());
    std::ranges::copy(part, reinterpret_cast<char*>(values.data()));
  }

  template <class T>
  std::vector<T> all() {
    std::vector<T> values(Unpacker(*this).text().size() / sizeof(T));
    fill(std::span(values));
    return values;
  }

  Index count() {
    Index number = 0;
    fill(std::span(&number, 1));
    return number;
  }

  NdArray array() {
    const Extents shape = all<Index>();
    require(element_count(shape) <= std::ssize(rest_) / 8);
    NdArray values(shape);
    fill(values.values());
    return values;
  }

 private:
  static void require(bool holds) {
    if (!holds) throw ConfigError("these bytes are not those of a whole simulation");
  }

  std::string_view take(std::size_t size) {
    require(size <= rest_.size());
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  std::string_view rest_;
};

// Two resets may have given one name to different arrays, so each gets a name of its own.
yaml::NodePtr with_arrays_named_apart(const yaml::Node& node, std::map<std::string, const Array*>& arrays) {
  const auto copy = std::make_shared<yaml::Node>(node);
  for (yaml::NodePtr& item : copy->items) item = with_arrays_named_apart(*item, arrays);
  for (yaml::Entry& entry : copy->entries) entry.value = with_arrays_named_apart(*entry.value, arrays);
  if (!node.is_scalar() || !node.document->arrays().contains(node.text)) return copy;
  const Array* array = &node.document->arrays().at(node.text);
  while (arrays.try_emplace(copy->text, array).first->second != array) copy->text += '+';
  return copy;
}

void pack_config(const Config& config, Packer& packer) {
  std::map<std::string, const Array*> arrays;
  packer.add(yaml::emit(*with_arrays_named_apart(*config.tree, arrays)));
  packer.add(config.folder.string());
  packer.add_count(std::ssize(arrays));
  for (const auto& [name, array] : arrays) {
    packer.add(name);
    packer.add(array->shape());
    packer.add(array->values());
    packer.add_count(std::ssize(array->dimensions()));
    for (const auto& [label, role, may_be_z, falls, is_uneven, time_step] : array->dimensions()) {
      packer.add(label);
      packer.add(std::array<Index, 4>{role, may_be_z, falls, is_uneven});
      packer.add(std::array{time_step.length, time_step.doubt, time_step.seconds});
    }
  }
}

Config unpack_config(Unpacker& unpacker) {
  const SourceFile source{"config", std::string(unpacker.text())};
  const std::filesystem::path folder = unpacker.text();
  GivenArrays arrays;
  for (Index left = unpacker.count(); left > 0; --left) {
    const std::string name(unpacker.text());
    const auto values = std::make_shared<const NdArray>(unpacker.array());
    std::vector<Dimension> dimensions;
    for (Index axes = unpacker.count(); axes > 0; --axes) {
      const std::string label(unpacker.text());
      std::array<Index, 4> traits{};
      unpacker.fill<Index>(traits);
      std::array<double, 3> step{};
      unpacker.fill<double>(step);
      dimensions.push_back({label,
                            static_cast<char>(traits[0]),
                            traits[1] != 0,
                            traits[2] != 0,
                            traits[3] != 0,
                            {step[0], step[1], step[2]}});
    }
    arrays.files.emplace(name, memory_array(values->values().data(), values->shape(),
                                            strides_of(values->view()), values, dimensions));
  }
  return parse_config(source, folder, {}, arrays);
}

}  // namespace

std::string packed(const Config& config, const RunState& state) {
  Packer packer;
  packer.add(release());
  pack_config(config, packer);
  const auto& [step, time, dt, previous_time, is_shortened] = state.now;
  packer.add_count(step);
  packer.add(std::array{time, dt, previous_time, is_shortened ? 1.0 : 0.0});
  packer.add_count(state.is_changed ? 1 : 0);
  packer.add_count(std::ssize(state.scalars));
  for (const auto& [name, value] : state.scalars) {
    packer.add(name);
    packer.add(std::array{value});
  }
  packer.add_count(std::ssize(state.fields));
  for (const auto& [name, levels] : state.fields) {
    packer.add(name);
    packer.add_count(std::ssize(levels));
    for (const NdArray& level : levels) {
      packer.add(level.shape());
      packer.add(level.values());
    }
  }
  packer.add_count(std::ssize(state.rows));
  for (const auto& [steps, times, values] : state.rows) {
    packer.add(steps);
    packer.add(times);
    packer.add(values);
  }
  return std::move(packer.bytes);
}

UnpackedRun unpacked(std::string_view bytes) {
  Unpacker unpacker(bytes);
  if (const std::string_view writer = unpacker.text(); writer != release()) {
    throw ConfigError(
        fmt::format("this simulation was packed by the release {:.20}, not by {}", writer, release()),
        "to carry one from release to release, save it as a checkpoint");
  }
  UnpackedRun run{unpack_config(unpacker), {}};
  RunState& state = run.state;
  const Index step = unpacker.count();
  std::array<double, 4> times{};
  unpacker.fill<double>(times);
  state.now = {step, times[0], times[1], times[2], times[3] != 0};
  state.is_changed = unpacker.count() != 0;
  for (Index left = unpacker.count(); left > 0; --left)
    unpacker.fill(std::span(&state.scalars[std::string(unpacker.text())], 1));
  for (Index left = unpacker.count(); left > 0; --left) {
    std::vector<NdArray>& levels = state.fields[std::string(unpacker.text())];
    for (Index level = unpacker.count(); level > 0; --level) levels.push_back(unpacker.array());
  }
  for (Index left = unpacker.count(); left > 0; --left)
    state.rows.push_back({unpacker.all<Index>(), unpacker.all<double>(), unpacker.all<double>()});
  return run;
}

}  // namespace fp64sim
