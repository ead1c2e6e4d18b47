// A gradient as the user sees it: what is asked for, and the results in the shapes of the inputs.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/analysis/varied_params.hpp"
#include "io/arrays/array.hpp"

namespace fp64sim {

struct Config;

// What a caller wants in place of the config's section.
struct GradientRequest {
  bool is_off = false;  // no gradient at all
  std::optional<std::string> of{};
  std::optional<std::vector<std::string>> inputs{};  // as `for`, but it may be empty
  bool is_vjp = false;                               // then the section's `of` is left out
  std::vector<std::string> fields{};                 // the caller gives the cotangents of these three
  std::vector<std::string> scalars{};
  std::vector<std::string> probes{};
  // By an input's key, other `values` for a kernel or a source. To be compared with differences.
  std::map<std::string, std::vector<double>> replaced{};
};

// An entry of `for`, or one line of a separable kernel there.
struct GradientInput {
  enum class Kind { field, param, scalar, kernel, source };
  Kind kind = Kind::field;
  std::string name{};  // as in `for`
  int number = 0;      // of a field, a scalar, a stencil or a source
  std::string part{};  // "z", "y" or "x" for such a line
  Extents shape{};
  std::vector<double> values{};  // as they are given, in the order of their file; none for a field

  std::string key() const { return part.empty() ? name : name + "." + part; }
};

struct InputRecipes;

struct GradientSection {
  std::vector<GradientInput> inputs{};
  // Of all that the gradient depends on besides the run's identity. A way back goes on only with the same.
  std::string digest{};
  std::shared_ptr<const InputRecipes> recipes{};
};

// What the way back finds. Whatever is missing counts as 0.
struct InputCotangents {
  ParamCotangents params{};
  std::map<int, double> scalars{};
  // As `Stencil::weights`. For one that varies by its lines it may be those of z, y and x in a row instead.
  std::map<int, std::vector<double>> stencils{};
  std::map<int, std::vector<double>> sources{};  // [step][column]
};

// For each of the config's `gradient.inputs`, in the order of its `values`. Empty for a field.
std::vector<std::vector<double>> gradients_as_given(const Config& config, const InputCotangents& found);

// For one that is no field: false if nothing leads from it to the objective, so that its gradient is 0.
bool is_reached(const Config& config, const InputCotangents& found, const GradientInput& input);

}  // namespace fp64sim
