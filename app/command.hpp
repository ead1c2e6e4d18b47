#pragma once

namespace fp64sim {

// All of `fp64sim ...`, for a caller that gives it the whole process. Returns the exit code.
int run_command_line(int argc, char** argv);

}  // namespace fp64sim
