#include "kernels/reference/reference_backend.hpp"

#include "engine/backend/task_timer.hpp"
#include "engine/core/error.hpp"
#include "engine/core/overloaded.hpp"
#include "engine/plan/interpreter.hpp"
#include "kernels/reference/host_backend.hpp"
#include "kernels/reference/reference_fourier.hpp"

namespace fp64sim {
namespace {

class ReferenceBackend : public HostBackend {
 public:
  using HostBackend::HostBackend;

  std::string name() const override { return "reference"; }
  std::string description() const override { return "the interpreter, " + threads_in_words(); }

  std::vector<std::unique_ptr<Kernel>> compile(std::span<const Pass> passes) override {
    std::vector<std::unique_ptr<Kernel>> kernels;
    for (const Pass& pass : passes) kernels.push_back(std::make_unique<Kernel>(pass));
    return kernels;
  }

  void run(const Layout& layout, std::span<const Task> tasks) override {
    const Overloaded run_task{
        [&](const Launch& launch) {
          interpret(launch.kernel->pass, layout, launch.box, launch.buffers, launch.uniforms,
                    launch.scalars.totals);
        },
        [](const GridTransfer&) { throw InternalError("the interpreter got a transfer"); },
        [&](const auto& points) { run_points(points, layout, points.list->bounds); }};
    run_each_task(tasks, run_task);
  }

  void transform(const FourierLines& lines) override { transform_line_by_line(lines); }
  void transform_real(const RealLines& lines) override { transform_line_by_line(lines); }
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend(int threads) {
  return std::make_unique<ReferenceBackend>(threads);
}

}  // namespace fp64sim
