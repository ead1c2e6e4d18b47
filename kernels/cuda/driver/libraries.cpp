#include "kernels/cuda/driver/libraries.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <filesystem>

#include "engine/core/error.hpp"
#include "engine/core/installation.hpp"

// In two steps, so that cuda.h can first turn a name into that of its present version.
#define FP64SIM_QUOTE(name) #name
#define FP64SIM_LOAD_CALL(name) load(library, FP64SIM_QUOTE(name), calls.name);

namespace fp64sim::cuda {
namespace {

constexpr int kMajor = CUDA_VERSION / 1000;
constexpr int kFirstWithLargeArguments = 12010;

std::string version_text(int version) {
  return fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10);
}

std::string newer_driver() {
  return fmt::format("update the NVIDIA driver to one for {}, or build fp64sim with an older Toolkit",
                     version_text(CUDA_VERSION));
}

template <class Function>
void load(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) throw MachineError(dlerror(), newer_driver());
}

Driver load_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) {
    throw MachineError(fmt::format("there is no NVIDIA driver ({})", dlerror()),
                       "run on a node with a GPU and its driver (a container needs --gpus all or --nv), "
                       "or use --backend cpu");
  }
  decltype(&cuDriverGetVersion) get_version = nullptr;
  load(library, "cuDriverGetVersion", get_version);
  int version = 0;
  if (get_version(&version) == CUDA_ERROR_STUB_LIBRARY) {
    throw MachineError("there is no NVIDIA driver: the libcuda.so.1 that was found is the Toolkit's stub",
                       "take the folder `stubs` off LD_LIBRARY_PATH");
  }
  // A driver runs the machine code of any Toolkit with its own major version or an earlier one.
  if (version / 1000 < kMajor || version < kFirstWithLargeArguments) {
    throw MachineError(
        fmt::format("the NVIDIA driver is too old: it is for {}, and fp64sim was built with {}",
                    version_text(version), version_text(CUDA_VERSION)),
        newer_driver());
  }
  Driver calls;
  FP64SIM_DRIVER_CALLS(FP64SIM_LOAD_CALL)
  return calls;
}

std::filesystem::path path_of(const Nvrtc& calls) {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(calls.nvrtcVersion), &library);
  return library.dli_fname;
}

// NVRTC opens its built-ins by name alone. Off the library path, that finds them only if they are open
// already.
void open_builtins(const Nvrtc& calls) {
  int major = 0;
  int minor = 0;
  calls.nvrtcVersion(&major, &minor);
  const std::string name = fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
  dlopen(path_of(calls).replace_filename(name).c_str(), RTLD_NOW);
}

Nvrtc load_nvrtc() {
  const std::filesystem::path name = fmt::format("libnvrtc.so.{}", kMajor);
  const bool has_new_names = kMajor >= 13;  // on PyPI
  const std::string folder = has_new_names ? fmt::format("nvidia/cu{}/lib", kMajor) : "nvidia/cuda_nvrtc/lib";
  for (const std::filesystem::path& path : {name, packaged(folder / name), FP64SIM_CUDA_LIBRARY_DIR / name}) {
    void* library = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_NOW);
    if (library == nullptr) continue;
    Nvrtc calls;
    FP64SIM_NVRTC_CALLS(FP64SIM_LOAD_CALL)
    open_builtins(calls);
    return calls;
  }
  std::string hint =
      fmt::format("add the folder with CUDA {}'s {} to LD_LIBRARY_PATH", kMajor, name.string());
  if (!installation().package_folders.empty()) {
    hint = has_new_names ? fmt::format("`pip install 'nvidia-cuda-nvrtc=={}.*'`, or {}", kMajor, hint)
                         : fmt::format("`pip install nvidia-cuda-nvrtc-cu{}`, or {}", kMajor, hint);
  }
  throw MachineError(fmt::format("cannot load CUDA's compiler ({})", dlerror()), hint);
}

}  // namespace

const Driver& driver() {
  static const Driver calls = load_driver();
  return calls;
}

const Nvrtc& nvrtc() {
  static const Nvrtc calls = load_nvrtc();
  return calls;
}

std::string driver_version() {
  int version = 0;
  driver().cuDriverGetVersion(&version);
  return version_text(version);
}

std::string nvrtc_version() {
  int major = 0;
  int minor = 0;
  nvrtc().nvrtcVersion(&major, &minor);
  return fmt::format("NVRTC {}.{}", major, minor);
}

std::string nvrtc_path() { return path_of(nvrtc()); }

std::string describe(CUresult result) {
  const char* text = nullptr;
  driver().cuGetErrorString(result, &text);
  return fmt::format("{} (CUDA error {})", text == nullptr ? "unknown" : text, static_cast<int>(result));
}

void check(CUresult result, const char* doing) {
  if (result == CUDA_SUCCESS) return;
  if (result == CUDA_ERROR_NOT_INITIALIZED) throw LostToFork();  // every call comes after a cuInit
  throw MachineError(fmt::format("the GPU failed while {}: {}", doing, describe(result)),
                     result == CUDA_ERROR_OUT_OF_MEMORY
                         ? "its memory is full: see with nvidia-smi what else uses it, or run on more GPUs"
                         : "");
}

}  // namespace fp64sim::cuda
