#include "engine/exec/fft/transform_solver.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/exec/fft/wave_tables.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

template <class Entry>
Buffer uploaded(Storage& storage, const std::vector<Entry>& table) {
  if (table.empty()) return {};
  std::vector<double> words(table.size() * (sizeof(Entry) / sizeof(double)));
  std::memcpy(words.data(), table.data(), table.size() * sizeof(Entry));
  return storage.upload(words);
}

const RealLines::Place* places_in(const Buffer& table) {
  return reinterpret_cast<const RealLines::Place*>(table.get());
}

}  // namespace

// WaveTables, on the device.
struct TransformSolver::Tables {
  Tables(Storage& storage, const WaveTables& given)
      : length(given.length),
        mixing_count(std::ssize(given.mixings)),
        roots(uploaded(storage, given.roots)),
        twist(uploaded(storage, given.twist)),
        chirp(uploaded(storage, given.chirp)),
        mixings(uploaded(storage, given.mixings)),
        weighted_cells(uploaded(storage, given.weighted_cells)),
        cells(uploaded(storage, given.cells)),
        waves(uploaded(storage, given.waves)) {}

  Index length, mixing_count;
  Buffer roots, twist, chirp, mixings, weighted_cells, cells, waves;
};

struct TransformSolver::Route {
  // One split's transforms each way, which still lack their arrays. The last axis is only among the forward
  // ones.
  struct Leg {
    std::vector<RealLines> forward, back;
  };

  std::vector<Leg> legs;
  std::vector<Redistribution> forward;  // from each leg to the next
  std::vector<Redistribution> back;
  std::vector<double> coefficients;  // that `conditioning` is of
  Conditioning conditioning;
};

TransformSolver::TransformSolver(const Plan& plan, const Decomposition& grid, Storage& storage,
                                 Exchanger& exchanger)
    : plan_(plan), storage_(storage), exchanger_(exchanger) {
  std::array<Index, 2> doubles{};
  for (const TransformSolve* solve : plan.transform_solves) {
    const std::vector<Pencils> pencils = choose_pencils(*solve, grid);
    Route& route = routes_.emplace_back();
    Layout layout = storage.layout();
    for (std::size_t i = 0; i < pencils.size(); ++i) {
      if (i > 0) {
        const Layout next = pencils[i].layout(world::rank(), layout.order);
        route.forward.push_back(transpose(pencils[i - 1].blocks, layout, pencils[i].blocks, next));
        route.back.push_back(transpose(pencils[i].blocks, next, pencils[i - 1].blocks, layout));
        doubles[i % 2] = std::max(doubles[i % 2], next.doubles(1));
        layout = next;
      }
      Route::Leg& leg = route.legs.emplace_back();
      for (const int axis : pencils[i].axes) {
        const Tables& tables = tables_of({grid.shape()[axis], solve->ends[axis]});
        RealLines there = lines_of(layout, *solve, axis), back = there;
        there.lines.forward = back.lines.inverse = 1;
        there.reads = places_in(tables.weighted_cells);
        there.writes = back.reads = places_in(tables.waves);
        back.writes = places_in(tables.cells);
        if (axis == pencils.back().axes.back()) {
          there.lines.inverse = 1;
          there.writes = back.writes;
          add_eigenvalues(there, layout, *solve, axis);
        } else {
          leg.back.insert(leg.back.begin(), back);
        }
        leg.forward.push_back(there);
      }
    }
  }
  for (const int i : {0, 1}) {
    if (doubles[i] > 0) arrays_[i] = exchanger.backend().allocate(doubles[i], Memory::device);
  }
}

TransformSolver::~TransformSolver() = default;

const TransformSolver::Tables& TransformSolver::tables_of(const Waves& waves) {
  std::unique_ptr<Tables>& tables = tables_[waves];
  if (!tables) tables = std::make_unique<Tables>(storage_, WaveTables(waves));
  return *tables;
}

RealLines TransformSolver::lines_of(const Layout& layout, const TransformSolve& solve, int axis) {
  const Tables& tables = tables_of({layout.shape[axis], solve.ends[axis]});
  RealLines real{};
  real.lines = lines_along(layout, axis);
  real.lines.length = tables.length;
  real.lines.roots = tables.roots.get();
  real.lines.twist = tables.twist.get();
  real.cells = layout.shape[axis];
  real.chirp = tables.chirp.get();
  real.mixings = reinterpret_cast<const RealLines::Mixing*>(tables.mixings.get());
  real.mixing_count = tables.mixing_count;
  real.waves = places_in(tables.waves);
  return real;
}

void TransformSolver::add_eigenvalues(RealLines& real, const Layout& layout, const TransformSolve& solve,
                                      int axis) {
  const std::array<int, 2> plane = plane_across(layout, axis);
  const std::array axes{plane[0], plane[1], axis};
  real.terms = std::ssize(solve.powers);
  for (const Index3& powers : solve.powers) real.degree = std::max<Index>(real.degree, powers[axis]);
  for (int i = 0; i < 3; ++i) {
    const Waves waves{layout.shape[axes[i]], solve.ends[axes[i]]};
    Buffer& table = second_differences_[waves];
    if (!table) {
      std::vector<double> values(waves.cells + Layout::kAlignment);  // a vector may read past the end
      for (Index wave = 0; wave < waves.cells; ++wave) values[wave] = waves.second_difference(wave);
      table = storage_.upload(values);
    }
    real.variables[i] = table.get() + layout.block.lo[axes[i]];
    for (Index term = 0; term < real.terms; ++term)
      real.powers[term][i] = static_cast<unsigned char>(solve.powers[term][axes[i]]);
  }
}

Conditioning TransformSolver::run(int number, const std::vector<double>& coefficients) {
  const TransformSolve& solve = *plan_.transform_solves[number];
  Route& route = routes_[number];
  const bool is_new = coefficients != route.coefficients;
  if (is_new) std::ranges::copy(coefficients, route.legs.back().forward.back().coefficients);

  Volume& result = storage_.in_slot(plan_.fields[solve.to].levels.front());
  const double* values = storage_.in_slot(plan_.fields[solve.from].levels.front()).cells;
  const auto take = [&](std::vector<RealLines>& transforms, const Redistribution* arrival, std::size_t leg) {
    double* array = leg == 0 ? result.cells : arrays_[leg % 2].get() + Layout::kSlack;
    if (arrival != nullptr)
      arrival->run(std::exchange(values, array), array, std::array{StridedRange{}}, exchanger_);
    for (RealLines& real : transforms) {
      real.lines.from = std::exchange(values, array);
      real.lines.to = array;
      exchanger_.backend().transform_real(real);
    }
  };
  const std::size_t legs = route.legs.size();
  for (std::size_t i = 0; i < legs; ++i)
    take(route.legs[i].forward, i > 0 ? &route.forward[i - 1] : nullptr, i);
  for (std::size_t i = legs; i-- > 0;) take(route.legs[i].back, i + 1 < legs ? &route.back[i] : nullptr, i);
  result.forget_surroundings();

  if (is_new) {  // while a device works
    route.conditioning = conditioning(solve, plan_.problem.grid.shape, coefficients);
    route.coefficients = coefficients;
  }
  return route.conditioning;
}

}  // namespace fp64sim
