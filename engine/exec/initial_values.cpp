#include "engine/exec/initial_values.hpp"

#include <vector>

#include "engine/backend/box_copy.hpp"
#include "engine/core/waiting.hpp"
#include "engine/exec/frames/feeder.hpp"
#include "engine/plan/interpreter.hpp"

namespace fp64sim {
namespace {

constexpr Index kSlabDoubles = 1 << 20;

// In the pieces that suit the file, which need not be slabs.
void load(const ArraySource& file, int slot, Storage& storage, const Backend& backend) {
  if (const auto values = file.on_gpu(); values && values->ordinal == backend.gpu_ordinal()) {
    const ConstView whole{values->data, {{}, file.shape()}, values->strides, Location::device};
    return storage.write(slot, whole.part(storage.layout().block));
  }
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

}  // namespace

void write_initial_values(const SweepContext& context, std::span<const double> scalars, Storage& storage,
                          Backend& backend, const std::function<void(const Start&)>& after_each) {
  const Plan& plan = context.plan;
  for (const Start& start : plan.starts) {
    if (is_fed(plan.problem, start)) continue;
    const auto& [field, level, values] = start;
    const int slot = plan.fields[field].levels[level];
    const auto* call = std::get_if<Call>(&values);
    if (call == nullptr) {
      load(*std::get<std::shared_ptr<const ArraySource>>(values), slot, storage, backend);
      if (after_each) after_each(start);
      continue;
    }
    std::vector<double> then(scalars.begin(), scalars.end());
    then[HostCode::kStep] = -level;
    then[HostCode::kTime] = -level * plan.problem.time.dt;
    Launch launch{
        context.kernels[call->pass].get(), context.layout.block, {}, evaluate(call->uniforms, then)};
    for (const int each : call->slots) launch.buffers.push_back(storage.in_slot(each).cells);
    const Task task = std::move(launch);
    backend.run(context.layout, {&task, 1});
    storage.in_slot(slot).forget_surroundings();
    if (after_each) after_each(start);
  }
}

}  // namespace fp64sim
