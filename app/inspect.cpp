// `fp64sim inspect`: what a state file holds.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "app/commands.hpp"
#include "app/json.hpp"
#include "library/program.hpp"
#include "library/report/state_report.hpp"
#include "library/wording.hpp"

namespace fp64sim {
namespace {

const char* type_name(const StateReport::Array& array) {
  return array.single_precision ? "float32" : "float64";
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
    std::string values = array.min <= array.max ? fmt::format(", from {} to {}", array.min, array.max) : "";
    if (array.non_finite > 0) values += fmt::format(", {} NaN or infinite", array.non_finite);
    const std::string size = array.lengths ? fmt::format("[{}]", fmt::join(*array.lengths, ", "))
                                           : fmt::format("{}, {}", wording::shape(array.shape),
                                                         wording::count(array.channels, "channel"));
    fmt::print("{}: {}, {}{}, {}\n", array.label, size, type_name(array), values,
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
    const StateReport state = inspect_state(options.file);
    (options.json ? print_state_json : print_state_text)(state);
    for (const StateReport::Array& array : state.arrays) {
      if (array.damage) throw Error(*array.damage);
    }
  });
  return ExitCode::success;
}

}  // namespace fp64sim
