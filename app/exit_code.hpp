#pragma once

namespace fp64sim {

enum class ExitCode { success = 0, machine_failed = 1, bad_input = 2, diverged = 3, interrupted = 75 };

}  // namespace fp64sim
