#include "engine/plan/lower/terms.hpp"

#include <algorithm>
#include <cstdlib>
#include <numbers>

#include "engine/core/overloaded.hpp"
#include "engine/expr/lookup_table.hpp"

namespace fp64sim {
namespace {

// A random number's stream is ((step + 1) * channels + channel) * draws + draw, with step -1 for the start.
// Each further 256 channels use those streams again, with cell numbers beyond any grid.
constexpr int kStreamChannels = 256;
constexpr double kStreamDraws = 4, kBeyondAnyGrid = 0x1p48;

}  // namespace

const Values& TermLowering::lower(const TermPtr& term, const Site& site) {
  const std::pair key(term.get(), site);
  if (const auto known = known_.find(key); known != known_.end()) return known->second;
  std::optional<Values> values = scope_.stored ? scope_.stored(term, site.shift) : std::nullopt;
  return known_.emplace(key, values ? std::move(*values) : compute(*term, site)).first->second;
}

Value TermLowering::index(int axis, const Site& site) {
  const Value own = scope_.index(axis, site.in_intermediate);
  if (site.shift[axis] == 0) return own;
  return graph_.plain(Op::add, own, graph_.constant(static_cast<double>(site.shift[axis])));
}

Value TermLowering::cell_number() {
  Value number = index(kZ);
  for (const int axis : {kY, kX}) {
    number =
        graph_.multiply_add(graph_.constant(static_cast<double>(grid_.shape[axis])), number, index(axis));
  }
  return number;
}

Values TermLowering::compute(const Term& term, const Site& site) {
  return std::visit(
      Overloaded{
          [&](const term::Constant& constant) {
            Values values;
            for (const double value : constant.values) values.push_back(graph_.constant(value));
            return values;
          },
          [](const term::Param&) -> Values { throw InternalError("a param has reached the plan"); },
          [](const term::Differential&) -> Values { throw InternalError("a 'grad' has reached the plan"); },
          [&](const term::Coordinate& coordinate) {
            // Not fused, so that `z > 120` picks the cells that it picks in NumPy.
            const Value centre = graph_.plain(Op::add, index(coordinate.axis, site), graph_.constant(0.5));
            const Value distance =
                graph_.plain(Op::multiply, centre, graph_.constant(grid_.spacing[coordinate.axis]));
            return Values{graph_.plain(Op::add, graph_.constant(grid_.origin[coordinate.axis]), distance)};
          },
          [&](const term::CellIndex& cell) { return Values{index(cell.axis, site)}; },
          [&](const term::Time&) { return Values{graph_.scalar(HostCode::kTime)}; },
          [&](const term::StepNumber&) { return Values{graph_.scalar(HostCode::kStep)}; },
          [&](const term::TimeStep&) { return Values{graph_.scalar(HostCode::kDt)}; },
          [&](const term::ScalarRead& read) {
            return Values{graph_.scalar(HostCode::kFirstScalar + read.scalar)};
          },
          [&](const term::MonitorValue& value) {
            return Values{graph_.scalar(HostCode::first_monitor(problem_) + value.monitor)};
          },
          [&](const term::FieldRead& given) {
            if (site.shift == Index3{}) return scope_.read(given);
            term::FieldRead read = given;
            for (term::ChannelRead& each : read.reads) each.shift = each.shift + site.shift;
            return scope_.read(read);
          },
          [&](const term::Shifted& shifted) { return lower(term.operands[0], site.moved(shifted.shift)); },
          [&](const term::Convolved& kernel) {
            return scope_.convolve(kernel.stencil, term.operands[0], site);
          },
          [&](const term::Picked& picked) {
            Values values;
            for (const int channel : picked.channels)
              values.push_back(lower(term.operands[0], site)[channel]);
            return values;
          },
          [&](const term::Reduction& reduction) {
            return Values{scope_.reduce(reduction.kind, term.operands[0])};
          },
          [&](const term::Apply& apply) {
            return apply.table ? look_up(term, apply, site) : arithmetic(term, apply.op, site);
          },
          [&](const term::Random& numbers) { return random(term, numbers); },
          [&](const term::Stack&) {
            Values values;
            for (const TermPtr& operand : term.operands) values.push_back(lower(operand, site).front());
            return values;
          },
          [&](const term::ChannelSum&) {
            Value sum = graph_.constant(0);
            for (const Value value : lower(term.operands[0], site)) sum = graph_.apply(Op::add, sum, value);
            return Values{sum};
          },
      },
      term.node);
}

Values TermLowering::arithmetic(const Term& term, Op op, const Site& site) {
  std::vector<const Values*> operands;
  operands.reserve(term.operands.size());
  for (const TermPtr& operand : term.operands) operands.push_back(&lower(operand, site));
  Values results;
  for (int channel = 0; channel < term.channels; ++channel) {
    std::array<Value, 3> arguments{};
    bool zero_weight = false;  // in a list of constants, such as a lattice's directions
    for (std::size_t i = 0; i < operands.size(); ++i) {
      arguments[i] = channel_of(*operands[i], channel);
      zero_weight |= op == Op::multiply && operands[i]->size() > 1 && graph_.constant_of(arguments[i]) == 0.0;
    }
    results.push_back(zero_weight ? graph_.constant(0)
                                  : graph_.apply(op, arguments[0], arguments[1], arguments[2]));
  }
  return results;
}

Values TermLowering::look_up(const Term& term, const term::Apply& lookup, const Site& site) {
  Values results;
  for (const Value argument : lower(term.operands[0], site)) {
    const Value address = graph_.stays_on_host(argument) ? graph_.constant(0) : address_of(lookup.table);
    results.push_back(graph_.look_up(lookup, argument, address));
  }
  return results;
}

Value TermLowering::address_of(const LookupTablePtr& table) {
  if (std::ranges::count(plan_.tables, table) == 0) plan_.tables.push_back(table);
  std::size_t bytes = 0;
  for (auto earlier = plan_.tables.begin(); *earlier != table; ++earlier)
    bytes += (*earlier)->array().size_bytes();
  return graph_.plain(Op::add, graph_.scalar(HostCode::kTables), graph_.constant(static_cast<double>(bytes)));
}

Values TermLowering::random(const Term& term, const term::Random& random) {
  const Values& seeds = lower(term.operands[0]);
  const Value per_step = graph_.constant(kStreamChannels * kStreamDraws);
  const Value first_stream = scope_.starting
                                 ? graph_.constant(0)
                                 : graph_.multiply_add(per_step, graph_.scalar(HostCode::kStep), per_step);
  Values results;
  for (int channel = 0; channel < term.channels; ++channel) {
    const auto draw = [&](int number) {
      const auto [further, own] = std::div(channel_of(random.channels, channel), kStreamChannels);
      const Value place = graph_.constant(own * kStreamDraws + number);
      return graph_.plain(Op::philox, channel_of(seeds, channel),
                          graph_.apply(Op::add, cell_number(), graph_.constant(further * kBeyondAnyGrid)),
                          graph_.plain(Op::add, first_stream, place));
    };
    if (!random.normal) {
      results.push_back(draw(0));
      continue;
    }
    // Box and Muller: sqrt(-2 log(1 - u1)) cos(2 pi u2).
    const Value log = graph_.plain(Op::log, graph_.plain(Op::subtract, graph_.constant(1), draw(1)));
    const Value radius = graph_.plain(Op::sqrt, graph_.plain(Op::multiply, graph_.constant(-2), log));
    const Value angle = graph_.plain(Op::multiply, graph_.constant(2 * std::numbers::pi), draw(2));
    results.push_back(graph_.plain(Op::multiply, radius, graph_.plain(Op::cos, angle)));
  }
  return results;
}

}  // namespace fp64sim
