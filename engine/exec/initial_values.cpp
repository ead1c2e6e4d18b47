#include "engine/exec/initial_values.hpp"

#include <vector>

#include "engine/backend/box_copy.hpp"
#include "engine/core/waiting.hpp"
#include "engine/plan/interpreter.hpp"

namespace fp64sim {
namespace {

constexpr Index kSlabDoubles = 1 << 20;

// In the pieces that suit the file, which need not be slabs.
void load(const ArraySource& file, int slot, Storage& storage) {
  const int channels = storage.in_slot(slot).channels;
  std::vector<double> stretched;
  file.scan(storage.layout().block, kSlabDoubles / channels,
            [&](const Box& piece, std::span<const double> read) {
              let_watchers_look("an input file");
              if (file.channels() != channels) {
                stretched.resize(piece.cells() * channels);
                BoxCopy::Index4 strides = packed_strides(piece);
                strides[0] = 0;
                copy_on_host({read.data(), strides, stretched.data(), interleaved_strides(piece, channels),
                              extent_of(piece, channels)});
                read = stretched;
              }
              storage.write(slot, piece, read);
            });
}

// A slab at a time, so that no field exists twice.
void interpret_on_host(const Plan& plan, const Call& call, std::span<const double> uniforms,
                       Storage& storage) {
  const std::vector<Footprint>& uses = plan.footprints[call.pass];
  Index all_channels = 0;
  for (const int slot : call.slots) all_channels += plan.slots[slot].channels;
  std::vector<std::vector<double>> copies(uses.size());
  std::vector<double> interleaved;
  for (const Box& slab : slabs(storage.layout().block, kSlabDoubles / all_channels)) {
    let_watchers_look("the starting values");
    const Layout layout(plan.problem.grid.shape, slab, {});
    std::vector<double*> buffers;
    for (std::size_t i = 0; i < uses.size(); ++i) {
      const int channels = plan.slots[call.slots[i]].channels;
      copies[i].resize(layout.doubles(channels));
      buffers.push_back(copies[i].data());
      if (!uses[i].read) continue;
      interleaved.resize(slab.cells() * channels);
      storage.read(call.slots[i], slab, interleaved);
      copy_on_host({interleaved.data(), interleaved_strides(slab, channels), buffers[i], strides_of(layout),
                    extent_of(slab, channels)});
    }
    interpret(plan.passes[call.pass], layout, slab, buffers, uniforms);
    const int result = plan.passes[call.pass].stores.front().buffer;
    const int channels = uses[result].channels;
    interleaved.resize(slab.cells() * channels);
    copy_on_host({buffers[result], strides_of(layout), interleaved.data(),
                  interleaved_strides(slab, channels), extent_of(slab, channels)});
    storage.write(call.slots[result], slab, interleaved);
  }
}

}  // namespace

void write_initial_values(const SweepContext& context, std::span<const double> scalars, Storage& storage,
                          Backend& backend) {
  const Plan& plan = context.plan;
  for (const auto& [field, level, values] : plan.starts) {
    const int slot = plan.fields[field].levels[level];
    const auto* call = std::get_if<Call>(&values);
    if (call == nullptr) {
      load(*std::get<std::shared_ptr<const ArraySource>>(values), slot, storage);
      continue;
    }
    std::vector<double> then(scalars.begin(), scalars.end());
    then[HostCode::kStep] = -level;
    then[HostCode::kTime] = -level * plan.problem.time.dt;
    std::vector<double> uniforms = evaluate(call->uniforms, then);
    // A device has its own library of transcendental functions.
    if (!backend.on_host() && is_transcendental(plan.passes[call->pass].code)) {
      interpret_on_host(plan, *call, uniforms, storage);
      continue;
    }
    Launch launch{context.kernels[call->pass].get(), context.layout.block, {}, std::move(uniforms)};
    for (const int each : call->slots) launch.buffers.push_back(storage.in_slot(each).cells);
    const Task task = std::move(launch);
    backend.run(context.layout, {&task, 1});
    storage.in_slot(slot).forget_surroundings();
  }
}

}  // namespace fp64sim
