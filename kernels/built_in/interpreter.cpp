#include "kernels/built_in/interpreter.hpp"

// Each width has its own copy of these, with the same names.
namespace {

using Arguments = fp64sim::CpuArguments;
using fp64sim::CpuBox;
using fp64sim::StripProgram;
using Kind = StripProgram::Kind;

// clang-format off
#include "kernels/templates/cpu/cpu_vector.hpp"
#include "kernels/templates/common/cell_math.hpp"
#include "engine/expr/elementary_constants.hpp"
#include "engine/expr/elementary_derived.hpp"
#include "engine/expr/interpolation.hpp"
#include "kernels/templates/cpu/cpu_reduce.hpp"
#include "kernels/built_in/strip_operations.hpp"
// clang-format on

// A strip's registers should stay in the first-level cache.
Index vectors_in_strip(const StripProgram& program) {
  constexpr Index kAllCells = 3072, kLeast = 64, kMost = 512;
  const Index cells = kAllCells / (program.register_count + 1);
  return (cells < kLeast ? kLeast : (cells > kMost ? kMost : cells)) / (kGroup * kLanes) * kGroup;
}

// Where the parts of a call's room begin, in bytes.
struct Room {
  Room(const StripProgram& program, const CpuBox& box)
      : sums_each(program.keeps_x ? (box.hi[2] - box.lo[2] + kLanes - 1) / kLanes : 1),
        register_stride(vectors_in_strip(program) + kGroup),  // which is no multiple of 4 KiB
        registers(kVectorBytes * kGroup * program.number_count),
        sums(registers + kVectorBytes * register_stride * program.register_count),
        accumulators(sums + Index{sizeof(ExactSum)} * sums_each * program.total_count),
        views(accumulators + Index{sizeof(Accumulator)} * sums_each * program.total_count),
        end(views + Index{sizeof(View)} * (program.number_count + program.register_count)) {}

  static constexpr Index kVectorBytes = sizeof(Vector);
  Index sums_each, register_stride;
  Index registers, sums, accumulators, views, end;
};

// A strip has some rows of one plane or, in a box that has only one row to a plane, that row of some planes.
// The last vector of a row may stick out of the box. It loads whatever lies there, which Layout allows.
class Strips {
 public:
  Strips(const StripProgram& program, const Arguments& arguments, const CpuBox& box, char* memory)
      : program_(program),
        arguments_(arguments),
        box_(box),
        room_(program, box),
        registers_(reinterpret_cast<Vector*>(memory + room_.registers)),
        accumulators_(reinterpret_cast<Accumulator*>(memory + room_.accumulators)),
        views_(reinterpret_cast<View*>(memory + room_.views)),
        down_axis_(box.hi[1] - box.lo[1] == 1 ? 0 : 1),
        down_(stride(down_axis_)) {
    auto* group = reinterpret_cast<Vector*>(memory);
    for (int i = 0; i < program.number_count; ++i, group += kGroup) {
      const auto [uniform, constant] = program.numbers[i];
      const Vector number = op::splat<Vector>(uniform < 0 ? constant : arguments.uniforms[uniform]);
      FP64SIM_UNROLLED for (int v = 0; v < kGroup; ++v) group[v] = number;
      views_[i] = {reinterpret_cast<const double*>(group), 0, 0};
    }
    auto* sums = reinterpret_cast<ExactSum*>(memory + room_.sums);
    for (Index i = 0; i < program.total_count * room_.sums_each; ++i) {
      accumulators_[i] = Accumulator();
      accumulators_[i].sum = sums + i;
      if (program.totals[i / room_.sums_each] == Kind::sum) sums[i] = ExactSum();
    }
  }

  void run() {
    const int outer_axis = 1 - down_axis_;
    const Index vectors = vectors_in_strip(program_);
    const Index in_row = (box_.hi[2] - box_.lo[2] + kLanes - 1) / kLanes;
    const Index most_rows = in_row >= vectors ? 1 : vectors / in_row;
    Index &outer = first_[outer_axis], &row = first_[down_axis_], &x = first_[2];
    for (outer = box_.lo[outer_axis]; outer < box_.hi[outer_axis]; ++outer) {
      for (row = box_.lo[down_axis_]; row < box_.hi[down_axis_]; row += rows_) {
        rows_ = least(most_rows, box_.hi[down_axis_] - row);
        for (x = box_.lo[2]; x < box_.hi[2]; x += cells_) {
          cells_ = least(vectors * kLanes, box_.hi[2] - x);
          width_ = (cells_ + kLanes - 1) / kLanes;
          offset_ = 0;
          for (int axis = 0; axis < 3; ++axis)
            offset_ += (first_[axis] - arguments_.block[axis]) * stride(axis);
          for (int i = 0; i < program_.step_count; ++i) take(program_.steps[i]);
        }
      }
    }
    for (int total = 0; total < program_.total_count; ++total) finish(total);
  }

 private:
  using Step = StripProgram::Step;

  static Index least(Index a, Index b) { return a < b ? a : b; }

  Index stride(int axis) const { return axis == 0 ? arguments_.plane : (axis == 1 ? arguments_.row : 1); }
  Index index_of_row(int axis, Index row) const { return first_[axis] + (axis == down_axis_ ? row : 0); }

  Index distance(const StripProgram::Offset& to) const {
    return to.channel * arguments_.channel + to.z * arguments_.plane + to.y * arguments_.row + to.x;
  }
  double* address(const Step& step) const {
    return arguments_.buffers[step.index] + offset_ + distance(step.offset);
  }

  // To be filled with `width_` vectors for each row.
  Vector* result_of(const Step& step) {
    Vector* result = registers_ + (step.result - program_.number_count) * room_.register_stride;
    views_[step.result] = {reinterpret_cast<const double*>(result), width_ * kLanes, kGroup * kLanes};
    return result;
  }

  void take(const Step& step) {
    switch (step.kind) {
      case Kind::apply:
        return kOperations[step.index].over_strip(views_, step.operands, result_of(step), rows_, width_);
      case Kind::cell_index:
      case Kind::wrapped_index:
        return count(step);
      case Kind::element:
        return take_elements(step);
      case Kind::load:
      case Kind::copied_load:
        return program_.wall_axis < 0 ? load(step) : load_folded(step);
      case Kind::convolved:
        return convolve(step);
      case Kind::store:
        return store(step);
      case Kind::sum:
        return accumulate<Reduce::sum>(step);
      case Kind::min:
        return accumulate<Reduce::min>(step);
      case Kind::max:
        return accumulate<Reduce::max>(step);
    }
  }

  template <class NumberOfRow>
  void fill_rows(const Step& step, NumberOfRow number_of_row) {
    Vector* to = result_of(step);
    for (Index row = 0; row < rows_; ++row) {
      const Vector number = op::splat<Vector>(number_of_row(row));
      for (Index v = 0; v < width_; ++v) *to++ = number;
    }
  }

  void count(const Step& step) {
    const int axis = step.index;
    const Index length = arguments_.shape[axis];
    const bool wraps = step.kind == Kind::wrapped_index;
    const auto as_number = [&](Index i) { return static_cast<double>(wraps ? wrap_index(i, length) : i); };
    if (axis < 2) return fill_rows(step, [&](Index row) { return as_number(index_of_row(axis, row)); });
    Vector* to = result_of(step);
    views_[step.result].down = 0;
    for (Index x = first_[2]; x < first_[2] + cells_; x += kLanes) {
      *to++ = x >= 0 && x + kLanes <= length ? lane_numbers() + static_cast<double>(x)
                                             : each_lane([&](int lane) { return as_number(x + lane); });
    }
  }

  // The array goes on beyond its ends, as far as any vector does.
  void take_elements(const Step& step) {
    const double* array = op::interpolation::array_at(*views_[step.operands[0]].first);
    if (step.index < 2)
      return fill_rows(step, [&](Index row) { return array[index_of_row(step.index, row)]; });
    views_[step.result] = {array + first_[2], 0, kGroup * kLanes};
  }

  void copy_row(const double* from, Vector* to) const {
    for (Index v = 0; v < width_; ++v) to[v] = load_vector(from + v * kLanes);
  }

  void load(const Step& step) {
    const double* from = address(step);
    const Index period = arguments_.shape[2], first = first_[2] + step.offset.x;
    const bool wraps = program_.wraps_rows && step.offset.x != 0 && (first < 0 || first + cells_ > period);
    if (!wraps && step.kind == Kind::load) {
      views_[step.result] = {from, down_, kGroup * kLanes};
      return;
    }
    const Index before = wraps ? least(-first, cells_) : 0;
    const Index beyond = !wraps ? cells_ : (first > period ? 0 : period - first);
    Vector* to = result_of(step);
    for (Index row = 0; row < rows_; ++row, from += down_, to += width_) {
      copy_row(from, to);
      auto* cells = reinterpret_cast<double*>(to);
      for (Index i = 0; i < before; ++i) cells[i] = from[i + period];
      for (Index i = beyond; i < cells_; ++i) cells[i] = from[i - period];
    }
  }

  // From a ghost to the cell that it is made from.
  Index fold_from(Index ghost) const {
    const Index length = arguments_.shape[program_.wall_axis];
    const Index source =
        program_.fold == StripProgram::Fold::reflect  ? source_index<Fold::reflect>(ghost, length)
        : program_.fold == StripProgram::Fold::mirror ? source_index<Fold::mirror>(ghost, length)
                                                      : source_index<Fold::nearest>(ghost, length);
    return (source - ghost) * stride(program_.wall_axis);
  }

  void load_folded(const Step& step) {
    const double* from = address(step);
    Vector* to = result_of(step);
    if (program_.wall_axis < 2) {
      for (Index row = 0; row < rows_; ++row)
        copy_row(from + row * down_ + fold_from(index_of_row(program_.wall_axis, row)), to + row * width_);
      return;
    }
    for (Index i = 0; i < cells_; ++i) {
      const double* source = from + i + fold_from(first_[2] + i);
      for (Index row = 0; row < rows_; ++row) {
        Vector& lanes = to[row * width_ + i / kLanes];
        if (i % kLanes == 0) {
          lanes = op::splat<Vector>(source[row * down_]);
        } else {
          reinterpret_cast<double*>(&lanes)[i % kLanes] = source[row * down_];
        }
      }
    }
  }

  // Several chains at once, since each waits for its last FMA.
  void convolve(const Step& step) {
    constexpr int kChains = kLanes == 8 ? 4 : 8;
    const StripProgram::Table& table = program_.tables[step.index];
    const double* weights = arguments_.tables[step.index] + step.offset.channel;
    Vector* to = result_of(step);
    for (Index row = 0; row < rows_; ++row) {
      for (Index v = 0; v < width_; v += kChains) {
        const double* cells = arguments_.buffers[table.buffer] + offset_ + row * down_ + v * kLanes;
        Vector sums[kChains] = {};
        for (Index entry = 0; entry < table.count; ++entry) {
          const Vector weight = op::splat<Vector>(weights[entry * table.outputs]);
          const double* from = cells + distance(table.entries[entry]);
          FP64SIM_UNROLLED for (int i = 0; i < kChains; ++i) sums[i] =
              op::fma(weight, load_vector(from + i * kLanes), sums[i]);
        }
        FP64SIM_UNROLLED for (int i = 0; i < kChains; ++i) {
          if (v + i < width_) *to++ = sums[i];
        }
      }
    }
  }

  void store(const Step& step) {
    const View value = views_[step.operands[0]];
    const Index whole = cells_ / kLanes, rest = cells_ % kLanes, rows = rows_, down = down_;
    double* to = address(step);
    for (Index row = 0; row < rows; ++row, to += down) {
      const double* from = value.first + row * value.down;
      for (Index v = 0; v < whole; ++v, from += value.to_next_vector())
        store_vector(to + v * kLanes, load_vector(from));
      FP64SIM_UNROLLED for (int lane = 0; lane < kLanes - 1; ++lane) {
        if (lane < rest) to[whole * kLanes + lane] = from[lane];
      }
    }
  }

  Destination destination(int total, Index sum) const {
    return {total, static_cast<short>(sum * kLanes), program_.keeps_x};
  }

  template <Reduce kind>
  void accumulate(const Step& step) {
    const View value = views_[step.operands[0]];
    const Index whole = cells_ / kLanes, width = width_, rows = rows_;
    const Integers is_inside = lane_numbers() < static_cast<double>(cells_ % kLanes);
    const auto terms = [&](Index row, Index v) __attribute__((always_inline)) {
      const Vector all = load_vector(value.first + row * value.down + v * value.to_next_vector());
      return v < whole ? all : (is_inside ? all : Accumulator::neutral<kind>());
    };
    Accumulator* accumulators = accumulators_ + step.index * room_.sums_each;
    if (program_.keeps_x) {
      const Index first = (first_[2] - box_.lo[2]) / kLanes;
      for (Index row = 0; row < rows; ++row) {
        for (Index v = 0; v < width; ++v)
          accumulators[first + v].add<kind>(terms(row, v), arguments_, destination(step.index, first + v));
      }
      return;
    }
    Accumulator held = *accumulators;  // in registers
    for (Index row = 0; row < rows; ++row) {
      for (Index v = 0; v < width; ++v) held.add<kind>(terms(row, v), arguments_, {step.index});
    }
    *accumulators = held;
  }

  void finish(int total) const {
    for (Index sum = 0; sum < room_.sums_each; ++sum) {
      const Accumulator& each = accumulators_[total * room_.sums_each + sum];
      const Destination to = destination(total, sum);
      if (program_.totals[total] == Kind::sum) each.finish<Reduce::sum>(arguments_, to);
      if (program_.totals[total] == Kind::min) each.finish<Reduce::min>(arguments_, to);
      if (program_.totals[total] == Kind::max) each.finish<Reduce::max>(arguments_, to);
    }
  }

  const StripProgram& program_;
  const Arguments& arguments_;
  const CpuBox box_;
  const Room room_;
  Vector* const registers_;
  Accumulator* const accumulators_;
  View* const views_;
  const int down_axis_;
  const Index down_;  // from a row to the next, in a buffer

  // The strip at hand.
  Index first_[3]{};
  Index offset_ = 0;  // of that cell in a buffer
  Index rows_ = 0, cells_ = 0, width_ = 0;
};

Index room_for(const StripProgram& program, const CpuBox& box) { return Room(program, box).end; }

void run_strips(const StripProgram& program, const Arguments& arguments, const CpuBox& box, void* room) {
  Strips(program, arguments, box, static_cast<char*>(room)).run();
}

}  // namespace

const fp64sim::Interpreter fp64sim::FP64SIM_INTERPRETER{operation_named, room_for, run_strips};
