#include "io/folder/reports.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "engine/core/version.hpp"
#include "io/folder/disk.hpp"

namespace fp64sim {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kManifestVersion = 1;

void write(const disk::Path& path, const Json& json) {
  disk::replace(path, json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace

std::optional<Manifest> read_manifest(const disk::Path& path) {
  const auto text = disk::read(path);
  if (!text) return std::nullopt;
  try {
    const Json json = Json::parse(*text);
    if (json.at("format_version").get<int>() > kManifestVersion) {
      throw MachineError(fmt::format("{} has a newer format than this release reads", path.string()),
                         "use the newer fp64sim that wrote it");
    }
    Manifest manifest;
    json.at("release").get_to(manifest.release);
    json.at("backend").get_to(manifest.backend);
    json.at("problem").get_to(manifest.problem);
    manifest.digest = json.value("problem_digest", "");
    manifest.old_config = json.value("old_config", "");
    json.at("files").get_to(manifest.files);
    json.at("closing").at("files").get_to(manifest.closing);
    json.at("closing").at("step").get_to(manifest.closing_step);
    if (const Json& origin = json.at("restart"); !origin.is_null()) {
      manifest.origin = {origin.at("file"), origin.at("step"), origin.at("time"), origin.at("checksums")};
    }
    return manifest;
  } catch (const Json::exception& error) {
    throw MachineError(fmt::format("{} is damaged: {}", path.string(), error.what()),
                       "go on in another folder, with --out and --restart CHECKPOINT");
  }
}

void write_manifest(const disk::Path& path, const Manifest& manifest) {
  Json json;
  json["format_version"] = kManifestVersion;
  json["release"] = manifest.release;
  json["backend"] = manifest.backend;
  json["files"] = manifest.files;
  json["closing"] = {{"step", manifest.closing_step}, {"files", manifest.closing}};
  json["restart"] = nullptr;
  if (const auto& origin = manifest.origin) {
    json["restart"] = {{"file", origin->file},
                       {"step", origin->step},
                       {"time", origin->time},
                       {"checksums", origin->checksums}};
  }
  if (!manifest.old_config.empty()) json["old_config"] = manifest.old_config;
  json["problem_digest"] = manifest.digest;
  json["problem"] = manifest.problem;
  write(path, json);
}

void write_summary(const disk::Path& path, const Summary& summary) {
  const Progress& progress = summary.progress;
  Json json;
  json["status"] = status_name(progress.whole_status());
  if (!progress.stopped_by.empty()) json["stopped_by"] = progress.stopped_by;
  json["step"] = progress.step;
  json["last_step"] = progress.last_step ? Json(*progress.last_step) : Json();
  json["time"] = progress.time;
  if (const auto& back = progress.back) {
    if (back->objective) json["objective"] = *back->objective;
    json["way_back"] = {{"step", back->step},
                        {"steps_taken", back->steps_taken},
                        {"steps_repeated", back->steps_repeated},
                        {"seconds", back->seconds}};
  }
  json["monitors"] = Json::object();
  for (const auto& [name, value] : summary.monitors) json["monitors"][name] = value;
  json["loops"] = Json::array();
  for (const auto& [where, runs, passes, ran_out] : progress.loops)
    json["loops"].push_back({{"line", where.line}, {"runs", runs}, {"passes", passes}, {"ran_out", ran_out}});
  json["backend"] = summary.machine.backend;
  json["device"] = summary.machine.device;
  json["ranks"] = product(summary.machine.decomposition);
  json["decomposition"] = summary.machine.decomposition;
  json["threads"] = summary.machine.threads;
  json["steps_taken"] = progress.steps_taken;
  json["step_seconds"] = progress.step_seconds;
  json["points_per_second"] = progress.points_per_second();
  json["release"] = release();
  write(path, json);
}

bool summary_says(const disk::Path& path, Status status, Index step) {
  Json json = Json::parse(disk::read(path).value_or(""), nullptr, false);
  return json.is_object() && json["status"] == status_name(status) && json["step"] == step;
}

}  // namespace fp64sim
