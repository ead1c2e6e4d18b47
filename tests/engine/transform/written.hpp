#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "engine/ir/print/print_problem.hpp"
#include "engine/transform/pipeline.hpp"
#include "io/config/config.hpp"

namespace fp64sim {

// A problem on 8 cells as it is written, for a test to run passes on.
class Written {
 public:
  explicit Written(const std::string& rest)
      : config_(read_as_written({"test.yaml",
                                 "grid: {shape: {x: 8}}\n"
                                 "time: {steps: 1, dt: 0.5}\n"
                                 "boundary: zero\n"
                                 "kernels: {lap: {type: laplacian}}\n" +
                                     rest})) {}

  Written& after(std::string_view name) {
    std::ranges::find(compiler_passes(), name, &CompilerPass::name)->run(problem(), monitors());
    return *this;
  }

  Problem& problem() { return config_.problem; }
  Monitors& monitors() { return config_.recording.monitors; }
  std::string step() { return to_text(problem(), problem().step); }
  const TermPtr& first_value() { return std::get<Update>(problem().step[0]).assignments[0].value; }

 private:
  Config config_;
};

// d40 is a tree of 2^40 reads of u.
inline std::string doubling_defines() {
  std::string text = "define:\n  d0: c * u\n";
  for (int i = 0; i < 40; ++i) {
    const std::string last = "d" + std::to_string(i);
    text += "  d" + std::to_string(i + 1) + ": " + last + " + " + last + "\n";
  }
  return text;
}

}  // namespace fp64sim
