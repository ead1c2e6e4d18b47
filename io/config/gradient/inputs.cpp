// `gradient.for`. Its names are read early, since params and kernels are read in another way if they vary.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "engine/core/wording.hpp"
#include "engine/ir/weights.hpp"
#include "io/config/reader.hpp"

namespace fp64sim {
namespace {

using yaml::Node;

constexpr std::string_view kWhatInputsAre =
    "'for' names fields, params, scalars and kernels, and sources.0 is the file of the first source";

std::optional<int> source_number(std::string_view name) {
  constexpr std::string_view kPrefix = "sources.";
  int number = 0;
  if (!name.starts_with(kPrefix)) return std::nullopt;
  std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), number);
  return number >= 0 && name == fmt::format("{}{}", kPrefix, number) ? std::optional(number) : std::nullopt;
}

GradientInput input_named(Reader& reader, const Node& node) {
  using Kind = GradientInput::Kind;
  const std::map<Symbol::Kind, Kind> kinds{{Symbol::Kind::field, Kind::field},
                                           {Symbol::Kind::param, Kind::param},
                                           {Symbol::Kind::scalar, Kind::scalar},
                                           {Symbol::Kind::kernel, Kind::kernel}};
  const std::string& name = read_text(node, "the name of an input");
  if (const std::optional<int> number = source_number(name)) return {Kind::source, name, *number};
  const Symbol* symbol = reader.names.find(name);
  if (symbol != nullptr && kinds.contains(symbol->kind)) return {kinds.at(symbol->kind), name, symbol->index};
  if (symbol != nullptr)
    node.fail(fmt::format("a gradient cannot be taken for the {} {}", symbol->noun(), in_quotes(name)),
              kWhatInputsAre);
  std::vector<std::string_view> choices;
  for (const auto& entry : kinds)
    std::ranges::copy(reader.names.all_of(entry.first), std::back_inserter(choices));
  std::string hint = did_you_mean(name, choices);
  if (name.find('[') != std::string::npos) hint = "name all of it, and pick the channel from the gradient";
  if (name.find(',') != std::string::npos) hint = "list several in brackets, as in for: [c, alpha]";
  node.fail("unknown input " + in_quotes(name), hint.empty() ? kWhatInputsAre : hint);
}

void mark_varied_params(Reader& reader) {
  std::multimap<std::string, std::string> readers;
  for (const Param& param : reader.problem.params) {
    for (const std::string& name : params_named_in(*param.formula)) readers.emplace(name, param.name);
  }
  for (const Reader::Wanted& wanted : reader.wanted_inputs) {
    if (wanted.input.kind != GradientInput::Kind::param) continue;
    for (std::vector pending{wanted.input.name}; !pending.empty();) {
      const std::string name = std::move(pending.back());
      pending.pop_back();
      if (!reader.varied_by.emplace(name, wanted.input.name).second) continue;
      reader.names.find(name)->is_varied = true;
      for (auto [each, end] = readers.equal_range(name); each != end; ++each) pending.push_back(each->second);
    }
  }
}

void describe_field(const Problem& problem, const Node& node, GradientInput& input) {
  const Field& field = problem.fields[input.number];
  if (field.scratch) {
    node.fail(fmt::format("{} is a scratch field, so it has no starting value", in_quotes(field.name)),
              "name the fields or params that it is computed from");
  }
  if (field.feed) {
    node.fail(fmt::format("{} takes its values from frames, and a gradient cannot be taken for those",
                          in_quotes(field.name)),
              "add a static field to it where it is read, or multiply it by a param, and name that");
  }
  input.shape.assign(problem.grid.shape.begin(), problem.grid.shape.end());
  if (field.channels > 1) input.shape.push_back(field.channels);
}

void describe_source(const Reader& reader, const Node& node, GradientInput& input) {
  const std::vector<Source>& sources = reader.problem.sources;
  if (input.number >= std::ssize(sources)) {
    node.fail(fmt::format("the config has {}, so there is no {}", counted(std::ssize(sources), "source"),
                          input.name),
              "they are numbered from 0");
  }
  const auto* series = std::get_if<SharedRows>(&sources[input.number].amount);
  if (series == nullptr) {
    node.fail(fmt::format("the amount of {} is an expression, and not a file", input.name),
              "name the params or scalars in it, or give the amounts as {file: wavelet.npy}");
  }
  const FileOrder& order = reader.recipes->sources.at(input.number);
  input.shape = order.shape();
  input.values = order.to_file(*series->values);
}

std::vector<GradientInput> describe_kernel(const Reader& reader, const Node& node, GradientInput input) {
  const InputRecipes& recipes = *reader.recipes;
  if (const std::optional<int> named = reader.problem.stencils[input.number].adjoint_of) {
    node.fail(fmt::format("{} is an adjoint, so it has no weights of its own", in_quotes(input.name)),
              fmt::format("name {}: its gradient includes the uses of its adjoints",
                          in_quotes(reader.problem.stencils[*named].name)));
  }
  const KernelRecipe& recipe = recipes.kernels.at(input.number);
  if (!recipe.lines) {
    input.shape = recipe.order.shape();
    input.values = recipe.order.to_file(recipe.given.weights);
    return {std::move(input)};
  }
  std::vector<GradientInput> lines;
  for (const int axis : *recipe.lines) {
    input.part = kAxisNames[axis];
    input.values = recipe.given.factors.value()[axis];
    input.shape = {std::ssize(input.values)};
    lines.push_back(input);
  }
  return lines;
}

}  // namespace

yaml::NodePtr node_of_argument(std::string_view argument, const std::string& text) {
  const auto document = std::make_shared<const yaml::Document>(SourceFile{std::string(argument), text});
  return std::make_shared<const Node>(Node{Node::Kind::scalar, document, 0, text});
}

bool Reader::wants(GradientInput::Kind kind, std::string_view name) const {
  return std::ranges::any_of(
      wanted_inputs, [&](const Wanted& each) { return each.input.kind == kind && each.input.name == name; });
}

const std::vector<double>* Reader::replacement(const std::string& key, std::size_t count) const {
  const auto found = config.request.replaced.find(key);
  if (found == config.request.replaced.end()) return nullptr;
  if (found->second.size() != count) throw InternalError("an input is replaced by one of another size");
  return &found->second;
}

void begin_recipe(const Reader& reader, const std::string& name, Stencil& given, KernelRecipe& recipe) {
  if (recipe.order.shape().empty()) {
    Extents shape(given.shape.begin(), given.shape.end());
    if (given.mixes_channels) shape.insert(shape.end(), {given.inputs, given.outputs});
    recipe.order = FileOrder(std::move(shape));
  }
  for (const int axis : recipe.lines.value_or(std::vector<int>())) {
    std::array<std::vector<double>, 3> lines = given.factors.value();
    const auto* other = reader.replacement(fmt::format("{}.{}", name, kAxisNames[axis]), lines[axis].size());
    if (other == nullptr) continue;
    lines[axis] = *other;
    given = separable(std::move(lines));
  }
  if (const std::vector<double>* other = reader.replacement(name, given.weights.size())) {
    given.weights = recipe.order.from_file(*other);
    given.factors.reset();
    recipe.formulas.clear();
  }
  if (!reader.wanted_inputs.empty()) recipe.given = given;
}

void keep_recipe(Reader& reader, const std::string& name, const Node& node, Stencil& stencil,
                 KernelRecipe recipe) {
  const bool is_input = reader.wants(GradientInput::Kind::kernel, name);
  if (!is_input && recipe.formulas.empty() && !recipe.scale_formula) return;
  const bool by_lines = stencil.factors && (recipe.lines || !is_input);
  if (!by_lines && stencil.weights.empty()) {
    node.fail(fmt::format("{} has {} taps, which are too many for a gradient of each", in_quotes(name),
                          shape_text(stencil.shape)),
              "take the gradient for a param that it reads, such as its sigma, or give it as 'separable'");
  }
  stencil.varies = by_lines ? Stencil::Varies::by_lines : Stencil::Varies::by_taps;
  reader.recipes->kernels[reader.names.find(name)->index] = std::move(recipe);
}

void choose_inputs(Reader& reader, const Section& top) {
  const GradientRequest& request = reader.config.request;
  const Node* given = top.find("gradient");
  if (given != nullptr && given->is_map() && given->entries.empty()) given = nullptr;
  const Section section(given, "gradient");
  if (request.is_off || (given == nullptr && !request.of && !request.inputs && !request.is_vjp)) return;
  reader.problem.gradient.emplace().where = given != nullptr ? top.key_of("gradient").where() : Position();

  std::vector<yaml::NodePtr> names;
  if (request.inputs) {
    for (const std::string& name : *request.inputs) names.push_back(node_of_argument("wrt", name));
  } else if (given == nullptr) {
    throw ConfigError("nothing says what the gradient is for",
                      "pass wrt=[...], or give the config a 'gradient' section");
  } else {
    const Node& list = section.require("for", kWhatInputsAre);
    if (list.is_list() && list.items.empty()) list.expected("at least one input", kWhatInputsAre);
    for (const Node* name : one_or_many(list)) names.push_back(std::make_shared<const Node>(*name));
  }
  for (const yaml::NodePtr& name : names) {
    GradientInput input = input_named(reader, *name);
    if (reader.wants(input.kind, input.name))
      name->fail(fmt::format("{} is listed twice", in_quotes(input.name)));
    reader.wanted_inputs.push_back({std::move(input), name});
  }
  mark_varied_params(reader);
}

void describe_inputs(Reader& reader) {
  const Problem& problem = reader.problem;
  Gradient::Inputs& inputs = reader.problem.gradient.value().inputs;
  std::vector<GradientInput>& described = reader.config.gradient.inputs;
  for (const Reader::Wanted& wanted : reader.wanted_inputs) {
    GradientInput input = wanted.input;
    switch (input.kind) {
      case GradientInput::Kind::field:
        describe_field(problem, *wanted.node, input);
        inputs.fields.push_back(input.number);
        break;
      case GradientInput::Kind::param:
        input.values = reader.names.value(*reader.names.find(input.name)).values;
        if (input.values.size() > 1) input.shape = {std::ssize(input.values)};
        inputs.params.push_back(input.name);
        break;
      case GradientInput::Kind::scalar:
        input.values = {problem.scalars[input.number].start};
        inputs.scalars.push_back(input.number);
        break;
      case GradientInput::Kind::source:
        describe_source(reader, *wanted.node, input);
        inputs.sources.push_back(input.number);
        break;
      case GradientInput::Kind::kernel:
        std::ranges::move(describe_kernel(reader, *wanted.node, input), std::back_inserter(described));
        continue;
    }
    described.push_back(std::move(input));
  }
  for (const auto& entry : reader.recipes->scalars) {
    if (std::ranges::count(inputs.scalars, entry.first) == 0) inputs.scalars.push_back(entry.first);
  }
  for (int number = 0; number < std::ssize(problem.stencils); ++number) {
    if (problem.stencils[number].varies != Stencil::Varies::no) inputs.stencils.push_back(number);
  }
  reader.recipes->params = problem.params;
  reader.config.gradient.recipes = reader.recipes;
}

}  // namespace fp64sim
