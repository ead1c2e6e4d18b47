#include "engine/transform/calculus/ghosts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <string>

#include "engine/analysis/linearisation.hpp"
#include "engine/analysis/single_reads.hpp"
#include "engine/core/wording.hpp"
#include "engine/ir/walls/wall_terms.hpp"

namespace fp64sim::calculus {
namespace {

using algebra::applied;
using algebra::where;

constexpr Index kMostWallTerms = 20'000;
constexpr Index kTermsOfARoot = 40;
constexpr std::size_t kMostCoupled = 12;

std::string wall_name(const Field& field, int axis, int side) {
  return fmt::format("the wall {}_{} of {}", kAxisNames[axis], side == 0 ? "low" : "high",
                     in_quotes(field.name));
}

bool is_step_function(const Term& term) {
  constexpr std::array kSteps{Op::less,  Op::less_equal, Op::greater, Op::greater_equal, Op::floor, Op::ceil,
                              Op::round, Op::sign,       Op::mod};
  const auto* apply = std::get_if<term::Apply>(&term.node);
  return apply != nullptr && std::ranges::count(kSteps, apply->op) > 0;
}

Expression finite_or(const Expression& value, const Expression& otherwise) {
  return where(applied(Op::abs, {value}) < HUGE_VAL, value, otherwise);
}

}  // namespace

Face without_values(const Face& face) {
  if (face.rule == Rule::dirichlet) return {Rule::dirichlet, Expression(0.0).term, {}};
  return {face.rule == Rule::constant ? Rule::zero : Rule::reflect, {}, {}};
}

// The rise of `unknown` is formula - share_of_cell * c. The formula's fields stand for their values on the
// wall.
struct Ghosts::Row {
  Component unknown;
  TermPtr formula;
  double share_of_cell;
  std::map<Component, Expression> slopes{};  // by each unknown that it reads
  bool is_linear = true;
  bool jumps = false;
};

void Ghosts::spend(const Position& where, Index terms) {
  spent_ += terms;
  if (spent_ <= kMostWallTerms) return;
  throw ConfigError(where, "this reads too many cells beyond a wall whose value reads fields",
                    "copy the field to one with plain walls, and apply wide kernels to the copy");
}

Expression Ghosts::lacking(const Component& read, const Index3& offset, const Position& where) {
  where_ = where;
  return lacking_up_to(read, offset, kX);
}

const Face& Ghosts::face_at(const Site& site, int field) const {
  return problem_.fields[field].faces[site.axis][site.side];
}

Expression Ghosts::plain(const Component& read, const Index3& offset) const {
  return algebra::make_term(term::FieldRead{read.field, read.level, {{read.channel, offset}}, {}}, {}, 1,
                            where_);
}

Expression Ghosts::value(const Component& read, const Index3& offset, int last_axis) {
  return plus(plain(read, offset), lacking_up_to(read, offset, last_axis));
}

// Edges and corners are filled along z, then y, then x. So a later rule, even a plain one, acts on what the
// earlier ghosts lack too.
Expression Ghosts::lacking_up_to(const Component& read, const Index3& offset, int last_axis) {
  if (last_axis < 0) return 0;
  const std::tuple key(read, offset, last_axis);
  if (const auto known = lacks_.find(key); known != lacks_.end()) return known->second;
  const int axis = last_axis, side = offset[axis] > 0 ? 1 : 0;
  const Face& face = problem_.fields[read.field].faces[axis][side];
  Expression result = lacking_up_to(read, offset, axis - 1);
  const bool is_edge = result.number() != 0.0;
  if (face.rule == Rule::periodic || !(is_edge || face.reads_fields())) return result;
  const Index length = problem_.grid.shape[axis], reach = std::abs(offset[axis]);
  for (Index distance = 0; distance < std::min(reach, length); ++distance) {  // of the cell from the wall
    spend(where_);
    Site site{axis, side, offset};
    site.beside[axis] = side == 0 ? -distance : distance;
    Expression lack = share_of_values(read, site, reach - distance);
    if (is_edge) lack = plus(image(read, site, reach - distance), lack) - plain(read, offset);
    result = where(is_wall_layer(axis, side == 0 ? distance : length - 1 - distance), lack, result);
  }
  return lacks_.emplace(key, result).first->second;
}

Expression Ghosts::in_cell(const Component& read, const Site& site, Index inwards) {
  return value(read, site.inwards(inwards), site.axis - 1);
}

// The m-th ghost under the rule without its values.
Expression Ghosts::image(const Component& read, const Site& site, Index ghost) {
  const Rule rule = face_at(site, read.field).rule;
  if (rule == Rule::zero || rule == Rule::constant) return 0;
  if (rule == Rule::nearest || (rule == Rule::mirror && problem_.grid.shape[site.axis] == 1))
    return in_cell(read, site);
  const Expression inner = in_cell(read, site, rule == Rule::mirror ? ghost : ghost - 1);
  return rule == Rule::dirichlet ? -inner : inner;
}

// What the values add to that.
Expression Ghosts::share_of_values(const Component& read, const Site& site, Index ghost) {
  const Face& face = face_at(site, read.field);
  if (!face.value) return 0;
  const auto given = [&](const TermPtr& term) {
    return channel(placed(term, read, site, face.rule == Rule::constant ? ghost : 0), read.channel);
  };
  if (face.rule == Rule::constant) return given(face.value);
  const bool has_rise = is_implicit(read.field, site);
  if (face.rule == Rule::dirichlet) return 2 * (has_rise ? on_wall(read, site) : given(face.value));
  const auto cells = static_cast<double>(2 * ghost - 1);
  if (has_rise && (face.rule == Rule::neumann || ghost == 1)) return 2 * cells * rise(read, site);
  const double distance = cells * problem_.grid.spacing[site.axis];
  if (face.rule == Rule::neumann) return distance * given(face.value);
  const Expression a = distance / 2 * given(face.transfer);
  return 2 * a / (1 + a) * (given(face.value) - in_cell(read, site, ghost - 1));
}

bool Ghosts::is_on_wall(int field, int reader) const {
  return field == reader || setting_.materials.changes(field);
}

bool Ghosts::is_implicit(int field, const Site& site) const {
  const auto reads_wall_values = [&](const TermPtr& term) {
    return term && any_part(*term, [&](const Term& part) {
             const auto* read = std::get_if<term::FieldRead>(&part.node);
             return read != nullptr && is_on_wall(read->field, field);
           });
  };
  const Face& face = face_at(site, field);
  return reads_wall_values(face.value) || reads_wall_values(face.transfer);
}

// A rule without a value means nothing for a field whose ghosts no stage reads, such as one that only reacts.
Expression Ghosts::on_wall(const Component& read, const Site& site) {
  const Face& face = face_at(site, read.field);
  const Expression cell = in_cell(read, site);
  if (is_implicit(read.field, site)) return cell + rise(read, site);
  if (face.rule == Rule::dirichlet) return channel(placed(face.value, read, site, 0), read.channel);
  if (face.rule == Rule::periodic) return 0.5 * (cell + in_cell(read, site, -1));
  if (!face.value && setting_.reaches[read.field][site.axis] == 0) {
    if (problem_.grid.shape[site.axis] == 1) return cell;
    setting_.extrapolated.emplace(read.field, site.axis);
    return cell + 0.5 * (cell - in_cell(read, site, 1));
  }
  const Expression mirrored = image(read, site, 1);
  return plus(mirrored.term == cell.term ? cell : 0.5 * (cell + mirrored),
              times(0.5, share_of_values(read, site, 1)));
}

// A term of the reader's wall, taken on the wall or in the m-th ghost. `trial` stands in for those rises.
Expression Ghosts::placed(const TermPtr& term, const Component& reader, const Site& site, Index ghost,
                          const Rises& trial) {
  if (reader.level > 0 && term->contains<term::Time, term::StepNumber, term::ScalarRead>()) {
    throw ConfigError(
        where_,
        fmt::format("this reads a past level beyond a wall whose value reads fields, but {} also "
                    "reads the time or a scalar, and those have no past levels",
                    wall_name(problem_.fields[reader.field], site.axis, site.side)),
        "compute this into a field, and read that field's past level");
  }
  PeriodicAxes periodic{};
  for (int axis = 0; axis < 3; ++axis)
    periodic[axis] = problem_.fields[reader.field].faces[axis][0].rule == Rule::periodic;
  return algebra::replaced(
      at_position(term, reader.field, site, ghost, {}), [&](const TermPtr& part) -> TermPtr {
        const auto* read = std::get_if<term::FieldRead>(&part->node);
        if (read == nullptr) return nullptr;
        if (!is_on_wall(read->field, reader.field))
          return shifted(setting_.materials.read(*part, periodic), site.beside).term;
        std::vector<Expression> channels;
        for (const term::ChannelRead& each : read->reads) {
          const Component wanted{read->field, reader.level, each.channel};
          const auto tried = trial.find(wanted);
          channels.push_back(tried != trial.end() ? plus(in_cell(wanted, site), tried->second)
                                                  : on_wall(wanted, site));
        }
        return stacked(channels).term;
      });
}

// `shift` is that of a formula inside the wall's value.
TermPtr Ghosts::at_position(const TermPtr& term, int field, const Site& site, Index ghost,
                            const Index3& shift) const {
  const Grid& grid = problem_.grid;
  return algebra::replaced(term, [&](const TermPtr& part) -> TermPtr {
    if (const auto* moved = std::get_if<term::Shifted>(&part->node))
      return at_position(part->operands[0], field, site, ghost, shift + moved->shift);
    if (!part->is<term::Coordinate, term::CellIndex>()) return nullptr;
    const auto* centre = std::get_if<term::Coordinate>(&part->node);
    const int axis = centre != nullptr ? centre->axis : std::get<term::CellIndex>(part->node).axis;
    if (axis != site.axis && site.beside[axis] == 0 && shift[axis] == 0) return part;
    const auto length = static_cast<double>(grid.shape[axis]);
    const double beyond = ghost == 0 ? 0.5 : static_cast<double>(ghost);
    Expression index = index_along(axis) + static_cast<double>(site.beside[axis]);
    if (problem_.fields[field].faces[axis][0].rule == Rule::periodic)
      index = applied(Op::mod, {index, length});
    if (axis == site.axis) index = site.side == 0 ? -beyond : length - 1 + beyond;
    index = plus(index, static_cast<double>(shift[axis]));
    return (centre != nullptr ? grid.origin[axis] + (index + 0.5) * grid.spacing[axis] : index).term;
  });
}

Ghosts::Row Ghosts::row_of(const Component& unknown, const Site& site) const {
  const Face& face = face_at(site, unknown.field);
  const double distance = problem_.grid.spacing[site.axis] / 2;
  Expression formula = face.value;
  if (face.rule == Rule::neumann) formula = distance * formula;
  if (face.rule == Rule::constant) formula = 0.5 * formula;
  if (face.rule == Rule::robin)
    formula =
        distance * Expression(face.transfer) * (formula - algebra::whole_field(problem_, unknown.field));

  Variables variables{.fields = {}, .most_reads = kMostCoupled};
  std::set<int> all;
  for (int field = 0; field < std::ssize(problem_.fields); ++field) {
    if (!is_on_wall(field, unknown.field)) continue;
    all.insert(field);
    if (is_implicit(field, site)) variables.fields.insert(field);
  }
  Row row{unknown, with_single_reads(problem_, formula.term, all, unknown.channel),
          face.rule == Rule::dirichlet ? 1 : (face.rule == Rule::constant ? 0.5 : 0)};
  const std::optional<Linearisation> linear =
      row.formula ? linearise(problem_, row.formula, variables) : std::nullopt;
  if (!linear) return {unknown, nullptr, 0};
  row.is_linear = !linear->nonlinear;
  for (const auto& [read, slope] : linear->coefficients)
    row.slopes.emplace(Component{read.field, unknown.level, read.reads[0].channel}, slope);
  const auto is_unknown = [&](const Term& part) {
    const auto* read = std::get_if<term::FieldRead>(&part.node);
    return read != nullptr && variables.fields.contains(read->field);
  };
  for (const Term* part : parts_of(*row.formula)) {
    row.jumps |= is_step_function(*part) && any_part(*part, is_unknown);
    if (!is_unknown(*part)) continue;
    const auto& read = std::get<term::FieldRead>(part->node);  // one that only a condition reads has no slope
    row.slopes.emplace(Component{read.field, unknown.level, read.reads[0].channel}, 0.0);
  }
  return row;
}

Expression Ghosts::rise(const Component& read, const Site& site) {
  if (const auto known = rises_.find({read, site}); known != rises_.end()) return known->second;
  std::vector<Row> rows;
  Rises rises{{read, 0.0}};
  for (std::vector pending{read}; !pending.empty();) {
    rows.push_back(row_of(pending.back(), site));
    pending.pop_back();
    if (!rows.back().formula || rows.size() > kMostCoupled) {
      throw ConfigError(
          face_at(site, read.field).value->where,
          fmt::format("{} couples too many values: the limit is {} fields and channels",
                      wall_name(problem_.fields[read.field], site.axis, site.side), kMostCoupled),
          "compute a part of its value into a field, in a stage");
    }
    for (const auto& entry : rows.back().slopes) {
      if (rises.emplace(entry.first, 0.0).second) pending.push_back(entry.first);
    }
  }
  const auto linearised_at = [&](const Values& tried) {
    for (std::size_t i = 0; i < rows.size(); ++i) rises.at(rows[i].unknown) = tried[i];
    return linearised(rows, site, rises);
  };
  Values found = eliminated(linearised_at(Values(rows.size(), 0.0)));
  if (found.empty()) {
    throw ConfigError(
        face_at(site, read.field).value->where,
        fmt::format("{} does not fix its value there",
                    wall_name(problem_.fields[read.field], site.axis, site.side)),
        "in a wall's value a field stands for its value on that wall, so {dirichlet: u} says only "
        "that u == u; for no flux, write reflect");
  }
  if (!std::ranges::all_of(rows, &Row::is_linear)) {
    WallEquations equations{{}, linearised_at, std::ranges::any_of(rows, &Row::jumps)};
    for (const Row& row : rows) equations.cells.push_back(in_cell(row.unknown, site));
    spend(where_, kTermsOfARoot);
    found = wall_roots(equations);
  }
  for (std::size_t i = 0; i < rows.size(); ++i) rises_.emplace(std::pair(rows[i].unknown, site), found[i]);
  return found.front();
}

// A slope that is not finite, as that of abs(T - 300)^0.25 * (T - 300) at 300, counts as 0.
std::vector<Values> Ghosts::linearised(const std::vector<Row>& rows, const Site& site, const Rises& rises) {
  std::vector<Values> matrix;
  for (const Row& row : rows) {
    const Index ghost = face_at(site, row.unknown.field).rule == Rule::constant ? 1 : 0;
    const auto now = [&](const Expression& term) {
      return placed(term.term, row.unknown, site, ghost, rises);
    };
    Values& entries = matrix.emplace_back();
    for (const Row& column : rows) {
      const auto found = row.slopes.find(column.unknown);
      Expression slope = found != row.slopes.end() ? now(found->second) : 0.0;
      if (!row.is_linear) slope = finite_or(slope, 0);
      entries.push_back(minus(&column == &row ? 1 : 0, slope));
    }
    const Expression wanted = minus(now(row.formula), times(row.share_of_cell, in_cell(row.unknown, site)));
    entries.push_back(minus(wanted, rises.at(row.unknown)));
  }
  return matrix;
}

}  // namespace fp64sim::calculus
