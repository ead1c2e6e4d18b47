// cooling [BACKEND]: a wave of heat dies away on a ring, at three diffusivities. The last state is saved.
#include <cmath>
#include <cstdio>
#include <fp64sim/fp64sim.hpp>
#include <numbers>

constexpr int kCells = 64;
constexpr const char* kConfig = R"(
grid: {shape: {x: 64}}
params: {alpha: 0.1}
time: {steps: 200}
boundary: periodic
fields: {u: 0}
kernels: {lap: {type: laplacian}}
step: {u: u + alpha * lap(u)}
monitors: {every: 50, values: {peak: max(u)}}
)";

int main(int argc, char** argv) try {
  std::vector<double> wave(kCells);
  for (int x = 0; x < kCells; ++x) wave[x] = std::cos(2 * std::numbers::pi * x / kCells);

  fp64sim::Changes start;
  start.fields["u"] = {wave.data(), {1, 1, kCells}};
  fp64sim::Simulation simulation({"cooling", kConfig}, start, {.backend = argc > 1 ? argv[1] : "auto"});
  simulation.save("start.h5");

  for (const std::string alpha : {"0.1", "0.2", "0.4"}) {
    simulation.reset({.set = {"params.alpha=" + alpha}});
    simulation.run();
    const fp64sim::Series peak = simulation.monitor("peak");
    std::printf("alpha %s: the peak falls to %.15f\n", alpha.c_str(), peak.values.values().back());
  }
  simulation.save("end.h5");
} catch (const fp64sim::ConfigError& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
} catch (const fp64sim::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
