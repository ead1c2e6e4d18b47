#include "engine/analysis/stability/amplification.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

namespace fp64sim::stability {
namespace {

constexpr int kMostCarried = 1024;
constexpr Index kLargestBlock = 96;
constexpr Index kMostWorkForAWave = 30'000'000;
constexpr Wave kWaveWithoutSymmetry{0.7, 1.3, 2.1};

}  // namespace

Amplification::Amplification(TangentStep& step, const Index3& cell) : step_(step) {
  if (step.carried() > kMostCarried) return;
  std::vector<bool> is_unknown(step.variables().size());
  std::map<Index3, int> numbers;
  for (const std::vector<JacobianRow>& stage : step.at(cell)) {
    const std::vector<bool> was_unknown = is_unknown;
    stages_.emplace_back();
    for (const auto& [variable, couplings, is_equation] : stage) {
      TapRow& row = stages_.back().emplace_back(TapRow{variable, is_equation});
      is_unknown[variable] = !couplings;
      for (const Coupling& each : couplings.value_or(Couplings())) {
        MirrorImage image{each.cell};
        for (const int axis : {kZ, kY, kX}) {  // an axis of one cell has no waves
          if (step.problem().grid.shape[axis] == 1)
            step.walls().mirror(step.variables()[each.variable], axis, image);
          has_shifts_[axis] |= image.cell[axis] != cell[axis];
        }
        const auto [entry, is_new] = numbers.try_emplace(image.cell - cell, offsets_.size());
        if (is_new) offsets_.push_back(entry->first);
        if (was_unknown[each.variable] || std::isnan(image.factor)) is_unknown[variable] = true;
        work_ += 1 + (row.taps.empty() || row.taps.back().variable != each.variable ? step.carried() : 0);
        const auto own =
            is_equation ? std::ranges::find(stage, each.variable, &JacobianRow::variable) : stage.end();
        row.taps.push_back({each.variable, entry->second, each.weight * image.factor,
                            own != stage.end() ? static_cast<int>(own - stage.begin()) : -1});
      }
    }
    if (!stage.front().is_equation) continue;
    work_ += (std::ssize(stage) - 1) * std::ssize(stage) * (std::ssize(stage) + step.carried());
    const bool has_unknown =
        std::ranges::any_of(stage, [&](const JacobianRow& row) { return is_unknown[row.variable]; });
    for (const JacobianRow& row : stage) is_unknown[row.variable] = has_unknown;
  }
  work_ += 10 * std::ssize(offsets_) + std::ssize(is_unknown) * step.carried();
  if (work_ <= kMostWorkForAWave) find_blocks(is_unknown);
}

// The strongly connected parts of the matrix.
void Amplification::find_blocks(const std::vector<bool>& is_unknown) {
  set_wave(kWaveWithoutSymmetry);
  const int size = step_.carried();
  std::vector<std::vector<int>> reads(size);
  for (int i = 0; i < size; ++i) {
    for (int j = 0; j < size; ++j) {
      if (matrix_[i][j] != 0.0) reads[i].push_back(j);
    }
  }
  std::vector<std::vector<bool>> reaches(size, std::vector<bool>(size));
  std::vector<bool> is_open(size, true);  // for a block to begin with
  for (int i = 0; i < size; ++i) {
    for (std::vector<int> pending{i}; !pending.empty();) {
      const int next = pending.back();
      pending.pop_back();
      if (is_unknown[next]) is_open[i] = false;
      for (const int j : reads[next]) {
        if (!reaches[i][j]) pending.push_back(j);
        reaches[i][j] = true;
      }
    }
  }
  for (int i = 0; i < size; ++i) {
    if (!is_open[i] || !reaches[i][i]) continue;
    Block block;
    for (int j = i; j < size; ++j) {
      if (reaches[i][j] && reaches[j][i]) block.push_back(j);
    }
    for (const int j : block) is_open[j] = false;
    const Index length = std::ssize(block);
    if (length > kLargestBlock) continue;
    work_ += 20 * length * length * length;
    blocks_.push_back(std::move(block));
  }
}

const Amplification::Block* Amplification::block_of(int variable) const {
  const auto found = std::ranges::find_if(
      blocks_, [&](const Block& block) { return std::ranges::binary_search(block, variable); });
  return found != blocks_.end() ? &*found : nullptr;
}

// Leaves out the taps on the unknowns of the row's own `solve`, and adds those to `own`.
Amplification::Line Amplification::apply_row(const TapRow& row, const std::vector<Complex>& phases,
                                             std::vector<Symbol>& own) const {
  Line line(step_.carried());
  Complex symbol = 0;
  for (auto tap = row.taps.begin(); tap != row.taps.end(); ++tap) {
    if (tap->unknown >= 0) {
      own[tap->unknown].value += tap->weight * phases[tap->offset];
      own[tap->unknown].size += std::abs(tap->weight);
      continue;
    }
    symbol += tap->weight * phases[tap->offset];
    if (tap + 1 != row.taps.end() && tap[1].variable == tap->variable) continue;
    for (std::size_t j = 0; j < line.size(); ++j) {
      if (matrix_[tap->variable][j] != 0.0) line[j] += symbol * matrix_[tap->variable][j];
    }
    symbol = 0;
  }
  return line;
}

// Gauss-Jordan elimination. Equations leave open a wave that they do not see, as Poisson's does the uniform
// one.
std::vector<Amplification::Line> Amplification::solved(std::vector<std::vector<Symbol>> symbols,
                                                       std::vector<Line> lines) {
  const std::size_t size = lines.size();
  std::vector<std::size_t> pivots(size, size);  // by unknown
  for (std::size_t column = 0; column < size; ++column) {
    double best = 0;
    for (std::size_t row = 0; row < size; ++row) {
      const auto& [value, terms] = symbols[row][column];
      if (std::ranges::count(pivots, row) > 0 || !(std::abs(value) > 1e-10 * terms)) continue;
      const double share = std::abs(value) / std::ranges::max(symbols[row], {}, &Symbol::size).size;
      if (share > best) best = share, pivots[column] = row;
    }
    const std::size_t pivot = pivots[column];
    for (std::size_t row = 0; row < size && pivot < size; ++row) {
      if (row == pivot || symbols[row][column].value == 0.0) continue;
      const Complex factor = symbols[row][column].value / symbols[pivot][column].value;
      for (std::size_t j = 0; j < size; ++j) {
        symbols[row][j].value -= factor * symbols[pivot][j].value;
        symbols[row][j].size += std::abs(factor) * symbols[pivot][j].size;
      }
      for (std::size_t j = 0; j < lines[row].size(); ++j) lines[row][j] -= factor * lines[pivot][j];
    }
  }
  std::vector<Line> values(size, Line(lines.front().size()));
  for (std::size_t column = 0; column < size; ++column) {
    if (pivots[column] == size) continue;
    const Complex factor = -1.0 / symbols[pivots[column]][column].value;
    std::ranges::transform(lines[pivots[column]], values[column].begin(),
                           [&](Complex entry) { return entry * factor; });
  }
  return values;
}

void Amplification::set_wave(const Wave& wave) {
  if (std::exchange(wave_, wave) == wave) return;
  std::vector<Complex> phases;
  phases.reserve(offsets_.size());
  for (const Index3& offset : offsets_) {
    double angle = 0;
    for (const int axis : {kZ, kY, kX}) angle += wave[axis] * static_cast<double>(offset[axis]);
    phases.push_back(std::polar(1.0, angle));
  }
  const int size = step_.carried();
  matrix_.assign(step_.variables().size(), Line(size));
  for (int i = 0; i < size; ++i) matrix_[i][i] = 1;
  std::vector<Line> lines;
  for (const std::vector<TapRow>& stage : stages_) {
    lines.clear();
    const std::size_t unknowns = stage.front().is_equation ? stage.size() : 0;
    std::vector symbols(stage.size(), std::vector<Symbol>(unknowns));
    for (const TapRow& row : stage) lines.push_back(apply_row(row, phases, symbols[lines.size()]));
    if (unknowns > 0) lines = solved(std::move(symbols), std::move(lines));
    for (std::size_t i = 0; i < stage.size(); ++i) matrix_[stage[i].variable] = std::move(lines[i]);
  }
  for (int i = 0; i < size; ++i) {
    if (const std::optional<int> younger = step_.younger(i)) std::swap(matrix_[i][i], matrix_[i][*younger]);
  }
}

double Amplification::rate(const Block& block) const { return rate_of(block, 1, 0); }

// (1 + G) / 2 keeps half the rate of an eigenvalue near 1, and wipes out one near -1.
double Amplification::lead_of_alternating(const Block& block) const {
  return 2 * (rate_of(block, -0.5, 0.5) - rate_of(block, 0.5, 0.5));
}

double Amplification::rate_of(const Block& block, double factor, double added) const {
  std::vector<Complex> entries;
  entries.reserve(block.size() * block.size());
  for (const int i : block) {
    for (const int j : block) entries.push_back(factor * matrix_[i][j] + (i == j ? added : 0.0));
  }
  const double radius = spectral_radius(std::move(entries), static_cast<int>(block.size()));
  return std::log(std::clamp(radius, std::numeric_limits<double>::min(), std::numeric_limits<double>::max()));
}

Complex Amplification::trace(const Block& block) const {
  Complex sum = 0;
  for (const int i : block) sum += matrix_[i][i];
  return sum;
}

}  // namespace fp64sim::stability
