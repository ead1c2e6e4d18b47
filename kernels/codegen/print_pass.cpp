#include "kernels/codegen/print_pass.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>

namespace fp64sim {

const std::map<std::string_view, std::string_view>& embedded_templates();

namespace {

constexpr std::array kReduceNames{"sum", "min", "max"};
constexpr std::array kFoldNames{"reflect", "mirror", "nearest"};

std::string print_constant(std::uint64_t bits) {
  const auto value = std::bit_cast<double>(bits);
  return std::isfinite(value) ? fmt::format("{:a}", value) : fmt::format("op::from_bits({:#x}ULL)", bits);
}

std::string print_access(const Access& access) {
  return fmt::format("{}, {}, {}, {}", access.channel, access.offset[kZ], access.offset[kY],
                     access.offset[kX]);
}

// A formula where the inputs are neighbouring channels, so that a rolled loop over them needs no table.
std::string print_inputs(const std::vector<Access>& inputs) {
  const auto breaks_run = [](const Access& a, const Access& b) {
    return b.channel != a.channel + 1 || b.offset != a.offset;
  };
  if (std::adjacent_find(inputs.begin(), inputs.end(), breaks_run) == inputs.end()) {
    return fmt::format("return Tap{{i + {}}};", print_access(inputs.front()));
  }
  std::string text = "switch (i) { ";
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    text += fmt::format("case {}: return Tap{{{}}}; ", i, print_access(inputs[i]));
  }
  return text + fmt::format("default: return Tap{{{}}}; }}", print_access(inputs.front()));
}

std::string print_convolutions(const Pass& pass) {
  std::string text;
  std::string names;
  for (std::size_t i = 0; i < pass.convolutions.size(); ++i) {
    const auto& [table, inputs] = pass.convolutions[i];
    text += fmt::format(
        "  struct Convolution{0} {{\n"
        "    static constexpr int index = {0}, buffer = {1}, inputs = {2}, outputs = {3};\n"
        "    static constexpr int nz = {4}, ny = {5}, nx = {6}, dz = {7}, dy = {8}, dx = {9};\n"
        "    static constexpr FP64SIM_INLINE Tap input(int i) {{ {10} }}\n"
        "  }};\n",
        i, inputs.front().buffer, table->inputs, table->outputs, table->shape[kZ], table->shape[kY],
        table->shape[kX], table->dilation[kZ], table->dilation[kY], table->dilation[kX],
        print_inputs(inputs));
    names += fmt::format("{}Convolution{}", i == 0 ? "" : ", ", i);
  }
  return text + fmt::format("  using Convolutions = List<{}>;\n", names);
}

std::string print_body(const Pass& pass) {
  std::string text;
  for (std::size_t i = 0; i < pass.code.size(); ++i) {
    text += fmt::format("    const T v{} = {};\n", i, print_value(pass.code[i]));
  }
  for (std::size_t i = 0; i < pass.stores.size(); ++i) text += print_store(i, pass.stores[i]);
  return text + print_accumulations(pass.accumulations);
}

}  // namespace

std::string_view template_text(std::string_view file_name) { return embedded_templates().at(file_name); }

std::string functions_for(std::string_view code) {
  const std::string_view derived = template_text("elementary_derived.hpp");
  bool calls_any = false, calls_derived = false;
  for (const OpInfo& each : all_ops()) {
    if (!is_transcendental(each.op) || code.find(fmt::format("op::{}(", each.name)) == code.npos) continue;
    calls_any = true;
    calls_derived |= derived.find(fmt::format("FP64SIM_FUNCTION T {}(", each.name)) != derived.npos;
  }
  std::string text(code.find("op::table") != code.npos ? template_text("interpolation.hpp") : "");
  if (!calls_any) return text;
  return text.append(template_text("elementary_constants.hpp"))
      .append(template_text("elementary.hpp"))
      .append(calls_derived ? derived : "");
}

std::string print_value(const Instruction& instruction) {
  using Kind = Instruction::Kind;
  switch (instruction.kind) {
    case Kind::constant:
      return fmt::format("op::splat<T>({})", print_constant(instruction.bits));
    case Kind::uniform:
      return fmt::format("op::splat<T>(cell.template uniform<{}>())", instruction.index);
    case Kind::cell_index:
      return fmt::format("cell.template cell_index<{}>()", instruction.index);
    case Kind::wrapped_index:
      return fmt::format("cell.template wrapped_index<{}>()", instruction.index);
    case Kind::load:
      return fmt::format("cell.template load<{}, {}>()", instruction.access.buffer,
                         print_access(instruction.access));
    case Kind::convolved:
      return fmt::format("cell.template convolved<{}, {}>()", instruction.index, instruction.access.channel);
    case Kind::apply:
      break;
  }
  const OpInfo& op = info(instruction.op);
  std::string text = fmt::format("op::{}(v{}", op.name, instruction.operands[0]);
  for (int i = 1; i < op.arity; ++i) text += fmt::format(", v{}", instruction.operands[i]);
  return text + ")";
}

std::string print_store(std::size_t number, const Store& store) {
  return fmt::format("    cell.template store<{}, {}, {}>(v{});\n", number, store.buffer, store.channel,
                     store.value);
}

std::string print_accumulations(std::span<const Accumulation> accumulations) {
  std::string text;
  for (std::size_t i = 0; i < accumulations.size(); ++i) {
    for (const Value value : accumulations[i].values) {
      text += fmt::format("    cell.template accumulate<{}, Reduce::{}>(v{});\n", i,
                          reduce_name(accumulations[i].kind), value);
    }
  }
  return text;
}

std::string_view reduce_name(Accumulation::Kind kind) { return kReduceNames.at(static_cast<int>(kind)); }

std::string_view fold_name(std::optional<Wall::Fold> fold) {
  return fold ? kFoldNames.at(static_cast<int>(*fold)) : "none";
}

std::string print_pass(const Pass& pass, std::string_view name) {
  return print_pass(pass, name, print_body(pass));
}

std::string print_pass(const Pass& pass, std::string_view name, std::string_view body) {
  return fmt::format(
      "struct {} {{\n"
      "  static constexpr int buffers = {}, uniforms = {}, derived = {};\n"
      "  static constexpr int stores = {}, accumulations = {}, wall_axis = {}, kept_axis = {};\n"
      "  static constexpr Fold fold = Fold::{};\n"
      "{}"
      "  template <class Cell>\n"
      "  static FP64SIM_INLINE void body(Cell& cell) {{\n"
      "    using T = typename Cell::Value;\n"
      "{}"
      "  }}\n"
      "}};\n",
      name, pass.buffers, pass.uniforms, pass.derived_uniforms, pass.stores.size(), pass.accumulations.size(),
      pass.wall ? pass.wall->axis : -1, pass.kept_axis.value_or(-1),
      fold_name(pass.wall ? std::optional(pass.wall->fold) : std::nullopt), print_convolutions(pass), body);
}

}  // namespace fp64sim
