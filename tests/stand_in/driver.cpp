// A stand-in for libcuda: the calls that fp64sim makes, with a card's limits.
// docs/development.md lists its settings.
#include <cuda.h>
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <deque>
#include <fstream>
#include <map>
#include <memory>
#include <sstream>
#include <utility>
#include <vector>

#include "engine/parallel/total.hpp"
#include "tests/stand_in/handles.hpp"

using stand_in::is_dry_run;
using stand_in::memory_bytes;
using stand_in::setting;
using stand_in::Space;
using stand_in::take_turn;

struct CUfunc_st {
  std::string name;
  stand_in::Traffic traffic{};
  const stand_in::Entry* entry = nullptr;  // these two unless it is a dry run
  stand_in::Thread* thread = nullptr;
  unsigned most_shared_bytes = 48 << 10;
};

struct CUmod_st {
  std::string source;
  void* library = nullptr;
  std::map<std::string, CUfunc_st> functions{};
};

namespace {

constexpr std::size_t kMostArgumentBytes = 32764;

std::deque<CUctx_st> cards;  // the visible ones, by ordinal
pid_t started_in = 0;
thread_local CUcontext current = nullptr;
std::map<CUdeviceptr, std::size_t> module_variables;

stand_in::Counters& counters() {
  if (current == nullptr) stand_in::fail("a thread with no context uses a card");
  return current->counters;
}

bool is_forked() { return started_in != 0 && started_in != getpid(); }
long architecture() { return setting("ARCHITECTURE", 90); }
long multiprocessors() { return setting("MULTIPROCESSORS", is_dry_run() ? 132 : 2); }
bool is_for_graphics() { return architecture() != 80 && architecture() != 90 && architecture() / 10 != 10; }
int shared_bytes_per_block() { return (is_for_graphics() ? 99 : (architecture() == 80 ? 163 : 227)) << 10; }

void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

bool on_device(CUdeviceptr address, std::size_t bytes) {
  const auto variable = module_variables.find(address);
  return variable != module_variables.end() ? bytes <= variable->second
                                            : stand_in::holds(Space::device, pointer(address), bytes);
}

// The default stream's handles are small numbers. A process ends without destroying those streams.
CUstream resolved(CUstream stream) {
  if (stream != nullptr && stream != CU_STREAM_LEGACY) return stream;
  static auto& defaults = *new std::map<int, CUstream_st>;
  return &defaults[counters().bus];
}

CUresult enqueue_copy(CUstream stream, std::function<void()> copy) {
  if (!is_dry_run()) resolved(stream)->enqueue([copy = std::move(copy)] { stand_in::as_copy_engine(copy); });
  return CUDA_SUCCESS;
}

// Zeros, which are also empty totals. With DRY_TOTALS, each sum and maximum is 1, and each minimum -1.
// The first total has no extreme, since that is where the look for NaN would find a cell.
void make_up_download(void* to, std::size_t bytes) {
  std::memset(to, 0, bytes);
  if (setting("DRY_TOTALS", 0) == 0 || bytes % sizeof(fp64sim::Total) != 0) return;
  fp64sim::Total one;
  one.limbs[1074 / 32] = 1 << 1074 % 32;
  one.key = std::bit_cast<std::uint64_t>(-1.0);
  std::fill_n(static_cast<fp64sim::Total*>(to), bytes / sizeof one, one);
  static_cast<fp64sim::Total*>(to)->key = 0;
}

template <class T, class Value>
CUresult give(T* result, Value value) {
  *result = static_cast<T>(value);
  return CUDA_SUCCESS;
}

CUresult valid_if(bool holds) { return holds ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; }

}  // namespace

const stand_in::Counters& stand_in::counters_so_far() { return counters(); }
CUcontext stand_in::current_context() { return current; }
int stand_in::bus_of(CUdevice device) { return cards.at(device).counters.bus; }

CUresult cuDriverGetVersion(int* version) { return give(version, setting("DRIVER", CUDA_VERSION)); }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "refused by the stand-in GPU"); }

// The real NVRTC of a dry run looks here for the driver's own cache, and does without.
CUresult cuGetExportTable(const void**, const CUuuid*) { return CUDA_ERROR_NOT_SUPPORTED; }

// Ordinals run against the order on the bus, as they may where the cards differ.
CUresult cuInit(unsigned) {
  const auto turn = take_turn();
  if (is_forked()) return CUDA_ERROR_NOT_INITIALIZED;
  if (!cards.empty()) return CUDA_SUCCESS;
  started_in = getpid();
  const int count = stand_in::card_count();
  const char* order = std::getenv("CUDA_DEVICE_ORDER");
  const bool by_bus = order != nullptr && std::string_view(order) == "PCI_BUS_ID";
  const auto add = [&](int ordinal) {
    cards.emplace_back().counters.bus = by_bus ? ordinal + 1 : count - ordinal;
  };
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    std::istringstream list(visible);
    for (int ordinal = 0; list >> ordinal && ordinal >= 0 && ordinal < count; list.ignore()) add(ordinal);
  } else {
    for (int ordinal = 0; ordinal < count; ++ordinal) add(ordinal);
  }
  return cards.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return cards.empty() ? CUDA_ERROR_NOT_INITIALIZED : give(count, cards.size());
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return ordinal < std::ssize(cards) ? give(device, ordinal) : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  return valid_if(std::snprintf(name, length, "%s", stand_in::card_name()) < length);
}

CUresult cuDeviceGetPCIBusId(char* text, int length, CUdevice device) {
  return valid_if(std::snprintf(text, length, "0000:%02X:00.0", stand_in::bus_of(device)) < length);
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  std::ranges::copy(stand_in::uuid_of(stand_in::bus_of(device)), uuid->bytes);
  return CUDA_SUCCESS;
}

// A few multiprocessors of a card of this architecture, so that small grids fill it.
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  std::map<CUdevice_attribute, long> values{
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, architecture() / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, architecture() % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, multiprocessors()},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, shared_bytes_per_block()},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, shared_bytes_per_block() + 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 65536},
      {CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, is_for_graphics() ? 64 : 2},
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 2000000},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, is_for_graphics() ? 1000000 : 3200000},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 32 * multiprocessors()}};
  if (is_dry_run()) {
    values[CU_DEVICE_ATTRIBUTE_CLOCK_RATE] = 1980000;
    values[CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE] = 2619000;
    values[CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH] = 5120;
  }
  return values.contains(attribute) ? give(value, values.at(attribute)) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  const auto turn = take_turn();
  ++cards.at(device).counters.contexts;
  return give(context, &cards.at(device));
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return is_forked() ? CUDA_ERROR_NOT_INITIALIZED : give(context, current);
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return is_forked() ? CUDA_ERROR_NOT_INITIALIZED : give(&current, context);
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  const auto turn = take_turn();
  *total = memory_bytes();
  return give(free, memory_bytes() - stand_in::device_bytes_in_use(counters().bus));
}

// FP64SIM_STAND_IN_TAKEN_MB is what another process takes after this one has asked how much is free.
CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  const auto turn = take_turn();
  if (current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (stand_in::device_bytes_in_use(counters().bus) + (setting("TAKEN_MB", 0) << 20) + bytes >
      memory_bytes()) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  return give(address,
              reinterpret_cast<CUdeviceptr>(stand_in::allocate(bytes, Space::device, counters().bus)));
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned) {
  const auto turn = take_turn();
  return bytes == 0 ? CUDA_ERROR_INVALID_VALUE
                    : give(address, stand_in::allocate(bytes, Space::pinned, counters().bus));
}

// These wait for no stream, which a driver need not do either.
CUresult cuMemFree(CUdeviceptr address) {
  const auto turn = take_turn();
  return valid_if(stand_in::release(pointer(address), Space::device));
}
CUresult cuMemFreeHost(void* address) {
  const auto turn = take_turn();
  return valid_if(stand_in::release(address, Space::pinned));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t bytes, CUstream stream) {
  const auto turn = take_turn();
  if (!on_device(to, bytes)) return CUDA_ERROR_INVALID_VALUE;
  return enqueue_copy(stream, [=] { std::memset(pointer(to), byte, bytes); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  const auto turn = take_turn();
  if (!on_device(to, bytes)) return CUDA_ERROR_INVALID_VALUE;
  counters().to_device += bytes;
  if (stand_in::holds(Space::pinned, from, bytes)) {
    return enqueue_copy(stream, [=] { std::memcpy(pointer(to), from, bytes); });
  }
  const std::string staged(static_cast<const char*>(from), bytes);  // pageable memory is read at once
  stand_in::remember_table(pointer(to), staged);
  return enqueue_copy(stream, [=] { staged.copy(static_cast<char*>(pointer(to)), bytes); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  const auto turn = take_turn();
  if (!on_device(from, bytes) || !stand_in::holds(Space::pinned, to, bytes)) return CUDA_ERROR_INVALID_VALUE;
  counters().to_host += bytes;
  if (is_dry_run()) make_up_download(to, bytes);
  return enqueue_copy(stream, [=, bus = counters().bus] {
    std::memcpy(to, pointer(from), bytes);
    if (setting("FAULTY_BUS", 0) == bus) static_cast<char*>(to)[bytes / 16 * 8] ^= 1;
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  const auto turn = take_turn();
  if (!on_device(from, bytes) || !on_device(to, bytes)) return CUDA_ERROR_INVALID_VALUE;
  return enqueue_copy(stream, [=] { std::memcpy(pointer(to), pointer(from), bytes); });
}

// The host's side may be pageable.
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  const auto turn = take_turn();
  if (!on_device(from, bytes)) return cuMemcpyHtoDAsync(to, pointer(from), bytes, stream);
  if (!on_device(to, bytes)) counters().to_host += bytes;
  return enqueue_copy(stream, [=] { std::memcpy(pointer(to), pointer(from), bytes); });
}

CUresult cuCtxSynchronize() {
  const auto turn = take_turn();
  stand_in::finish_all_streams();
  return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned, int) {
  const auto turn = take_turn();
  return current == nullptr ? CUDA_ERROR_INVALID_CONTEXT : give(stream, new CUstream_st);
}

CUresult cuStreamDestroy(CUstream stream) {
  const auto turn = take_turn();
  stream->wait_until(stream->enqueued);
  delete stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  const auto turn = take_turn();
  ++counters().waits;
  resolved(stream)->wait_until(resolved(stream)->enqueued);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) { return give(event, new CUevent_st{flags, current}); }

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

// Another process cannot make this one's stream run, so an event that it may wait for is reached at once.
CUresult cuEventRecord(CUevent event, CUstream stream) {
  const auto turn = take_turn();
  if (event->context != current) return CUDA_ERROR_INVALID_HANDLE;
  *event = {event->flags, current, stream->while_alive, stream->enqueued + 1,
            std::make_shared<CUevent_st::Time>()};
  stream->enqueue([time = event->time] { *time = std::chrono::steady_clock::now(); });
  if ((event->flags & CU_EVENT_INTERPROCESS) != 0) stream->wait_until(stream->enqueued);
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  const auto turn = take_turn();
  resolved(stream)->enqueue([seen = *event] {
    if (const auto other = seen.stream.lock()) (*other)->run_until(seen.count);
  });
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  const auto turn = take_turn();
  if (*start->time == CUevent_st::Time() || *end->time == CUevent_st::Time()) return CUDA_ERROR_NOT_READY;
  if (is_dry_run()) return give(milliseconds, 1);  // a tie, so that estimates decide a search
  return give(milliseconds, std::chrono::duration<float, std::milli>(*end->time - *start->time).count());
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const auto turn = take_turn();
  ++counters().modules;
  if (is_dry_run() && std::memcmp(image, ELFMAG, SELFMAG) == 0)
    return give(module, new CUmod_st);  // real NVRTC's
  stand_in::Image header{};
  std::memcpy(&header, image, sizeof header);
  if (header.magic != stand_in::Image::kMagic) return CUDA_ERROR_INVALID_IMAGE;
  const auto built_for = static_cast<long>(header.architecture);
  if (built_for / 10 != architecture() / 10 || built_for > architecture())
    return CUDA_ERROR_NO_BINARY_FOR_GPU;

  const std::string source(static_cast<const char*>(image) + sizeof header, header.source_bytes);
  if (const char* folder = std::getenv("FP64SIM_STAND_IN_SOURCES")) {
    std::ofstream(std::string(folder) + "/" + std::to_string(std::hash<std::string>()(source)) + ".cu")
        << source;
  }
  if (is_dry_run()) return give(module, new CUmod_st{source});
  const int file = memfd_create("module", MFD_CLOEXEC);  // left open, so that no two modules have one name
  if (write(file, static_cast<const char*>(image) + sizeof header + source.size(), header.library_bytes) <
      0) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  void* library = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
  if (library == nullptr) stand_in::fail(dlerror());
  return give(module, new CUmod_st{source, library});
}

CUresult cuModuleUnload(CUmodule module) {
  const auto turn = take_turn();
  if (module->library != nullptr) dlclose(module->library);
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  if (module->source.empty()) return give(function, &(module->functions[name] = {name}));
  if (module->source.find(std::string(") ") + name + "(") == std::string::npos) return CUDA_ERROR_NOT_FOUND;
  CUfunc_st& found = module->functions[name] = {name};
  found.traffic = stand_in::traffic_of(found.name, module->source);
  if (module->library != nullptr) {
    found.entry =
        static_cast<const stand_in::Entry*>(dlsym(module->library, ("stand_in_" + found.name).c_str()));
    found.thread = static_cast<stand_in::Thread*>(dlsym(module->library, "stand_in_thread"));
  }
  return give(function, &found);
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule module, const char* name) {
  const auto turn = take_turn();
  if (is_dry_run()) {
    *address = reinterpret_cast<CUdeviceptr>(module);
    return give(bytes, module_variables[*address] = memory_bytes());
  }
  void* variable = dlsym(module->library, name);
  Dl_info info;
  ElfW(Sym)* symbol = nullptr;
  if (dladdr1(variable, &info, reinterpret_cast<void**>(&symbol), RTLD_DL_SYMENT) == 0) {
    return CUDA_ERROR_NOT_FOUND;
  }
  *address = reinterpret_cast<CUdeviceptr>(variable);
  return give(bytes, module_variables[*address] = symbol->st_size);
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > shared_bytes_per_block()) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return give(&function->most_shared_bytes, value);
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  const auto turn = take_turn();
  if (parameters != nullptr || extra[0] != CU_LAUNCH_PARAM_BUFFER_POINTER ||
      extra[2] != CU_LAUNCH_PARAM_BUFFER_SIZE || extra[4] != CU_LAUNCH_PARAM_END) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  const std::string argument(static_cast<const char*>(extra[1]), *static_cast<const size_t*>(extra[3]));
  const std::size_t threads = std::size_t{threads_x} * threads_y * threads_z;
  if (argument.size() > kMostArgumentBytes || threads == 0 || threads > 1024 || threads_z > 64 ||
      std::min({blocks_x, blocks_y, blocks_z}) == 0 || blocks_x >= 1U << 31 ||
      std::max(blocks_y, blocks_z) > 65535 || shared_bytes > function->most_shared_bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  counters().count_launch(function->name, shared_bytes, function->traffic, argument);
  if (is_dry_run()) return CUDA_SUCCESS;
  if (argument.size() != function->entry->argument_bytes || threads > function->entry->most_threads)
    return CUDA_ERROR_INVALID_VALUE;
  stream->enqueue([grid = stand_in::Grid{function->name,
                                         function->entry,
                                         function->thread,
                                         {blocks_x, blocks_y, blocks_z},
                                         {threads_x, threads_y, threads_z},
                                         shared_bytes,
                                         argument}] { stand_in::run_grid(grid); });
  return CUDA_SUCCESS;
}
