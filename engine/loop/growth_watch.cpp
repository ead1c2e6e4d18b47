#include "engine/loop/growth_watch.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <tuple>
#include <vector>

#include "engine/analysis/stability/verdict.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

using stability::Component;

constexpr std::size_t kMostFieldsJudged = 4;  // at one look

// Reads a tile of a level when a cell in it is first asked for.
class TileCache {
 public:
  struct Request {
    int field = -1;
    int level = 0;
    Box box{};
  };
  using Read = std::function<std::vector<double>(const Request& request)>;

  TileCache(const Problem& problem, Read read) : problem_(problem), read_(std::move(read)) {}

  double operator()(const Component& component, const Index3& cell) {
    constexpr Index kSide = 8;
    const Index3 corner{cell[kZ] / kSide * kSide, cell[kY] / kSide * kSide, cell[kX] / kSide * kSide};
    const Box box = intersect({corner, corner + Index3{kSide, kSide, kSide}}, problem_.grid.box());
    std::vector<double>& values = tiles_[{component.field, component.level, corner}];
    if (values.empty()) values = read_({component.field, component.level, box});
    const Index channels = std::ssize(values) / box.cells();
    return values[place_in(box, cell) * channels + (channels == 1 ? 0 : component.channel)];
  }

  static Index place_in(const Box& box, const Index3& cell) {
    const auto [z, y, x] = cell - box.lo;
    return (z * box.extent()[kY] + y) * box.extent()[kX] + x;
  }

 private:
  const Problem& problem_;
  Read read_;
  std::map<std::tuple<int, int, Index3>, std::vector<double>> tiles_;
};

// Collective, for the root's request. Empty once it has no more.
std::vector<double> gather_tile(const Problem& problem, Executor& executor, TileCache::Request request) {
  world::broadcast_bytes(std::as_writable_bytes(std::span(&request, 1)));
  if (request.field < 0) return {};
  const int channels = problem.fields[request.field].channels;
  std::vector<std::int64_t> bits(request.box.cells() * channels);
  if (const Box own = intersect(request.box, executor.block()); !own.empty()) {
    std::vector<double> values(own.cells() * channels);
    executor.read(request.field, request.level, own, values);
    for (Index i = 0; i < std::ssize(values); ++i) {
      const Index place = TileCache::place_in(request.box, own.lo + cell_at(i / channels, own.extent()));
      bits[place * channels + i % channels] = std::bit_cast<std::int64_t>(values[i]);
    }
  }
  world::all_reduce(bits, world::Combine::sum);
  std::vector<double> values(bits.size());
  std::ranges::transform(bits, values.begin(), [](std::int64_t each) { return std::bit_cast<double>(each); });
  return values;
}

std::optional<Error> judge_on_root(const Problem& problem, Executor& executor, stability::RunState run,
                                   const stability::Widening& seen) {
  TileCache fields(
      problem, [&](const TileCache::Request& request) { return gather_tile(problem, executor, request); });
  TileCache files(problem, [&](const TileCache::Request& request) {
    const Field& field = problem.fields[request.field];
    if (field.feed || (!field.written && !writes(problem.setup, request.field)))
      return gather_tile(problem, executor, request);
    const ArraySource& file = *std::get<std::shared_ptr<const ArraySource>>(field.init);
    std::vector<double> values(request.box.cells() * file.channels());
    file.read(request.box, values);
    return values;
  });
  run.fields = std::ref(fields);
  run.files = std::ref(files);
  try {
    return stability::judge_growth(problem, run, seen);
  } catch (const std::exception&) {
    return current_error();
  }
}

// The root does the test, and the other ranks hand it the cells that it asks for.
std::optional<Error> judge_round(const Problem& problem, Executor& executor, const Index3& cell,
                                 const stability::Widening& seen) {
  stability::RunState run{executor.now(), {}, {}, {}, cell};
  run.now.dt = executor.next_dt();
  if (!std::isnormal(run.now.dt) || run.now.dt < 0) run.now.dt = executor.now().dt;
  for (int number = 0; number < std::ssize(problem.scalars); ++number)
    run.scalars.push_back(executor.scalar(number));
  const std::optional<Error> verdict =
      world::is_root() ? judge_on_root(problem, executor, run, seen) : std::nullopt;
  for (bool goes_on = true; goes_on;) goes_on = !gather_tile(problem, executor, {}).empty();
  try {
    world::on_root([&] {
      if (verdict) throw Error(*verdict);
    });
  } catch (const AgreedError& error) {
    if (error.kind() != ErrorKind::diverged) throw;
    return error;
  }
  return std::nullopt;
}

void note_range(const StabilityWatch::Notes& notes, Executor& executor, double lowest, double highest) {
  executor.set_scalar(notes.lowest, lowest);
  executor.set_scalar(notes.highest, highest);
  executor.set_scalar(notes.step, static_cast<double>(executor.step()));
}

}  // namespace

bool knows_earlier_ranges(const Problem& problem, const Executor& executor) {
  return !problem.stability || std::ranges::all_of(problem.stability->notes, [&](const auto& entry) {
    return executor.scalar(entry.second.step) >= 0;
  });
}

void note_first_ranges(const Problem& problem, Executor& executor, std::span<const FieldRange> ranges) {
  for (const auto& [field, lowest, highest] : ranges)
    note_range(problem.stability.value().notes.at(field), executor, lowest, highest);
}

std::optional<Error> find_numerical_growth(const Problem& problem, Executor& executor,
                                           std::span<const FieldRange> ranges, bool is_regular,
                                           bool is_last) {
  std::vector<stability::Widening> suspects;
  std::map<int, double> furthest;
  for (const auto& [field, lowest, highest] : ranges) {
    const StabilityWatch::Notes& notes = problem.stability.value().notes.at(field);
    const double low = executor.scalar(notes.lowest), high = executor.scalar(notes.highest);
    const Index steps = executor.step() - static_cast<Index>(executor.scalar(notes.step));
    const double width = std::max(high, highest) - std::min(low, lowest);
    const bool has_widened = width > stability::kTellingGrowth * (high - low);
    if (steps == 0 || width == 0 || !(has_widened || is_last)) continue;
    suspects.push_back({{field, 0, 0}, high - low, width, steps});
    furthest[field] = highest - high >= low - lowest ? highest : lowest;
    if (has_widened && is_regular)
      note_range(notes, executor, std::min(low, lowest), std::max(high, highest));
  }
  if (suspects.empty()) return std::nullopt;
  std::ranges::stable_sort(suspects, {},
                           [](const stability::Widening& seen) { return seen.earlier_width / seen.width; });
  suspects.resize(std::min(suspects.size(), kMostFieldsJudged));
  const std::map<int, NonFinite> places = executor.find_values(furthest);
  for (stability::Widening& seen : suspects) {
    const auto place = places.find(seen.component.field);
    if (place == places.end()) continue;
    seen.component.channel = place->second.channel;
    if (std::optional<Error> error = judge_round(problem, executor, place->second.cell, seen)) return error;
  }
  return std::nullopt;
}

}  // namespace fp64sim
