#pragma once

#include <memory>

#include "engine/parallel/thread_meeting.hpp"
#include "engine/parallel/transport.hpp"

namespace fp64sim {

// For the thread that is this rank of the meeting.
std::unique_ptr<Transport> thread_transport(ThreadMeeting& meeting, int rank);

}  // namespace fp64sim
