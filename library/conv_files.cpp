#include "library/conv_files.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/log.hpp"
#include "engine/core/wording.hpp"
#include "library/conv_job.hpp"
#include "library/conv_output.hpp"
#include "library/prepare.hpp"

namespace fp64sim {
namespace {

constexpr Index kSlabDoubles = 1 << 20;

// `box` is of output indices in the file's order, within one of its planes.
void write_box(const ConvJob& job, Index item, const Box& box, State& state, OutputWriter& writer) {
  constexpr Index3 kOne{1, 1, 1};
  const Box cells{job.kept.cell(job.as_in_grid(box.lo)), job.kept.cell(job.as_in_grid(box.hi) - kOne) + kOne};
  const Index channels = job.outputs();
  std::vector<double> values(cells.cells() * channels);
  state.read(ConvJob::kOutput, 0, cells, values);
  const Index3 extent = cells.extent(), stride = job.kept.stride;
  const Index3 apart = job.as_stored({stride[kZ] * extent[kY] * extent[kX] * channels,
                                      stride[kY] * extent[kX] * channels, stride[kX] * channels});

  // The file's axes are [item][outer][plane][row][column][inner], and the channels are one of outer and
  // inner.
  const Index inner = job.layout.channels_first ? 1 : channels;
  const Index outer = channels / inner;
  const auto [planes, rows, columns] = job.as_stored(job.kept.shape);
  const Index width = box.extent()[2];
  for (Index channel = 0; channel < outer; ++channel) {
    for (Index row = box.lo[1]; row < box.hi[1]; ++row) {
      const Index place =
          (((item * outer + channel) * planes + box.lo[0]) * rows + row) * columns + box.lo[2];
      double* to = writer.claim(place * inner, width * inner).data();
      const double* from = &values[(row - box.lo[1]) * apart[1] + channel];
      for (Index column = 0; column < width; ++column) to = std::copy_n(from + column * apart[2], inner, to);
    }
  }
}

void write_item(const ConvJob& job, Index item, State& state, OutputWriter& writer) {
  const Box in_grid = job.kept.within(state.block());
  if (in_grid.empty()) return;
  const Box own{job.as_stored(in_grid.lo), job.as_stored(in_grid.hi)};
  const Index3 stride = job.as_stored(job.kept.stride);
  const Index most = kSlabDoubles / job.outputs() / stride[1] / stride[2];
  for (Index plane = own.lo[0]; plane < own.hi[0]; ++plane) {
    for (const Box& box : slabs(own.with_range(0, plane, plane + 1), std::max<Index>(most, 1))) {
      write_box(job, item, box, state, writer);
    }
  }
}

}  // namespace

void convolve_files(const std::string& input, const std::string& weights, const std::string& output,
                    const ConvOptions& conv, const Options& options) {
  const ConvJob job = agreed_conv_job(
      [&] { return ConvJob(array_file_named(input), array_file_named(weights), conv, options); }, output);
  const Recording nothing;
  std::optional<Plan> plan;
  world::agree([&] { plan.emplace(make_plan(job.problem, nothing)); });
  Prepared prepared = prepare(*plan, job.settings);
  log_gpus_of_ranks(prepared.gpu);
  Executor executor(*plan, prepared.placement, *prepared.backend, std::move(prepared.kernels));
  write_output(array_file_named(output), job.output_shape(), [&](OutputWriter& writer) {
    for (Index item = 0; item < job.items(); ++item) {
      const FileVolume volume = job.item(item);
      world::agree([&] {
        volume.scan(executor.block(), kSlabDoubles / volume.channels(),
                    [&](const Box& box, std::span<const double> values) {
                      executor.write(ConvJob::kInput, 0, box, values);
                    });
      });
      executor.advance(1);
      executor.wait();
      world::agree([&] { write_item(job, item, executor, writer); });
    }
  });
  log::info(fmt::format("wrote {} to {}, on the {} backend", shape_text(job.output_shape()), output,
                        prepared.backend->name()));
}

}  // namespace fp64sim
