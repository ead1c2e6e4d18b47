#include "engine/run/initial_values.hpp"

#include <map>

#include "engine/plan/interpreter.hpp"
#include "engine/run/box_copy.hpp"

namespace fp64sim {
namespace {

constexpr Index kSlabDoubles = 1 << 20;

class SlabInitializer {
 public:
  SlabInitializer(const Problem& problem, State& state) : problem_(problem), state_(state) {
    for (int field = 0; field < std::ssize(problem.fields); ++field) {
      const Field& given = problem.fields[field];
      for (int level = 0; level <= given.past_levels; ++level) {
        const bool has_own = level > 0 && level <= std::ssize(given.history);
        add_level(field, level, has_own ? given.history[level - 1] : given.init);
      }
    }
  }

  void run() {
    for (const Level& level : levels_) {
      if (level.file != nullptr) load(level);
    }
    Index channels = 0;
    for (const Field& field : problem_.fields) channels = std::max<Index>(channels, field.channels);
    for (const auto& read : starting_values_) channels += problem_.fields[read.first].channels;
    for (const Box& slab : slabs(state_.block(), kSlabDoubles / channels)) {
      const Layout layout(problem_.grid.shape, slab, {});
      for (const Level& level : levels_) fill(level, layout);
    }
  }

 private:
  struct Level {
    int field;
    int level;
    const ArraySource* file;
    InitialPass formula;  // if there is no file
  };

  void add_level(int field, int level, const Initial& initial) {
    if (const auto* file = std::get_if<std::shared_ptr<const ArraySource>>(&initial)) {
      levels_.push_back({field, level, file->get(), {}});
      return;
    }
    levels_.push_back({field, level, nullptr, lower_initial(problem_, field, std::get<TermPtr>(initial))});
    for (const int read : levels_.back().formula.fields) {
      if (read != field) starting_values_[read] = {};
    }
  }

  // In the pieces that suit the file, which need not be slabs.
  void load(const Level& level) {
    const int channels = problem_.fields[level.field].channels;
    level.file->scan(state_.block(), kSlabDoubles / channels,
                     [&](const Box& piece, std::span<const double> read) {
                       if (level.file->channels() != channels) {
                         values_.resize(piece.cells() * channels);
                         BoxCopy::Index4 stretched = packed_strides(piece);
                         stretched[0] = 0;
                         copy_on_host({read.data(), stretched, values_.data(),
                                       interleaved_strides(piece, channels), extent_of(piece, channels)});
                         read = values_;
                       }
                       state_.write(level.field, level.level, piece, read);
                     });
  }

  void fill(const Level& level, const Layout& slab) {
    const auto kept = level.level == 0 ? starting_values_.find(level.field) : starting_values_.end();
    if (level.file != nullptr && kept == starting_values_.end()) return;
    const int channels = problem_.fields[level.field].channels;
    const BoxCopy::Index4 interleaved = interleaved_strides(slab.block, channels);
    const BoxCopy::Index4 extent = extent_of(slab.block, channels);
    values_.resize(slab.block.cells() * channels);
    if (level.file == nullptr) {
      copy_on_host({compute(level, slab), strides_of(slab), values_.data(), interleaved, extent});
      state_.write(level.field, level.level, slab.block, values_);
    } else {
      state_.read(level.field, level.level, slab.block, values_);
    }
    if (kept != starting_values_.end()) {
      kept->second.resize(slab.doubles(channels));
      copy_on_host({values_.data(), interleaved, kept->second.data(), strides_of(slab), extent});
    }
  }

  const double* compute(const Level& level, const Layout& slab) {
    scratch_.resize(slab.doubles(problem_.fields[level.field].channels));
    std::vector<double*> buffers;
    for (const int field : level.formula.fields) {
      buffers.push_back(field == level.field ? scratch_.data() : starting_values_.at(field).data());
    }
    const auto step = static_cast<double>(-level.level);
    const std::array clock{step * problem_.time.dt, step};
    interpret(level.formula.pass, slab, slab.block, buffers, evaluate(level.formula.uniforms, clock));
    return scratch_.data();
  }

  const Problem& problem_;
  State& state_;
  std::vector<Level> levels_;
  std::map<int, std::vector<double>> starting_values_;  // in this slab, of the fields that later ones read
  std::vector<double> scratch_;
  std::vector<double> values_;
};

}  // namespace

void write_initial_values(const Problem& problem, State& state) { SlabInitializer(problem, state).run(); }

}  // namespace fp64sim
