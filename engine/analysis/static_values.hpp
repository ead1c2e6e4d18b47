// The values that expressions of static fields and of position take at chosen cells, before there is a run.
// A field, or a position, counts as having that cell's value in the cells around it too.
#pragma once

#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/ir/problem.hpp"

namespace fp64sim {

using Column = std::vector<double>;  // a value for each of the cells

struct CellSamples {
  std::vector<Index3> cells;
  std::map<int, std::vector<Column>> from_files;  // by field and by the file's channel

  void append(const CellSamples& others, std::size_t which);
};

// The fields whose starting values these terms depend on, through `init` and `setup`.
std::vector<bool> fields_behind(const Problem& problem, std::span<const Term* const> terms);

class StaticValues {
 public:
  StaticValues(const Problem& problem, const std::vector<bool>& fields, const CellSamples& samples);

  // Of a term in the step, by channel. None if it changes as the run goes, or comes from a loop or a
  // reduction.
  const std::vector<Column>& of(const Term& term) { return evaluate(term, false); }

  Index operations() const { return operations_; }  // so far, in each cell

 private:
  void run_setup(const Stages& stages, const std::vector<bool>& fields);
  const std::vector<Column>& evaluate(const Term& term, bool at_start);
  std::vector<Column> by_kind(const Term& term, bool at_start);
  std::vector<Column> read(const term::FieldRead& read) const;
  std::vector<Column> convolved(int kernel, const std::vector<Column>& inputs) const;
  Column position(int axis, bool in_cells) const;
  Column random(const term::Random& random, const Column& seeds, int channel) const;
  Column filled(double value) const { return Column(samples_.cells.size(), value); }

  const Problem& problem_;
  const CellSamples& samples_;
  std::vector<std::vector<Column>> fields_;
  std::unordered_map<const Term*, std::vector<Column>> known_;  // since a field last changed
  Index operations_ = 0;
};

}  // namespace fp64sim
