#include "kernels/cpu/compiled_pass.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "engine/plan/layer.hpp"
#include "kernels/codegen/print_pass.hpp"

namespace fp64sim {
namespace {

void add_to_total(Total* const* totals, int number, int column, int reduce, double term) {
  constexpr std::array kAdders{&Total::add_to_sum, &Total::add_to_min, &Total::add_to_max};
  (totals[number][column].*kAdders[reduce])(term);
}

std::vector<int> first_channels_of(const Pass& pass) {
  std::vector<int> firsts(pass.buffers, std::numeric_limits<int>::max());
  const auto note = [&](const auto& use) { firsts[use.buffer] = std::min(firsts[use.buffer], use.channel); };
  for (const Instruction& each : pass.code) {
    if (each.kind == Instruction::Kind::load) note(each.access);
  }
  for (const Convolution& each : pass.convolutions) std::ranges::for_each(each.inputs, note);
  std::ranges::for_each(pass.stores, note);
  return firsts;
}

// Of what the interpreter loses against a general kernel, that kernel loses about so much against a tuned
// one.
constexpr double kLossOfGeneralKernel = 0.1;

std::function<std::string(std::string_view)> prelude_for(const Layout* layout) {
  return [prelude = cpu_prelude(layout)](std::string_view code) { return prelude + functions_for(code); };
}

void* address_of(const jit::FunctionSet::Function* function) {
  return function == nullptr ? nullptr : function->address();
}

}  // namespace

PlanFunctions::PlanFunctions(const Layout* layout)
    : general(prelude_for(nullptr)), tuned(prelude_for(layout)) {}

CpuKernel CompiledPass::CompiledPiece::best_code() const {
  return reinterpret_cast<CpuKernel>(address_of(tuned) != nullptr ? tuned->address() : address_of(general));
}

CompiledPass::CompiledPass(const Pass& source, const StorageOrder& order, bool wraps_rows,
                           std::shared_ptr<PlanFunctions> functions)
    : Kernel(source),
      first_channels(first_channels_of(source)),
      uses(footprints(source)),
      wraps_rows_(wraps_rows),
      functions_(std::move(functions)) {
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
    added.interpreted = std::make_unique<InterpretedPiece>(added, wraps_rows_of(added));
  }
}

void CompiledPass::fit_block(const RegisterBlock& block) {
  block_rows = std::lcm(block_rows, block.rows);
  block_planes = std::lcm(block_planes, block.planes);
}

void CompiledPass::add_general(const std::function<RegisterBlock(const Piece&)>& choose) {
  for (CompiledPiece& piece : pieces_) {
    const KernelChoice choice{.block = choose(piece), .wraps_rows = wraps_rows_of(piece)};
    fit_block(choice.block);
    piece.general = &functions_->general.add(print_kernel(piece, choice));
  }
}

void CompiledPass::add_tuned(const std::function<std::optional<KernelChoice>(const Piece&)>& choose) {
  bool is_first = true;
  for (CompiledPiece& piece : pieces_) {
    const std::optional<KernelChoice> choice = choose(piece);
    if (!choice) continue;
    if (std::exchange(is_first, false)) block_rows = block_planes = 1;
    fit_block(choice->block);
    piece.tuned = &functions_->tuned.add(print_kernel(piece, *choice));
  }
}

bool CompiledPass::is_interpreted() const {
  return std::ranges::any_of(pieces_,
                             [](const CompiledPiece& piece) { return piece.best_code() == nullptr; });
}

// True if any piece could have better code.
bool CompiledPass::count_losses(const Index3& extent) const {
  const bool is_first_run = !std::exchange(has_run_, true);
  bool is_lacking = false;
  for (const CompiledPiece& piece : pieces_) {
    const bool has_general = address_of(piece.general) != nullptr;
    const bool wants_tuned = piece.tuned != nullptr && (has_general || functions_->skips_general);
    jit::FunctionSet::Function* wanted = wants_tuned ? piece.tuned : piece.general;
    if (wanted == nullptr || wanted->address() != nullptr || address_of(piece.tuned) != nullptr) continue;
    double seconds = piece.interpreted->seconds_lost(extent) * (has_general ? kLossOfGeneralKernel : 1);
    // Starting values, and much else, run only once. A compiler can help those only if they take longer than
    // it.
    if (is_first_run && seconds < jit::FunctionSet::cost_of_batch_with(*wanted)) seconds = 0;
    (wants_tuned ? functions_->tuned : functions_->general).lose(*wanted, seconds);
    is_lacking = true;
  }
  return is_lacking;
}

void CompiledPass::prepare(std::span<const Task> tasks, const Layout& layout, int threads) {
  PlanFunctions* lacking = nullptr;
  for (const Task& task : tasks) {
    const auto* launch = std::get_if<Launch>(&task);
    if (launch == nullptr) continue;
    const auto& pass = static_cast<const CompiledPass&>(*launch->kernel);
    if (pass.count_losses(permuted(launch->box.extent(), layout.order))) lacking = pass.functions_.get();
  }
  if (lacking == nullptr) return;
  lacking->tuned.catch_up(threads);
  lacking->general.catch_up(threads);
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
    const CpuBox box{{lo[0], lo[1], lo[2]}, {hi[0], hi[1], hi[2]}};
    const CpuKernel code = piece.best_code();
    code != nullptr ? code(arguments, box) : piece.interpreted->run(arguments, box);
    ahead = ahead.subspan(share);
  }
  for (std::size_t i = 0; i < pass.accumulations.size(); ++i) {
    if (pass.accumulations[i].kind == Accumulation::Kind::sum)
      totals[i * columns].carry();  // a part has far fewer than 2^31 terms
  }
}

}  // namespace fp64sim
