#include "engine/plan/stage_builder.hpp"

#include <algorithm>
#include <utility>

namespace fp64sim {

Call add_call(Plan& plan, Graph::Extract extract) {
  const auto place = std::find(plan.passes.begin(), plan.passes.end(), extract.pass) - plan.passes.begin();
  if (place == std::ssize(plan.passes)) {
    plan.footprints.push_back(footprints(extract.pass));
    plan.passes.push_back(std::move(extract.pass));
  }
  return {static_cast<int>(place), std::move(extract.slots), std::move(extract.uniforms)};
}

StageBuilder::StageBuilder(Plan& plan, const std::vector<std::vector<TapSum>>& sums, bool starting)
    : plan_(plan),
      sums_(sums),
      starting_(starting),
      terms_(graph_, plan.problem.grid,
             {.read = [this](const term::FieldRead& field) { return read(field); },
              .reduce = [this](ReductionKind kind, const TermPtr& operand) { return reduce(kind, operand); },
              .index = nullptr,
              .starting = starting}) {}

// Intermediates live for one stage, so all stages draw on the same few buffers.
int StageBuilder::take_intermediate(int channels) {
  const auto usable = [&](int slot) {
    return !plan_.slots[slot].field && plan_.slots[slot].channels == channels &&
           std::count(busy_intermediates_.begin(), busy_intermediates_.end(), slot) == 0;
  };
  int slot = 0;
  while (slot < std::ssize(plan_.slots) && !usable(slot)) ++slot;
  if (slot == std::ssize(plan_.slots)) plan_.slots.push_back({channels, std::nullopt});
  busy_intermediates_.push_back(slot);
  return slot;
}

Values StageBuilder::read(const term::FieldRead& read) {
  std::vector<Access> inputs;
  inputs.reserve(read.reads.size());
  for (const auto& [channel, shift] : read.reads) {
    inputs.push_back({plan_.fields[read.field].levels[read.level], channel, shift});
  }
  if (!read.stencil) {
    Values values;
    for (const Access& input : inputs) values.push_back(graph_.load(input));
    return values;
  }
  const auto [entry, is_new] = applied_stencils_.try_emplace({*read.stencil, inputs});
  Values& values = entry->second;
  if (!is_new) return values;
  for (const TapSum& sum : sums_[*read.stencil]) {
    if (!values.empty()) {
      const int slot = take_intermediate(static_cast<int>(values.size()));
      std::erase(busy_intermediates_, inputs.front().buffer);
      std::vector<Store> stores;
      for (int channel = 0; channel < std::ssize(values); ++channel) {
        stores.push_back({slot, channel, values[channel]});
        inputs[channel] = {slot, channel, {}};
      }
      compute_.calls.push_back(add_call(plan_, graph_.extract(stores)));
    }
    values = sum.lower(graph_, inputs);
  }
  return values;
}

Value StageBuilder::reduce(ReductionKind kind, const TermPtr& operand) {
  using Kind = Accumulation::Kind;
  if (!reductions_) reductions_ = std::make_unique<StageBuilder>(plan_, sums_, starting_);
  const Kind how =
      kind == ReductionKind::min ? Kind::min : (kind == ReductionKind::max ? Kind::max : Kind::sum);
  const Value total = graph_.scalar(reductions_->accumulate(how, reductions_->terms_.lower(operand)));
  if (kind != ReductionKind::mean) return total;
  const double count = static_cast<double>(product(plan_.problem.grid.shape)) * operand->channels;
  return graph_.plain(Op::divide, total, graph_.constant(count));
}

int StageBuilder::accumulate(Accumulation::Kind kind, const Values& values) {
  const Accumulation accumulation{kind, values};
  const auto place =
      std::find(accumulations_.begin(), accumulations_.end(), accumulation) - accumulations_.begin();
  if (place == std::ssize(accumulations_)) {
    accumulations_.push_back(accumulation);
    compute_.results.push_back(plan_.scalars++);
  }
  return compute_.results[place];
}

std::optional<Compute> StageBuilder::finish_reductions() {
  if (!reductions_) return std::nullopt;
  return reductions_->finish();
}

Compute StageBuilder::finish(std::vector<Store> stores) {
  compute_.calls.push_back(add_call(plan_, graph_.extract(std::move(stores), accumulations_)));

  // Backwards: an intermediate is computed as far beyond the block as it is read.
  std::map<int, Index3> needed;
  for (auto call = compute_.calls.rbegin(); call != compute_.calls.rend(); ++call) {
    const std::vector<Footprint>& uses = plan_.footprints[call->pass];
    Index3 growth{};
    for (std::size_t i = 0; i < uses.size(); ++i) {
      if (uses[i].written) growth = std::exchange(needed[call->slots[i]], Index3{});
    }
    for (std::size_t i = 0; i < uses.size(); ++i) {
      if (!uses[i].read) continue;
      const Index3 reach = growth + uses[i].reach;
      compute_.reach = max_each(compute_.reach, reach);
      const std::optional<int> field = plan_.slots[call->slots[i]].field;
      Index3& widest = field ? plan_.fields[*field].reach : needed[call->slots[i]];
      widest = max_each(widest, reach);
    }
  }
  plan_.reach = max_each(plan_.reach, compute_.reach);
  return std::move(compute_);
}

}  // namespace fp64sim
