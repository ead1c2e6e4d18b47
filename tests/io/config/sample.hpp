#pragma once

#include <string>
#include <vector>

#include "io/config/config.hpp"

namespace fp64sim {

// The small config that the tests vary: `lines` are appended to it, and then the overrides applied.
inline Config sample(const std::vector<std::string>& overrides = {}, const std::string& lines = "") {
  const std::string text =
      "grid: {shape: 8}\n"
      "time: {steps: 100}\n"
      "boundary: periodic\n"
      "fields: {u: x}\n"
      "kernels: {lap: {type: laplacian}}\n"
      "step: {u: u + 0.1 * lap(u)}\n";
  return parse_config({"c.yaml", text + lines}, ".", overrides);
}

template <class Work>
std::string error_of(Work work) {
  try {
    work();
  } catch (const ConfigError& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace fp64sim
