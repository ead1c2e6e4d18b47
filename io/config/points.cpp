// sources and probes, and their points.
#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/core/wording.hpp"
#include "engine/ir/algebra.hpp"
#include "io/config/frames.hpp"
#include "io/config/reader.hpp"

namespace fp64sim {
namespace {

using yaml::Node;

constexpr Index kMostSourcePoints = 100'000;

double centre(const Grid& grid, int axis, Index cell) {
  return grid.origin[axis] + (static_cast<double>(cell) + 0.5) * grid.spacing[axis];
}

Numbers3 read_point(Reader& reader, const Node& node) {
  if (!node.is_map()) node.expected("a point", "a point names its axes: {x: .., y: .., z: ..}");
  const Section axes(&node, "a point");
  const Grid& grid = reader.problem.grid;
  Numbers3 numbers;
  for (const int axis : {kX, kY, kZ}) {
    const bool is_implied = grid.shape[axis] == 1 && axes.find(kAxisNames.substr(axis, 1)) == nullptr;
    const double middle = centre(grid, axis, 0);
    numbers[axis] = is_implied ? Number{middle, canonical_text(middle)} : reader.coordinate(axes, axis);
  }
  return numbers;
}

// Moves a source's points off the field's walls, to the outermost centres. On a periodic axis they stay.
void move_between_centres(std::vector<Point>& points, const Grid& grid, const Field& field) {
  for (const int axis : {kZ, kY, kX}) {
    if (field.faces[axis][0].rule == Rule::periodic && grid.shape[axis] > 1) continue;
    for (Point& point : points)
      point[axis] = std::clamp(point[axis], centre(grid, axis, 0), centre(grid, axis, grid.shape[axis] - 1));
  }
}

bool names_a_file(const Node& at) { return at.entry("file") != nullptr || at.entry("dataset") != nullptr; }

// How many points a section's files and lines may have in all.
struct Allowance {
  std::string_view section;
  Index most;
  Index used = 0;

  bool take(Index points) { return (used += std::min(points, most + 1)) <= most; }
  std::string passed() const { return fmt::format("passes the limit of {} points in all {}", most, section); }
};

// With a `key`, the points are part of the problem's identity.
std::vector<Point> read_point_file(Reader& reader, const Node& node, Allowance& allowance,
                                   const std::string& key = {}) {
  const ArrayFile file = reader.array_file(Section(&node, "a file of points"));
  const Array array = open_array(file);
  if (array.axes() != 2 || array.shape()[1] != 3) {
    file.refuse(fmt::format("has the shape {}, but points are [points, 3]", shape_text(array.shape())),
                "save a row of x, y and z for each point, as in numpy.column_stack([x, y, z])");
  }
  if (!allowance.take(array.shape()[0])) file.refuse(allowance.passed());
  const std::vector<double> values = reader.finite_values(array, file);
  std::vector<Point> points(array.shape()[0]);
  for (std::size_t row = 0; row < points.size(); ++row) {
    points[row] = {values[3 * row + 2], values[3 * row + 1], values[3 * row]};
    for (const int axis : {kX, kY, kZ}) {
      if (const auto fault = outside_the_box(reader.problem.grid, axis, points[row][axis])) {
        file.refuse(fmt::format("has a point in row {} whose {}", row, *fault),
                    "the columns are x, y and z, in the grid's units, not in cells");
      }
    }
  }
  if (!key.empty()) reader.facts.add(key, content_text(array.shape(), values), node.where(), {file, array});
  return points;
}

Interpolation read_interpolation(const Section& section) {
  return static_cast<Interpolation>(read_choice(section.find("interpolation"), {"linear", "sinc"}));
}

// 1 for a series that all points share, or else one for each of the `points` of a file.
Index columns_of(const Array& array, const ArrayFile& file, std::optional<Index> points) {
  const Extents& shape = array.shape();
  if (points) {
    if (shape.size() == 1) return 1;
    if (shape.size() == 2 && (shape[1] == 1 || shape[1] == *points)) return shape[1];
    file.refuse(fmt::format("has the shape {}, but a source of {} takes [steps] or [steps, {}]",
                            shape_text(shape), counted(*points, "point"), *points),
                shape.size() == 2 && shape[0] == *points ? "save its transpose" : "");
  }
  if (std::ranges::count(shape, element_count(shape)) == 0) {
    file.refuse(
        fmt::format("has the shape {}, but a source takes one value for each step", shape_text(shape)),
        "save an array with one axis; or, for [steps, points], give the points as at: {file: ..}");
  }
  return 1;
}

SharedRows read_series(Reader& reader, const Node& node, std::optional<Index> points,
                       const std::string& key) {
  const ArrayFile file = reader.array_file(Section(&node, "a source's file"));
  const Array stored = open_array(file);
  const Array array = stored.axes() == 2 ? with_time_first(stored) : stored;
  const Index count = element_count(array.shape());
  const Index columns = columns_of(array, file, points);
  if (count > limits::kSourceValues) {
    file.refuse(fmt::format("holds {} values; the limit for a source is {}", count, limits::kSourceValues));
  }
  std::vector<double> values = reader.finite_values(array, file);
  reader.facts.add(key, content_text(columns == 1 ? Extents{count} : array.shape(), values), node.where(),
                   {file, array});
  const FileOrder& order =
      reader.recipes->sources[static_cast<int>(reader.problem.sources.size())] = {stored, array};
  if (const std::vector<double>* other = reader.replacement(key.substr(0, key.rfind('.')), values.size()))
    values = order.from_file(*other);
  return {std::make_shared<const std::vector<double>>(std::move(values)), columns};
}

// All but the amount.
Source read_place(Reader& reader, const Node& node, const Section& section, Allowance& allowance,
                  const std::string& key) {
  const auto [index, channels] = reader.stored_channels(section.require("field"));
  const Field& field = reader.problem.fields[index];
  refuse_if_fed(field, section.require("field"));
  reader.facts.add(key + ".field", field.name + shape_text(Extents(channels.begin(), channels.end())),
                   node.where());
  Source source{index, channels, {}, nullptr};
  if (const Node& at = section.require("at"); names_a_file(at)) {
    source.points = read_point_file(reader, at, allowance, key + ".at");
  } else {
    const Numbers3 point = read_point(reader, at);
    reader.facts.add(key + ".at", numbers_text(point), at.where());
    source.points = {values_of(point)};
  }
  move_between_centres(source.points, reader.problem.grid, field);
  source.interpolation = read_interpolation(section);
  if (source.interpolation == Interpolation::sinc)
    reader.facts.add(key + ".interpolation", "sinc", section.require("interpolation").where());
  return source;
}

// A rate is per volume, and one number for all axes gives a flat grid a thickness that nobody chose.
void require_chosen_thickness(const Reader& reader, const Node& rate) {
  const Section section(reader.config.tree->find("grid"), "grid");
  const std::string_view key = section.find("size") != nullptr ? "size" : "spacing";
  const Node* given = section.find(key);
  if (given == nullptr || !given->is_scalar()) return;
  const Grid& grid = reader.problem.grid;
  std::string letters, flat;
  double thickness = 1;
  for (const int axis : {kX, kY, kZ}) {
    (grid.shape[axis] > 1 ? letters : flat) += kAxisNames[axis];
    if (grid.shape[axis] == 1) thickness = grid.spacing[axis];
  }
  if (thickness == 1) return;
  const auto for_axes = [&](std::string_view axes) {
    std::string text;
    for (const char letter : axes)
      text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", letter, given->text);
    return fmt::format("{}: {{{}}}", key, text);
  };
  rate.fail(
      fmt::format("a rate is per volume, and the single number in grid.{} makes this grid {} thick along "
                  "{}, where it has one cell",
                  key, thickness, flat[0]),
      fmt::format(
          "name the axes: '{}' for a source per unit of thickness, or '{}' if that thickness is meant",
          for_axes(letters), for_axes("xyz")));
}

void read_source(Reader& reader, const Node& node, Allowance& allowance, const std::string& key) {
  const Section section(&node, "a source");
  Source source = read_place(reader, node, section, allowance, key);
  section.refuse_both("add", "rate");
  const std::string how = section.find("rate") != nullptr ? "rate" : "add";
  const Node& amount =
      section.require(how, "give the amount per step as 'add', or per time and volume as 'rate'");
  if (how == "rate") require_chosen_thickness(reader, amount);
  const Real3& spacing = reader.problem.grid.spacing;
  const double volume = spacing[kX] * spacing[kY] * spacing[kZ];
  const bool dt_varies = reader.problem.time.varies;
  if (how == "rate" && !dt_varies) source.scale = reader.problem.time.dt / volume;
  if (amount.is_map() && dt_varies) {
    amount.fail("dt varies from step to step, so a source cannot read a file with a value for each step",
                "give the amount as an expression of t, or fix dt");
  }
  std::vector<Source>& sources = reader.problem.sources;
  if (!amount.is_map()) {
    Resolver resolver(reader.names, Context::source);
    const Field& field = reader.problem.fields[source.field];
    algebra::Expression value = reader.field_value(resolver, amount, field, source.channels, key + "." + how);
    if (how == "rate" && dt_varies)
      value = value * (algebra::Expression(algebra::make_term(term::TimeStep{})) / volume);
    source.amount = value.term;
    sources.push_back(std::move(source));
    return;
  }
  std::optional<Index> listed_points;
  if (names_a_file(section.require("at"))) listed_points = std::ssize(source.points);
  source.amount = read_series(reader, amount, listed_points, key + "." + how);
  sources.push_back(std::move(source));
}

std::vector<Point> read_line(Reader& reader, const Section& section, Allowance& allowance) {
  for (const char* key : {"from", "to", "count"}) section.refuse_both("at", key);
  const Point from = values_of(read_point(reader, section.require("from")));
  const Point to = values_of(read_point(reader, section.require("to")));
  const Index count = reader.integer(section.require("count"), "the number of points");
  if (!allowance.take(count)) section.require("count").fail("this line " + allowance.passed());
  std::vector<Point> points(count, from);
  for (Index i = 1; i < count; ++i) {
    for (const int axis : {kZ, kY, kX}) {
      const double step = (to[axis] - from[axis]) / static_cast<double>(count - 1);
      points[i][axis] = i == count - 1 ? to[axis] : from[axis] + static_cast<double>(i) * step;
    }
  }
  return points;
}

std::vector<Point> read_probe_points(Reader& reader, const Section& section, Allowance& allowance) {
  if (section.find("from") != nullptr || section.find("to") != nullptr || section.find("count") != nullptr)
    return read_line(reader, section, allowance);
  const Node& at = section.require("at", "give 'at', or 'from', 'to' and 'count' for a line");
  if (names_a_file(at)) return read_point_file(reader, at, allowance);
  if (at.is_list() && (at.items.empty() || at.items[0]->is_scalar())) {
    at.expected("a point, or a list of points", "a point names its axes: {x: .., y: .., z: ..}");
  }
  std::vector<Point> points;
  for (const Node* point : one_or_many(at)) points.push_back(values_of(read_point(reader, *point)));
  return points;
}

// A probe works out a ghost on the host, from the one cell that it has sampled.
void refuse_ghosts_from_fields(const Problem& problem, const Probe& probe, const Node& node) {
  const Field& field = problem.fields[probe.field];
  for (const auto& [axis, side] : walls_read_by(problem, probe)) {
    if (!field.faces[axis][side].reads_fields()) continue;
    const char letter = kAxisNames[axis];
    node.fail(fmt::format("the wall {}_{} of {} reads fields, so a probe cannot lie between it and the "
                          "centres at {} = {}",
                          letter, side == 0 ? "low" : "high", in_quotes(field.name), letter,
                          centre(problem.grid, axis, side * (problem.grid.shape[axis] - 1))),
              fmt::format("for the value on that wall, let a stage set another field to ({0} + {0}[{1}{2}1]) "
                          "/ 2, and probe that field at those centres",
                          field.name, letter, side == 0 ? '-' : '+'));
  }
}

}  // namespace

std::vector<std::pair<int, int>> walls_read_by(const Problem& problem, const Probe& probe) {
  constexpr double kRounding = 1e-9;  // of a cell
  const Grid& grid = problem.grid;
  std::vector<std::pair<int, int>> walls;
  for (const int axis : {kX, kY, kZ}) {
    for (const int side : {0, 1}) {
      const double last = centre(grid, axis, side * (grid.shape[axis] - 1));
      const auto lies_beyond = [&](const Point& point) {
        return (side == 0 ? last - point[axis] : point[axis] - last) > kRounding * grid.spacing[axis];
      };
      if (grid.shape[axis] > 1 && std::ranges::any_of(probe.points, lies_beyond))
        walls.emplace_back(axis, side);
    }
  }
  return walls;
}

Array with_time_first(const Array& array) {
  const std::vector<Dimension>& axes = array.dimensions();
  const auto time =
      static_cast<int>(std::ranges::find(axes, Dimension::kTime, &Dimension::role) - axes.begin());
  if (time == 0 || time == array.axes()) return array;
  std::vector<int> order = all_channels(array.axes());
  std::rotate(order.begin(), order.begin() + time, order.begin() + time + 1);
  return array.transposed(order).noting("axes' names");
}

void read_sources(Reader& reader, const Node* sources) {
  if (sources == nullptr || (sources->is_map() && sources->entries.empty())) return;
  Allowance allowance{"sources", kMostSourcePoints};
  int number = 0;
  for (const Node* node : one_or_many(*sources))
    read_source(reader, *node, allowance, fmt::format("sources.{}", number++));
}

std::vector<Probe> read_probes(Reader& reader, const Node* probes) {
  std::vector<Probe> result;
  Allowance allowance{"probes", limits::kProbePoints};
  for (const auto& [name, value] : named_entries(probes, "middle: {field: u, at: {x: 1, y: 1, z: 1}}")) {
    if (!is_safe_file_name(name->text)) {
      name->fail(fmt::format("{} cannot be the name of a probe", in_quotes(name->text)),
                 "it names a file, so use up to 100 letters, digits, _ and -");
    }
    const Section section(value.get(), "a probe");
    const auto [field, channels] = reader.stored_channels(section.require("field"));
    result.push_back({name->text, field, channels, reader.cadence(section).value_or(Cadence()),
                      read_probe_points(reader, section, allowance), read_interpolation(section),
                      read_flag(section.find("last"))});
    refuse_ghosts_from_fields(reader.problem, result.back(), *name);
    if (const Node* observed = section.find("observed"))
      result.back().observed = read_observed(reader, *observed, result.back());
  }
  return result;
}

}  // namespace fp64sim
