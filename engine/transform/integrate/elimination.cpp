#include "engine/transform/integrate/elimination.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "engine/core/limits.hpp"

namespace fp64sim::integrate {
namespace {

Column in_cell(int unknown) { return {unknown, {}}; }

Expression entry_of(const LinearRow& row, const Column& column) {
  const auto found = row.entries.find(column);
  return found != row.entries.end() ? found->second : 0.0;
}

void subtract(LinearRow& row, const Expression& factor, const LinearRow& other) {
  for (const auto& [column, value] : other.entries) {
    const auto [entry, is_new] = row.entries.emplace(column, -(factor * value));
    if (!is_new) entry->second = entry->second - factor * value;
  }
  row.right = row.right - factor * other.right;
}

void swap_where(const Expression& condition, LinearRow& first, LinearRow& second) {
  SparseRow either = first.entries;
  either.insert(second.entries.begin(), second.entries.end());
  for (const auto& entry : either) {
    const Expression a = entry_of(first, entry.first), b = entry_of(second, entry.first);
    first.entries.insert_or_assign(entry.first, where(condition, b, a));
    second.entries.insert_or_assign(entry.first, where(condition, a, b));
  }
  const Expression a = first.right, b = second.right;
  first.right = where(condition, b, a);
  second.right = where(condition, a, b);
}

class Eliminator {
 public:
  explicit Eliminator(std::vector<LinearRow> rows) : rows_(std::move(rows)) {
    for (int unknown = 0; unknown < std::ssize(rows_); ++unknown) open_.insert(unknown);
    local_ = open_;
    for (const LinearRow& row : rows_) {
      for (const auto& entry : row.entries) {
        if (entry.first.second != Index3{}) local_.erase(entry.first.first);
      }
    }
  }

  std::optional<Elimination> run() {
    constexpr Index kSize = limits::kCoupledUnknowns, kMostWork = kSize * kSize * kSize / 3;
    std::vector<int> order;
    while (!local_.empty()) {
      order.push_back(cheapest());
      eliminate(order.back());
      if (work_ > kMostWork) return std::nullopt;
    }
    Elimination result;
    for (const int unknown : open_) result.remaining.emplace(unknown, rows_[unknown]);
    for (auto unknown = order.rbegin(); unknown != order.rend(); ++unknown)
      result.eliminated.emplace(*unknown, substituted(rows_[*unknown], result.eliminated));
    return result;
  }

 private:
  // Markowitz's rule: the one that can fill in the fewest entries.
  int cheapest() const {
    std::vector<std::size_t> readers(rows_.size());
    for (const int row : open_) {
      for (const auto& entry : rows_[row].entries) ++readers[entry.first.first];
    }
    return *std::ranges::min_element(local_, {}, [&](int unknown) {
      return (readers[unknown] - 1) * (rows_[unknown].entries.size() - 1);
    });
  }

  // Two rows change places if the product across their diagonal is the larger. Unlike a comparison within
  // the column, that does not depend on the unknowns' units.
  void choose_pivot(int unknown) {
    LinearRow& own = rows_[unknown];
    const Column column = in_cell(unknown);
    const auto size = [](const Expression& value) { return algebra::applied(Op::abs, {value}); };
    for (const int number : local_) {
      LinearRow& other = rows_[number];
      if (!other.entries.contains(column) || !own.entries.contains(in_cell(number))) continue;
      swap_where(size(entry_of(own, column) * entry_of(other, in_cell(number))) <
                     size(entry_of(other, column) * entry_of(own, in_cell(number))),
                 own, other);
    }
  }

  // The pivot's row is divided by it, and loses that entry.
  void eliminate(int unknown) {
    local_.erase(unknown);
    open_.erase(unknown);
    choose_pivot(unknown);
    LinearRow& own = rows_[unknown];
    const Expression inverse = 1 / own.entries.extract(in_cell(unknown)).mapped();
    for (auto& entry : own.entries) entry.second = entry.second * inverse;
    own.right = own.right * inverse;
    for (const int number : open_) {
      const auto entry = rows_[number].entries.extract(in_cell(unknown));
      if (entry.empty()) continue;
      subtract(rows_[number], entry.mapped(), own);
      work_ += std::ssize(own.entries);
    }
  }

  static LinearRow substituted(const LinearRow& row, const std::map<int, LinearRow>& known) {
    LinearRow result = row;
    std::erase_if(result.entries, [&](const auto& entry) { return known.contains(entry.first.first); });
    for (const auto& [column, value] : row.entries) {
      if (known.contains(column.first)) subtract(result, value, known.at(column.first));
    }
    return result;
  }

  std::vector<LinearRow> rows_;
  std::set<int> open_;   // not yet eliminated
  std::set<int> local_;  // those of them that can be
  Index work_ = 0;
};

}  // namespace

std::optional<Elimination> eliminate_in_cells(std::vector<LinearRow> rows) {
  return Eliminator(std::move(rows)).run();
}

}  // namespace fp64sim::integrate
