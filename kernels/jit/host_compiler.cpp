#include "kernels/jit/host_compiler.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "engine/core/error.hpp"
#include "engine/core/installation.hpp"
#include "kernels/jit/background.hpp"
#include "kernels/jit/cache.hpp"
#include "kernels/jit/files.hpp"
#include "kernels/jit/process.hpp"

namespace fp64sim {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t longest_quoted_log = 2000;

struct InstructionSet {
  CpuTarget target;
  std::vector<std::string> flags;
};

// Features are spelled out, since -march=native would mean different things in one cache. The generic tuning
// of older compilers splits each unaligned vector load in two.
InstructionSet detect_instruction_set() {
#if defined(__x86_64__)
  const char* variable = std::getenv("FP64SIM_CPU");
  const std::string asked = variable == nullptr ? "" : variable;
  if (!asked.empty() && asked != "avx2") {
    throw ConfigError(fmt::format("FP64SIM_CPU is '{}'", asked), "set it to avx2, or leave it unset");
  }
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
    throw MachineError("this CPU lacks AVX2 or FMA, which fp64sim needs");
  }
  if (asked.empty() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    return {{"AVX-512", 8, 32},
            {"-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mfma", "-mtune=skylake-avx512",
             "-mprefer-vector-width=512"}};
  }
  return {{"AVX2", 4, 16}, {"-mavx2", "-mfma", "-mtune=skylake"}};
#elif defined(__aarch64__)
  return {{"NEON", 2, 32}, {"-march=armv8-a+simd"}};
#else
#error "fp64sim runs on x86-64 and AArch64"
#endif
}

const InstructionSet& instruction_set() {
  static const InstructionSet detected = detect_instruction_set();
  return detected;
}

// Without default libraries an entry needs nothing from the node that compiled it, and links faster.
std::vector<std::string> compiler_flags() {
  std::vector<std::string> flags{"-std=c++20", "-O2",     "-ffp-contract=off", "-fno-math-errno",
                                 "-fPIC",      "-shared", "-nodefaultlibs",    "-pipe"};
  flags.insert(flags.end(), instruction_set().flags.begin(), instruction_set().flags.end());
  return flags;
}

std::string chosen_compiler() {
  const char* chosen = std::getenv("FP64SIM_CXX");
  return chosen == nullptr ? "" : chosen;
}

// An upgrade changes the program's file, so a warm start need not run it to ask for its version.
std::string identity(const fs::path& compiler) {
  return fmt::format("{} {} {}", fs::canonical(compiler).string(), fs::file_size(compiler),
                     fs::last_write_time(compiler).time_since_epoch().count());
}

// Deals the units out to as many files as there are cores, if they are long enough to pay for reading
// `source` again and for a run of the linker.
std::vector<std::string> deal_out(const std::string& source, std::span<const std::string> units,
                                  std::size_t cores) {
  constexpr std::size_t kBytesWorthACompiler = 4000;
  std::vector<std::string_view> by_length(units.begin(), units.end());
  std::ranges::stable_sort(by_length, std::greater<>(), &std::string_view::size);
  std::size_t bytes = 0;
  for (const std::string& unit : units) bytes += unit.size();
  const std::size_t count = std::min({cores, units.size(), bytes / kBytesWorthACompiler});
  std::vector<std::string> files(std::max<std::size_t>(count, 1), source);
  for (const std::string_view unit : by_length)
    *std::ranges::min_element(files, {}, &std::string::size) += unit;
  return files;
}

// Zig is one file that holds clang and lld. Its own `zig c++` would first build a C++ library, for a minute.
bool is_zig(const fs::path& compiler) { return compiler.filename() == "zig"; }

jit::Workspace::Command driver_command(const std::string& compiler, jit::Workspace::Command words) {
  if (is_zig(compiler)) words.insert(words.begin(), {"clang", "-nostdinc", "-Qunused-arguments"});
  words.insert(words.begin(), compiler);
  return words;
}

std::string compile_files(const std::string& compiler, const std::vector<std::string>& flags,
                          const std::vector<std::string>& files, const jit::Surroundings& surroundings) {
  jit::Workspace scratch(surroundings);
  const fs::path output = scratch / "kernels.so";
  const bool links_apart = is_zig(compiler) || files.size() > 1;
  std::vector<jit::Workspace::Command> to_objects;
  jit::Workspace::Command to_library = driver_command(compiler, flags);
  if (is_zig(compiler)) to_library = {compiler, "ld.lld", "-shared", "--eh-frame-hdr"};
  to_library.insert(to_library.end(), {"-o", output});
  for (std::size_t i = 0; i < files.size(); ++i) {
    const std::string input = scratch / fmt::format("kernels{}.cpp", i);
    if (!jit::write_file(input, files[i])) {
      throw MachineError(fmt::format("cannot write {}: {}", input, std::strerror(errno)),
                         "set TMPDIR to a folder with room");
    }
    to_library.push_back(links_apart ? input + ".o" : input);
    if (!links_apart) continue;
    jit::Workspace::Command& command = to_objects.emplace_back(driver_command(compiler, flags));
    command.insert(command.end(), {"-c", input, "-o", input + ".o"});
  }
  const std::string what = "the compiler " + compiler;
  const bool compiled =
      scratch.run(to_objects, scratch / "log", what) && scratch.run({to_library}, scratch / "log", what);
  std::string library = compiled ? jit::read_file(output) : "";
  if (library.empty()) {
    throw MachineError(fmt::format("the compiler {} failed\n{}", compiler,
                                   jit::read_file(scratch / "log").substr(0, longest_quoted_log)),
                       "FP64SIM_CXX chooses another C++20 compiler");
  }
  return library;
}

std::string library_bytes(const std::string& source) {
  const Toolchain tools;
  MachineError failure = tools.lack_of_compiler();
  for (const Toolchain::Compiler& compiler : tools.compilers()) {
    try {
      return cached(tools.key_for(source, compiler.identity),
                    [&] { return tools.compile(compiler, source, {}); });
    } catch (const MachineError& error) {
      failure = error;
    }
  }
  // Compute nodes often have no compiler, or half of one. What another node compiled will do.
  return cached(tools.key_for(source, ""), [&]() -> std::string { throw MachineError(failure); });
}

// Loads from memory, so that the cache may be absent, read-only or mounted noexec. The loader knows a library
// by its path, so the descriptor in that path must not be reused for as long as the library stays loaded.
std::shared_ptr<void> load(const std::string& bytes) {
  const int file = memfd_create("fp64sim-kernels", MFD_CLOEXEC);
  const std::string path = fmt::format("/proc/self/fd/{}", file);
  const bool written = file >= 0 && jit::write_file(path, bytes);
  void* handle = written ? dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (handle == nullptr) {
    const std::string cause = written ? dlerror() : std::strerror(errno);
    close(file);
    throw MachineError(fmt::format("cannot load the compiled kernels: {}", cause));
  }
  return {handle, [file, path](void* library) {
            dlclose(library);
            if (dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD) == nullptr) close(file);
          }};
}

}  // namespace

const CpuTarget& cpu_target() { return instruction_set().target; }

std::vector<std::string> host_compilers() {
  std::vector<std::string> paths{jit::find_program(chosen_compiler())};
  if (chosen_compiler().empty()) paths = {jit::find_program("c++"), packaged("ziglang/zig")};
  std::erase(paths, "");
  return paths;
}

MachineError no_compiler() {
  if (!chosen_compiler().empty()) {
    return MachineError(fmt::format("the C++ compiler '{}' was not found", chosen_compiler()),
                        "correct FP64SIM_CXX, or leave it unset");
  }
  const bool has_pip = !installation().package_folders.empty();
  return MachineError("the C++ compiler 'c++' was not found",
                      fmt::format("install g++, {}or name a compiler in FP64SIM_CXX",
                                  has_pip ? "install fp64sim again so that pip brings ziglang, " : ""));
}

Toolchain::Toolchain()
    : flags_(compiler_flags()),
      missing_(no_compiler()),
      cache_(cache_folder()),
      most_processes_(jit::most_compilers()) {
  for (const std::string& path : host_compilers()) compilers_.push_back({path, identity(path)});
}

MachineError Toolchain::lack_of_compiler() const {
  return MachineError(missing_.cause() + ", and the kernel cache lacks these kernels",
                      missing_.hint() + "; or run `fp64sim check` on a node that has one");
}

CacheKey Toolchain::key_for(std::string source, std::string compiler) const {
  std::string target;
  for (const std::string& flag : flags_) target += flag + ' ';
  return {std::move(source), std::move(target), std::move(compiler), cache_};
}

std::string Toolchain::compile(const Compiler& compiler, const std::string& source,
                               std::span<const std::string> units) const {
  return compile_files(compiler.path, flags_, deal_out(source, units, most_processes_), surroundings_);
}

void Toolchain::leave_cores_to_run() { most_processes_ = (most_processes_ + 1) / 2; }

HostLibrary::HostLibrary(const std::string& source) : handle_(load(library_bytes(source))) {}

HostLibrary HostLibrary::from_bytes(const std::string& bytes) {
  HostLibrary library;
  library.handle_ = load(bytes);
  return library;
}

void* HostLibrary::find(const std::string& name) const { return dlsym(handle_.get(), name.c_str()); }

void* HostLibrary::symbol(const std::string& name) const {
  void* address = find(name);
  if (address == nullptr) throw InternalError(fmt::format("the compiled kernels lack '{}'", name));
  return address;
}

}  // namespace fp64sim
