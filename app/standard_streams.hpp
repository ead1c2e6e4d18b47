#pragma once

namespace fp64sim {

// Call before any file is opened: it would take the number of a closed stream, and get that stream's text.
void reserve_standard_streams();

// Throws MachineError unless all that was printed has arrived.
void finish_standard_output();

}  // namespace fp64sim
