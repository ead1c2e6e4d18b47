#include "library/gradient/gradient_file.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/parallel/world.hpp"
#include "io/folder/names.hpp"
#include "io/records/xdmf.hpp"
#include "io/state/state_reader.hpp"
#include "io/state/state_writer.hpp"
#include "library/gradient/field_gradient.hpp"
#include "library/gradient/results.hpp"

namespace fp64sim {
namespace {

std::string path_in_file(const GradientInput& input) {
  using Kind = GradientInput::Kind;
  std::string path = input.key();
  std::ranges::replace(path, '.', '/');
  return input.kind == Kind::source ? path : (input.kind == Kind::param ? "params/" : "kernels/") + path;
}

std::string key_of(const StoredArray& array) {
  std::string key =
      array.field.starts_with("sources/") ? array.field : array.field.substr(array.field.find('/') + 1);
  std::ranges::replace(key, '/', '.');
  return key;
}

}  // namespace

// The ranks write their own blocks of a volume. Any other array is put together first. ParaView needs the
// grid's order, so a field in another gets a second copy.
void write_gradient_file(const RunFolder& folder, StateHeader header, const Config& config,
                         Executor& executor) {
  const std::vector<std::vector<double>> small = gradients_but_of_fields(config, executor);
  StateHeader shown = header;
  std::vector<FieldGradient> volumes;
  std::vector<NdArray> assembled;
  const auto add_volume = [&](const FieldGradient& volume, const std::string& name, int level) {
    volumes.push_back(volume);
    header.arrays.push_back({name, level, volume.volume_shape(), volume.channels()});
    if (volume.is_in_grid_order()) shown.arrays.push_back(header.arrays.back());
  };
  for (std::size_t i = 0; i < config.gradient.inputs.size(); ++i) {
    const GradientInput& input = config.gradient.inputs[i];
    if (input.kind != GradientInput::Kind::field) {
      if (!world::is_root()) continue;
      input.kind == GradientInput::Kind::scalar
          ? header.scalars.push_back({input.name, small[i].front()})
          : header.tables.push_back({path_in_file(input), input.shape, small[i]});
      continue;
    }
    const FieldGradient given(config.problem, input.number, true);
    if (given.is_volume()) {
      add_volume(given, input.name, 0);
    } else {
      assembled.push_back(given.whole(executor));
      header.tables.push_back({"fields/" + input.name, given.shape(), assembled.back().values()});
    }
    if (!given.is_in_grid_order())
      add_volume({config.problem, input.number, false}, "on_grid/" + input.name, StoredArray::kOther);
  }
  ArrayShare share{executor.block(), [&](std::size_t number, const Box& part, std::span<double> values) {
                     volumes[number].read(executor, part, values);
                   }};
  for (const FieldGradient& volume : volumes) share.blocks.push_back(volume.in_array(executor.block()));
  world::on_root([&] {
    if (!shown.arrays.empty())
      disk::replace(folder / names::kGradientXdmf, xdmf_document(shown, names::kGradient));
  });
  write_state_file(folder / names::kGradient, header, share);
}

std::optional<double> objective_in(const StateHeader& header) {
  const auto note = std::ranges::find(header.notes, kObjectiveNote, &StoredScalar::name);
  return note == header.notes.end() ? std::nullopt : std::optional(note->value);
}

Gradients read_gradient_file(const std::filesystem::path& path) {
  const StateFile file(path);
  Gradients gradients;
  for (const StoredArray& array : file.header().arrays)
    file.read_whole(array, gradients.emplace(key_of(array), NdArray(array.lengths)).first->second.values());
  for (const auto& [name, value] : file.header().scalars)
    gradients.emplace(name, NdArray(Extents())).first->second.values().front() = value;
  return gradients;
}

}  // namespace fp64sim
