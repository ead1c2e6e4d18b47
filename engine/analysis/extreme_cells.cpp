#include "engine/analysis/extreme_cells.hpp"

#include <algorithm>
#include <numeric>
#include <set>

namespace fp64sim {
namespace {

constexpr Index kMostSamples = Index{1} << 17;
constexpr Index kMostOperations = Index{1} << 22;  // in all of them
constexpr Index kValuesInATile = Index{1} << 20;
constexpr Index kMostTiles = 64;
constexpr std::size_t kMostKept = 32;

// Adds the places of the least and the greatest of every `stride`-th value that is finite.
void find_extremes(std::span<const double> values, std::size_t stride, std::set<Index>& places) {
  double least = INFINITY, most = -INFINITY;
  std::size_t least_at = 0, most_at = 0;
  for (std::size_t i = 0; i < values.size(); i += stride) {
    if (!std::isfinite(values[i])) continue;
    if (values[i] < least) std::tie(least, least_at) = std::pair(values[i], i);
    if (values[i] > most) std::tie(most, most_at) = std::pair(values[i], i);
  }
  places.insert({static_cast<Index>(least_at / stride), static_cast<Index>(most_at / stride)});
}

// A step that is stable makes little of the wave of two cells, whichever coefficients add up to that.
Column effect_on_shortest_wave(const LinearStep& step, const std::vector<Column>& coefficients,
                               std::size_t cells) {
  Column effect(cells);
  for (std::size_t read = 0; read < coefficients.size(); ++read) {
    double sum = 0;
    for (const auto& [offset, weight] : step.reads()[read].taps) {
      Index turns = step.reads()[read].level;
      for (const int axis : {kZ, kY, kX}) turns += step.problem().grid.shape[axis] > 1 ? offset[axis] : 0;
      sum += turns % 2 == 0 ? weight : -weight;
    }
    for (std::size_t i = 0; i < cells; ++i) effect[i] += sum * coefficients[read][i];
  }
  return effect;
}

void keep_extremes(const LinearStep& step, const CellSamples& samples, CellSamples& kept) {
  if (samples.cells.empty()) return;
  const std::vector<Column> coefficients = step.coefficients(samples);
  std::set<Index> places;
  find_extremes(effect_on_shortest_wave(step, coefficients, samples.cells.size()), 1, places);
  for (const Column& column : coefficients) {
    if (places.size() < kMostKept) find_extremes(column, 1, places);
  }
  for (const Index place : places) kept.append(samples, place);
}

// A stride that shares no factor with the box visits every plane of it, so that thin layers are seen.
std::set<Index> spread_over(const Box& box, Index count) {
  const Index cells = box.cells();
  Index stride = ceil_div(cells, std::max<Index>(count, 1));
  while (std::gcd(stride, cells) != 1) ++stride;
  std::set<Index> places{cells - 1};
  for (Index place = 0; place < cells; place += stride) places.insert(places.end(), place);
  return places;
}

using Files = std::map<int, const ArraySource*>;  // by field

CellSamples samples_of(const Box& piece, std::set<Index> places, const Files& files,
                       std::span<const double> of_first) {
  std::map<int, std::vector<double>> contents;
  for (const auto& [field, file] : files) {
    std::vector<double>& values = contents[field];
    if (field == files.begin()->first) {
      values.assign(of_first.begin(), of_first.end());
    } else {
      values.resize(piece.cells() * file->channels());
      file->read(piece, values);
    }
    for (int channel = 0; channel < file->channels(); ++channel) {
      find_extremes(std::span(values).subspan(channel), file->channels(), places);
    }
  }
  CellSamples samples;
  for (const Index place : places) samples.cells.push_back(piece.lo + cell_at(place, piece.extent()));
  for (const auto& [field, file] : files) {
    for (int channel = 0; channel < file->channels(); ++channel) {
      Column& column = samples.from_files[field].emplace_back();
      for (const Index place : places) column.push_back(contents[field][place * file->channels() + channel]);
    }
  }
  return samples;
}

}  // namespace

CellSamples extreme_cells(const LinearStep& step, Share share) {
  if (step.has_constant_coefficients()) return {{Index3{}}, {}};
  const Problem& problem = step.problem();
  Files files;
  Index channels = 0;
  for (int field = 0; field < std::ssize(problem.fields); ++field) {
    const auto* file = std::get_if<std::shared_ptr<const ArraySource>>(&problem.fields[field].init);
    if (file == nullptr || !step.fields_needed()[field]) continue;
    files[field] = file->get();
    channels += (*file)->channels();
  }
  const Index count = std::min(kMostSamples, kMostOperations / std::max<Index>(step.operations(), 1));
  CellSamples found;
  if (files.empty()) {
    keep_extremes(step, samples_of(problem.grid.box(), spread_over(problem.grid.box(), count), {}, {}),
                  found);
    return found;
  }

  const ArraySource& first = *files.begin()->second;
  const Index max_cells = std::max<Index>(kValuesInATile / channels, 1);
  const std::vector<Box> tiles = first.tiles_of(share, max_cells);
  const Index taken = std::min(std::ssize(tiles), kMostTiles);
  for (Index i = 0; i < taken; ++i) {
    const Box& tile = tiles[taken == 1 ? 0 : i * (std::ssize(tiles) - 1) / (taken - 1)];
    first.scan(tile, max_cells, [&](const Box& piece, std::span<const double> values) {
      const Index own = count / taken * piece.cells() / tile.cells();
      keep_extremes(step, samples_of(piece, spread_over(piece, own), files, values), found);
    });
  }
  CellSamples kept;
  keep_extremes(step, found, kept);
  return kept;
}

}  // namespace fp64sim
