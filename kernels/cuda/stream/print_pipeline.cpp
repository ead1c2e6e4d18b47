#include "kernels/cuda/stream/print_pipeline.hpp"

#include <fmt/core.h>

#include <span>

#include "engine/core/overloaded.hpp"
#include "kernels/codegen/print_pass.hpp"

namespace fp64sim::cuda {
namespace {

std::string print_code(std::span<const Pipeline::Operation> code) {
  const Overloaded print{[](const Pipeline::Read& read) {
                           return fmt::format("cell.template read<{}, {}, {}, {}>()", read.slot, read.rows,
                                              read.columns, read.shared_plane);
                         },
                         [](const Pipeline::Uniform& uniform) {
                           return uniform.derived
                                      ? fmt::format("cell.template derived<{}>()", *uniform.derived)
                                      : fmt::format("cell.template uniform<{}>()", uniform.place);
                         },
                         [](const Instruction& instruction) { return print_value(instruction); }};
  std::string text = "    using T = double;\n";
  for (std::size_t i = 0; i < code.size(); ++i)
    text += fmt::format("    const T v{} = {};\n", i, std::visit(print, code[i]));
  return text;
}

std::string print_rule(const Pipeline::Rule& rule, std::size_t number) {
  return fmt::format(
      "struct Rule{} {{\n"
      "  static constexpr Fold fold = Fold::{};\n"
      "  template <class Cell>\n"
      "  static FP64SIM_INLINE double ghost(const Cell& cell) {{\n"
      "{}"
      "    return v{};\n"
      "  }}\n"
      "}};\n",
      number, fold_name(rule.fold), print_code(rule.code), rule.code.size() - 1);
}

std::string print_level(const Pipeline::Level& level, std::size_t number) {
  std::string body = print_code(level.code);
  for (const auto& [slot, value] : level.pushes)
    body += fmt::format("    cell.template push<{}>(v{});\n", slot, value);
  return fmt::format(
      "struct Level{} {{\n"
      "  static constexpr int lag = {};\n"
      "  template <class Cell>\n"
      "  static FP64SIM_INLINE void body(Cell& cell) {{\n"
      "{}{}"
      "  }}\n"
      "}};\n",
      number, level.lag, body, print_accumulations(level.accumulations));
}

std::string print_ghosts(const Pipeline::Ghosts& ghosts) {
  return ghosts.any() ? fmt::format("Ghosts<{}, {}, Rule{}, Rule{}>", ghosts.counts[0], ghosts.counts[1],
                                    ghosts.rules[0], ghosts.rules[1])
                      : "NoGhosts";
}

std::string print_entry(const Pipeline& pipeline, const Pipeline::Entry& entry) {
  std::string text;
  const auto when_careful = [&](const char* function, const std::string& arguments) {
    text += fmt::format("    if constexpr (careful) patch.template {}<{}, {}, {}>();\n", function, entry.slot,
                        entry.lag, arguments);
  };
  if (entry.injects > 0) when_careful("inject", fmt::format("{}, {}", entry.first_point, entry.injects));
  if (entry.samples > 0)
    when_careful("sample", fmt::format("{}, {}", pipeline.injects + entry.first_point, entry.samples));
  if (entry.is_written)
    text += fmt::format("    patch.template write<{}, {}, {}, {}>();\n", entry.slot, entry.lag, entry.array,
                        entry.channel);
  if (entry.ghosts.any()) when_careful("fill_planes", print_ghosts(entry.ghosts));
  return text;
}

std::string print_shows(const Pipeline& pipeline, std::optional<int> level) {
  std::string text;
  for (std::size_t i = 0; i < pipeline.shared_planes.size(); ++i) {
    if (pipeline.shared_planes[i].level == level)
      text += fmt::format("    patch.template show<{}, {}>();\n", pipeline.shared_planes[i].slot, i);
  }
  return text;
}

struct GhostText {
  std::string listed;
  std::string filled;
  std::string taken_back;
};

GhostText print_ghost_lists(const Pipeline& pipeline, int tile_height, int tile_width) {
  GhostText text;
  int first = 0;
  for (const Pipeline::GhostList& list : pipeline.ghost_lists) {
    std::string walled;
    std::string axes;
    for (const int plane : list.planes) {
      const auto& [slot, lag, rows, columns, pads_queue, level] = pipeline.shared_planes[plane];
      axes = print_ghosts(rows) + ", " + print_ghosts(columns);
      walled += fmt::format(",\n          Walled<{}, {}, {}>", plane, lag, axes);
      text.taken_back += fmt::format("      {}patch.template take_back<{}, {}>();\n",
                                     pads_queue ? "" : "if (patch.is_cut) ", slot, plane);
    }
    const int length = pipeline.length_of(list, tile_height, tile_width);
    text.listed += fmt::format("    patch.template list_ghosts<{}, {}>();\n", first, axes);
    text.filled += fmt::format("      patch.template fill_shared<{}, {}{}>();\n", first, length, walled);
    first += length;
  }
  return text;
}

}  // namespace

std::string print_pipeline(const Pipeline& pipeline, int tile_height, int tile_width) {
  std::string text;
  for (std::size_t i = 0; i < pipeline.rules.size(); ++i) text += print_rule(pipeline.rules[i], i);
  for (std::size_t i = 0; i < pipeline.levels.size(); ++i) text += print_level(pipeline.levels[i], i);

  std::string move;
  for (std::size_t i = 0; i < pipeline.fetches.size(); ++i) {
    const auto& [entry, only_if_written] = pipeline.fetches[i];
    move += fmt::format("    patch.template fetch<{}, {}, {}, {}, {}, {}, careful>(phase);\n", entry.slot,
                        entry.lag, entry.array, entry.channel, i, only_if_written);
  }
  move += "    patch.wait_for_ring();\n";
  for (std::size_t i = 0; i < pipeline.fetches.size(); ++i) {
    const Pipeline::Entry& entry = pipeline.fetches[i].entry;
    move += fmt::format("    patch.template receive<{}, {}>(phase);\n", entry.slot, i) +
            print_entry(pipeline, entry);
  }
  for (int i = 0; i < std::ssize(pipeline.levels); ++i) {
    move += fmt::format("    patch.template compute<Level{}>();\n", i);
    for (const Pipeline::Entry& entry : pipeline.levels[i].entries) move += print_entry(pipeline, entry);
    move += print_shows(pipeline, i);
  }
  move += print_shows(pipeline, std::nullopt);
  if (!pipeline.shared_planes.empty()) move += "    __syncthreads();\n";
  const GhostText ghosts = print_ghost_lists(pipeline, tile_height, tile_width);
  if (!pipeline.ghost_lists.empty())
    move += fmt::format("    if (patch.is_at_wall) {{\n{}      __syncthreads();\n{}    }}\n", ghosts.filled,
                        ghosts.taken_back);
  return text + fmt::format(
                    "struct Move {{\n"
                    "  template <class Patch>\n"
                    "  static FP64SIM_INLINE void list_ghosts(const Patch& patch) {{\n"
                    "{}"
                    "  }}\n"
                    "  template <bool careful, class Patch>\n"
                    "  static FP64SIM_INLINE void make(Patch& patch, int phase) {{\n"
                    "{}"
                    "  }}\n"
                    "}};\n",
                    ghosts.listed, move);
}

}  // namespace fp64sim::cuda
