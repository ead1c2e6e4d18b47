#include "engine/plan/print_plan.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "engine/core/wording.hpp"
#include "engine/expr/lookup_table.hpp"
#include "engine/ir/print/print_terms.hpp"
#include "engine/plan/hoist/hoisted.hpp"
#include "engine/plan/layer.hpp"
#include "engine/plan/print_arithmetic.hpp"
#include "engine/plan/walk.hpp"

namespace fp64sim {
namespace {

struct SlotName {
  std::string base;
  int level = 0;
  int channels = 1;

  // As in a config: u[t-1, x+1, 2].
  std::string at(const Index3& offset = {}, std::optional<int> channel = {}) const {
    std::vector<std::string> indices;
    if (level > 0) indices.push_back(fmt::format("t-{}", level));
    for (int axis = 0; axis < 3; ++axis) {
      if (offset[axis] != 0) indices.push_back(fmt::format("{}{:+}", kAxisNames[axis], offset[axis]));
    }
    if (channel && channels > 1) indices.push_back(std::to_string(*channel));
    return indices.empty() ? base : fmt::format("{}[{}]", base, fmt::join(indices, ", "));
  }
};

std::vector<SlotName> name_slots(const Plan& plan) {
  std::vector<SlotName> names;
  std::vector<std::string> primes(plan.fields.size());
  int intermediates = 0;
  for (const Slot& slot : plan.slots) {
    if (slot.hoisted) {
      names.push_back({fmt::format("{{hoisted{}}}", *slot.hoisted)});
      continue;
    }
    if (!slot.field) {
      names.push_back({fmt::format("{{tmp{}}}", intermediates++), 0, slot.channels});
      continue;
    }
    SlotName name{field_text(plan.problem, *slot.field), 0, slot.channels};
    const std::vector<int>& levels = plan.fields[*slot.field].levels;
    if (const auto level = std::ranges::find(levels, std::ssize(names)); level != levels.end()) {
      name.level = static_cast<int>(level - levels.begin());
    } else {
      name.base += primes[*slot.field] += "'";
    }
    names.push_back(name);
  }
  return names;
}

std::vector<std::string> name_scalars(const Plan& plan) {
  std::vector<std::string> names{"t", "it", "dt", "revision", "tables"};
  for (int i = 0; i < std::ssize(plan.problem.scalars); ++i) names.push_back(scalar_text(plan.problem, i));
  for (const Monitor& monitor : plan.recording.monitors.values) names.push_back(monitor.name);
  for (int i = 0; std::ssize(names) < plan.scalars; ++i) names.push_back(fmt::format("$r{}", i));
  for (std::size_t i = 0; plan.hoisted && i < plan.hoisted->axis_arrays.size(); ++i)
    names[plan.hoisted->axis_arrays[i].address] = fmt::format("{{axis{}}}", i);
  return names;
}

std::string table_summary(const Table& table) {
  if (table.is_list)
    return fmt::format("list of {}, to {}", counted(table.inputs, "tap"), counted(table.outputs, "channel"));
  const bool is_dilated = table.dilation != Index3{1, 1, 1};
  return fmt::format("table of {} taps{}, {} to {}", shape_text(table.shape),
                     is_dilated ? " dilated by " + shape_text(table.dilation) : "", table.inputs,
                     counted(table.outputs, "channel"));
}

// As NumPy slices it.
std::string box_ranges(const Box& box) {
  const auto& [lo, hi] = box;
  return fmt::format("[{}:{}, {}:{}, {}:{}]", lo[kZ], hi[kZ], lo[kY], hi[kY], lo[kX], hi[kX]);
}

std::string face_name(int axis, int side) {
  return fmt::format("{}_{}", kAxisNames[axis], side == 0 ? "low" : "high");
}

class PlanPrinter {
 public:
  PlanPrinter(const Plan& plan, std::string& text, int depth)
      : plan_(plan), slots_(name_slots(plan)), scalars_(name_scalars(plan)), text_(text), depth_(depth) {}

  void print() {
    line("grid " + shape_text(plan_.problem.grid.shape));
    section("slots", [&] { print_slots(); });
    section("tables", [&] { print_tables(); });
    if (plan_.hoisted) section("hoisted", [&] { print_hoisted(); });
    section("walls", [&] { print_walls(); });
    section("start", [&] { print_starts(); });
    section("setup", [&] { print(plan_.setup); });
    section("before each step", [&] {
      print(plan_.before_dt);
      if (plan_.varying_dt) line("dt = " + print(*plan_.varying_dt).front());
    });
    section("step", [&] { print(plan_.step); });
    section("sources", [&] { print_sources(); });
    section("refresh for records", [&] {
      print(plan_.set_aside);
      print(plan_.refresh);
    });
    section("probes", [&] { print_probes(); });
    section("before records", [&] { print(plan_.before_records); });
    section("monitors", [&] {
      print(plan_.monitors);
      for (const std::string& condition : print(plan_.stop_when)) line("stop when " + condition);
    });
    section("profiles", [&] { print_profiles(); });
    section("recorded defines", [&] {
      for (const Actions& actions : plan_.recorded_defines) print(actions);
    });
    for (std::size_t i = 0; i < plan_.routines.size(); ++i)
      section("routine " + plan_.problem.routines[i].name, [&] { print(plan_.routines[i]); });
    for (std::size_t i = 0; i < plan_.coarse.size(); ++i)
      section(fmt::format("coarse grid {}", i), [&] { PlanPrinter(plan_.coarse[i], text_, depth_).print(); });
  }

 private:
  void line(const std::string& text) { text_ += std::string(2 * depth_, ' ') + text + '\n'; }

  // An empty one is left out.
  void section(const std::string& title, const std::function<void()>& print_body) {
    const std::size_t before = text_.size();
    line(title);
    const std::size_t with_title = text_.size();
    ++depth_;
    print_body();
    --depth_;
    if (text_.size() == with_title) text_.resize(before);
  }

  ArithmeticPrinter arithmetic() {
    return ArithmeticPrinter([this](const std::string& text) { line(text); });
  }

  void print_slots() {
    for (int number = 0; number < std::ssize(slots_); ++number) {
      const Slot& slot = plan_.slots[number];
      std::string_view role = slot.is_spare ? ", spare" : "";
      if (std::ranges::count(plan_.temporaries, number) > 0) role = ", for one step";
      if (!slot.field) role = slot.hoisted ? "" : ", for one stage";
      line(fmt::format("{}: {}{}", slots_[number].at(), counted(slot.channels, "channel"), role));
    }
  }

  void print_hoisted() {
    for (const AxisArray& array : plan_.hoisted->axis_arrays) {
      Pass pass = array.pass;
      for (Instruction& each : pass.code) {
        if (each.is_index()) each.index = array.axis;
      }
      section(fmt::format("on the host, for each i{}", kAxisNames[array.axis]),
              [&] { print_code(pass, array.uniforms, {{scalars_[array.address]}}, {}); });
    }
    for (const HoistedField& field : plan_.hoisted->fields) print(field.fill, slots_);
  }

  void print_walls() {
    for (int number = 0; number < std::ssize(plan_.fields); ++number) {
      const FieldPlan& field = plan_.fields[number];
      for (int axis = 0; axis < 3; ++axis) {
        for (int side = 0; side < 2 && field.reach[axis] > 0; ++side) {
          const std::string title =
              fmt::format("{} at {}, {}: {}", present(number).at(), face_name(axis, side),
                          counted(field.reach[axis], "ghost"),
                          rule_text(plan_.problem.fields[number].faces[axis][side].rule));
          const std::optional<Call>& wall = field.walls[axis][side];
          wall ? section(title, [&] { print(*wall, slots_); }) : line(title);
        }
      }
    }
  }

  void print_starts() {
    for (const Start& start : plan_.starts) {
      if (const auto* call = std::get_if<Call>(&start.values)) {
        print(*call, slots_);
      } else {
        line(slots_[plan_.fields[start.field].levels[start.level]].at() + " = an array");
      }
    }
  }

  void print_sources() {
    for (std::size_t i = 0; i < plan_.source_amounts.size(); ++i) {
      const Source& source = plan_.problem.sources[i];
      const std::vector<std::string> amounts = print(plan_.source_amounts[i]);
      for (std::size_t place = 0; place < source.channels.size(); ++place) {
        line(fmt::format("{} += {}{} at {}", present(source.field).at({}, source.channels[place]),
                         amounts.empty() ? "a series" : amounts[amounts.size() == 1 ? 0 : place],
                         source.scale == 1 ? "" : fmt::format(", times {},", source.scale),
                         counted(std::ssize(source.points), "point")));
      }
    }
  }

  void print_probes() {
    for (const Probe& probe : plan_.recording.probes) {
      line(fmt::format("{}: {} of {} at {}", probe.name, counted(std::ssize(probe.channels), "channel"),
                       present(probe.field).at(), counted(std::ssize(probe.points), "point")));
    }
  }

  void print_profiles() {
    const std::vector<Profile>& all = plan_.recording.monitors.profiles;
    for (const ProfileGroup& group : plan_.profiles) {
      const char axis = kAxisNames[group.axis];
      scalars_[group.index] = fmt::format("i{}", axis);
      print(group.before);
      section(fmt::format("for each i{}", axis), [&] {
        const std::vector<std::string> values = print(group.formula);
        for (std::size_t i = 0; i < values.size(); ++i) line(all[group.profiles[i]].name + " = " + values[i]);
      });
    }
  }

  const SlotName& present(int field) const { return slots_[plan_.fields[field].levels.front()]; }

  void print(const Actions& actions) {
    for_each_action(
        actions, [&](const Compute& stage) { print(stage); },
        [&](const Swap& swap) {
          line(fmt::format("swap {}, {}", slots_[swap.first].at(), slots_[swap.second].at()));
        },
        [&](const Assign& assign) {
          const std::vector<std::string> values = print(assign.formula);
          section("on the host", [&] {
            for (std::size_t i = 0; i < values.size(); ++i)
              line(scalars_[assign.scalars[i]] + " = " + values[i]);
          });
        },
        [&](const Require& require) { line("require " + print(require.values).front()); },
        [&](const Repeat& loop) { print(loop); },
        [&](const Push& push) {
          section("with the tape", [&] {
            print(push.passes);
            line("push " + taped_text(push.slots, push.scalars));
          });
        },
        [&](const Pop& pop) { line("pop " + taped_text(pop.slots, pop.scalars)); },
        [&](const CoarseVisit& visit) {
          line(fmt::format("hand {} to routine {} of coarse grid {}{}", present(visit.field).at(),
                           plan_.problem.coarse[visit.grid].routines[visit.routine].name, visit.grid,
                           visit.returned ? ", and replace it by the answer" : ""));
        },
        [&](const Invert& invert) {
          const TransformSolve& solve = *plan_.transform_solves[invert.solve];
          std::string coefficients;
          for (const std::string& each : print(invert.coefficients))
            coefficients += (coefficients.empty() ? "" : ", ") + each;
          line(fmt::format("{} = {} solved by transforms, with the coefficients {}", present(solve.to).at(),
                           present(solve.from).at(), coefficients));
        },
        [&](const Correlate& correlation) {
          line(fmt::format("correlate {} with {}, over the taps of {}", slots_[correlation.input].at(),
                           slots_[correlation.cotangent].at(),
                           plan_.problem.stencils[correlation.stencil].name));
        });
  }

  std::string taped_text(const std::vector<int>& slots, const std::vector<int>& scalars) const {
    std::string text;
    for (const int scalar : scalars) text += (text.empty() ? "" : ", ") + scalars_[scalar];
    for (const int slot : slots) text += ", " + slots_[slot].at();
    return text;
  }

  void print(const Repeat& loop) {
    const std::string count = loop.passes ? print(*loop.passes).front() : std::to_string(loop.count);
    section(fmt::format("repeat {}{}", loop.until ? "at most " : "", count), [&] {
      print(loop.body);
      if (loop.until) line("until " + print(*loop.until).front());
    });
  }

  void print(const Compute& stage) {
    section(stage.reach == Index3{} ? "stage" : "stage, reaching " + shape_text(stage.reach), [&] {
      for (const int number : stage.ffts) print(plan_.ffts[number]);
      for (const Call& call : stage.calls) print(call, slots_, stage.results);
    });
  }

  void print(const FftConvolution& fft) {
    const auto& [z, y, x] = fft.shape.axes;
    line(fmt::format("{} = {}({}) by FFT, padded to {}", slots_[fft.output].at(),
                     plan_.problem.stencils[fft.stencil].name, slots_[fft.input].at(),
                     shape_text(Index3{z.length, y.length, x.length})));
    const std::vector<SlotName> padded{{"padded", 0, static_cast<int>(fft.channels.size())}};
    for (int axis = 0; axis < 3; ++axis) {
      for (const int side : {0, 1}) {
        if (const std::optional<Call>& wall = fft.walls[axis][side])
          section("its ghosts at " + face_name(axis, side), [&] { print(*wall, padded); });
      }
    }
  }

  void print_tables() {
    for (std::size_t bytes = 0; const LookupTablePtr& table : plan_.tables) {
      line(fmt::format("{}: {} rows, at tables + {}", table->name(), table->rows(), bytes));
      bytes += table->array().size_bytes();
    }
  }

  // These two print the lines that lead up to their values, and return the values.
  std::vector<std::string> print(const Formula& formula) {
    if (formula.reductions) print(*formula.reductions);
    return print(formula.values);
  }

  std::vector<std::string> print(const HostCode& host) {
    ArithmeticPrinter printer = arithmetic();
    return print(host, printer);
  }

  std::vector<std::string> print(const HostCode& host, ArithmeticPrinter& printer) const {
    return printer.print(
        host.code, host.results, [&](const Instruction& scalar) { return scalars_[scalar.index]; },
        host.tables);
  }

  void print(const Call& call, const std::vector<SlotName>& slots, const std::vector<int>& results = {}) {
    const Pass& pass = plan_.passes[call.pass];
    std::vector<SlotName> buffers;
    for (const int slot : call.slots) buffers.push_back(slots[slot]);
    section(fmt::format("pass {}{}", call.pass, call.box ? " on " + box_ranges(*call.box) : ""), [&] {
      if (!is_layer(pass)) return print_code(pass, call.uniforms, buffers, results);
      for (const auto& [table, inputs] : pass.convolutions) {
        line(fmt::format("{} = layer of {}: {}", buffers[pass.stores.front().buffer].at(),
                         buffers[inputs.front().buffer].at(), table_summary(*table)));
      }
    });
    if (!call.parts.empty()) section("or in parts", [&] { print_parts(call, buffers); });
  }

  // Each pass is written out once.
  void print_parts(const Call& call, const std::vector<SlotName>& buffers) {
    std::set<int> printed;
    for (const BoxPart& part : call.parts) {
      const std::string title = fmt::format("pass {} on {}", part.pass, box_ranges(part.box));
      if (part.pass == call.pass || !printed.insert(part.pass).second) {
        line(title);
      } else {
        section(title, [&] { print_code(plan_.passes[part.pass], call.uniforms, buffers, {}); });
      }
    }
    for (const auto& [kept, spare] : call.traded_by_parts)
      line(fmt::format("swap {}, {}", buffers[kept].at(), buffers[spare].at()));
  }

  // What the host works out from the clock and the scalars gets a name, and a number stands where it is used.
  std::vector<std::string> print(const Uniforms& uniforms, ArithmeticPrinter& printer) const {
    std::vector<std::string> texts = print(uniforms.changing, printer);
    for (std::size_t i = 0; i < texts.size(); ++i) {
      const Instruction& last = uniforms.changing.code[uniforms.changing.results[i]];
      if (last.kind == Instruction::Kind::apply) texts[i] = printer.named(texts[i]);
    }
    for (const double number : uniforms.fixed) texts.push_back(fmt::format("{}", number));
    return texts;
  }

  void print_code(const Pass& pass, const Uniforms& given, const std::vector<SlotName>& buffers,
                  const std::vector<int>& results) {
    constexpr std::array kReductions{"sum", "min", "max"};
    ArithmeticPrinter printer = arithmetic();
    const std::vector<std::string> uniforms = print(given, printer);
    std::vector<SlotName> sums;
    for (const auto& [table, inputs] : pass.convolutions) {
      const Access& first = inputs.front();
      const std::string from = buffers[first.buffer].at(first.offset, first.channel);
      sums.push_back({printer.named(table_summary(*table) + ", from " + from), 0, table->outputs});
    }

    std::vector<Value> values;
    for (const Store& store : pass.stores) values.push_back(store.value);
    for (const Accumulation& each : pass.accumulations)
      values.insert(values.end(), each.values.begin(), each.values.end());
    const std::vector<std::string> texts = printer.print(pass.code, values, [&](const Instruction& each) {
      if (each.kind == Instruction::Kind::uniform) return uniforms[each.index];
      const SlotName& name =
          each.kind == Instruction::Kind::load ? buffers[each.access.buffer] : sums[each.index];
      return name.at(each.access.offset, each.access.channel);
    });

    auto next = texts.begin();
    for (const Store& store : pass.stores)
      line((pass.wall ? "ghost of " : "") + buffers[store.buffer].at({}, store.channel) + " = " + *next++);
    for (std::size_t i = 0; i < pass.accumulations.size(); ++i) {
      const auto first = std::exchange(next, next + std::ssize(pass.accumulations[i].values));
      line(fmt::format("{} = {} over cells of {}", scalars_[results[i]],
                       kReductions[static_cast<int>(pass.accumulations[i].kind)],
                       fmt::join(first, next, ", ")));
    }
  }

  const Plan& plan_;
  std::vector<SlotName> slots_;
  std::vector<std::string> scalars_;
  std::string& text_;
  int depth_;
};

}  // namespace

std::string to_text(const Plan& plan) {
  std::string text;
  PlanPrinter(plan, text, 0).print();
  return text;
}

}  // namespace fp64sim
