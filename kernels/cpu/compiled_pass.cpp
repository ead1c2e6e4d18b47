#include "kernels/cpu/compiled_pass.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <numeric>

#include "engine/plan/layer.hpp"
#include "kernels/codegen/print_pass.hpp"

namespace fp64sim {
namespace {

void add_to_total(Total* const* totals, int number, int column, int reduce, double term) {
  constexpr std::array kAdders{&Total::add_to_sum, &Total::add_to_min, &Total::add_to_max};
  (totals[number][column].*kAdders[reduce])(term);
}

std::string symbol_name(std::size_t number) { return fmt::format("piece{}", number); }

}  // namespace

CompiledPass::CompiledPass(const Pass& source, const StorageOrder& order)
    : Kernel(source), uses(footprints(source)) {
  if (pass.runs_in_parts) return;
  if (is_layer(pass)) {
    layer = std::make_unique<CpuLayer>(pass);
    return;
  }
  for (Footprint& use : uses) use.reach = permuted(use.reach, order);
  if (pass.wall) wall_axis = inverse(order)[pass.wall->axis];
  if (pass.kept_axis) kept_axis = inverse(order)[*pass.kept_axis];
  if (kept_axis == kX) columns = kept_columns(pass);
  for (const Instruction& each : pass.code) work += work_of(each);
  for (const Convolution& each : pass.convolutions) work += std::ssize(each.table->weights);
  for (Piece& piece : pieces_of(pass, order)) {
    CompiledPiece& added = pieces_.emplace_back(CompiledPiece{std::move(piece)});
    for (const Convolution& each : added.pass.convolutions)
      added.tables.push_back(each.table->weights.data());
  }
}

void CompiledPass::compile(std::span<const std::unique_ptr<Kernel>> kernels, const Layout* layout,
                           const std::function<std::optional<KernelChoice>(const Piece&)>& choose) {
  std::map<std::string, std::size_t> numbers;  // by text
  std::vector<std::string> units;
  std::vector<std::pair<CompiledPiece*, std::size_t>> chosen;
  for (const auto& kernel : kernels) {
    auto& compiled = static_cast<CompiledPass&>(*kernel);
    compiled.block_rows = compiled.block_planes = 1;
    for (CompiledPiece& piece : compiled.pieces_) {
      const std::optional<KernelChoice> choice = choose(piece);
      if (!choice) continue;
      compiled.block_rows = std::lcm(compiled.block_rows, choice->block.rows);
      compiled.block_planes = std::lcm(compiled.block_planes, choice->block.planes);
      const auto [entry, is_new] = numbers.try_emplace(print_kernel(piece, *choice), units.size());
      chosen.emplace_back(&piece, entry->second);
      if (!is_new) continue;
      units.push_back(
          fmt::format("namespace of_{0} {{\n{1}}}\n"
                      "extern \"C\" void {0}(const Arguments& arguments, const fp64sim::CpuBox& box) {{ "
                      "of_{0}::run(arguments, box); }}\n",
                      symbol_name(entry->second), entry->first));
    }
  }
  if (units.empty() && (layout != nullptr || !kernels.empty())) return;
  const HostLibrary library(cpu_prelude(layout) + functions_for(fmt::to_string(fmt::join(units, ""))), units);
  for (const auto& [piece, number] : chosen) {
    piece->function = reinterpret_cast<CpuKernel>(library.symbol(symbol_name(number)));
    piece->library = library;
  }
}

void CompiledPass::run(const Launch& launch, const Layout& stored, const Part& part, Total* totals) const {
  // They keep their room from call to call: on a small grid, allocating would take as long as the work.
  thread_local struct {
    std::vector<double*> buffers;
    std::vector<double> uniforms;
    std::vector<Total*> totals;
  } room;
  auto& own = room;
  const auto& [lo, hi] = part.cells;
  const Index3& first = stored.block.lo;
  std::span<const double* const> ahead = part.ahead;
  Index pieces_left = std::ssize(pieces_);
  for (const CompiledPiece& piece : pieces_) {
    own.buffers.clear();
    own.uniforms.clear();
    own.totals.clear();
    for (const auto& [buffer, channel] : piece.buffers)
      own.buffers.push_back(launch.buffers[buffer] + channel * stored.channel);
    for (const auto& [uniform, constant] : piece.uniforms)
      own.uniforms.push_back(uniform ? launch.uniforms[*uniform] : constant);
    for (const int total : piece.totals) own.totals.push_back(totals + total * columns);
    const Index share = ahead.empty() ? 0 : ceil_div(std::ssize(ahead), pieces_left--);
    const CpuArguments arguments{own.buffers.data(),
                                 own.uniforms.data(),
                                 piece.tables.data(),
                                 own.totals.data(),
                                 add_to_total,
                                 stored.row,
                                 stored.plane,
                                 stored.channel,
                                 {first[0], first[1], first[2]},
                                 {stored.shape[0], stored.shape[1], stored.shape[2]},
                                 part.is_alone,
                                 ahead.data(),
                                 share};
    piece.function(arguments, {{lo[0], lo[1], lo[2]}, {hi[0], hi[1], hi[2]}});
    ahead = ahead.subspan(share);
  }
  for (std::size_t i = 0; i < pass.accumulations.size(); ++i) {
    if (pass.accumulations[i].kind == Accumulation::Kind::sum)
      totals[i * columns].carry();  // a part has far fewer than 2^31 terms
  }
}

}  // namespace fp64sim
