#include "io/config/reader.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/wording.hpp"

namespace fp64sim {
namespace {

using yaml::Node;

double far_wall(const Grid& grid, int axis) {
  return grid.origin[axis] + static_cast<double>(grid.shape[axis]) * grid.spacing[axis];
}

std::string extent_text(const Grid& grid, int axis) {
  return fmt::format("{} runs from {:.9g} to {:.9g}", kAxisNames[axis], grid.origin[axis],
                     far_wall(grid, axis));
}

Number read_number(Names& names, const Node& node, Constants (Resolver::*resolve)(const Syntax&)) {
  if (!node.is_scalar()) node.expected("a number");
  const Syntax formula = node.expression();
  const Constants constants = (Resolver(names, Context::constant).*resolve)(formula);
  if (constants.values.size() != 1) {
    node.fail(fmt::format("expected one number, but this is a list of {}", constants.values.size()),
              "pick one, as in b[0]");
  }
  return {constants.values[0], constants_text(constants, formula),
          is_varied(*constants.formula) ? constants.formula : nullptr};
}

}  // namespace

std::string constants_text(const Constants& constants, const Syntax& formula) {
  if (!constants.reproducible) return canonical_text(formula);
  std::vector<std::string> items;
  items.reserve(constants.values.size());
  for (const double value : constants.values) items.push_back(canonical_text(value));
  return items.size() == 1 ? items[0] : list_text(items);
}

std::string numbers_text(std::span<const Number> numbers) {
  std::vector<std::string> items;
  for (const Number& number : numbers) items.push_back(number.text);
  return list_text(items);
}

Real3 values_of(const Numbers3& numbers) { return {numbers[0].value, numbers[1].value, numbers[2].value}; }

Index whole_in_range(double value, std::string_view what, Range range, const Position& where) {
  const std::optional<Index> whole = as_whole(value);
  if (whole && *whole >= range.least && *whole <= range.most) return *whole;
  if (value > static_cast<double>(range.most)) {
    throw ConfigError(where, fmt::format("{} is {}; the limit is {}", what, value, range.most));
  }
  if (value < static_cast<double>(range.least)) {
    throw ConfigError(where, fmt::format("{} must be at least {}, not {}", what, range.least, value));
  }
  throw ConfigError(where, fmt::format("{} must be a whole number, not {}", what, value),
                    "round it with floor(...) or ceil(...)");
}

std::array<const Node*, 3> axes_of(const Node* triple) {
  if (triple == nullptr || triple->is_scalar()) return {triple, triple, triple};
  if (triple->is_map()) {
    const Section axes(triple, "a triple");
    return {axes.find("z"), axes.find("y"), axes.find("x")};
  }
  if (triple->items.size() != 3) {
    triple->expected("one number, three as [z, y, x], or a map {x: .., y: .., z: ..}",
                     triple->items.size() == 2
                         ? "for two dimensions, name the axes: {x: .., y: ..}"
                         : "if one of the commas is a decimal comma, write a point: 0.5");
  }
  return {triple->items[0].get(), triple->items[1].get(), triple->items[2].get()};
}

Reading read_axes(const Section& file, const Words& layouts) {
  Reading reading;
  if (const Node* layout = file.find("layout")) reading.channels_first = read_choice(layout, layouts) == 1;
  if (const Node* axes = file.find("axes"))
    reading.axes = kAxisOrders[read_choice(axes, {std::begin(kAxisOrders), std::end(kAxisOrders)})];
  const Node* reverse = file.find("reverse");
  if (reverse == nullptr) return reading;
  std::string& letters = reading.reversed.emplace();
  for (const Node* axis : one_or_many(*reverse)) {
    const char letter = kAxisNames[read_choice(axis, {"z", "y", "x"})];
    if (letters.find(letter) != std::string::npos) axis->fail(fmt::format("{} is listed twice", letter));
    letters += letter;
  }
  return reading;
}

std::optional<std::string> outside_the_box(const Grid& grid, int axis, double position) {
  const double slack = 1e-6 * grid.spacing[axis];
  if (position >= grid.origin[axis] - slack && position <= far_wall(grid, axis) + slack) return std::nullopt;
  return fmt::format("{} = {} is outside the box, in which {}", kAxisNames[axis], position,
                     extent_text(grid, axis));
}

bool is_safe_file_name(std::string name) {
  constexpr std::size_t kLongest = 100;
  if (name.empty() || name.size() > kLongest || name[0] == '-') return false;
  std::replace(name.begin(), name.end(), '-', '_');
  return is_name("_" + name);
}

Number Reader::number(const Node& node) { return read_number(names, node, &Resolver::constants); }

Number Reader::number_with_formula(const Node& node) {
  return read_number(names, node, &Resolver::with_formula);
}

Index Reader::integer(const Node& node, std::string_view what, Range range) {
  return whole_in_range(number(node).value, what, range, node.where());
}

Index Reader::integer(const Node* node, std::string_view what, Index otherwise, Range range) {
  return node == nullptr ? otherwise : integer(*node, what, range);
}

std::optional<Cadence> Reader::cadence(const Section& section) {
  section.refuse_both("every", "every_time");
  if (const Node* every = section.find("every")) return integer(*every, "'every'");
  const Node* every_time = section.find("every_time");
  if (every_time == nullptr) return std::nullopt;
  const double time = number(*every_time).value;
  if (time <= 0) every_time->fail(fmt::format("'every_time' must be positive, but it comes to {}", time));
  return Cadence(time, problem.time);
}

Numbers3 Reader::numbers3(const Node* triple) {
  const auto nodes = axes_of(triple);
  Numbers3 numbers;
  for (const int axis : {kZ, kY, kX}) {
    if (nodes[axis] != nullptr) numbers[axis] = number(*nodes[axis]);
  }
  return numbers;
}

Index3 Reader::integers3(const Node* triple, std::string_view what, const Index3& otherwise, Range range) {
  const auto nodes = axes_of(triple);
  Index3 values{};
  for (const int axis : {kZ, kY, kX}) values[axis] = integer(nodes[axis], what, otherwise[axis], range);
  return values;
}

Number Reader::coordinate(const Section& axes, int axis) {
  const Node& given =
      axes.require(kAxisNames.substr(axis, 1), "a point names every axis that has more than one cell; " +
                                                   extent_text(problem.grid, axis));
  Number position = number(given);
  if (const auto fault = outside_the_box(problem.grid, axis, position.value))
    given.fail(*fault, "a point is in the grid's units, not in cells");
  return position;
}

TermPtr Reader::field_value(Resolver& resolver, const Node& node, const Field& field,
                            const std::vector<int>& channels, const std::string& key) {
  const Syntax syntax = node.expression();
  TermPtr value = resolver.resolve(syntax, channels);
  const int wanted = static_cast<int>(channels.size());
  if (value->channels != wanted && (value->channels != 1 || node.is_list())) {
    node.fail(fmt::format("this gives {}, but {} of {} {} being set", counted(value->channels, "channel"),
                          wanted, in_quotes(field.name), wanted == 1 ? "is" : "are"),
              fmt::format("declare the field with 'channels: {}', or pick one channel, as in u[0]",
                          value->channels));
  }
  facts.add(key, canonical_text(syntax), node.where());
  return value;
}

TermPtr Reader::single_value(Resolver& resolver, const Syntax& syntax) {
  TermPtr value = resolver.resolve(syntax);
  if (value->channels == 1) return value;
  throw ConfigError(syntax.where,
                    fmt::format("one number is needed here, but this has {} channels", value->channels),
                    "pick one, as in b[0], or add them up with channel_sum(...)");
}

int Reader::field_named(const Node& name) {
  const Symbol* symbol = names.find(read_text(name, "a field's name"));
  if (symbol != nullptr && symbol->kind == Symbol::Kind::field) return symbol->index;
  if (symbol != nullptr)
    name.fail(fmt::format("{} is a {}, not a field", in_quotes(name.text), symbol->noun()));
  std::string hint = did_you_mean(name.text, names.all_of(Symbol::Kind::field));
  if (name.text.find('[') != std::string::npos) {
    hint = "name the whole field here; a stage sets its channels from a list, with one expression for each";
  }
  name.fail("unknown field " + in_quotes(name.text), hint.empty() ? "declare it under 'fields'" : hint);
}

FieldChannels Reader::stored_channels(const Node& node) {
  const TermPtr term = Resolver(names, Context::stage).resolve(node.expression());
  const auto* read = std::get_if<term::FieldRead>(&term->node);
  const auto is_shifted = [](const term::ChannelRead& each) { return each.shift != Index3{}; };
  if (read == nullptr || read->stencil || read->level > 0 ||
      std::any_of(read->reads.begin(), read->reads.end(), is_shifted)) {
    node.expected("a field, or one of its channels as in v[2]",
                  "compute anything else into a field, in a stage");
  }
  if (problem.fields[read->field].scratch) {
    node.fail(fmt::format("{} is a scratch field, which does not outlast the stages",
                          in_quotes(problem.fields[read->field].name)),
              "remove 'scratch: true'");
  }
  FieldChannels result{read->field, {}};
  for (const term::ChannelRead& each : read->reads) result.channels.push_back(each.channel);
  return result;
}

ArrayFile Reader::array_file(const Section& section) const {
  const Node& path = section.require("file");
  ArrayFile file{folder_ / read_text(path, "a file's path"), std::nullopt, path.where()};
  if (const auto given = path.document->arrays().find(path.text); given != path.document->arrays().end()) {
    file.path = path.text;
    file.in_memory = given->second;
  }
  if (const Node* dataset = section.find("dataset")) file.dataset = read_text(*dataset, "a dataset's name");
  return file;
}

std::vector<double> Reader::finite_values(const Array& array, const ArrayFile& file) const {
  std::vector<double> values = array.values();
  const auto bad =
      std::find_if(values.begin(), values.end(), [](double value) { return !std::isfinite(value); });
  if (bad != values.end()) {
    file.refuse(
        fmt::format("holds {} as value number {}, but all must be finite", *bad, bad - values.begin()));
  }
  return values;
}

}  // namespace fp64sim
