// A piece as a program for the built-in interpreter, which takes a compiled kernel's arguments.
#pragma once

#include <vector>

#include "kernels/built_in/interpreter.hpp"
#include "kernels/codegen/pieces.hpp"

namespace fp64sim {

class InterpretedPiece {
 public:
  InterpretedPiece(const Piece& piece, bool wraps_rows);
  InterpretedPiece(const InterpretedPiece&) = delete;
  InterpretedPiece& operator=(const InterpretedPiece&) = delete;

  void run(const CpuArguments& arguments, const CpuBox& box) const;

  // How much longer than a compiled kernel one core takes for a box of this extent. It is a model, and no
  // measurement, so that what gets compiled does not depend on the machine's load.
  double seconds_lost(const Index3& extent) const;

 private:
  void add_tables(const Piece& piece);
  void add_steps(const Pass& pass);

  std::vector<StripProgram::Number> numbers_;
  std::vector<std::vector<StripProgram::Offset>> entries_;
  std::vector<StripProgram::Table> tables_;
  std::vector<StripProgram::Step> steps_;
  std::vector<StripProgram::Kind> totals_;
  StripProgram program_{};  // which points into those
  double operations_ = 0;   // for each vector
};

}  // namespace fp64sim
