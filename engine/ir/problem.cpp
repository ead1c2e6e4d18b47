#include "engine/ir/problem.hpp"

#include <utility>

namespace fp64sim {

std::vector<TermPtr> Stage::inputs() const {
  std::vector<TermPtr> terms{time, passes};
  for (const Assignment& assignment : assignments) terms.push_back(assignment.value);
  for (const ScalarAssignment& assignment : scalars) terms.push_back(assignment.value);
  if (requirement) terms.insert(terms.end(), {requirement->holds, requirement->shown});
  std::erase(terms, nullptr);
  return terms;
}

int add_hidden_field(Problem& problem, std::string name, int channels) {
  Field& field = problem.fields.emplace_back();
  field.name = std::move(name);
  field.channels = channels;
  field.scratch = field.hidden = true;
  return static_cast<int>(problem.fields.size()) - 1;
}

}  // namespace fp64sim
