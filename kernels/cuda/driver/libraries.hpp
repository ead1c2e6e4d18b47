// NVIDIA's driver and compiler, loaded on first use so that one binary starts on machines without them.
#pragma once

#include <cuda.h>
#include <nvrtc.h>

#include <string>

#include "kernels/cuda/driver/gpus.hpp"

namespace fp64sim::cuda {

// clang-format off
#define FP64SIM_DRIVER_CALLS(X) \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorString) X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) \
  X(cuDeviceGetPCIBusId) X(cuDeviceGetUuid_v2) X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) X(cuCtxSetCurrent) \
  X(cuCtxGetCurrent) X(cuCtxSynchronize) X(cuMemGetInfo) X(cuMemAlloc) X(cuMemFree) X(cuMemHostAlloc) X(cuMemFreeHost) \
  X(cuMemsetD8Async) X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync) X(cuMemcpyAsync) \
  X(cuStreamCreateWithPriority) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamWaitEvent) \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventElapsedTime) \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuModuleGetGlobal) \
  X(cuFuncSetAttribute) X(cuLaunchKernel) \
  X(cuDeviceCanAccessPeer) X(cuDeviceGetP2PAttribute) X(cuCtxEnablePeerAccess) \
  X(cuIpcGetMemHandle) X(cuIpcOpenMemHandle) X(cuIpcCloseMemHandle) X(cuIpcGetEventHandle) X(cuIpcOpenEventHandle)

#define FP64SIM_NVRTC_CALLS(X) \
  X(nvrtcVersion) X(nvrtcGetErrorString) X(nvrtcGetNumSupportedArchs) X(nvrtcGetSupportedArchs) \
  X(nvrtcCreateProgram) X(nvrtcDestroyProgram) X(nvrtcCompileProgram) \
  X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN)

#define FP64SIM_DECLARE_CALL(name) decltype(&::name) name = nullptr;
struct Driver { FP64SIM_DRIVER_CALLS(FP64SIM_DECLARE_CALL) };
struct Nvrtc { FP64SIM_NVRTC_CALLS(FP64SIM_DECLARE_CALL) };
// clang-format on

// Both throw MachineError, with a hint, if the library is missing or too old.
const Driver& driver();
const Nvrtc& nvrtc();

std::string describe(CUresult result);

// Throws MachineError unless the call succeeded. A kernel's fault shows up in some later call.
void check(CUresult result, const char* doing);

}  // namespace fp64sim::cuda
