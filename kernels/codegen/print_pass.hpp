// Prints what a pass does at one cell, once, for both compilers. A template supplies the loops and the
// `Cell`.
#pragma once

#include <string>
#include <string_view>

#include "engine/plan/pass.hpp"

namespace fp64sim {

// The text of a file in kernels/templates.
std::string_view template_text(std::string_view file_name);

// The text of the transcendental functions and of tables, if this printed code calls them, which spares the
// compiler their parsing otherwise. It goes between cell_math.hpp and the code.
std::string functions_for(std::string_view code);

// A struct of this shape, to follow cell_math.hpp. It holds only our own names and numbers.
//
//   struct NAME {
//     static constexpr int buffers, uniforms, derived, stores, accumulations;
//     static constexpr int wall_axis;  // -1 without a wall
//     static constexpr int kept_axis;  // likewise
//     static constexpr Fold fold;
//     struct Convolution0 {  // its weights are not printed
//       static constexpr int index, buffer, inputs, outputs, nz, ny, nx, dz, dy, dx;  // shape and dilation
//       static Tap input(int i);
//     };
//     using Convolutions = List<Convolution0>;
//     template <class Cell> static void body(Cell& cell);
//   };
//
// The body computes in `Cell::Value`, and calls
//   cell.uniform<index>()    cell.load<buffer, channel, dz, dy, dx>()
//   cell.cell_index<axis>()  cell.wrapped_index<axis>()  cell.convolved<convolution, output>()
// and then, in order,
//   cell.store<number, buffer, channel>(value)    cell.accumulate<number, Reduce>(value)
std::string print_pass(const Pass& pass, std::string_view name);
std::string print_pass(const Pass& pass, std::string_view name, std::string_view body);

// Parts of such a body, whose values are called v0, v1 and so on, and have the type T.
std::string print_value(const Instruction& instruction);
std::string print_store(std::size_t number, const Store& store);
std::string print_accumulations(std::span<const Accumulation> accumulations);

// The members of Reduce and Fold.
std::string_view reduce_name(Accumulation::Kind kind);
std::string_view fold_name(std::optional<Wall::Fold> fold);

}  // namespace fp64sim
