#include "engine/exec/points/sources.hpp"

#include <algorithm>
#include <utility>

#include "engine/exec/points/cell_lists.hpp"
#include "engine/exec/points/ghost_cells.hpp"
#include "engine/plan/interpreter.hpp"

namespace fp64sim {
namespace {

// With no `amount`, each point has its own.
void add_shares_of(const Problem& problem, int number, std::optional<int> amount,
                   std::vector<CellWeight>& shares) {
  const Source& source = problem.sources[number];
  for (int point = 0; point < std::ssize(source.points); ++point) {
    PointWeights(problem.grid, problem.fields[source.field], source.points[point], source.interpolation,
                 PointWeights::Use::source)
        .for_each([&](const Index3& cell, double weight) {
          shares.push_back({cell, weight, amount.value_or(point)});
        });
  }
}

// A point has one amount. If it reads ghosts, its weights may change with time, so it has one for each of its
// cells instead, in array order, and the host multiplies.
Index add_shares_of(const Problem& problem, const Probe& probe, std::vector<CellWeight>& shares) {
  const Field& field = problem.fields[probe.field];
  int column = 0;
  for (const Point& point : probe.points) {
    const PointWeights weights(problem.grid, field, point, probe.interpolation, PointWeights::Use::probe);
    if (weights.has_ghosts()) {
      for (const Index3& cell : cells_behind(problem.grid, field, weights))
        shares.push_back({cell, 1, column++});
      continue;
    }
    weights.for_each([&](const Index3& cell, double weight) { shares.push_back({cell, weight, column}); });
    ++column;
  }
  return column;
}

}  // namespace

Index AmountTable::most_rows() const {
  constexpr Index kMostValues = 1 << 21;
  return std::max<Index>(kMostValues / columns_, 1);
}

const double* AmountTable::find(Index row) const {
  if (row < first_row_ || row >= first_row_ + rows_) return nullptr;
  return values_.get() + (row - first_row_) * columns_;
}

void AmountTable::hold(Index first_row, std::span<const double> rows, Storage& storage) {
  values_ = storage.upload(rows);
  first_row_ = first_row;
  rows_ = std::ssize(rows) / columns_;
}

// A source adds to its cells in every rank's halo too, since a sweep computes there.
Sources::Sources(const Plan& plan, const SweepRules& rules, Storage& storage)
    : plan_(plan), storage_(storage) {
  const Layout& layout = storage.layout();
  const Box reached = layout.block.grown(rules.exchanged_part(layout.halo));
  for (const FieldPlan& field : plan.fields) {
    std::vector<CellList>& lists = lists_.emplace_back();
    for (const Injection& injection : field.injections) {
      std::vector<CellWeight> shares;
      for (int term = 0; term < std::ssize(injection.terms); ++term)
        add_shares_of(plan.problem, injection.terms[term].source, term, shares);
      if (const std::optional<int> owner = injection.table; owner && field.is_cotangent) {
        probe_columns_[*owner] = add_shares_of(plan.problem, plan.recording.probes[*owner], shares);
      } else if (owner) {
        add_shares_of(plan.problem, *owner, std::nullopt, shares);
        if (tables_.emplace(*owner, std::ssize(plan.problem.sources[*owner].points)).second)
          hold_rows_round(*owner, 0);
      }
      lists.push_back(
          make_cell_list(images_in(reached, std::move(shares), layout.shape, field.periodic), storage));
    }
  }
}

// One more row, of zeros, serves all the steps after the file's last.
void Sources::hold_rows_round(int source, Index row) {
  const Source& given = plan_.problem.sources[source];
  const auto& series = std::get<SharedRows>(given.amount);
  AmountTable& table = tables_.at(source);
  const Index first = row - row % table.most_rows();
  std::vector<double> amounts(std::min(table.most_rows(), series.rows() + 1 - first) * series.columns);
  const std::span<const double> rest = std::span(*series.values).subspan(first * series.columns);
  for (std::size_t i = 0; i < std::min(amounts.size(), rest.size()); ++i) amounts[i] = rest[i] * given.scale;
  table.hold(first, amounts, storage_);
}

std::vector<Inject> Sources::injects(int field, const std::function<double(const Injection::Term&)>& amount,
                                     const std::function<const double*(const Injection&)>& table) const {
  std::vector<Inject> injects;
  for (const CellList& list : lists_[field]) {
    const Injection& injection = plan_.fields[field].injections[injects.size()];
    Inject& inject = injects.emplace_back(Inject{&list, injection.channel, {}});
    for (const Injection::Term& term : injection.terms)
      inject.amounts.push_back(list.cells.empty() ? 0 : amount(term));
    if (injection.table) inject.table = table(injection);
  }
  return injects;
}

Index Sources::columns_of(int field, const Injection& injection) const {
  const int owner = injection.table.value();
  return plan_.fields[field].is_cotangent ? probe_columns_.at(owner) : tables_.at(owner).columns();
}

void Sources::add_to(Sweep& sweep, std::span<const double> scalars) {
  const auto step = static_cast<Index>(scalars[HostCode::kStep]);
  const auto amount = [&](const Injection::Term& term) {
    const Source& source = plan_.problem.sources[term.source];
    if (const auto* series = std::get_if<SharedRows>(&source.amount))
      return (step < series->rows() ? series->row(step).front() : 0.0) * source.scale;
    const std::vector<double> amounts = evaluate(plan_.source_amounts[term.source], scalars);
    return amounts[amounts.size() == 1 ? 0 : term.amount] * source.scale;
  };
  const auto table = [&](const Injection& injection) {
    const int source = injection.table.value();
    const Index row = std::min(step, std::get<SharedRows>(plan_.problem.sources[source].amount).rows());
    if (tables_.at(source).find(row) == nullptr) {
      sweep.run();
      hold_rows_round(source, row);
    }
    return tables_.at(source).find(row);
  };
  for (int field = 0; field < std::ssize(lists_); ++field) {
    if (!lists_[field].empty() && !plan_.fields[field].is_cotangent)
      sweep.add_points(Node::Kind::sources, field, {.injects = injects(field, amount, table)});
  }
}

void Sources::add_shares(Sweep& sweep, int source, int field, Backend& backend) const {
  sweep.run();
  const Layout& layout = storage_.layout();
  std::vector<CellWeight> shares;
  add_shares_of(plan_.problem, source, 0, shares);
  const CellList list =
      make_cell_list(images_in(layout.block, std::move(shares), layout.shape, {}), storage_);
  Volume& volume = storage_.in_slot(plan_.fields[field].levels.front());
  volume.forget_surroundings();
  if (list.cells.empty()) return;
  const Task task = Inject{.list = &list, .channel = 0, .amounts = {1}, .buffer = volume.cells};
  backend.run(layout, {&task, 1});
  backend.wait(Lane::compute);
}

}  // namespace fp64sim
