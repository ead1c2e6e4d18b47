// What the driver's handles stand for.
#pragma once

#include <cuda.h>

#include <chrono>
#include <memory>

#include "tests/stand_in/counters.hpp"
#include "tests/stand_in/machine.hpp"

struct CUctx_st {
  stand_in::Counters counters;
};

struct CUstream_st : stand_in::Stream {
  std::shared_ptr<Stream*> while_alive = std::make_shared<Stream*>(this);  // an event may outlive its stream
};

struct CUevent_st {
  using Time = std::chrono::steady_clock::time_point;
  unsigned flags = 0;
  CUcontext context = nullptr;
  std::weak_ptr<stand_in::Stream*> stream{};
  std::uint64_t count = 0;
  std::shared_ptr<Time> time{};
};

namespace stand_in {

CUcontext current_context();  // of this thread
int bus_of(CUdevice device);

}  // namespace stand_in
