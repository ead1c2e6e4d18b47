#include "engine/exec/sweep/tuning.hpp"

#include "engine/backend/box_copy.hpp"
#include "engine/core/timings.hpp"
#include "engine/exec/hoist/axis_arrays.hpp"
#include "engine/exec/placement/step_estimate.hpp"
#include "engine/plan/interpreter.hpp"
#include "engine/schedule/dry_run.hpp"

namespace fp64sim {
namespace {

// For the clock, the results of reductions and the sources' amounts: no two alike, and none special.
double ordinary_number(std::size_t which) { return 0.5 + 1 / static_cast<double>(which + 3); }

// A group of an expected sweep, ready to run both ways. It must outlive its `trial`.
class TrialSetup {
 public:
  TrialSetup(const SweepContext& context, Storage& storage, Backend& backend, const SweepGraph& graph,
             const Group& group)
      : context_(context), storage_(storage), backend_(backend), graph_(graph), group_(group) {
    for (const SweepGraph::Guest& guest : graph.guests) {
      const bool is_used = std::ranges::any_of(group.fused->versions, [&](int version) {
        return graph.versions[version].buffer == graph.versions[guest.version].buffer;
      });
      if (is_used) lent_.push_back(storage.add_volume(context.rules.slots[guest.slot]));
      guests_.push_back(is_used ? lent_.back() : &storage.in_slot(guest.slot));
    }
  }
  TrialSetup(const TrialSetup&) = delete;
  TrialSetup& operator=(const TrialSetup&) = delete;
  ~TrialSetup() {
    for (Volume* volume : lent_) storage_.remove_volume(volume);
  }

  Trial trial(const Sources& sources, const Probes& probes, const Probes& of_cotangents) {
    make_values(sources, probes, of_cotangents);
    const Growths growths(context_.plan, context_.rules, graph_);
    std::vector<Volume*> unfused = fresh_buffers();
    BatchBuilder one_by_one(context_, graph_, growths, values_, unfused);
    for (int node = group_.begin; node < group_.end; ++node) one_by_one.add(node, unfused_.emplace_back());
    std::vector<Volume*> fused = fresh_buffers();
    BatchBuilder(context_, graph_, growths, values_, fused).add(group_, nullptr, fused_);

    Trial trial{{},
                {},
                [this] { run_unfused(); },
                [this](FusedKernel& kernel) { run_fused(kernel); },
                [this] { return take_totals(); }};
    const Layout& layout = context_.layout;
    for (std::size_t i = 0; i < group_.fused->versions.size(); ++i) {
      const Fusion::Array& array = group_.fused->fusion.arrays[i];
      const int buffer = graph_.versions[group_.fused->versions[i]].buffer;
      if (array.is_input) trial.inputs.push_back(region(*unfused[buffer], with_halo(*unfused[buffer])));
      if (array.is_output)
        trial.results.push_back(
            {region(*unfused[buffer], layout.block), region(*fused[buffer], layout.block)});
    }
    for (const Sample& sample : fused_.fused.samples) {
      const Trial::Region values{sample.values, {0, 0, 0, 1}, {1, 1, 1, std::ssize(sample.list->cells)}};
      if (sample.values != nullptr) trial.results.push_back({values, values});
    }
    return trial;
  }

 private:
  void make_values(const Sources& sources, const Probes& probes, const Probes& of_cotangents) {
    values_.resize(graph_.nodes.size());
    std::vector<double> scalars(context_.plan.scalars);
    for (std::size_t i = 0; i < scalars.size(); ++i) scalars[i] = ordinary_number(i);
    scalars[HostCode::kTables] = storage_.address_of_tables();
    if (const AxisArrays* arrays = storage_.axis_arrays()) arrays->put_addresses(scalars);
    for (int number = group_.begin; number < group_.end; ++number) {
      const Node& node = graph_.nodes[number];
      NodeValues& values = values_[number];
      scalars[HostCode::kTime] = ordinary_number(node.step);
      scalars[HostCode::kStep] = scalars[HostCode::kRevision] = node.step;
      values.clock = scalars;
      if (node.kind == Node::Kind::sources) {
        const auto amount = [&](const Injection::Term& term) {
          return ordinary_number(node.step + term.source + term.amount);
        };
        values.injects = sources.injects(node.field, amount, [&](const Injection& injection) {
          std::vector<double> row(sources.columns_of(node.field, injection));
          for (std::size_t i = 0; i < row.size(); ++i) row[i] = ordinary_number(node.step + i);
          return tables_.emplace_back(storage_.upload(row)).get();
        });
      } else if (node.kind == Node::Kind::probes) {
        const Probes& own = context_.plan.fields[node.field].is_cotangent ? of_cotangents : probes;
        values.samples = own.samples(node.field, [&](const Sampling&, Index cells) {
          return sampled_.emplace_back(backend_.allocate(cells, Memory::device)).get();
        });
      } else {
        values.uniforms = evaluate(node.call->uniforms, scalars);
        totals_count_ = std::ssize(context_.plan.passes[node.call->pass].accumulations);
        if (totals_count_ > 0) totals_ = backend_.allocate(totals_count_ * kTotalDoubles, Memory::device);
        values.scalars.totals = reinterpret_cast<Total*>(totals_.get());
      }
    }
  }

  std::vector<Volume*> fresh_buffers() {
    std::vector<Volume*> buffers = storage_.slots();
    buffers.insert(buffers.end(), guests_.begin(), guests_.end());
    for (Volume* volume : buffers) volume->forget_surroundings();
    return buffers;
  }

  // An intermediate has values beyond the walls too.
  Box with_halo(const Volume& volume) const {
    const Layout& layout = context_.layout;
    const Box padded = layout.block.grown(layout.halo);
    return volume.field == nullptr ? padded : within_walls(padded, layout.shape, volume.field->periodic);
  }

  Trial::Region region(const Volume& volume, const Box& box) const {
    return {volume.cells + context_.layout.offset(box.lo), strides_of(context_.layout),
            extent_of(box, volume.channels)};
  }

  void run_unfused() {
    for (const Batch& batch : unfused_) batch.run(backend_, context_.layout);
  }

  void run_fused(FusedKernel& kernel) {
    fused_.kernel = &kernel;
    fused_.run(backend_, context_.layout);
  }

  std::vector<Total> take_totals() {
    if (totals_count_ == 0) return {};
    std::vector<Total> totals = storage_.take_totals(totals_.get(), totals_count_);
    for (Total& total : totals) total.carry();
    return totals;
  }

  const SweepContext& context_;
  Storage& storage_;
  Backend& backend_;
  const SweepGraph& graph_;
  const Group& group_;
  std::vector<Volume*> guests_;
  std::vector<Volume*> lent_;  // to those that the group uses
  std::vector<NodeValues> values_;
  std::vector<Buffer> tables_;
  std::vector<Buffer> sampled_;
  Buffer totals_;
  Index totals_count_ = 0;
  std::vector<Batch> unfused_;
  Batch fused_;
};

}  // namespace

FusedKernels choose_fused_kernels(const SweepContext& context, Storage& storage, Backend& backend,
                                  const Sources& sources, const Probes& probes, const Probes& of_cotangents) {
  if (!context.rules.fuses) return {};
  const timings::Claim timed(timings::kCompiling);
  Accelerator* accelerator = backend.accelerator();
  FusedKernels kernels;
  const Partitioner partitioner{context.plan, context.rules, context.layout, *accelerator};
  for (const ExpectedSweep& sweep : dry_run(context.plan, context.rules)) {
    for (const Group& group : partitioner.partition(sweep.graph)) {
      if (!group.fused || kernels.contains(group.fused->fusion)) continue;
      std::optional<TrialSetup> setup;
      const Fusion& fusion = group.fused->fusion;
      kernels[fusion] = accelerator->choose(
          fusion, context.layout, share_of_work(fusion, sweep.per_step + sweep.for_gradient), [&] {
            return setup.emplace(context, storage, backend, sweep.graph, group)
                .trial(sources, probes, of_cotangents);
          });
      if (setup) storage.clear();
    }
  }
  std::erase_if(kernels, [](const auto& entry) { return entry.second == nullptr; });
  return kernels;
}

}  // namespace fp64sim
