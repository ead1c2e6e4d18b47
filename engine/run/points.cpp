#include "engine/run/points.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "engine/parallel/communicator.hpp"
#include "engine/plan/interpreter.hpp"

namespace fp64sim {
namespace {

using Weights = std::map<Index3, double>;

constexpr Index kSampleCapacity = 1 << 17;

// A point in the outer half cell moves to the outermost centre. Cells of weight 0 are left out.
Weights trilinear(const Grid& grid, const Point& point) {
  Weights weights{{Index3{}, 1.0}};
  for (int axis = 0; axis < 3; ++axis) {
    const double place = std::clamp((point[axis] - grid.origin[axis]) / grid.spacing[axis] - 0.5, 0.0,
                                    static_cast<double>(grid.shape[axis] - 1));
    const double fraction = place - std::floor(place);
    Weights split;
    for (const auto& [start, weight] : weights) {
      Index3 cell = start;
      cell[axis] = static_cast<Index>(place);
      split[cell] = weight * (1 - fraction);
      ++cell[axis];
      if (fraction > 0) split[cell] = weight * fraction;
    }
    weights = std::move(split);
  }
  return weights;
}

// The cells that lie in `box`, with their copies across periodic faces.
Weights images_in(const Box& box, Weights weights, const Index3& shape, const std::array<bool, 3>& periodic) {
  for (int axis = 0; axis < 3; ++axis) {
    Weights images;
    for (const auto& [original, weight] : weights) {
      Index3 cell = original;
      for (cell[axis] = box.lo[axis] + wrap(cell[axis] - box.lo[axis], shape[axis]);
           cell[axis] < box.hi[axis]; cell[axis] += shape[axis]) {
        if (periodic[axis] || cell == original) images[cell] = weight;
      }
    }
    weights = std::move(images);
  }
  return weights;
}

CellList make_list(const Weights& cells, Storage& storage) {
  CellList list;
  if (cells.empty()) return list;
  std::vector<double> offsets;
  std::vector<double> weights;
  for (const auto& [cell, weight] : cells) {
    list.cells.push_back(cell);
    offsets.push_back(static_cast<double>(storage.layout().offset(cell)));
    weights.push_back(weight);
  }
  list.offsets = storage.upload(offsets);
  list.weights = storage.upload(weights);
  return list;
}

}  // namespace

Sources::Sources(const Plan& plan, Storage& storage) : plan_(plan), storage_(storage) {
  const Layout& layout = storage.layout();
  for (const Source& source : plan.problem.sources) {
    const Weights cells = images_in(layout.block.grown(layout.halo), trilinear(plan.problem.grid, source.at),
                                    layout.shape, plan.fields[source.field].periodic);
    lists_.push_back(make_list(cells, storage));
  }
}

void Sources::add_to(Sweep& sweep, std::span<const double> scalars) {
  const auto step = static_cast<std::size_t>(scalars[HostCode::kStep]);
  for (std::size_t i = 0; i < lists_.size(); ++i) {
    if (lists_[i].cells.empty()) continue;
    const Source& source = plan_.problem.sources[i];
    const auto* series = std::get_if<std::vector<double>>(&source.amount);
    const std::vector<double> amounts = series != nullptr
                                            ? std::vector{step < series->size() ? (*series)[step] : 0.0}
                                            : evaluate(plan_.source_amounts[i], scalars);
    Volume& volume = storage_.in_slot(plan_.fields[source.field].levels.front());
    for (std::size_t c = 0; c < source.channels.size(); ++c) {
      double* channel = volume.cells + source.channels[c] * storage_.layout().channel;
      sweep.add(Inject{&lists_[i], channel, amounts[amounts.size() == 1 ? 0 : c] * source.scale}, volume);
    }
  }
}

Probes::Probes(const Plan& plan, const Decomposition& decomposition, Storage& storage, Backend& backend)
    : plan_(plan), storage_(storage) {
  for (const Probe& probe : plan.recording.probes) {
    std::map<Index3, std::size_t> numbers;
    for (const Point& point : probe.points) {
      for (const auto& share : trilinear(plan.problem.grid, point)) numbers[share.first] = 0;
    }
    Cells& cells = cells_.emplace_back();
    Weights own;
    for (auto& [cell, number] : numbers) {
      number = cells.owners.size();
      cells.owners.push_back(decomposition.owner(cell));
      if (storage.layout().block.contains(cell)) own[cell] = 1;
    }
    for (const Point& point : probe.points) {
      std::vector<Share>& shares = cells.points.emplace_back();
      for (const auto& [cell, weight] : trilinear(plan.problem.grid, point))
        shares.push_back({numbers[cell], weight});
    }
    cells.own = make_list(own, storage);
    // The same on every rank, because making room ends the sweep, which all must do together.
    capacity_ = std::max({capacity_, kSampleCapacity, std::ssize(numbers) * std::ssize(probe.channels)});
  }
  if (capacity_ > 0) on_device_ = backend.allocate(capacity_, Memory::device);
}

void Probes::sample_due(Sweep& sweep, Index step) {
  for (int index = 0; index < std::ssize(cells_); ++index) {
    const Probe& probe = plan_.recording.probes[index];
    if (step % probe.every != 0) continue;
    const Index most = std::ssize(cells_[index].owners) * std::ssize(probe.channels);
    if (reserved_ + most > capacity_) fetch(sweep);
    reserved_ += most;
    sampled_.emplace_back(index, step);
    const CellList& own = cells_[index].own;
    if (own.cells.empty()) continue;
    const Volume& volume = storage_.in_slot(plan_.fields[probe.field].levels.front());
    for (const int channel : probe.channels) {
      sweep.add(Sample{&own, volume.cells + channel * storage_.layout().channel, on_device_.get() + used_});
      used_ += std::ssize(own.cells);
    }
  }
}

void Probes::fetch(Sweep& sweep) {
  sweep.run();
  if (used_ > 0) {
    const std::span<const double> values = storage_.download(on_device_.get(), used_);
    fetched_.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  }
  used_ = reserved_ = 0;
}

ProbeRow Probes::interpolate(int probe, Index step, std::vector<const char*>& next_by_rank) const {
  const Cells& cells = cells_[probe];
  const std::size_t channels = plan_.recording.probes[probe].channels.size();
  ProbeRow row{probe, step, std::vector<double>(cells.points.size() * channels)};
  std::vector<double> samples(cells.owners.size());
  for (std::size_t channel = 0; channel < channels; ++channel) {
    for (std::size_t cell = 0; cell < samples.size(); ++cell) {
      const char*& next = next_by_rank[cells.owners[cell]];
      std::memcpy(&samples[cell], next, sizeof(double));
      next += sizeof(double);
    }
    for (std::size_t point = 0; point < cells.points.size(); ++point) {
      for (const auto& [cell, weight] : cells.points[point])
        row.values[point * channels + channel] += weight * samples[cell];
    }
  }
  return row;
}

std::vector<ProbeRow> Probes::take_rows(Sweep& sweep) {
  if (sampled_.empty()) return {};
  fetch(sweep);
  const std::vector<std::string> by_rank = world::gather(fetched_);
  std::vector<ProbeRow> rows;
  if (world::is_root()) {
    std::vector<const char*> next_by_rank;
    next_by_rank.reserve(by_rank.size());
    for (const std::string& samples : by_rank) next_by_rank.push_back(samples.data());
    for (const auto& [probe, step] : sampled_) rows.push_back(interpolate(probe, step, next_by_rank));
  }
  fetched_.clear();
  sampled_.clear();
  return rows;
}

}  // namespace fp64sim
