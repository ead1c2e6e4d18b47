#include "library/conv/conv_files.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "engine/core/log.hpp"
#include "engine/core/wording.hpp"
#include "engine/exec/stopping.hpp"
#include "library/conv/conv_output.hpp"
#include "library/conv/stream/conv_stream.hpp"

namespace fp64sim {
namespace {

OutputFormat format_of(const ConvJob& job) {
  const PlacedArray& input = job.input;
  return {job.single_precision, job.has_channels_first(), job.output_channel_axis() != PlacedArray::kAbsent,
          input.batch == 0 && input.array.dimensions().front().role == Dimension::kTime};
}

void convolve_to_file(ConvJob& job, const std::string& output) {
  const WaitStopper stopper({});
  ConvStream stream(job, {}, Caller::command);
  const auto fill = [&](OutputWriter& writer) {
    stream.run([&](const Region& region, std::span<const double> values) { writer.write(region, values); });
  };
  write_output(array_file_named(output), job.output_shape(), fill, format_of(job));
  log::info(fmt::format("wrote {} to {}, {}on the {} backend", shape_text(job.output_shape()), output,
                        stream.tiles() > 1 ? fmt::format("in {} tiles, ", stream.tiles()) : "",
                        stream.backend().name()));
}

}  // namespace

void convolve_files(const std::string& input, const std::string& weights,
                    const std::optional<std::string>& bias, const std::string& output,
                    const ConvOptions& conv, const Options& options) {
  const auto make = [&] {
    ArrayFile streamed = array_file_named(input);
    streamed.scratch = std::filesystem::absolute(array_file_named(output).path).parent_path();
    return ConvJob(
        {streamed, array_file_named(weights), bias ? std::optional(array_file_named(*bias)) : std::nullopt},
        conv, options);
  };
  run_conv_job(make, output, Caller::command, [&](ConvJob& job, int) { convolve_to_file(job, output); });
}

}  // namespace fp64sim
