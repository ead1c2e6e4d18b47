#include "engine/analysis/static_values.hpp"

#include <algorithm>
#include <array>
#include <numbers>

#include "engine/core/overloaded.hpp"
#include "engine/ir/term_walk.hpp"
#include "engine/ir/weights.hpp"

namespace fp64sim {
namespace {

using Columns = std::vector<Column>;

// A single channel stretches to many.
const Column& channel_of(const Columns& columns, int channel) {
  return columns[columns.size() == 1 ? 0 : channel];
}

void mark_reads(std::span<const Term* const> terms, std::vector<bool>& fields) {
  for (const Term* part : parts_of(terms)) {
    if (const auto* read = std::get_if<term::FieldRead>(&part->node)) fields[read->field] = true;
  }
}

void add_to(Column& sum, double weight, const Column& values) {
  for (std::size_t i = 0; i < sum.size(); ++i) sum[i] += weight * values[i];
}

}  // namespace

void CellSamples::append(const CellSamples& others, std::size_t which) {
  cells.push_back(others.cells[which]);
  for (const auto& [field, channels] : others.from_files) {
    Columns& own = from_files[field];
    own.resize(channels.size());
    for (std::size_t channel = 0; channel < own.size(); ++channel)
      own[channel].push_back(channels[channel][which]);
  }
}

std::vector<bool> fields_behind(const Problem& problem, std::span<const Term* const> terms) {
  std::vector<bool> fields(problem.fields.size());
  mark_reads(terms, fields);
  for (auto stage = problem.setup.rbegin(); stage != problem.setup.rend(); ++stage) {
    const auto* update = std::get_if<Update>(&*stage);
    if (update == nullptr) continue;
    for (const auto& [field, value] : update->assignments) {
      if (fields[field]) mark_reads(std::array{value.get()}, fields);
    }
  }
  for (std::size_t field = fields.size(); field-- > 0;) {
    const auto* formula = std::get_if<TermPtr>(&problem.fields[field].init);
    if (fields[field] && formula != nullptr) mark_reads(std::array{formula->get()}, fields);
  }
  return fields;
}

StaticValues::StaticValues(const Problem& problem, const std::vector<bool>& fields,
                           const CellSamples& samples)
    : problem_(problem), samples_(samples), fields_(problem.fields.size()) {
  for (int field = 0; field < std::ssize(fields); ++field) {
    if (!fields[field]) continue;
    if (const auto* formula = std::get_if<TermPtr>(&problem.fields[field].init)) {
      fields_[field] = evaluate(**formula, true);
    } else {
      fields_[field] = samples.from_files.at(field);
      operations_ += std::ssize(fields_[field]);
    }
  }
  run_setup(problem.setup, fields);
  known_.clear();
  for (std::size_t field = 0; field < fields.size(); ++field) {
    if (problem.fields[field].written) fields_[field].clear();
  }
}

void StaticValues::run_setup(const Stages& stages, const std::vector<bool>& fields) {
  for (const Stage& stage : stages) {
    known_.clear();
    std::map<int, Columns> results;
    for (int field = 0; field < std::ssize(fields); ++field) {
      if (fields[field] && writes({&stage, 1}, field)) results[field] = {};
    }
    if (const auto* update = std::get_if<Update>(&stage); update != nullptr && !update->box) {
      for (const auto& [field, value] : update->assignments) {
        if (fields[field]) results[field] = evaluate(*value, true);
      }
    }
    for (auto& [field, values] : results) fields_[field] = std::move(values);
  }
}

const Columns& StaticValues::evaluate(const Term& term, bool at_start) {
  const auto known = known_.find(&term);
  return known != known_.end() ? known->second : known_[&term] = by_kind(term, at_start);
}

Columns StaticValues::by_kind(const Term& term, bool at_start) {
  operations_ += term.channels;
  std::vector<Columns> operands;
  for (const TermPtr& operand : term.operands) {
    if (operands.emplace_back(evaluate(*operand, at_start)).empty()) return {};
  }
  const auto by_channel = [&](const auto& column) {
    Columns columns;
    for (int channel = 0; channel < term.channels; ++channel) columns.push_back(column(channel));
    return columns;
  };
  const auto clock = [&] { return at_start ? Columns{filled(0)} : Columns(); };
  return std::visit(
      Overloaded{
          [&](const term::Constant& constant) {
            return by_channel([&](int channel) { return filled(constant.values[channel]); });
          },
          [&](const term::Coordinate& centre) { return Columns{position(centre.axis, false)}; },
          [&](const term::CellIndex& index) { return Columns{position(index.axis, true)}; },
          [&](const term::Time&) { return clock(); },
          [&](const term::StepNumber&) { return clock(); },
          [&](const term::FieldRead& field) { return read(field); },
          [&](const term::Shifted&) { return operands[0]; },
          [&](const term::Convolved& kernel) { return convolved(kernel.stencil, operands[0]); },
          [&](const term::Picked& picked) {
            return by_channel([&](int channel) { return operands[0][picked.channels[channel]]; });
          },
          [&](const term::Apply& operation) {
            return by_channel([&](int channel) {
              const auto argument = [&](std::size_t i) {
                return channel_of(operands[std::min(i, operands.size() - 1)], channel).data();
              };
              Column results = filled(0);
              apply(operation.op, argument(0), argument(1), argument(2), results);
              return results;
            });
          },
          [&](const term::Stack&) { return by_channel([&](int channel) { return operands[channel][0]; }); },
          [&](const term::ChannelSum&) {
            Columns sum{filled(0)};
            for (const Column& channel : operands[0]) add_to(sum[0], 1, channel);
            return sum;
          },
          [&](const term::Random& numbers) {
            if (!at_start) return Columns();
            return by_channel([&](int channel) { return random(numbers, operands[0][0], channel); });
          },
          [](const auto&) { return Columns(); },
      },
      term.node);
}

Columns StaticValues::read(const term::FieldRead& read) const {
  const Columns& field = fields_[read.field];
  if (field.empty() || read.level > 0) return {};
  Columns inputs;
  for (const term::ChannelRead& each : read.reads) inputs.push_back(channel_of(field, each.channel));
  return read.stencil ? convolved(*read.stencil, inputs) : inputs;
}

Columns StaticValues::convolved(int kernel, const Columns& inputs) const {
  const Stencil& stencil = problem_.stencils[kernel];
  const std::vector<double> sums = weight_sums(stencil);
  Columns outputs(stencil.mixes_channels ? stencil.outputs : inputs.size(), filled(0));
  for (int out = 0; out < std::ssize(outputs); ++out) {
    if (!stencil.mixes_channels) add_to(outputs[out], sums[0], inputs[out]);
    for (int in = 0; stencil.mixes_channels && in < stencil.inputs; ++in) {
      add_to(outputs[out], sums[in * stencil.outputs + out], channel_of(inputs, in));
    }
  }
  return outputs;
}

Column StaticValues::position(int axis, bool in_cells) const {
  const Grid& grid = problem_.grid;
  Column values;
  values.reserve(samples_.cells.size());
  for (const Index3& cell : samples_.cells) {
    const auto index = static_cast<double>(cell[axis]);
    values.push_back(in_cells ? index : grid.origin[axis] + (index + 0.5) * grid.spacing[axis]);
  }
  return values;
}

// Numbers of the same distribution as the run's, which is all that an estimate needs.
Column StaticValues::random(const term::Random& random, const Column& seeds, int channel) const {
  const Index3& shape = problem_.grid.shape;
  Column values;
  values.reserve(seeds.size());
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    const auto [z, y, x] = samples_.cells[i];
    const auto draw = [&, cell = static_cast<double>((z * shape[kY] + y) * shape[kX] + x)](int number) {
      return apply(Op::philox, seeds[i], cell, 4 * channel + number);
    };
    values.push_back(random.normal
                         ? std::sqrt(-2 * std::log(1 - draw(1))) * std::cos(2 * std::numbers::pi * draw(2))
                         : draw(0));
  }
  return values;
}

}  // namespace fp64sim
