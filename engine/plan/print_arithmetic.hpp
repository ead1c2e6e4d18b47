// Straight-line code as short lines of arithmetic, in a config's notation.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/expr/lookup_table.hpp"
#include "engine/plan/pass.hpp"

namespace fp64sim {

class ArithmeticPrinter {
 public:
  // Gets each line that names a value: `%1 = a + b`.
  explicit ArithmeticPrinter(std::function<void(const std::string&)> add_line)
      : add_line_(std::move(add_line)) {}

  // The text of each result. A value gets a line of its own if it is long or used twice. `name_of` gives the
  // text of each uniform, load and convolution. The host's code has its `tables`.
  std::vector<std::string> print(std::span<const Instruction> code, std::span<const Value> results,
                                 const std::function<std::string(const Instruction&)>& name_of,
                                 std::span<const LookupTablePtr> tables = {});

  std::string named(const std::string& text);  // gives it a line, and returns its name

 private:
  std::function<void(const std::string&)> add_line_;
  int names_ = 0;
};

}  // namespace fp64sim
