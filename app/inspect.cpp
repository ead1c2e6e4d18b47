// `fp64sim inspect`: what a state file or an input holds.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "app/commands.hpp"
#include "app/json.hpp"
#include "library/program.hpp"
#include "library/report/input_report.hpp"
#include "library/report/state_report.hpp"
#include "library/wording.hpp"

namespace fp64sim {
namespace {

const char* type_name(const StateReport::Array& array) {
  return array.single_precision ? "float32" : "float64";
}

std::string range_text(const auto& array) {
  std::string text = array.min <= array.max ? fmt::format(", from {} to {}", array.min, array.max) : "";
  return array.non_finite > 0 ? fmt::format("{}, {} NaN or infinite", text, array.non_finite) : text;
}

void print_input_json(const InputReport& input) {
  Json json{{"shape", Json::array()}, {"axes", Json::array()},          {"min", input.min},
            {"max", input.max},       {"non_finite", input.non_finite}, {"files", input.files}};
  for (const InputReport::Axis& axis : input.axes) {
    json["shape"].push_back(axis.length);
    json["axes"].push_back(axis.name);
  }
  print_json(json);
}

void print_input_text(const InputReport& input) {
  std::string shape;
  for (const InputReport::Axis& axis : input.axes)
    shape += fmt::format("{}{}{}{}", shape.empty() ? "" : ", ", axis.name, axis.name.empty() ? "" : " = ",
                         axis.length);
  fmt::print("an array of [{}]{}\n", shape, range_text(input));
  if (input.files.size() > 1)
    fmt::print("in {} files, from {} to {}\n", input.files.size(), input.files.front(), input.files.back());
}

void print_state_json(const StateReport& state) {
  Json json{{"step", state.step},       {"time", state.time},        {"dt", state.dt},
            {"spacing", state.spacing}, {"origin", state.origin},    {"intact", true},
            {"fields", Json::object()}, {"history", Json::object()}, {"scalars", Json::object()}};
  for (const StateReport::Array& array : state.arrays) {
    if (array.damage) json["intact"] = false;
    const std::size_t slash = array.field.find('/');
    Json& entry = array.lengths     ? json[array.field.substr(0, slash)][array.field.substr(slash + 1)]
                  : array.level > 0 ? json["history"][array.field][array.level - 1]
                                    : json[array.level == 0 ? "fields" : "carried"][array.field];
    entry = {{"shape", array.shape},
             {"channels", array.channels},
             {"precision", type_name(array)},
             {"min", array.min},
             {"max", array.max},
             {"non_finite", array.non_finite},
             {"checksum", fmt::format("{:016x}", array.checksum)},
             {"intact", !array.damage}};
    if (array.lengths) entry["shape"] = *array.lengths;
  }
  for (const auto& [name, value] : state.scalars) json["scalars"][name] = value;
  if (state.objective) json["objective"] = *state.objective;
  json["problem_digest"] = state.problem_digest.empty() ? Json() : Json(state.problem_digest);
  json["config"] = state.config;
  print_json(json);
}

void print_state_text(const StateReport& state) {
  const auto triple = [](const auto& value) {
    return fmt::format("[{}, {}, {}]", value[0], value[1], value[2]);
  };
  fmt::print("step {}, time {}, dt {}\nspacing {}, origin {} (z, y, x)\n\n", state.step, state.time, state.dt,
             triple(state.spacing), triple(state.origin));
  for (const StateReport::Array& array : state.arrays) {
    const std::string size = array.lengths ? fmt::format("[{}]", fmt::join(*array.lengths, ", "))
                                           : fmt::format("{}, {}", wording::shape(array.shape),
                                                         wording::count(array.channels, "channel"));
    fmt::print("{}: {}, {}{}, {}\n", array.label, size, type_name(array), range_text(array),
               array.damage ? "DAMAGED" : "checksum good");
  }
  for (const auto& [name, value] : state.scalars) fmt::print("{}: a scalar, {}\n", name, value);
  if (state.objective) fmt::print("\nthe objective is {}\n", *state.objective);
  if (!state.problem_digest.empty()) fmt::print("\nproblem digest {}\n", state.problem_digest);
  fmt::print("\n# config\n{}{}", state.config, state.config.ends_with('\n') ? "" : "\n");
}

}  // namespace

ExitCode inspect_command(const InspectOptions& options) {
  ranks::on_root([&] {
    if (const std::optional<InputReport> input = inspect_input(options.file))
      return (options.json ? print_input_json : print_input_text)(*input);
    const StateReport state = inspect_state(options.file);
    (options.json ? print_state_json : print_state_text)(state);
    for (const StateReport::Array& array : state.arrays) {
      if (array.damage) throw Error(*array.damage);
    }
  });
  return ExitCode::success;
}

}  // namespace fp64sim
