#include "engine/transform/calculus/materials.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "engine/ir/reads.hpp"

namespace fp64sim::calculus {
namespace {

void copy_after_writes(Stages& stages, int field, const Stage& copy) {
  for (Stage& stage : std::exchange(stages, {})) {
    const std::vector<Stages*> bodies = bodies_of(stage);
    for (Stages* body : bodies) copy_after_writes(*body, field, copy);
    const bool is_writer = bodies.empty() && writes({&stage, 1}, field);
    stages.push_back(std::move(stage));
    if (is_writer) stages.push_back(copy);
  }
}

}  // namespace

Materials::Materials(Problem& problem, Monitors& monitors) : problem_(problem), monitors_(monitors) {
  for (int field = 0; field < std::ssize(problem.fields); ++field) {
    bool is_unknown = false;
    for_each_stage(problem.setup, [&](const Stage& stage) {
      is_unknown |= std::holds_alternative<Equation>(stage) && writes({&stage, 1}, field);
    });
    changes_.push_back(is_unknown || is_written(problem, field));
  }
  // Room for a twin for each set of periodic axes, so that a new one moves no field that a caller looks at.
  problem.fields.reserve(problem.fields.size() * (1 + 8));
}

bool Materials::changes(const Term& term) const {
  if (term.contains<term::Time, term::StepNumber, term::TimeStep, term::MonitorValue>()) return true;
  return any_part(term, [&](const Term& part) {
    if (const auto* read = std::get_if<term::FieldRead>(&part.node)) return changes(read->field);
    const auto* read = std::get_if<term::ScalarRead>(&part.node);
    return read != nullptr && (problem_.scalars[read->scalar].kind != Scalar::Kind::declared ||
                               writes_scalar(problem_.step, read->scalar));
  });
}

Expression Materials::read(const Term& plain_read, const PeriodicAxes& periodic) {
  term::FieldRead read = std::get<term::FieldRead>(plain_read.node);
  const auto place = std::ranges::find_if(twins_,
                                          [&](const Twin& twin) {
                                            return twin.original == read.field && twin.periodic == periodic;
                                          }) -
                     twins_.begin();
  if (place == std::ssize(twins_)) {
    twins_.push_back({read.field, periodic});
    const Field& field = problem_.fields[read.field];
    Field& twin = problem_.fields[add_hidden_field(problem_, field.name + " as a material", field.channels)];
    for (int axis = 0; axis < 3; ++axis)
      twin.faces[axis].fill({periodic[axis] ? Rule::periodic : Rule::reflect, {}, {}});
  }
  read.field = static_cast<int>(std::ssize(changes_) + place);
  read.level = 0;
  return algebra::make_term(std::move(read), {}, plain_read.channels, plain_read.where);
}

// A field with no rule takes the twin's, unless something else reads its ghosts: that must still be refused.
bool Materials::lend_walls(int twin, const std::vector<Index3>& reaches) {
  const int original = twins_[twin - changes_.size()].original;
  auto faces = problem_.fields[original].faces;
  for (int axis = 0; axis < 3; ++axis) {
    const Rule wanted = problem_.fields[twin].faces[axis][0].rule;
    const Index reach = reaches[twin][axis];
    for (Face& face : faces[axis]) {
      if (reach == 0) continue;
      if (face.rule == Rule::none && reaches[original][axis] == 0) face.rule = wanted;
      const bool is_alike = wanted == Rule::reflect && face.rule == Rule::nearest && reach == 1;
      if (face.rule != wanted && !is_alike) return false;
    }
  }
  problem_.fields[original].faces = faces;
  return true;
}

// A program may assign to a static field between two steps, so the copy is made anew in each.
void Materials::add_copies(int twin, int original) {
  const Stage copy = Update{.assignments = {{twin, algebra::whole_field(problem_, original).term}}};
  const auto copy_first = [&](Stages& stages, std::vector<TermPtr> readers) {
    std::ranges::copy(terms_in(stages), std::back_inserter(readers));
    std::erase(readers, nullptr);
    if (reads_level(readers, twin, 0)) stages.insert(stages.begin(), copy);
  };
  if (reads_level(terms_in(problem_.setup), twin, 0)) {
    copy_after_writes(problem_.setup, original, copy);
    if (!problem_.fields[original].scratch) copy_first(problem_.setup, {});
  }
  copy_first(problem_.before_dt, {problem_.time.formula});
  copy_first(problem_.step, {});
  std::vector<TermPtr> recorded;
  for (const Monitor* monitor : monitors_.all()) {
    std::ranges::copy(terms_in(monitor->before), std::back_inserter(recorded));
    recorded.push_back(monitor->value);
  }
  copy_first(monitors_.first_stages, recorded);
}

void Materials::finish() {
  if (twins_.empty()) return;
  const std::vector<Index3> reaches = reaches_of_fields(problem_, &monitors_);
  const auto first = static_cast<int>(changes_.size());
  std::vector<int> numbers;  // of the field that each twin comes to
  std::vector<Field> kept;
  for (int i = 0; i < std::ssize(twins_); ++i) {
    const bool is_dropped = lend_walls(first + i, reaches);
    numbers.push_back(is_dropped ? twins_[i].original : first + static_cast<int>(kept.size()));
    if (!is_dropped) kept.push_back(problem_.fields[first + i]);
  }
  problem_.fields.resize(first);
  std::ranges::move(kept, std::back_inserter(problem_.fields));

  TermRewriter rewriter([&](const TermPtr& part) -> TermPtr {
    const auto* given = std::get_if<term::FieldRead>(&part->node);
    if (given == nullptr || given->field < first) return nullptr;
    return algebra::make_term(term::FieldRead{numbers[given->field - first], 0, given->reads, given->stencil},
                              {}, part->channels, part->where);
  });
  for_each_group(problem_, monitors_, [&](const std::vector<TermPtr*>& terms) {
    TermBuilder builder;
    for (TermPtr* term : terms) *term = rewriter.rewrite(*term, builder);
  });
  for (int i = 0; i < std::ssize(twins_); ++i) {
    if (numbers[i] >= first) add_copies(numbers[i], twins_[i].original);
  }
}

}  // namespace fp64sim::calculus
