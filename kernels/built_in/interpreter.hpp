// An interpreter of pieces, which runs them until a compiler has paid for itself. Each step goes over a strip
// of some hundred cells in vectors, so that choosing the step costs little. Like kernels.hpp, this includes
// no code.
#pragma once

#include "kernels/templates/cpu/cpu_arguments.hpp"

namespace fp64sim {

// Axes and offsets are in storage order. A value is a number or a register; the numbers are counted first.
struct StripProgram {
  struct Number {
    int uniform;  // or -1
    double constant;
  };
  struct Offset {
    long long channel, z, y, x;
  };
  struct Table {
    const Offset* entries;  // the cell that each row of weights multiplies
    long long count;
    int buffer, outputs;
  };
  enum class Kind : unsigned char {
    cell_index,  // these three along axis `index`
    wrapped_index,
    element,      // of the array whose address is the operand
    load,         // from buffer `index`. The register only points there, if it can
    copied_load,  // from a buffer that a store will overwrite before the value's last use
    convolved,    // output `offset.channel` of table `index`
    apply,        // the interpreter's operation number `index`
    store,        // to `offset.channel` of buffer `index`
    sum,          // these three add to total `index`
    min,
    max,
  };
  struct Step {
    Kind kind;
    int index;
    int result;
    int operands[3];
    Offset offset;
  };
  enum class Fold : unsigned char { reflect, mirror, nearest };

  const Number* numbers;
  const Table* tables;
  const Step* steps;
  const Kind* totals;
  int number_count, register_count, step_count, total_count;
  int wall_axis;  // or -1
  Fold fold;
  bool keeps_x;  // each x of the box has its own totals
  bool wraps_rows;
};

struct Interpreter {
  int (*operation_named)(const char* name);                       // as in `op::NAME`; -1 if there is none
  long long (*room_for)(const StripProgram&, const CpuBox& box);  // in bytes
  void (*run)(const StripProgram&, const CpuArguments&, const CpuBox&, void* room);  // aligned to 64 bytes
};

extern const Interpreter kAvx512Interpreter, kAvx2Interpreter, kNeonInterpreter;  // as in kernels.hpp

}  // namespace fp64sim
