#include "kernels/cpu/source/print_block.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "kernels/codegen/print_pass.hpp"

namespace fp64sim {
namespace {

using Kind = Instruction::Kind;

Access at_x(Access access, Index x) {
  access.offset[kX] = x;
  return access;
}

class BodyPrinter {
 public:
  BodyPrinter(const Pass& single, const RegisterBlock& block)
      : pass_(write_out(single, block, target_)), uses_(pass_.code.size()) {
    if (block.cells() > 1 && is_dense_stencil(single)) held_uniforms_ = weights_in_registers(block, target_);
    for (const Instruction& each : pass_.code) {
      if (each.kind == Kind::load) ++loads_in_row_[at_x(each.access, 0)];
      for (const Value operand : operands_of(each)) ++uses_[operand];
    }
    place_stores(block_cells(block, target_));
  }

  std::string print(std::string_view name) {
    auto store = stores_after_.begin();
    for (Value value = 0; value < std::ssize(pass_.code); ++value) {
      if (!is_memory_operand(value)) define(fmt::format("v{}", value), expression(pass_.code[value]));
      for (; store != stores_after_.end() && store->first == value; ++store)
        text_ += print_store(store->second, pass_.stores[store->second]);
    }
    return print_pass(pass_, name, text_ + print_accumulations(pass_.accumulations));
  }

 private:
  // A store comes as early as it can, to free its register: after its value, and after any load of its place.
  void place_stores(const std::vector<Index3>& cells) {
    std::map<Access, Value> last_loads;
    for (Value value = 0; value < std::ssize(pass_.code); ++value) {
      if (pass_.code[value].kind == Kind::load) last_loads[pass_.code[value].access] = value;
    }
    for (std::size_t i = 0; i < pass_.stores.size(); ++i) {
      const auto& [buffer, channel, value] = pass_.stores[i];
      const Index3& cell = cells[i * cells.size() / pass_.stores.size()];
      stores_after_.emplace(std::max(value, last_loads[{buffer, channel, cell}]), i);
      ++uses_[value];
    }
  }

  void define(const std::string& name, const std::string& value) {
    text_ += fmt::format("    const T {} = {};\n", name, value);
  }

  bool stays_in_memory(const Instruction& each) const {
    return each.kind == Kind::uniform && each.index >= held_uniforms_;
  }

  // With AVX-512, an FMA can take a weight straight from memory.
  bool is_memory_operand(Value value) const {
    return target_.is_avx512() && stays_in_memory(pass_.code[value]) && uses_[value] == 1 &&
           std::any_of(pass_.code.begin() + value, pass_.code.end(), [&](const Instruction& each) {
             return each.kind == Kind::apply && each.op == Op::fma && each.operands[0] == value;
           });
  }

  std::string expression(const Instruction& each) {
    if (each.kind == Kind::load && target_.is_avx512() && loads_in_row_[at_x(each.access, 0)] > 1)
      return shifted(each.access);
    if (stays_in_memory(each)) return fmt::format("splat_here<{}>(cell.uniforms_in_memory())", each.index);
    const auto [a, b, c] = each.operands;
    if (each.kind == Kind::apply && each.op == Op::element) {
      const Instruction& index = pass_.code[a];
      return fmt::format("cell.template element<{}, {}>(v{})", index.index, index.access.offset[index.index],
                         b);
    }
    if (each.kind != Kind::apply || each.op != Op::fma || !stays_in_memory(pass_.code[a]))
      return print_value(each);
    if (!is_memory_operand(a)) return fmt::format("fma_in_place(v{}, v{}, v{})", a, b, c);
    return fmt::format("fma_from_memory<{}>(cell.uniforms_in_memory(), v{}, v{})", pass_.code[a].index, b, c);
  }

  std::string shifted(const Access& access) {
    const Index lanes = wrap(access.offset[kX], target_.lanes);
    const Index x = access.offset[kX] - lanes;
    std::string low = aligned(at_x(access, x));
    if (lanes == 0) return low;
    return fmt::format("shifted<{}>({}, {})", lanes, low, aligned(at_x(access, x + target_.lanes)));
  }

  // Loads it on first use.
  std::string aligned(const Access& access) {
    const auto [entry, is_new] = aligned_.try_emplace(access, fmt::format("a{}", aligned_.size()));
    const auto [z, y, x] = access.offset;
    if (is_new)
      define(entry->second, fmt::format("cell.template load<{}, {}, {}, {}, {}, true>()", access.buffer,
                                        access.channel, z, y, x));
    return entry->second;
  }

  const CpuTarget& target_ = cpu_target();
  Pass pass_;
  std::vector<int> uses_;
  int held_uniforms_ = pass_.uniforms;
  std::map<Access, int> loads_in_row_;
  std::multimap<Value, std::size_t> stores_after_;
  std::map<Access, std::string> aligned_;
  std::string text_;
};

}  // namespace

std::string print_block(const Pass& pass, const RegisterBlock& block, std::string_view name) {
  return BodyPrinter(pass, block).print(name);
}

}  // namespace fp64sim
