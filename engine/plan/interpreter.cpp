#include "engine/plan/interpreter.hpp"

#include <algorithm>
#include <bit>

#include "engine/core/float_mode.hpp"
#include "engine/expr/lookup_table.hpp"

namespace fp64sim {
namespace {

using Kind = Instruction::Kind;

constexpr Index kLongestRun = 256;
constexpr Index kRegisterDoubles = 1 << 18;
constexpr Index kWorkWorthThreads = 1 << 16;

// Takes a run of cells along x through one instruction after another, so that dispatch costs little.
class RunInterpreter {
 public:
  RunInterpreter(const Pass& pass, const Layout& layout, std::span<double* const> buffers,
                 std::span<const double> uniforms, Index longest_run)
      : pass_(pass),
        layout_(layout),
        buffers_(buffers),
        uniforms_(uniforms),
        stride_(longest_run),
        registers_(pass.code.size() * longest_run),
        totals_each_(pass.kept_axis ? layout.shape[*pass.kept_axis] : 1),
        totals_(pass.accumulations.size() * totals_each_) {}

  void run(const Index3& first_cell, Index length) {
    first_ = first_cell;
    length_ = length;
    for (Value value = 0; value < std::ssize(pass_.code); ++value) execute(pass_.code[value], values(value));
    for (const Store& store : pass_.stores) {
      std::copy_n(values(store.value).begin(), length, address({store.buffer, store.channel, {}}, first_));
    }
    const Index place = pass_.kept_axis ? first_[*pass_.kept_axis] : 0;
    for (Index i = 0; i < std::ssize(pass_.accumulations); ++i)
      accumulate(pass_.accumulations[i],
                 std::span(totals_).subspan(i * totals_each_ + place, pass_.kept_axis == kX ? length : 1));
  }

  const std::vector<Total>& totals() const { return totals_; }

 private:
  std::span<double> values(Value value) { return std::span(registers_).subspan(value * stride_, length_); }

  double* address(const Access& access, const Index3& cell) const {
    return buffers_[access.buffer] + access.channel * layout_.channel + layout_.offset(cell + access.offset);
  }

  void execute(const Instruction& instruction, std::span<double> out) {
    switch (instruction.kind) {
      case Kind::constant:
        return std::fill(out.begin(), out.end(), std::bit_cast<double>(instruction.bits));
      case Kind::uniform:
        return std::fill(out.begin(), out.end(), uniforms_[instruction.index]);
      case Kind::cell_index:
      case Kind::wrapped_index:
        return indices(instruction.index, instruction.kind == Kind::wrapped_index, out);
      case Kind::load:
        return load(instruction.access, out);
      case Kind::convolved:
        return convolve(pass_.convolutions[instruction.index], instruction.access.channel, out);
      case Kind::apply:
        const auto [a, b, c] = instruction.operands;
        return apply(instruction.op, values(a).data(), values(b).data(), values(c).data(), out);
    }
  }

  void indices(int axis, bool wrapped, std::span<double> out) const {
    const Index length = layout_.shape[axis];
    for (Index i = 0; i < length_; ++i) {
      const Index index = first_[axis] + (axis == kX ? i : 0);
      out[i] = static_cast<double>(wrapped && (index < 0 || index >= length) ? wrap(index, length) : index);
    }
  }

  void load(const Access& access, std::span<double> out) const {
    if (!pass_.wall) {
      std::copy_n(address(access, first_), length_, out.begin());
      return;
    }
    const int axis = pass_.wall->axis;
    for (Index i = 0; i < length_; ++i) {
      Index3 cell = first_ + Index3{0, 0, i};
      cell[axis] = pass_.wall->source_index(cell[axis], layout_.shape[axis]);
      out[i] = *address(access, cell);
    }
  }

  void convolve(const Convolution& convolution, int output, std::span<double> sums) const {
    const Table& table = *convolution.table;
    std::fill(sums.begin(), sums.end(), table.start);
    Index entry = 0;
    for (Index z = 0; z < table.shape[kZ]; ++z) {
      for (Index y = 0; y < table.shape[kY]; ++y) {
        for (const Access& input : convolution.inputs) {
          const double* row =
              address(input, first_ + Index3{z * table.dilation[kZ], y * table.dilation[kY], 0});
          for (Index x = 0; x < table.shape[kX]; ++x, ++entry) {
            const double weight = table.weights_of(entry)[output * table.output_stride()];
            for (Index i = 0; i < length_; ++i)
              sums[i] = std::fma(weight, row[x * table.dilation[kX] + i], sums[i]);
          }
        }
      }
    }
  }

  // There is one total for the run, or one for each of its cells.
  void accumulate(const Accumulation& accumulation, std::span<Total> totals) {
    using Reduce = Accumulation::Kind;
    const auto add = accumulation.kind == Reduce::sum   ? &Total::add_to_sum
                     : accumulation.kind == Reduce::min ? &Total::add_to_min
                                                        : &Total::add_to_max;
    for (const Value value : accumulation.values) {
      for (Index i = 0; i < length_; ++i) (totals[totals.size() == 1 ? 0 : i].*add)(values(value)[i]);
    }
    for (Total& total : totals) total.carry();
  }

  const Pass& pass_;
  const Layout& layout_;
  std::span<double* const> buffers_;
  std::span<const double> uniforms_;
  Index stride_;
  std::vector<double> registers_;
  Index totals_each_;  // for an accumulation
  std::vector<Total> totals_;
  Index3 first_{};
  Index length_ = 0;
};

}  // namespace

void interpret(const Pass& pass, const Layout& layout, const Box& box, std::span<double* const> buffers,
               std::span<const double> uniforms, Total* totals) {
  const Index3 extent = box.extent();
  const Index length =
      std::clamp<Index>(kRegisterDoubles / std::ssize(pass.code), 1, std::min(extent[kX], kLongestRun));
  const Index runs_per_row = ceil_div(extent[kX], length);
#pragma omp parallel if (box.cells() * std::ssize(pass.code) > kWorkWorthThreads)
  {
    const DefaultFloatMode mode;
    RunInterpreter interpreter(pass, layout, buffers, uniforms, length);
#pragma omp for schedule(static) nowait
    for (Index run = 0; run < extent[kZ] * extent[kY] * runs_per_row; ++run) {
      const Index row = run / runs_per_row;
      const Index x = run % runs_per_row * length;
      interpreter.run(box.lo + Index3{row / extent[kY], row % extent[kY], x},
                      std::min(length, extent[kX] - x));
    }
#pragma omp critical
    for (std::size_t i = 0; i < interpreter.totals().size(); ++i) totals[i].merge(interpreter.totals()[i]);
  }
}

std::vector<double> evaluate(const HostCode& host, std::span<const double> scalars) {
  std::vector<double> values(host.code.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Instruction& each = host.code[i];
    const auto [a, b, c] = each.operands;
    values[i] = each.kind == Kind::constant  ? std::bit_cast<double>(each.bits)
                : each.kind == Kind::uniform ? scalars[each.index]
                : reads_table(each.op)       ? host.tables[each.index]->at(each.op, values[a])
                                             : apply(each.op, values[a], values[b], values[c]);
  }
  std::vector<double> results;
  results.reserve(host.results.size());
  for (const Value result : host.results) results.push_back(values[result]);
  return results;
}

std::vector<double> evaluate(const Uniforms& uniforms, std::span<const double> scalars) {
  std::vector<double> values = evaluate(uniforms.changing, scalars);
  values.insert(values.end(), uniforms.fixed.begin(), uniforms.fixed.end());
  return values;
}

}  // namespace fp64sim
