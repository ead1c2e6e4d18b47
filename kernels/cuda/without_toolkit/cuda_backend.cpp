// All that needs the CUDA Toolkit, in a build without it.
#include "kernels/cuda/cuda_backend.hpp"

#include "kernels/cuda/driver/foreign_memory.hpp"
#include "kernels/cuda/driver/gpus.hpp"
#include "kernels/cuda/plain/convert.hpp"

namespace fp64sim {
namespace {

[[noreturn]] void refuse() {
  throw MachineError("this fp64sim was built without CUDA",
                     "install the CUDA Toolkit and build again, or run with --backend cpu");
}

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(int) { refuse(); }
std::vector<cuda::Gpu> cuda::visible_gpus() { refuse(); }
std::shared_ptr<double> cuda::allocate_on(int, Index) { refuse(); }
void cuda::wait_for_default_stream(int) { refuse(); }
void cuda::copy_doubles(int, const double*, double*, Index) { refuse(); }
double cuda::convert(int, std::span<const Index>, const Numbers&, const Numbers&, bool) { refuse(); }
std::string cuda::driver_version() { refuse(); }
std::string cuda::nvrtc_version() { refuse(); }
std::string cuda::nvrtc_path() { refuse(); }

}  // namespace fp64sim
