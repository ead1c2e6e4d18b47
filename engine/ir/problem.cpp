#include "engine/ir/problem.hpp"

#include <algorithm>
#include <utility>

namespace fp64sim {

int add_scalar(Problem& problem, Scalar scalar) {
  problem.scalars.push_back(std::move(scalar));
  return static_cast<int>(problem.scalars.size()) - 1;
}

bool is_written(const Problem& problem, int field) {
  return problem.fields[field].feed || writes(problem.step, field) ||
         std::ranges::count(problem.sources, field, &Source::field) > 0;
}

bool is_refreshed(const Problem& problem, int field) {
  return std::ranges::count(problem.refresh.fields, field) > 0;
}

bool is_refreshed_scalar(const Problem& problem, int scalar) {
  return std::ranges::count(problem.refresh.scalars, scalar) > 0;
}

int add_hidden_field(Problem& problem, std::string name, int channels) {
  Field& field = problem.fields.emplace_back();
  field.name = std::move(name);
  field.channels = channels;
  field.scratch = field.hidden = true;
  return static_cast<int>(problem.fields.size()) - 1;
}

}  // namespace fp64sim
