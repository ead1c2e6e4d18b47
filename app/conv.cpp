// `fp64sim conv`.
#include <fmt/core.h>

#include "app/commands.hpp"
#include "library/conv/conv_files.hpp"
#include "library/program.hpp"

namespace fp64sim {
namespace {

Counts triple_of(std::string_view flag, const std::string& given, int least = 1) {
  const bool one_for_all = given.find_first_not_of("0123456789") == std::string::npos;
  return three_counts(flag, one_for_all ? fmt::format("{0},{0},{0}", given) : given, least);
}

}  // namespace

ExitCode conv_command(const ConvFlags& options) {
  ConvOptions conv = options.conv;
  Options hardware;
  ranks::agree([&] {
    conv.strides = triple_of("--strides", options.strides);
    conv.dilations = triple_of("--dilations", options.dilations);
    conv.output_padding = triple_of("--output-padding", options.output_padding, 0);
    if (options.center) conv.center = triple_of("--center", *options.center, 0);
    hardware = hardware_options(options.run);
  });
  convolve_files(options.input, options.weights, options.bias, options.output, conv, hardware);
  return ExitCode::success;
}

}  // namespace fp64sim
