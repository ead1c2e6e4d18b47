#include "engine/plan/lower/stage_builder.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

#include "engine/ir/weights.hpp"
#include "engine/plan/boxes/parts.hpp"
#include "engine/plan/hoist/hoister.hpp"
#include "engine/plan/lower/walls.hpp"

namespace fp64sim {

Call add_call(Plan& plan, Graph::Extract extract) {
  extract.pass.has_own_layout |= plan.problem.is_coarse();
  const auto place = std::find(plan.passes.begin(), plan.passes.end(), extract.pass) - plan.passes.begin();
  if (place == std::ssize(plan.passes)) {
    plan.footprints.push_back(footprints(extract.pass));
    plan.passes.push_back(std::move(extract.pass));
  }
  return {static_cast<int>(place), std::move(extract.slots), std::move(extract.uniforms)};
}

StageBuilder::StageBuilder(Plan& plan, const std::vector<std::vector<TapSum>>& sums, bool starting,
                           Hoister* hoister)
    : plan_(plan),
      sums_(sums),
      starting_(starting),
      hoister_(hoister),
      terms_(graph_, plan,
             {.read = [this](const term::FieldRead& field) { return read(field); },
              .reduce = [this](ReductionKind kind, const TermPtr& operand) { return reduce(kind, operand); },
              .convolve = std::bind_front(&StageBuilder::convolve, this),
              .stored = std::bind_front(&StageBuilder::read_stored, this),
              .index = std::bind_front(&StageBuilder::index, this),
              .starting = starting}) {}

void StageBuilder::expect(std::span<const TermPtr> terms) {
  sharing_ = find_sharing(terms, [&](int stencil) {
    const TapSum* sum = unrolled(stencil);
    return sum != nullptr ? std::optional(sum->unrolled_offsets()) : std::nullopt;
  });
  if (!sharing_.reduced.empty()) reductions().expect(sharing_.reduced);
}

StageBuilder& StageBuilder::reductions() {
  if (!reductions_) reductions_ = std::make_unique<StageBuilder>(plan_, sums_, starting_, hoister_);
  return *reductions_;
}

const TapSum* StageBuilder::unrolled(int stencil) const {
  const std::vector<TapSum>& sums = sums_[stencil];
  return sums.size() == 1 && sums.front().is_unrolled() ? &sums.front() : nullptr;
}

// A halo stands for the far side of a periodic grid, but an intermediate's margin for what lies past the
// face.
Value StageBuilder::index(int axis, bool in_intermediate) {
  if (kept_) return graph_.scalar(kept_->index);
  if (!in_intermediate)
    return plan_.problem.grid.shape[axis] == 1 ? graph_.constant(0) : graph_.wrapped_index(axis);
  // A hoister sees to this itself, since it may do away with the intermediate.
  if (hoister_ == nullptr)
    plan_.positions_pass_periodic_faces |= axes_that_may_wrap(plan_.problem) != std::array<bool, 3>{};
  return graph_.cell_index(axis);
}

const StageBuilder::Stored& StageBuilder::store(const TermPtr& term, Sharing::Form form) {
  if (const auto known = stored_.find(term.get()); known != stored_.end()) return known->second;
  Stored stored{terms_.to_store(*term), {}, {}};
  Values kept;
  for (const Value value : stored.values) {
    if (form == Sharing::Form::whole) {
      kept.push_back(value);
      continue;
    }
    graph_.with_parts(value, [&](Value part) {
      if (std::ranges::count(kept, part) == 0) kept.push_back(part);
      return part;
    });
  }
  if (const auto repeats = sharing_.repeats.find(term.get());
      hoister_ != nullptr && repeats != sharing_.repeats.end()) {
    stored.place_of = hoister_->places_of_cheap(graph_, kept, repeats->second);
    std::erase_if(kept, [&](Value value) { return stored.place_of.contains(value); });
  }
  if (!kept.empty()) stored.places = set_aside(kept);
  for (std::size_t i = 0; i < kept.size(); ++i) stored.place_of.emplace(kept[i], stored.places[i]);
  return stored_[term.get()] = std::move(stored);
}

std::optional<Values> StageBuilder::read_stored(const TermPtr& term, const Index3& shift) {
  const auto form = sharing_.stored.find(term.get());
  if (form == sharing_.stored.end()) return std::nullopt;
  const Stored& stored = store(term, form->second);
  const auto load_part = [&](Value part) {
    const Access& place = stored.place_of.at(part);
    return graph_.load({place.buffer, place.channel, shift});
  };
  Values values;
  for (const Value value : stored.values) {
    const bool is_whole = form->second == Sharing::Form::whole && graph_.varies(value);
    values.push_back(is_whole ? load_part(value) : graph_.with_parts(value, load_part));
  }
  return values;
}

// An FFT pads its input by a field's rules, which an expression does not have, so its kernel is applied
// directly.
Values StageBuilder::convolve(int stencil, const TermPtr& operand, const Site& site) {
  if (const TapSum* sum = unrolled(stencil)) {
    Values values;
    for (int channel = 0; channel < operand->channels; ++channel) {
      values.push_back(sum->unrolled(
          graph_, [&](const Index3& offset) { return terms_.lower(operand, site.moved(offset))[channel]; }));
    }
    return values;
  }
  std::vector<Access> inputs = store(operand, Sharing::Form::whole).places;
  for (Access& input : inputs) input.offset = site.shift;
  if (!sums_[stencil].empty()) return summed(sums_[stencil], inputs, false);
  Stencil direct = plan_.problem.stencils[stencil];
  direct.method = Method::direct;
  return summed(tap_sums(direct), inputs, false);
}

// Intermediates live for one stage, so all stages draw on the same few buffers.
int StageBuilder::take_intermediate(int channels) {
  const auto usable = [&](int slot) {
    return !plan_.slots[slot].field && !plan_.slots[slot].hoisted && plan_.slots[slot].channels == channels &&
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
  if (!read.stencil) return load(inputs);
  const auto [entry, is_new] = applied_stencils_.try_emplace({*read.stencil, inputs});
  if (is_new) {
    const Stencil& stencil = plan_.problem.stencils[*read.stencil];
    Values& sums = entry->second;
    sums = stencil.method == Method::fft ? convolved_by_fft(*read.stencil, inputs)
                                         : summed(sums_[*read.stencil], inputs, &read == only_read_);
    for (std::size_t i = 0; i < stencil.bias_scalars.size(); ++i)
      sums[i] =
          graph_.plain(Op::add, sums[i], graph_.scalar(HostCode::kFirstScalar + stencil.bias_scalars[i]));
  }
  return entry->second;
}

Values StageBuilder::load(const std::vector<Access>& places) {
  Values values;
  for (const Access& place : places) values.push_back(graph_.load(place));
  return values;
}

Values StageBuilder::hoisted(const Values& values, bool in_intermediate) {
  if (hoister_ == nullptr) return values;
  return hoister_->hoist(graph_, values, in_intermediate, compute_.changing_axis_arrays);
}

void StageBuilder::hoist_from(std::vector<Store>& stores) {
  Values values;
  for (const Store& store : stores) values.push_back(store.value);
  for (const Accumulation& each : accumulations_)
    values.insert(values.end(), each.values.begin(), each.values.end());
  values = hoisted(values, false);
  auto next = values.begin();
  for (Store& store : stores) store.value = *next++;
  for (Accumulation& each : accumulations_) {
    for (Value& value : each.values) value = *next++;
  }
}

// In a pass of their own, to an intermediate.
std::vector<Access> StageBuilder::set_aside(const Values& values) {
  const Values kept = hoisted(values, true);
  const int slot = take_intermediate(static_cast<int>(kept.size()));
  std::vector<Store> stores;
  std::vector<Access> places;
  for (int channel = 0; channel < std::ssize(kept); ++channel) {
    stores.push_back({slot, channel, kept[channel]});
    places.push_back({slot, channel, {}});
  }
  compute_.calls.push_back(add_call(plan_, graph_.extract(stores)));
  return places;
}

Values StageBuilder::summed(const std::vector<TapSum>& sums, std::vector<Access> inputs,
                            bool is_stored_as_it_is) {
  for (std::size_t i = 0;; ++i) {
    Values values = sums[i].lower(graph_, inputs);
    const bool is_last = i + 1 == sums.size();
    if (is_last && (is_stored_as_it_is || !sums[i].needs_own_pass())) return values;
    const int done_with = inputs.front().buffer;
    inputs = set_aside(values);
    if (i > 0) std::erase(busy_intermediates_, done_with);
    if (is_last) return load(inputs);
  }
}

// A shift that all inputs share moves the result instead, so that one transform serves every shift.
Values StageBuilder::convolved_by_fft(int stencil, const std::vector<Access>& inputs) {
  const Stencil& weights = plan_.problem.stencils[stencil];
  FftConvolution wanted{stencil, inputs.front().buffer, 0, {}, {}};
  for (const Access& input : inputs) {
    wanted.channels.push_back(input.channel);
    wanted.shifts.push_back(weights.mixes_channels ? input.offset - inputs.front().offset : Index3{});
  }
  std::vector<Access> results(weights.mixes_channels ? weights.outputs : inputs.size());
  auto found = std::ranges::find_if(compute_.ffts, [&](int number) {
    const FftConvolution& other = plan_.ffts[number];
    return other.stencil == stencil && other.input == wanted.input && other.channels == wanted.channels &&
           other.shifts == wanted.shifts;
  });
  if (found == compute_.ffts.end()) {
    // FFT convolutions run before all the stage's passes, so no intermediate that those have used will do.
    const std::vector<int> busy = busy_intermediates_;
    for (const Call& call : compute_.calls)
      busy_intermediates_.insert(busy_intermediates_.end(), call.slots.begin(), call.slots.end());
    wanted.output = take_intermediate(static_cast<int>(results.size()));
    (busy_intermediates_ = busy).push_back(wanted.output);
    found = compute_.ffts.insert(found, static_cast<int>(plan_.ffts.size()));
    plan_.ffts.push_back(std::move(wanted));
  }
  for (int channel = 0; channel < std::ssize(results); ++channel)
    results[channel] = {plan_.ffts[*found].output, channel,
                        inputs[weights.mixes_channels ? 0 : channel].offset};
  if (!weights.argument) return load(results);
  Values values;
  for (const Access& result : results) values.push_back(copied_by_table(graph_, result));
  return values;
}

void StageBuilder::finish_fft(int number, const Index3& margin) {
  FftConvolution& fft = plan_.ffts[number];
  const Stencil& stencil = plan_.problem.stencils[fft.stencil];
  const int field = plan_.slots[fft.input].field.value();
  fft.shape =
      fourier_shape(plan_.problem.grid.shape, plan_.problem.fields[field], stencil, fft.shifts, margin);
  fft.pairs = channel_pairs(stencil);
  const auto owner = std::ranges::find_if(plan_.ffts, [&](const FftConvolution& other) {
    return other.stencil == fft.stencil && other.shape == fft.shape &&
           (!stencil.mixes_channels || other.shifts == fft.shifts);
  });
  fft.spectra_owner = &*owner == &fft ? number : owner->spectra_owner;
  lower_walls(plan_, fft);
  if (stencil.argument) return;  // its plan has only layers, which need no compiler

  StageBuilder check(plan_, sums_, starting_);
  const Value first = check.first_non_finite(fft.input, fft.channels);
  fft.input_check = {{check.finish(), check.graph().host_code({first})}, {field}};
}

Value StageBuilder::first_non_finite(int slot, const std::vector<int>& channels,
                                     std::optional<Value> sought) {
  const Value infinity = graph_.constant(std::numeric_limits<double>::infinity());
  const Value first =
      graph_.plain(Op::multiply, graph_.constant(plan_.slots[slot].channels), terms_.cell_number());
  Values places;
  for (const int channel : channels) {
    const Value value = graph_.load({slot, channel, {}});
    const Value finite = graph_.plain(Op::less, graph_.plain(Op::abs, value), infinity);
    const Value place = graph_.plain(Op::add, first, graph_.constant(channel));
    const Value otherwise =
        sought ? graph_.plain(Op::where, graph_.plain(Op::equal, value, *sought), place, infinity) : infinity;
    places.push_back(graph_.plain(Op::where, finite, otherwise, place));
  }
  return graph_.result(accumulate(Accumulation::Kind::min, places));
}

Value StageBuilder::reduce(ReductionKind kind, const TermPtr& operand) {
  using Kind = Accumulation::Kind;
  const Kind how =
      kind == ReductionKind::min ? Kind::min : (kind == ReductionKind::max ? Kind::max : Kind::sum);
  const Value total = graph_.result(reductions().accumulate(how, reductions().terms_.lower(operand)));
  if (kind != ReductionKind::mean) return total;
  Index3 extent = plan_.problem.grid.shape;
  if (kept_) extent[kept_->axis] = 1;
  const double count = static_cast<double>(product(extent)) * operand->channels;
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
  if (!reductions_ || reductions_->accumulations_.empty()) return std::nullopt;
  std::vector<Store> none;
  reductions_->hoist_from(none);
  return reductions_->finish({}, {}, kept_ ? std::optional(kept_->axis) : std::nullopt);
}

Compute StageBuilder::finish(std::vector<Store> stores, const std::optional<Box>& box,
                             std::optional<int> kept_axis) {
  Graph::Extract last = graph_.extract(std::move(stores), accumulations_);
  last.pass.kept_axis = kept_axis;
  compute_.calls.push_back((allows_parts_ && !box ? add_call_with_parts : add_call)(plan_, std::move(last)));

  // Backwards: an intermediate is computed as far beyond the block, or the box, as it is read.
  std::map<int, Index3> needed;
  compute_.calls.back().margin = margin_;
  for (auto call = compute_.calls.rbegin(); call != compute_.calls.rend(); ++call) {
    const std::vector<Footprint>& uses = plan_.footprints[call->pass];
    Index3 growth{};
    for (std::size_t i = 0; i < uses.size(); ++i) {
      if (uses[i].written) growth = std::exchange(needed[call->slots[i]], Index3{});
    }
    growth = max_each(growth, call->margin);
    compute_.reach = max_each(compute_.reach, max_each(growth, reach_through_hoisted(plan_, *call, growth)));
    if (box) call->box = box->grown(growth);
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
  for (const int number : compute_.ffts) finish_fft(number, needed[plan_.ffts[number].output]);
  return std::move(compute_);
}

// On a box, since a fused kernel would keep the intermediate on the chip.
std::pair<Compute, int> StageBuilder::finish_with_margin(const TermPtr& term, const Index3& margin) {
  const Values values = terms_.to_store(*term);
  const int slot = take_intermediate(term->channels);
  std::vector<Store> stores(term->channels);
  for (int channel = 0; channel < term->channels; ++channel)
    stores[channel] = {slot, channel, values[channel]};
  margin_ = margin;
  return {finish(stores, plan_.problem.grid.box()), slot};
}

}  // namespace fp64sim
