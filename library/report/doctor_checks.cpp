#include "library/report/doctor_checks.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <numeric>

#include "engine/backend/box_copy.hpp"
#include "engine/core/environment.hpp"
#include "engine/core/wording.hpp"
#include "engine/parallel/messages.hpp"
#include "engine/parallel/mpi/mpi_transport.hpp"
#include "engine/parallel/world.hpp"
#include "io/state/state_draft.hpp"
#include "io/state/state_reader.hpp"
#include "kernels/cpu/cpu_backend.hpp"
#include "kernels/cuda/cuda_backend.hpp"
#include "kernels/jit/cache.hpp"
#include "kernels/jit/host_compiler.hpp"
#include "kernels/reference/reference_backend.hpp"
#include "library/hardware/cores.hpp"
#include "library/hardware/gpu_choice.hpp"
#include "library/hardware/launch_advice.hpp"

namespace fp64sim {
namespace {

using TrialValues = std::vector<double>;

CheckResult trouble(const std::string& check, Verdict verdict, const Error& error,
                    const std::string& before = "") {
  return {check, verdict, before + error.cause(), error.hint()};
}

void copy_and_wait(Backend& backend, const double* from, double* to, Index count) {
  backend.copy(std::array{linear_copy(from, to, count)}, Lane::compute);
  backend.wait(Lane::compute);
}

// What `work` writes to its second buffer, given `values` in its first.
TrialValues through_backend(Backend& backend, Memory memory, const TrialValues& values,
                            const std::function<void(double* from, double* to)>& work,
                            const std::function<void(const std::function<void()>&)>& guarded) {
  const Index count = std::ssize(values);
  Buffer pinned;
  Buffer from;
  Buffer to;
  guarded([&] {
    pinned = backend.allocate(count, Memory::pinned);
    from = backend.allocate(count, memory);
    to = backend.allocate(count, memory);
    std::ranges::copy(values, pinned.get());
    copy_and_wait(backend, pinned.get(), from.get(), count);
  });
  work(from.get(), to.get());
  guarded([&] { copy_and_wait(backend, to.get(), pinned.get(), count); });
  return {pinned.get(), pinned.get() + count};
}

// fma(u, u, -1) / sqrt(u), which comes out wrong in single precision, unfused, or without subnormals.
Pass trial_pass() {
  using Kind = Instruction::Kind;
  Pass pass;
  pass.buffers = 2;
  pass.code = {{.kind = Kind::load},
               {.kind = Kind::constant, .bits = std::bit_cast<std::uint64_t>(-1.0)},
               {.kind = Kind::apply, .op = Op::fma, .operands = {0, 0, 1}},
               {.kind = Kind::apply, .op = Op::sqrt, .operands = {0}},
               {.kind = Kind::apply, .op = Op::divide, .operands = {2, 3}}};
  pass.stores.push_back({.buffer = 1, .value = 4});
  return pass;
}

bool gives_the_right_bits(Backend& backend, const Kernel& kernel) {
  const Box row{{}, {1, 1, 4096}};
  const Layout layout(row.hi, row, {});
  TrialValues values(layout.doubles(1));
  for (Index i = 0; i < row.cells(); ++i)
    values[layout.origin + i] = i == 0 ? 0x1p-1060 : 1 + static_cast<double>(i) * 0x1p-40;
  const auto launch = [&](double* from, double* to) {
    const Task task = Launch{&kernel, row, {from + layout.origin, to + layout.origin}, {}};
    backend.run(layout, {&task, 1});
  };
  const TrialValues results =
      through_backend(backend, Memory::device, values, launch, [](const auto& work) { work(); });
  const auto first = values.begin() + layout.origin;
  return std::equal(first, first + row.cells(), results.begin() + layout.origin,
                    [](double u, double result) { return result == std::fma(u, u, -1) / std::sqrt(u); });
}

// `--backend auto` passes over a backend that does not start or compile, but not one that goes wrong later.
CheckResult try_kernel(const std::string& check, const std::string& subject, const std::string& hint,
                       const std::function<std::unique_ptr<Backend>()>& make) {
  const Pass pass = trial_pass();
  Verdict if_it_throws = Verdict::warn;
  try {
    const std::unique_ptr<Backend> backend = make();
    const auto kernels = backend->compile({&pass, 1});
    if_it_throws = Verdict::fail;
    const std::string what = fmt::format("{}: an FP64 kernel", subject);
    if (gives_the_right_bits(*backend, *kernels.front()))
      return {check, Verdict::pass, fmt::format("{} is right on {}", what, backend->description())};
    return {check, Verdict::fail, fmt::format("{} gives wrong values on {}", what, backend->description()),
            hint};
  } catch (const Error& error) {
    return trouble(check, error.kind() == ErrorKind::config ? Verdict::fail : if_it_throws, error,
                   subject + ": ");
  }
}

CheckResult check_library(const std::string& check, const std::function<std::string()>& describe) {
  try {
    return {check, Verdict::pass, describe()};
  } catch (const MachineError& error) {
    return trouble(check, Verdict::warn, error);
  }
}

void check_gpus(const cuda::Survey& survey, std::vector<CheckResult>& results) {
  CheckResult driver = check_library("driver", [] {
    const std::optional<std::string> release = cuda::driver_release();
    return fmt::format("NVIDIA driver{} for {}", release ? " " + *release : "", cuda::driver_version());
  });
  const CheckResult nvrtc = check_library(
      "nvrtc", [] { return fmt::format("{} ({})", cuda::nvrtc_version(), cuda::nvrtc_path()); });
  if (driver.text.starts_with("there is no NVIDIA driver (") && !cuda::has_nvidia_hardware())
    driver.hint = "no NVIDIA card is seen either, so runs use the CPU";
  results.push_back(driver);
  if (nvrtc.text != driver.text) results.push_back(nvrtc);
  if (driver.verdict != Verdict::pass) return;
  if (survey.fault) results.push_back(trouble("gpu", Verdict::warn, *survey.fault));
  if (nvrtc.verdict != Verdict::pass) return;
  const int sharers = std::min(world::node_size(), survey.visible);
  for (int ordinal = 0; ordinal < survey.visible; ++ordinal) {
    if (ordinal % sharers != world::node_rank() % sharers) continue;
    const cuda::Gpu& gpu = survey.gpus[ordinal];
    results.push_back(try_kernel("gpu", gpu_label(gpu), "leave it out with --devices, and have it looked at",
                                 [&] { return make_cuda_backend(ordinal); }));
    if (!gpu.has_slow_fp64()) continue;
    results.push_back({"gpu", Verdict::warn, fmt::format("{}: {}", gpu_label(gpu), slow_fp64_warning(gpu)),
                       "compare `fp64sim bench CONFIG` under --backend cuda and --backend cpu"});
  }
}

CheckResult check_cache() {
  const std::string hint = "set FP64SIM_CACHE_DIR to a folder that you can write to";
  if (cache_folder().empty()) return {"cache", Verdict::warn, "there is no HOME to keep kernels in", hint};
  const CacheKey key{"doctor", "", "none"};
  cached(key, [] { return "kept"; });
  const bool is_kept = cached(key, [] { return "lost"; }) == "kept";  // maybe since an earlier call
  const std::string folder = cache_folder();
  if (is_kept && access(folder.c_str(), W_OK) == 0)
    return {"cache", Verdict::pass, "kernels are kept in " + folder};
  return {"cache", Verdict::warn, fmt::format("cannot write to {}, so each run compiles anew", folder), hint};
}

// Leaves the cache off, since an entry in it would hide a compiler that is broken.
CheckResult check_compiler() {
  setenv("FP64SIM_CACHE_DIR", "/dev/null", 1);
  CheckResult result = trouble("compiler", Verdict::warn, no_compiler());
  result.text += ", so the cpu backend runs only kernels that are in the cache";
  for (const std::string& compiler : host_compilers()) {
    setenv("FP64SIM_CXX", compiler.c_str(), 1);
    result = try_kernel("compiler", compiler, "FP64SIM_CXX chooses another compiler",
                        [] { return make_cpu_backend(1); });
    if (result.verdict != Verdict::warn) break;
  }
  return result;
}

CheckResult check_mpi(const cuda::Survey& survey) {
  if (const auto advice = unjoined_processes())
    return {"mpi", Verdict::fail, advice->cause(), advice->hint()};
  const CheckResult found = check_library("mpi", mpi_library);
  if (found.verdict != Verdict::pass)
    return {"mpi", Verdict::warn, found.text + ", so runs cannot span several nodes", found.hint};
  const std::string& library = found.text;
  if (world::transport().takes_device_pointers()) return {"mpi", Verdict::pass, library + ", CUDA-aware"};
  if (world::size() == 1 && mpi_knows_if_cuda_aware())
    return {"mpi", Verdict::pass, library + ", which is tried only on several ranks"};
  if (survey.visible == 0 || survey.visible * world::size() == 1)
    return {"mpi", Verdict::pass, library + ", not CUDA-aware"};
  return {
      "mpi", Verdict::warn,
      library +
          ", not CUDA-aware as far as it can tell: halos between nodes would pass through the host's memory",
      "for speed, use a CUDA-aware Open MPI 5 or MPICH; if you know that this MPI takes "
      "device pointers, set FP64SIM_CUDA_AWARE_MPI=1"};
}

// Collective. From the memory that halos would be sent from.
CheckResult check_ring() {
  std::unique_ptr<Backend> backend;
  try {
    if (world::transport().takes_device_pointers())
      world::agree([&] { backend = make_cuda_backend(choose_gpu({}, {}).ordinal.value()); });
  } catch (const AgreedError&) {
    backend.reset();  // the GPUs have lines of their own
  }
  if (!backend) backend = make_reference_backend(1);

  constexpr std::size_t kCount = 1 << 17;  // past the size that MPI sends eagerly
  const auto message_of = [&](int rank) {
    TrialValues values(kCount);
    std::iota(values.begin(), values.end(), rank / (world::size() + 1.0));
    return values;
  };
  const int previous = (world::rank() + world::size() - 1) % world::size();
  const auto exchange = [&](double* from, double* to) {
    Messages messages;
    messages.receive(previous, std::span(to, kCount));
    messages.send((world::rank() + 1) % world::size(), std::span(from, kCount));
    messages.wait();
  };
  const std::string what = fmt::format("1 MiB passed round {} in {} memory", counted(world::size(), "rank"),
                                       backend->on_host() ? "the host's" : "the GPUs'");
  try {
    const TrialValues got =
        through_backend(*backend, Memory::device, message_of(world::rank()), exchange, world::agree);
    if (world::all_reduce(got == message_of(previous) ? 0 : 1, world::Combine::sum) == 0)
      return {"ring", Verdict::pass, what};
  } catch (const AgreedError& error) {
    return trouble("ring", Verdict::fail, error);
  }
  return {"ring", Verdict::fail, what + " arrived damaged",
          "try another of MPI's transports, or another MPI"};
}

CheckResult check_cores() {  // collective
  constexpr std::string_view kKey = "Cpus_allowed_list:\t";
  std::ifstream status("/proc/self/status");
  std::string allowed = "unknown";
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(kKey)) allowed = line.substr(kKey.size());
  }
  const Cores cores = count_cores();
  const std::string text =
      fmt::format("rank {} runs {} on cores {}", world::rank(), counted(cores.threads, "thread"), allowed);
  if (cores.idle == 0 || world::node_rank() > 0) return {"cores", Verdict::pass, text};
  return {"cores", Verdict::warn, fmt::format("{}, and no rank is bound to {} more", text, cores.idle),
          "for the cpu backend, give mpirun `--bind-to none`"};
}

// Collective. Each rank writes its number into a state file, and the root reads them all back.
void write_and_read_in_parallel(const std::string& path) {
  world::agree([&] {
    if (access(path.c_str(), W_OK) == 0) return;
    throw MachineError(fmt::format("{} does not share this folder with rank 0", host_name()));
  });
  StateHeader header;
  header.arrays.push_back({.field = "ranks", .shape = {1, 1, world::size()}});
  const std::int64_t start = lay_out_draft(path, header).front();
  world::agree([&] {
    disk::File draft(disk::partial(path), O_WRONLY);
    const double number = world::rank() + 1;
    write_values(draft, start, world::rank(), {&number, 1}, false);
    draft.sync();
    draft.close();
  });
  world::on_root([&] {
    std::vector<double> numbers(world::size());
    StateFile(disk::partial(path)).read(header.arrays.front(), {{}, header.arrays.front().shape}, numbers);
    for (int expected = 0; const double number : numbers) {
      if (number != ++expected) throw MachineError("the file does not hold what was written");
    }
  });
}

// Collective. In the working directory, where run folders go.
CheckResult check_hdf5() {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned patch = 0;
  H5get_libversion(&major, &minor, &patch);
  const std::string library = fmt::format("HDF5 {}.{}.{}", major, minor, patch);
  std::string path = ".fp64sim-doctor-XXXXXX";
  if (world::is_root()) {
    const int file = mkstemp(path.data());
    if (file < 0) path.clear();
    if (file >= 0) close(file);
  }
  world::broadcast(path);
  if (path.empty()) {
    return {"hdf5", Verdict::warn, library + " was not tried, since no file can be made in this folder",
            "work in another folder, or give runs --out DIR"};
  }
  CheckResult result{"hdf5", Verdict::pass,
                     fmt::format("{} wrote a file here from {}", library, counted(world::size(), "rank"))};
  try {
    write_and_read_in_parallel(path);
  } catch (const AgreedError& error) {
    result = {"hdf5", Verdict::fail, fmt::format("{} cannot write here: {}", library, error.cause()),
              "work in a folder that has room, and that all nodes share"};
  }
  if (world::is_root()) {
    disk::discard(path);
    disk::discard(disk::partial(path));
  }
  return result;
}

}  // namespace

std::vector<CheckResult> run_installation_checks() {
  std::vector<CheckResult> results;
  const cuda::Survey survey = cuda::survey_gpus();
  check_gpus(survey, results);
  results.push_back(check_mpi(survey));
  if (world::size() > 1) results.push_back(check_ring());
  results.push_back(check_cores());
  results.push_back(check_hdf5());
  if (world::node_rank() == 0) {
    results.push_back(check_cache());
    results.push_back(check_compiler());
  }
  return results;
}

}  // namespace fp64sim
