// What the readers of a config's sections share, and the values that they all read.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>

#include "engine/core/limits.hpp"
#include "engine/frontend/resolver.hpp"
#include "io/arrays/axis_order.hpp"
#include "io/config/config.hpp"
#include "io/config/facts.hpp"
#include "io/config/gradient/recipes.hpp"
#include "io/config/section.hpp"

namespace fp64sim {

// A number, and how the problem's identity spells it: by value or, if a later release might round it
// differently, as its formula.
struct Number {
  double value = 0;
  std::string text = "0";
  TermPtr formula{};  // from `number_with_formula`, if a gradient varies it
};
using Numbers3 = std::array<Number, 3>;

std::string constants_text(const Constants& constants, const Syntax& formula);
std::string numbers_text(std::span<const Number> numbers);
Real3 values_of(const Numbers3& numbers);

struct Range {
  Index least = 1;
  Index most = limits::kSteps;
};
Index whole_in_range(double value, std::string_view what, Range range, const Position& where);

// A triple's node for each axis; null where a map leaves one out.
std::array<const yaml::Node*, 3> axes_of(const yaml::Node* triple);

// What a file's `layout`, `axes` and `reverse` say. Of the two `layouts`, the second has the channels first.
Reading read_axes(const Section& file, const Words& layouts);

// What to say of a position along an axis, if it is not in the box.
std::optional<std::string> outside_the_box(const Grid& grid, int axis, double position);

bool is_safe_file_name(std::string name);

struct FieldChannels {
  int field;
  std::vector<int> channels;
};

class Reader {
 public:
  Reader(Config& into, std::filesystem::path folder) : config(into), folder_(std::move(folder)) {}

  Number number(const yaml::Node& node);
  Number number_with_formula(const yaml::Node& node);  // the caller must take a gradient back through that
  Index integer(const yaml::Node& node, std::string_view what, Range range = {});
  Index integer(const yaml::Node* node, std::string_view what, Index otherwise, Range range = {});
  std::optional<Cadence> cadence(const Section& section);  // its `every` or `every_time`
  Numbers3 numbers3(const yaml::Node* triple);             // 0 where left out
  Index3 integers3(const yaml::Node* triple, std::string_view what, const Index3& otherwise,
                   Range range = {});

  Number coordinate(const Section& axes, int axis);  // inside the box

  // The value of `channels` of a field; `key` is its place in the identity.
  TermPtr field_value(Resolver& resolver, const yaml::Node& node, const Field& field,
                      const std::vector<int>& channels, const std::string& key);
  TermPtr single_value(Resolver& resolver, const Syntax& syntax);

  int field_named(const yaml::Node& name);
  FieldChannels stored_channels(const yaml::Node& node);  // `v` or `v[2]`, and no scratch field
  ArrayFile array_file(const Section& section) const;
  std::vector<double> finite_values(const Array& array, const ArrayFile& file) const;

  bool wants(GradientInput::Kind kind, std::string_view name) const;  // as an input of the gradient
  const std::vector<double>* replacement(const std::string& key, std::size_t count) const;  // or null

  Config& config;
  Problem& problem = config.problem;
  Names names{problem};
  Facts& facts = config.facts;

  struct Wanted {
    GradientInput input;
    yaml::NodePtr node;
  };
  std::vector<Wanted> wanted_inputs;
  std::map<std::string, std::string> varied_by;  // for each param that follows from an input, the first such
  std::shared_ptr<InputRecipes> recipes = std::make_shared<InputRecipes>();

 private:
  std::filesystem::path folder_;
};

// The sections, in the order in which they are read.
void declare_tables(Reader& reader, const yaml::Node* tables);  // each is read when it is first used
void read_grid_and_time(Reader& reader, const Section& top);    // and params, since all may use each other
void choose_inputs(Reader& reader, const Section& top);         // of the gradient
void read_kernels(Reader& reader, const yaml::Node* kernels);
void read_fields(Reader& reader, const Section& top);
void read_varying_dt(Reader& reader);  // which may read the fields
// `key` is their place in the identity.
Stages read_stages(Reader& reader, const yaml::Node* stages, const std::string& key);
void read_sources(Reader& reader, const yaml::Node* sources);
std::vector<Probe> read_probes(Reader& reader, const yaml::Node* probes);
void read_recording(Reader& reader, const Section& top);
void read_unused_tables(Reader& reader);

// The parts of `read_recording` that serve a gradient, in their order.
Observed read_observed(Reader& reader, const yaml::Node& node, const Probe& probe);
void read_gradient(Reader& reader, const Section& top);
void describe_inputs(Reader& reader);
void settle_misfits(Reader& reader);
void refuse_refreshed_probes(const Config& config);  // after the passes

// Before a kernel is modified, and after.
void begin_recipe(const Reader& reader, const std::string& name, Stencil& given, KernelRecipe& recipe);
void keep_recipe(Reader& reader, const std::string& name, const yaml::Node& node, Stencil& stencil,
                 KernelRecipe recipe);

std::string digest_of(const Problem& problem, const Probe& probe);  // with its observations
// By axis and side, those that some point lies nearer to than any centre does.
std::vector<std::pair<int, int>> walls_read_by(const Problem& problem, const Probe& probe);
Array with_time_first(const Array& array);  // if the names of its axes tell
yaml::NodePtr node_of_argument(std::string_view argument, const std::string& text);  // of a call

// All sections: the problem as it is written. The second stops after `step`.
void read_config(Reader& reader, const Section& top);
void read_up_to_step(Reader& reader, const Section& top);

// The shape of the first field that is read from a file with a header, and where that is named.
std::optional<std::pair<Index3, Position>> shape_from_file(const Reader& reader, const yaml::Node& fields);

// For each axis and side, the node that gives its rule, or null.
using FaceNodes = std::array<std::array<const yaml::Node*, 2>, 3>;
FaceNodes shared_faces(const yaml::Node* boundary);
void read_faces(Reader& reader, Field& field, const yaml::Node* boundary, const FaceNodes& shared);

}  // namespace fp64sim
