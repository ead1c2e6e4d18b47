// `fp64sim conv`.
#include <fmt/core.h>

#include "app/commands.hpp"
#include "engine/parallel/communicator.hpp"
#include "library/conv_files.hpp"

namespace fp64sim {
namespace {

Index3 triple_of(std::string_view flag, const std::string& given) {
  const bool one_for_all = given.find_first_not_of("0123456789") == std::string::npos;
  return three_counts(flag, one_for_all ? fmt::format("{0},{0},{0}", given) : given);
}

}  // namespace

ExitCode conv_command(const ConvFlags& options) {
  ConvOptions conv;
  Options hardware;
  world::agree([&] {
    conv = {options.padding, triple_of("--strides", options.strides),
            triple_of("--dilations", options.dilations), options.layout, options.axes};
    hardware = hardware_options(options.run);
  });
  convolve_files(options.input, options.weights, options.output, conv, hardware);
  return ExitCode::success;
}

}  // namespace fp64sim
