#include "engine/transform/solve/linear_operator.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/wording.hpp"
#include "engine/ir/reads.hpp"

namespace fp64sim {
namespace {

using algebra::applied;
using algebra::Expression;
using Coefficients = std::map<Index3, Expression>;

constexpr std::size_t kMostNeighbours = 512;

class Analysis {
 public:
  Analysis(const Problem& problem, int unknown)
      : problem_(problem), unknown_(unknown), name_(problem.fields[unknown].name) {}

  // Empty for a term that does not read the unknown.
  Coefficients of(const Term& term) const {
    if (const auto* read = std::get_if<term::FieldRead>(&term.node))
      return is_unknown(term) ? of_read(*read, term.where) : Coefficients();
    if (const auto* apply = std::get_if<term::Apply>(&term.node)) return of_operation(apply->op, term);
    if (!any_part(term, [&](const Term& part) { return is_unknown(part); })) return {};
    refuse(term,
           term.is<term::Random>() ? "it is the seed here" : "this kernel mixes it with other channels");
  }

  [[noreturn]] void refuse_size(const Position& where) const {
    throw ConfigError(where,
                      fmt::format("this equation is too large to solve: the limit is {} cells of {} for each "
                                  "cell",
                                  kMostNeighbours, in_quotes(name_)),
                      "use narrower kernels, or store a part that does not read it in a field");
  }

 private:
  bool is_unknown(const Term& term) const {
    const auto* read = std::get_if<term::FieldRead>(&term.node);
    return read != nullptr && read->field == unknown_ && read->level == 0;
  }

  [[noreturn]] void refuse(const Term& term, std::string_view why) const {
    throw ConfigError(term.where, fmt::format("this equation is not linear in {}: {}", in_quotes(name_), why),
                      fmt::format("copy {} to another field in an earlier stage and use the copy here; a "
                                  "'repeat' round both stages brings them together",
                                  name_));
  }

  void add(Coefficients& sum, const Index3& offset, const Expression& value, const Position& where) const {
    const auto [entry, is_new] = sum.emplace(offset, value);
    if (!is_new) entry->second = entry->second + value;
    if (sum.size() > kMostNeighbours) refuse_size(where);
  }

  // Along an axis of one cell, most rules make every neighbour the cell itself.
  Index3 folded(Index3 offset) const {
    for (int axis = 0; axis < 3; ++axis) {
      const Rule rule = problem_.fields[unknown_].faces[axis][offset[axis] > 0 ? 1 : 0].rule;
      const bool copies = rule == Rule::periodic || rule == Rule::reflect || rule == Rule::mirror ||
                          rule == Rule::nearest || rule == Rule::neumann;
      if (problem_.grid.shape[axis] == 1 && copies) offset[axis] = 0;
    }
    return offset;
  }

  Coefficients of_read(const term::FieldRead& read, const Position& where) const {
    const Index3& shift = read.reads.front().shift;
    if (!read.stencil) return {{folded(shift), 1.0}};
    const Stencil& stencil = problem_.stencils[*read.stencil];
    Coefficients sum{{Index3{}, 0.0}};
    for (Index number = 0; number < product(stencil.shape); ++number) {
      const Index3 tap = cell_at(number, stencil.shape);
      for (int input = 0; input < std::ssize(read.reads); ++input) {
        if (const double weight = stencil.weight(tap, {input, 0}); weight != 0)
          add(sum, folded(read.reads[input].shift + stencil.offset(tap)), weight, where);
      }
    }
    return sum;
  }

  Coefficients of_operation(Op op, const Term& term) const {
    std::vector<Coefficients> parts;
    parts.reserve(term.operands.size());
    for (const TermPtr& operand : term.operands) parts.push_back(of(*operand));
    if (std::ranges::all_of(parts, &Coefficients::empty)) return {};

    Coefficients result;
    const auto take = [&](int part, const auto& change) {
      for (const auto& [offset, value] : parts[part]) add(result, offset, change(value), term.where);
    };
    const auto same = [](const Expression& value) { return value; };
    const auto negated = [](const Expression& value) { return -value; };
    if (op == Op::negate) {
      take(0, negated);
    } else if (op == Op::add || op == Op::subtract) {
      take(0, same);
      op == Op::add ? take(1, same) : take(1, negated);
    } else if (op == Op::multiply) {
      if (!parts[0].empty() && !parts[1].empty()) refuse(term, "it stands on both sides of this product");
      for (const int part : {0, 1})
        take(part, [&](const Expression& value) { return value * term.operands[1 - part]; });
    } else if (op == Op::divide) {
      if (!parts[1].empty()) refuse(term, "this divides by it");
      take(0, [&](const Expression& value) { return value / term.operands[1]; });
    } else if (op == Op::where) {
      if (!parts[0].empty()) refuse(term, "this condition reads it");
      take(1, [&](const Expression& value) { return algebra::where(term.operands[0], value, 0); });
      take(2, [&](const Expression& value) { return algebra::where(term.operands[0], 0, value); });
    } else {
      refuse(term, op == Op::pow       ? "it stands in this power"
                   : info(op).callable ? fmt::format("it stands inside this {}(...)", info(op).name)
                                       : "this condition reads it");
    }
    return result;
  }

  const Problem& problem_;
  int unknown_;
  std::string name_;
};

}  // namespace

LinearOperator LinearOperator::of(const Problem& problem, const TermPtr& term, int unknown) {
  const Analysis analysis(problem, unknown);
  const TermPtr spelled = expanded_reads(problem, term, unknown);
  if (!spelled) analysis.refuse_size(term->where);
  LinearOperator result{analysis.of(*spelled)};
  std::erase_if(result.coefficients, [](const auto& entry) { return entry.second.number() == 0.0; });
  return result;
}

// Neighbours with one coefficient are added before they are multiplied.
Expression LinearOperator::applied_to(int field) const {
  std::map<double, Expression> alike;
  Expression total = 0;
  for (const auto& [offset, coefficient] : coefficients) {
    const Expression value = algebra::neighbour(field, offset);
    if (const std::optional<double> number = coefficient.number(); number && !std::isnan(*number)) {
      const auto [entry, is_new] = alike.emplace(*number, value);
      if (!is_new) entry->second = entry->second + value;
    } else {
      total = total + coefficient * value;
    }
  }
  for (const auto& [number, values] : alike) total = total + number * values;
  return total;
}

Expression LinearOperator::centre() const {
  const auto found = coefficients.find({});
  return found != coefficients.end() ? found->second : 0.0;
}

Expression LinearOperator::sum() const {
  Expression total = 0;
  for (const auto& entry : coefficients) total = total + entry.second;
  return total;
}

Expression LinearOperator::sum_of_sizes() const {
  Expression total = 0;
  for (const auto& entry : coefficients) total = total + applied(Op::abs, {entry.second});
  return total;
}

bool LinearOperator::is_uniform() const {
  return std::ranges::none_of(coefficients, [](const auto& entry) {
    return any_part(*entry.second.term, [](const Term& part) {
      return part.is<term::FieldRead, term::Coordinate, term::CellIndex, term::Random>();
    });
  });
}

}  // namespace fp64sim
