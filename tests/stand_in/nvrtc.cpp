// A stand-in for libnvrtc, which compiles the same text with the host compiler, or in a dry run with the real
// NVRTC.
#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

#include "tests/stand_in/abi.hpp"
#include "tests/stand_in/cards.hpp"

namespace fp64sim {
const std::map<std::string_view, std::string_view>& stand_in_texts();
}

struct _nvrtcProgram {
  std::string source;
  std::string log;
  std::string image;
};

namespace {

constexpr std::array kArchitectures{75, 80, 86, 89, 90, 100, 101, 120};

// A misaligned vector or an index past a register array stops the kernel, as it would on a card.
constexpr const char* kCompile = FP64SIM_HOST_COMPILER
    " -std=c++17 -O1 -w -pipe -shared -fPIC -nostdlib -Wl,-Bsymbolic -fno-exceptions -fno-strict-aliasing"
    " -ffp-contract=off -fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error";

std::string prelude() {
  const auto& texts = fp64sim::stand_in_texts();
  return std::string(texts.at("abi.hpp")).append(texts.at("prelude.hpp"));
}

std::string entries(const std::string& source) {
  std::string text;
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line);) {
    std::array<char, 128> name{};
    std::array<char, 16> threads{};
    if (std::sscanf(line.c_str(), R"(extern "C" __global__ void __launch_bounds__(%15[0-9]%*[^a-z]%127[^(])",
                    threads.data(), name.data()) == 2) {
      text.append("\nSTAND_IN_ENTRY(").append(name.data()).append(", ").append(threads.data()).append(")");
    }
  }
  return text;
}

std::string read_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

// Both give nothing if they fail.
std::string compile_for_host(nvrtcProgram program) {
  std::string folder = std::filesystem::temp_directory_path() / "stand-in-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return "";
  std::ofstream(folder + "/kernels.cpp") << prelude() << program->source << entries(program->source);
  const std::string command = "cd '" + folder + "' && " + kCompile + " kernels.cpp -o kernels.so -lm 2>log";
  std::FILE* shell = popen(command.c_str(), "w");  // `system` would make this process deaf to Ctrl-C
  std::string library = shell != nullptr && pclose(shell) == 0 ? read_file(folder + "/kernels.so") : "";
  program->log = read_file(folder + "/log");
  std::filesystem::remove_all(folder);
  return library;
}

std::string compile_for_card(nvrtcProgram program, int count, const char* const* options) {
  dlopen(FP64SIM_REAL_NVRTC_FOLDER "/libnvrtc-builtins.so", RTLD_NOW);
  void* real = dlopen(FP64SIM_REAL_NVRTC_FOLDER "/libnvrtc.so", RTLD_NOW);
  if (real == nullptr) {
    program->log = dlerror();
    return "";
  }
#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(real, #name))
  nvrtcProgram compiled = nullptr;
  REAL(nvrtcCreateProgram)(&compiled, program->source.c_str(), "fp64sim.cu", 0, nullptr, nullptr);
  REAL(nvrtcCompileProgram)(compiled, count, options);
  const auto fetch = [&](auto get_size, auto get_bytes) {
    std::size_t size = 0;
    get_size(compiled, &size);
    std::string bytes(size, '\0');
    get_bytes(compiled, bytes.data());
    return bytes;
  };
  program->log = fetch(REAL(nvrtcGetProgramLogSize), REAL(nvrtcGetProgramLog));
  std::string cubin = fetch(REAL(nvrtcGetCUBINSize), REAL(nvrtcGetCUBIN));
  REAL(nvrtcDestroyProgram)(&compiled);
#undef REAL
  return cubin;
}

}  // namespace

// The minor version is no real one's and follows the prelude, so a cache never mixes up their kernels.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = FP64SIM_CUDA_MAJOR;
  *minor = 1000 + static_cast<int>(
                      std::hash<std::string>()(stand_in::is_dry_run() ? "" : prelude() + kCompile) % 1000000);
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult result) {
  return result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR";
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = kArchitectures.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  std::copy(kArchitectures.begin(), kArchitectures.end(), architectures);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int,
                               const char* const*, const char* const*) {
  *program = new _nvrtcProgram{source, {}, {}};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  unsigned long architecture = 0;
  bool contracts = true;
  std::string kept = "//";  // the source, with the options on its first line
  for (int i = 0; i < count; ++i) {
    const std::string option = options[i];
    if (option.starts_with("--gpu-architecture=sm_")) architecture = std::stoul(option.substr(22));
    contracts &= option != "--fmad=false";
    kept += " " + option;
  }
  if (architecture == 0 || contracts) return NVRTC_ERROR_INVALID_OPTION;  // the host's bits would hide that
  kept += "\n" + program->source;

  const std::string library =
      stand_in::is_dry_run() ? compile_for_card(program, count, options) : compile_for_host(program);
  const stand_in::Image header{stand_in::Image::kMagic, architecture, kept.size(), library.size()};
  program->image = std::string(reinterpret_cast<const char*>(&header), sizeof header) + kept + library;
  return library.empty() ? NVRTC_ERROR_COMPILATION : NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* bytes) {
  *bytes = program->log.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  std::copy_n(program->log.c_str(), program->log.size() + 1, log);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* bytes) {
  *bytes = program->image.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  program->image.copy(cubin, program->image.size());
  return NVRTC_SUCCESS;
}
