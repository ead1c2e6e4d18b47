#include "kernels/cuda/driver/device.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/core/error.hpp"
#include "engine/core/units.hpp"

namespace fp64sim::cuda {
namespace {

int count_devices() {
  const CUresult started = driver().cuInit(0);
  if (started == CUDA_ERROR_NO_DEVICE) return 0;
  if (started == CUDA_ERROR_NOT_INITIALIZED) throw LostToFork();
  if (started != CUDA_SUCCESS) {
    throw MachineError(fmt::format("the NVIDIA driver does not start: {}", describe(started)),
                       started == CUDA_ERROR_INVALID_DEVICE
                           ? "see that CUDA_VISIBLE_DEVICES names no GPU twice"
                           : "see whether nvidia-smi works; a driver that was just updated needs a reboot");
  }
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "counting the GPUs");
  return count;
}

int attribute_of(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, attribute, device), "describing itself");
  return value;
}

// Only the second version of the call tells the MIG instances of a card apart.
std::string uuid_of(CUdevice device) {
  CUuuid uuid{};
  check(driver().cuDeviceGetUuid_v2(&uuid, device), "describing itself");
  std::string text = "GPU";
  for (int i = 0; const unsigned char byte : uuid.bytes) {
    const bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    text += fmt::format("{}{:02x}", starts_group ? "-" : "", byte);
    ++i;
  }
  return text;
}

Gpu identify(CUdevice device) {
  std::array<char, 256> name{};
  std::array<char, 32> bus{};
  check(driver().cuDeviceGetName(name.data(), name.size(), device), "describing itself");
  check(driver().cuDeviceGetPCIBusId(bus.data(), bus.size(), device), "describing itself");
  return {.name = name.data(),
          .uuid = uuid_of(device),
          .pci_address = canonical_pci_address(bus.data()).value_or(bus.data()),
          .capability = 10 * attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                        attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          .fp32_per_fp64 = attribute_of(device, CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)};
}

// Machine code also runs on later cards of the same major version, unless it is for a Tegra chip.
int architecture_for(const std::string& name, int capability) {
  constexpr int kFirstWithGridConstants = 70;
  constexpr std::array kTegra{72, 87, 88, 101, 110};
  if (capability < kFirstWithGridConstants) {
    throw MachineError(fmt::format("the {} has compute capability {}.{}, and fp64sim needs 7.0 or later",
                                   name, capability / 10, capability % 10),
                       "use --backend cpu");
  }
  int count = 0;
  nvrtc().nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);  // in rising order
  nvrtc().nvrtcGetSupportedArchs(known.data());
  std::erase_if(known, [&](int each) { return each != capability && std::ranges::count(kTegra, each) > 0; });
  const auto past = std::upper_bound(known.begin(), known.end(), capability);
  if (past != known.begin() && past[-1] / 10 == capability / 10) return past[-1];
  throw MachineError(fmt::format("the {} has compute capability {}.{}, which {} does not support", name,
                                 capability / 10, capability % 10, nvrtc_version()),
                     fmt::format("build fp64sim with {} CUDA Toolkit, or use --backend cpu",
                                 past == known.begin() ? "an older" : "a newer"));
}

Traits read_traits(CUdevice device) {
  const auto ask = [&](CUdevice_attribute attribute) { return attribute_of(device, attribute); };
  const Gpu gpu = identify(device);
  const int capability = gpu.capability.value();
  const int multiprocessors = ask(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  const double fp32_per_clock = capability <= 80 ? 64 : 128;
  const double bytes_per_memory_clock = 2.0 * ask(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
  const double memory_clocks = static_cast<double>(ask(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)) /
                               std::max(1, ask(CU_DEVICE_ATTRIBUTE_CLOCK_RATE));
  return {gpu.name,
          architecture_for(gpu.name, capability),
          multiprocessors,
          ask(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
          ask(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
          ask(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
          fp32_per_clock / gpu.fp32_per_fp64.value(),
          std::max(1.0, bytes_per_memory_clock * memory_clocks / multiprocessors),  // some report no clock
          1e3 * std::max(1'000'000, ask(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)),
          capability >= 80 && gpu.fp32_per_fp64 <= 2};
}

}  // namespace

CUdevice device_at(int ordinal) {
  CUdevice device = 0;
  check(driver().cuInit(0), "starting");
  check(driver().cuDeviceGet(&device, ordinal), "being chosen");
  return device;
}

Context::Context(CUdevice device, const std::string& description) {
  if (const CUresult result = driver().cuDevicePrimaryCtxRetain(&own_, device); result != CUDA_SUCCESS) {
    throw MachineError(fmt::format("cannot use the {}: {}", description, describe(result)),
                       "see with nvidia-smi whether it is full or held by another process, and start no more "
                       "ranks on a node than it has GPUs");
  }
  enter();
}

void Context::enter() {
  if (earlier_) return;
  CUcontext current = nullptr;
  check(driver().cuCtxGetCurrent(&current), "starting");
  check(driver().cuCtxSetCurrent(own_), "starting");
  earlier_ = current;
}

void Context::leave() noexcept {
  if (earlier_) driver().cuCtxSetCurrent(*earlier_);
  earlier_.reset();
}

std::vector<Gpu> visible_gpus() {
  std::vector<Gpu> gpus;
  for (int ordinal = 0, count = count_devices(); ordinal < count; ++ordinal)
    gpus.emplace_back(identify(device_at(ordinal))).ordinal = ordinal;
  return gpus;
}

// The halo lane has the higher priority, so that its short kernels do not queue behind an interior.
Device::Device(int ordinal)
    : device_(device_at(ordinal)),
      traits_(read_traits(device_)),
      description_(
          fmt::format("{} at {} (sm_{})", traits_.name, identify(device_).pci_address, traits_.architecture)),
      context_(device_, description_),
      streams_{make_stream(0), make_stream(-1)},
      ordering_(make_event(CU_EVENT_DISABLE_TIMING)) {}

Device::Stream Device::make_stream(int priority) {
  CUstream stream = nullptr;
  check(driver().cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, priority), "making a stream");
  return {stream, driver().cuStreamDestroy};
}

Event make_event(unsigned flags) {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, flags), "making an event");
  return {event, driver().cuEventDestroy};
}

Index Device::free_bytes() const {
  std::size_t free = 0;
  std::size_t total = 0;
  check(driver().cuMemGetInfo(&free, &total), "counting its memory");
  return static_cast<Index>(free);
}

void Device::finish_quietly() {
  for (const Stream& stream : streams_) driver().cuStreamSynchronize(stream.get());
}

Buffer Device::allocate(Index doubles, Memory memory) {
  doubles = std::max<Index>(doubles, 1);
  const std::size_t bytes = doubles * sizeof(double);
  const auto amount = [&] { return format_si(static_cast<double>(bytes), "B"); };
  if (memory == Memory::pinned) {
    void* start = nullptr;
    if (const CUresult result = driver().cuMemHostAlloc(&start, bytes, 0); result != CUDA_SUCCESS) {
      throw MachineError(fmt::format("cannot pin {} of the host's memory: {}", amount(), describe(result)),
                         "ask the batch system for more memory");
    }
    auto* values = static_cast<double*>(start);
    std::fill_n(values, doubles, 0.0);
    pinned_[values + doubles] = values;
    return {values, [this, doubles](double* pointer) {
              finish_quietly();
              pinned_.erase(pointer + doubles);
              driver().cuMemFreeHost(pointer);
            }};
  }

  CUdeviceptr start = 0;
  const CUresult result = driver().cuMemAlloc(&start, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    throw MachineError(fmt::format("the {} is out of memory: {} more did not fit", description_, amount()),
                       "run on more GPUs or use a smaller grid; nvidia-smi shows what else uses this one");
  }
  check(result, "allocating memory");
  Buffer buffer(reinterpret_cast<double*>(start), [this](double* pointer) {
    finish_quietly();
    driver().cuMemFree(address_of(pointer));
  });
  check(driver().cuMemsetD8Async(start, 0, bytes, stream(Lane::compute)), "clearing memory");
  wait(Lane::compute);  // the other lane, or MPI, may be the first to use it
  return buffer;
}

bool Device::is_pinned(const double* pointer) const {
  const auto found = pinned_.upper_bound(pointer);
  return found != pinned_.end() && found->second <= pointer;
}

void Device::order(Lane first, Lane then) {
  check(driver().cuEventRecord(ordering_.get(), stream(first)), "ordering its streams");
  check(driver().cuStreamWaitEvent(stream(then), ordering_.get(), 0), "ordering its streams");
}

void Device::wait(Lane lane) { check(driver().cuStreamSynchronize(stream(lane)), "running"); }

double Device::seconds_for(const std::function<void()>& work) {
  const Event start = make_event(CU_EVENT_DEFAULT);
  const Event end = make_event(CU_EVENT_DEFAULT);
  check(driver().cuEventRecord(start.get(), stream(Lane::compute)), "being timed");
  work();
  check(driver().cuEventRecord(end.get(), stream(Lane::compute)), "being timed");
  wait(Lane::compute);
  float milliseconds = 0;
  check(driver().cuEventElapsedTime(&milliseconds, start.get(), end.get()), "being timed");
  return milliseconds / 1e3;
}

}  // namespace fp64sim::cuda
