#include "library/conv/conv_files.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/log.hpp"
#include "engine/core/wording.hpp"
#include "engine/parallel/world.hpp"
#include "library/conv/conv_output.hpp"
#include "library/conv/conv_run.hpp"

namespace fp64sim {
namespace {

constexpr Index kSlabDoubles = 1 << 20;

// `box` is of output cells in the file's order, within one of its planes. The file's axes are
// [item][outer][plane][row][column][inner], and the channels are one of outer and inner.
void write_box(const ConvJob& job, ConvRun& run, Index item, const Box& box, OutputWriter& writer) {
  const Index inner = job.has_channels_first() ? 1 : job.layer.outputs;
  const Index outer = job.layer.outputs / inner;
  const Index width = box.extent()[2] * inner;
  const Index3 apart = job.as_in_grid({0, width, inner});
  std::vector<double> values(box.cells() * job.layer.outputs);
  run.fetch({values.data(),
             {job.as_in_grid(box.lo), job.as_in_grid(box.hi)},
             {job.has_channels_first() ? box.cells() : 1, apart[kZ], apart[kY], apart[kX]}});

  const auto [planes, rows, columns] = job.as_stored(job.layer.output_shape());
  const double* from = values.data();
  for (Index channel = 0; channel < outer; ++channel) {
    for (Index row = box.lo[1]; row < box.hi[1]; ++row, from += width) {
      const Index place =
          (((item * outer + channel) * planes + box.lo[0]) * rows + row) * columns + box.lo[2];
      std::copy_n(from, width, writer.claim(place * inner, width).data());
    }
  }
}

void convolve_tile(const ConvJob& job, ConvRun& run, Index item, Index tile, OutputWriter& writer) {
  run.compute(tile, [&](const ConvRun::Take& take) {
    Box read = run.input_cells(tile);
    const Box whole{{}, job.layer.input_shape()};
    if (job.layer.boundary != Rule::zero) read = whole;
    job.item(item).scan(intersect(read, whole), kSlabDoubles / job.layer.inputs,
                        [&](const Box& piece, std::span<const double> values) {
                          take({values.data(), piece, interleaved_strides(piece, job.layer.inputs)});
                        });
  });
  const Box held = run.output_cells(tile);
  const Box own{job.as_stored(held.lo), job.as_stored(held.hi)};
  world::agree([&] {
    for (Index plane = own.lo[0]; plane < own.hi[0] && !own.empty(); ++plane) {
      for (const Box& box : slabs(own.with_range(0, plane, plane + 1), kSlabDoubles / job.layer.outputs))
        write_box(job, run, item, box, writer);
    }
  });
}

void convolve_to_file(ConvJob& job, const std::string& output) {
  ConvRun run(job, ConvTiling{blocks_of(job).block(0).extent()});
  const auto fill = [&](OutputWriter& writer) {
    for (Index item = 0; item < job.items(); ++item) {
      for (Index tile = 0; tile < run.tiles(); ++tile) convolve_tile(job, run, item, tile, writer);
    }
  };
  write_output(
      array_file_named(output), job.output_shape(), fill,
      {job.single_precision, job.has_channels_first(), job.output_channel_axis() != PlacedArray::kAbsent});
  log::info(fmt::format("wrote {} to {}, on the {} backend", shape_text(job.output_shape()), output,
                        run.backend().name()));
}

}  // namespace

void convolve_files(const std::string& input, const std::string& weights,
                    const std::optional<std::string>& bias, const std::string& output,
                    const ConvOptions& conv, const Options& options) {
  const auto make = [&] {
    return ConvJob({array_file_named(input), array_file_named(weights),
                    bias ? std::optional(array_file_named(*bias)) : std::nullopt},
                   conv, options);
  };
  run_conv_job(make, output, Caller::command, [&](ConvJob& job, int) { convolve_to_file(job, output); });
}

}  // namespace fp64sim
