// `fp64sim inspect`: what a state file holds, read a slab at a time.
#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "app/commands.hpp"
#include "engine/core/wording.hpp"
#include "engine/parallel/communicator.hpp"
#include "io/state/checksum.hpp"
#include "io/state/state_reader.hpp"

namespace fp64sim {
namespace {

using Json = nlohmann::ordered_json;

struct ArraySurvey {
  double min = HUGE_VAL;  // of the finite values
  double max = -HUGE_VAL;
  Index non_finite = 0;
  std::optional<Damaged> damage;
};

ArraySurvey survey(const StateFile& file, const StoredArray& array) {
  ArraySurvey found;
  std::uint64_t sum = 0;
  try {
    file.for_each_slab(array, [&](const Box& slab, std::span<const double> values) {
      sum += checksum(values, array.place_of(slab.lo));
      for (const double value : values) {
        if (std::isfinite(value)) {
          found.min = std::min(found.min, value);
          found.max = std::max(found.max, value);
        } else {
          ++found.non_finite;
        }
      }
    });
    file.verify(array, sum);
  } catch (const Damaged& damage) {
    found.damage = damage;
  }
  return found;
}

const char* type_name(const StoredArray& array) { return array.single_precision ? "float32" : "float64"; }

void print_state_json(const StateHeader& header, const std::vector<ArraySurvey>& surveys) {
  Json json{{"step", header.step},       {"time", header.time},      {"dt", header.dt},
            {"spacing", header.spacing}, {"origin", header.origin},  {"intact", true},
            {"fields", Json::object()},  {"history", Json::object()}};
  for (std::size_t i = 0; i < surveys.size(); ++i) {
    const StoredArray& array = header.arrays[i];
    const ArraySurvey& found = surveys[i];
    if (found.damage) json["intact"] = false;
    Json& entry =
        array.level == 0 ? json["fields"][array.field] : json["history"][array.field][array.level - 1];
    entry = {{"shape", array.shape},
             {"channels", array.channels},
             {"precision", type_name(array)},
             {"min", found.min},
             {"max", found.max},
             {"non_finite", found.non_finite},
             {"checksum", fmt::format("{:016x}", array.checksum)},
             {"intact", !found.damage}};
  }
  json["scalars"] = Json::object();
  for (const auto& [name, value] : header.scalars) json["scalars"][name] = value;
  json["problem_digest"] = header.digest.empty() ? Json() : Json(header.digest);
  json["config"] = header.config;
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_state_text(const StateHeader& header, const std::vector<ArraySurvey>& surveys) {
  const auto triple = [](const Real3& value) {
    return fmt::format("[{}, {}, {}]", value[kZ], value[kY], value[kX]);
  };
  fmt::print("step {}, time {}, dt {}\nspacing {}, origin {} (z, y, x)\n\n", header.step, header.time,
             header.dt, triple(header.spacing), triple(header.origin));
  for (std::size_t i = 0; i < surveys.size(); ++i) {
    const StoredArray& array = header.arrays[i];
    const ArraySurvey& found = surveys[i];
    std::string values = found.min <= found.max ? fmt::format(", from {} to {}", found.min, found.max) : "";
    if (found.non_finite > 0) values += fmt::format(", {} NaN or infinite", found.non_finite);
    fmt::print("{}: {}, {}, {}{}, {}\n", array.label(), shape_text(array.shape),
               counted(array.channels, "channel"), type_name(array), values,
               found.damage ? "DAMAGED" : "checksum good");
  }
  for (const auto& [name, value] : header.scalars) fmt::print("{}: a scalar, {}\n", name, value);
  if (!header.digest.empty()) fmt::print("\nproblem digest {}\n", header.digest);
  fmt::print("\n# config\n{}{}", header.config, header.config.ends_with('\n') ? "" : "\n");
}

}  // namespace

ExitCode inspect_command(const InspectOptions& options) {
  world::on_root([&] {
    const StateFile file(options.file);
    std::vector<ArraySurvey> surveys;
    for (const StoredArray& array : file.header().arrays) surveys.push_back(survey(file, array));
    (options.json ? print_state_json : print_state_text)(file.header(), surveys);
    for (const ArraySurvey& found : surveys) {
      if (found.damage) throw Damaged(*found.damage);
    }
  });
  return ExitCode::success;
}

}  // namespace fp64sim
