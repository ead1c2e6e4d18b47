#include "kernels/cuda/driver/module.hpp"

#include <fmt/core.h>

#include <array>
#include <limits>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "engine/core/error.hpp"
#include "kernels/codegen/print_pass.hpp"
#include "kernels/jit/background.hpp"
#include "kernels/jit/cache.hpp"

namespace fp64sim::cuda {
namespace {

// The plan places every FMA; one that the compiler adds would change the bits.
constexpr std::array kOptions{"--std=c++17", "--fmad=false", "--device-as-default-execution-space"};
constexpr std::string_view kCompilerName = "CUDA's compiler";

std::string compile(const std::string& source, const std::string& architecture) {
  nvrtcProgram program = nullptr;
  nvrtcResult result =
      nvrtc().nvrtcCreateProgram(&program, source.c_str(), "fp64sim.cu", 0, nullptr, nullptr);
  if (result != NVRTC_SUCCESS) throw MachineError(nvrtc().nvrtcGetErrorString(result));
  const std::unique_ptr<nvrtcProgram, nvrtcResult (*)(nvrtcProgram*)> owner(&program,
                                                                            nvrtc().nvrtcDestroyProgram);
  const auto fetch = [&](auto get_size, auto get_bytes) {
    std::size_t size = 0;
    get_size(program, &size);
    std::string bytes(size, '\0');
    get_bytes(program, bytes.data());
    return bytes;
  };

  std::vector<const char*> options(kOptions.begin(), kOptions.end());
  options.push_back(architecture.c_str());
  result = nvrtc().nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  if (result != NVRTC_SUCCESS) {
    throw MachineError(
        fmt::format("{} failed with {}:\n{:.2000}", nvrtc_version(), nvrtc().nvrtcGetErrorString(result),
                    fetch(nvrtc().nvrtcGetProgramLogSize, nvrtc().nvrtcGetProgramLog).c_str()));
  }
  return fetch(nvrtc().nvrtcGetCUBINSize, nvrtc().nvrtcGetCUBIN);
}

std::string with_functions(std::string source) {
  const std::string functions = functions_for(source);
  if (!functions.empty()) source.insert(module_text({}).size(), functions);
  return source;
}

std::string architecture_option(const Device& device) {
  return fmt::format("--gpu-architecture=sm_{}", device.traits().architecture);
}

CacheKey cache_key(const Device& device, const std::string& source) {
  CacheKey key{with_functions(source), architecture_option(device), nvrtc_version()};
  for (const char* option : kOptions) key.target += option;
  return key;
}

std::function<std::string()> compile_job(const Device& device, const std::string& source) {
  return [whole = with_functions(source), architecture = architecture_option(device)] {
    return compile(whole, architecture);
  };
}

void load_as_idle(Device& device, const std::string& source, const std::string& cubin) {
  CUmodule handle = nullptr;
  check(driver().cuModuleLoadData(&handle, cubin.data()), "loading kernels");
  device.idle_modules().emplace(source, LoadedModules::mapped_type(handle, driver().cuModuleUnload));
}

}  // namespace

void Function::launch(Index blocks, const Index3& threads, const Arguments& arguments,
                      CUstream stream) const {
  if (blocks > std::numeric_limits<int>::max()) throw InternalError("a launch has more than 2^31 blocks");
  std::size_t bytes = arguments.bytes().size();
  std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_POINTER, const_cast<char*>(arguments.bytes().data()),
                             CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
  check(driver().cuLaunchKernel(handle, blocks, 1, 1, threads[kX], threads[kY], threads[kZ], shared_bytes,
                                stream, nullptr, extra.data()),
        "starting a kernel");
}

std::string print_kernel(std::string_view name, std::string_view function, std::string_view argument_type,
                         int threads, int resident_blocks) {
  return fmt::format(
      "extern \"C\" __global__ void __launch_bounds__({}, {}) {}(const __grid_constant__ {} "
      "arguments) {{\n"
      "  {}(arguments);\n"
      "}}\n",
      threads, resident_blocks, name, argument_type, function);
}

std::string module_text(std::initializer_list<std::string_view> templates) {
  std::string text;
  for (const char* name : {"cuda_arguments.hpp", "prelude.cuh", "cell_math.hpp"}) text += template_text(name);
  for (const std::string_view name : templates) text += template_text(name);
  return text;
}

void load_in_parallel(Device& device, std::span<const std::string> sources) {
  std::set<std::string_view> seen;
  std::vector<const std::string*> missing;
  std::vector<std::function<std::string()>> jobs;
  for (const std::string& source : sources) {
    if (device.idle_modules().contains(source) || !seen.insert(source).second) continue;
    missing.push_back(&source);
    jobs.emplace_back([key = cache_key(device, source), build = compile_job(device, source)] {
      return cached_unless_taken(key, build).value_or("");
    });
  }
  const std::vector<std::string> cubins = jit::in_background(kCompilerName, std::move(jobs));
  for (std::size_t i = 0; i < cubins.size(); ++i) {
    if (!cubins[i].empty()) load_as_idle(device, *missing[i], cubins[i]);
  }
}

Module::Module(Device& device, const std::string& source) : device_(device) {
  if (!device.idle_modules().contains(source)) {
    const auto build = [&] {
      return jit::in_background(kCompilerName, {compile_job(device, source)}).front();
    };
    load_as_idle(device, source, cached(cache_key(device, source), build));
  }
  code_ = device.idle_modules().extract(source);
}

Module::~Module() {
  device_.finish_quietly();
  device_.idle_modules().insert(std::move(code_));
}

Function Module::function(const std::string& name, Index shared_bytes) const {
  Function function{nullptr, static_cast<unsigned>(shared_bytes)};
  check(driver().cuModuleGetFunction(&function.handle, code_.mapped().get(), name.c_str()),
        "loading a kernel");
  check(driver().cuFuncSetAttribute(function.handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                    static_cast<int>(shared_bytes)),
        "reserving shared memory");
  return function;
}

void Module::set_variable(const std::string& name, std::span<const double> values) {
  CUdeviceptr address = 0;
  std::size_t bytes = 0;
  check(driver().cuModuleGetGlobal(&address, &bytes, code_.mapped().get(), name.c_str()), "loading weights");
  check(
      driver().cuMemcpyHtoDAsync(address, values.data(), values.size_bytes(), device_.stream(Lane::compute)),
      "loading weights");
  device_.wait(Lane::compute);
}

}  // namespace fp64sim::cuda
