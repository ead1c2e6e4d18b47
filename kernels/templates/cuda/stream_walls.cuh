// Boundary rules inside a march. The threads that lie beyond a wall hold its ghosts, so a level reads them
// like any neighbour. They are made as in memory: along the march first, then along y, then along x.

// Along one axis, the ghosts below and above the grid and their rules.
template <int below_count, int above_count, class LowRule, class HighRule>
struct Ghosts {
  static constexpr int below = below_count, above = above_count, count = below + above;
  using Low = LowRule;
  using High = HighRule;
};

struct NoRule {
  static constexpr Fold fold = Fold::none;
  template <class Cell>
  static FP64SIM_INLINE double ghost(const Cell& cell) {
    return cell.inside;
  }
};
using NoGhosts = Ghosts<0, 0, NoRule, NoRule>;

template <class Shape>
struct Ghost : Patch<Shape>::Place {
  double inside;  // the cell that it is made from

  template <int, int, int, int>
  FP64SIM_INLINE double read() const {
    return inside;
  }
};

// From the m-th ghost to its cell, as Pipeline::Rule::distance.
FP64SIM_INLINE constexpr int distance_to_cell(Fold fold, int m) {
  return fold == Fold::none ? 0 : (fold == Fold::nearest ? m : 2 * m - (fold == Fold::reflect ? 1 : 0));
}

// A ghost below the grid enters the queue before its cell, and is put right when that comes.
template <class Shape>
template <int slot, int lag, class Along>
FP64SIM_INLINE void Patch<Shape>::fill_planes() {
  const auto ghost = [&](int plane, int cell, int from) {
    return Ghost<Shape>{{arguments, {plane, opaque(y()) + cell / 2, opaque(x()) + cell % 2}},
                        slots[cell][from]};
  };
#pragma unroll
  for (int m = 1; m <= Along::below; ++m) {
    const int distance = distance_to_cell(Along::Low::fold, m);
    if (z - lag != wall(0, 0) - m + distance) continue;
#pragma unroll
    for (int cell = 0; cell < kCells; ++cell)
      slots[cell][slot + distance] = Along::Low::ghost(ghost(wall(0, 0) - m, cell, slot));
  }
#pragma unroll
  for (int m = 1; m <= Along::above; ++m) {
    if (z - lag != wall(0, 1) - 1 + m) continue;
#pragma unroll
    for (int cell = 0; cell < kCells; ++cell)
      slots[cell][slot] =
          Along::High::ghost(ghost(z - lag, cell, slot + distance_to_cell(Along::High::fold, m)));
  }
}

// Where a place lies along one axis of a tile, whose grid runs from `first` up to `end`.
template <class Along>
struct Across {
  int first, end;

  FP64SIM_INLINE int ghost(int number) const {
    return number < Along::below ? first - 1 - number : end + number - Along::below;
  }
  FP64SIM_INLINE short side(int i) const { return Along::count == 0 ? 0 : (i >= end) - (i < first); }
  FP64SIM_INLINE bool is_read(int i) const {
    return Along::count == 0 || (i >= first - Along::below && i < end + Along::above);
  }

  // A rule that needs no cell gets the nearest, and ignores it.
  FP64SIM_INLINE int cell_for(int i) const {
    if (side(i) < 0) return most(first, i + distance_to_cell(Along::Low::fold, first - i));
    return side(i) > 0 ? least(end - 1, i - distance_to_cell(Along::High::fold, i + 1 - end)) : i;
  }
};

// A ghost of a tile, and the cell that it is made from.
struct alignas(8 * gpu::kListedGhostWords) ListedGhost {
  short to, from;  // in a shared plane; `to` is negative if the tile has no such ghost
  short row, column, from_column;
  short side_y, side_x;  // -1 below the grid, 1 above it, 0 inside
};

// Each thread lists the ghosts that it will fill, so that a move has nothing to work out.
template <class Shape>
template <int first, class Rows, class Columns>
FP64SIM_INLINE void Patch<Shape>::list_ghosts() const {
  constexpr int kInRows = Rows::count * kWidth;
  const Across<Rows> rows{wall(1, 0) - tile_y, wall(1, 1) - tile_y};
  const Across<Columns> columns{wall(2, 0) - tile_x, wall(2, 1) - tile_x};
  const auto in_tile = [](int row, int column) {
    return within(row, 0, kHeight) && within(column, 0, kWidth);
  };
  const auto in_plane = [](int row, int column) {
    return short((row % Shape::rows * 2 + column % 2) * kThreads + row / Shape::rows * Shape::threads_x +
                 column / 2);
  };
#pragma unroll 1
  for (int i = threadIdx.x; i < kInRows + Columns::count * kHeight; i += kThreads) {
    const int row = i < kInRows ? rows.ghost(i / kWidth) : (i - kInRows) % kHeight;
    const int column = i < kInRows ? i % kWidth : columns.ghost((i - kInRows) / kHeight);
    const int from_row = rows.cell_for(row), from_column = columns.cell_for(column);
    ListedGhost ghost{-1};
    // A corner goes with its row.
    if (in_tile(row, column) && in_tile(from_row, from_column) && columns.is_read(column) &&
        (i < kInRows || rows.side(row) == 0)) {
      ghost = {in_plane(row, column),
               in_plane(from_row, from_column),
               short(row),
               short(column),
               short(from_column),
               rows.side(row),
               columns.side(column)};
    }
    reinterpret_cast<ListedGhost*>(shared_arena + kGhosts)[first + i] = ghost;
  }
}

// A shared plane with ghosts.
template <int plane_number, int plane_lag, class RowGhosts, class ColumnGhosts>
struct Walled {
  static constexpr int plane = plane_number, lag = plane_lag;
  using Rows = RowGhosts;
  using Columns = ColumnGhosts;
};

template <class Along, class Cell>
FP64SIM_INLINE double ghost_on_side(int side, const Cell& cell) {
  if (Along::count == 0 || side == 0) return cell.inside;
  return side < 0 ? Along::Low::ghost(cell) : Along::High::ghost(cell);
}

// For planes that share a list. Ghosts are made only of cells of the grid, so they need no order.
template <class Shape>
template <int first, int count, class... Planes>
FP64SIM_INLINE void Patch<Shape>::fill_shared() const {
  double* const planes = shared_arena + (shared_write - threadIdx.x);
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += kThreads) {
    const ListedGhost listed = reinterpret_cast<const ListedGhost*>(shared_arena + kGhosts)[first + i];
    if (listed.to < 0) continue;
    const auto make = [&](auto plane) {
      using Plane = decltype(plane);
      Ghost<Shape> ghost{{arguments, {z - Plane::lag, tile_y + listed.row, tile_x + listed.from_column}},
                         planes[Plane::plane * kCells * kThreads + listed.from]};
      ghost.inside = ghost_on_side<typename Plane::Rows>(listed.side_y, ghost);
      ghost.place[2] = tile_x + listed.column;
      return ghost_on_side<typename Plane::Columns>(listed.side_x, ghost);
    };
    const double values[] = {make(Planes())...};
    int next = 0;
    ((planes[Planes::plane * kCells * kThreads + listed.to] = values[next++]), ...);
  }
}
