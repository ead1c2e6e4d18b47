#include "library/hardware/gpu_choice.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <functional>
#include <map>

#include "engine/core/environment.hpp"
#include "engine/core/log.hpp"
#include "engine/core/wording.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

using cuda::Gpu;

constexpr std::string_view kAllGpus = "all";

struct GpuName {
  std::string text;
  std::function<bool(const Gpu&)> fits;
};

// A longer run of digits is the start of a UUID.
std::optional<int> small_number(const std::string& word) {
  if (word.empty() || word.size() > 3 || word.find_first_not_of("0123456789") != std::string::npos) return {};
  return std::stoi(word);
}

GpuName parse_name(std::string text, const Position& where) {
  text.erase(0, text.find_first_not_of(' '));
  text.erase(text.find_last_not_of(' ') + 1);
  std::string word = text;
  for (char& letter : word) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (const auto ordinal = small_number(word))
    return {text, [=](const Gpu& gpu) { return gpu.ordinal == ordinal; }};
  if (const auto index = word.starts_with("smi:") ? small_number(word.substr(4)) : std::nullopt)
    return {text, [=](const Gpu& gpu) { return gpu.smi_index == index; }};
  if (const auto address = cuda::canonical_pci_address(word))
    return {text, [=](const Gpu& gpu) { return gpu.pci_address == address; }};
  if (word.starts_with("gpu-") || word.starts_with("mig-")) word.erase(0, 4);
  if (word.empty() || word[0] == '-' || word.find_first_not_of("0123456789abcdef-") != std::string::npos) {
    throw ConfigError(
        where, fmt::format("{} in the list of devices names no GPU", in_quotes(text)),
        "give `all`, or ordinals (0,1), nvidia-smi's indices (smi:2), UUIDs (GPU-5f3a) or PCI addresses "
        "(3b:00.0), as `fp64sim devices` prints them");
  }
  return {text, [=](const Gpu& gpu) { return gpu.uuid.starts_with("GPU-" + word); }};
}

std::vector<GpuName> parse_names(const std::string& list, const Position& where) {
  std::vector<GpuName> names;
  for (std::size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
    end = list.find(',', start);
    names.push_back(parse_name(list.substr(start, end - start), where));
  }
  return names;
}

const Gpu& find_gpu(const cuda::Survey& survey, const GpuName& name, const Position& where) {
  const auto refusal = [&](const std::string& cause, std::string_view hint) {
    return ConfigError(where, fmt::format("the device {} {}", in_quotes(name.text), cause), hint);
  };
  const auto count = std::ranges::count_if(survey.gpus, name.fits);
  if (count == 0) {
    throw refusal(
        fmt::format("is not among the {} visible on {}", counted(survey.visible, "GPU"), host_name()),
        "`fp64sim devices` lists them");
  }
  if (count > 1) throw refusal("fits " + counted(count, "GPU"), "give more of its UUID");
  const Gpu& gpu = *std::ranges::find_if(survey.gpus, name.fits);
  if (!gpu.ordinal) throw refusal("is hidden from CUDA", "add it to CUDA_VISIBLE_DEVICES, or unset that");
  return gpu;
}

void warn_of_sharing(const std::vector<std::string>& uuids, const std::vector<std::string>& cards) {
  std::map<std::string, std::vector<int>> ranks_by_uuid;
  for (int rank = 0; rank < std::ssize(uuids); ++rank) ranks_by_uuid[uuids[rank]].push_back(rank);
  std::vector<std::vector<int>> sharers;
  for (const auto& [uuid, ranks] : ranks_by_uuid) {
    if (ranks.size() > 1) sharers.push_back(ranks);
  }
  if (sharers.empty()) return;
  const std::vector<int>& first = *std::ranges::min_element(sharers);
  std::string ranks;
  for (const int rank : first) ranks += fmt::format("{}{}", ranks.empty() ? "" : ", ", rank);
  log::warning(fmt::format(
      "ranks {} share {}{}\n  that is slower than one rank alone: start one for each GPU, and list enough in "
      "--devices",
      ranks, cards[first[0]], sharers.size() > 1 ? fmt::format("; {} GPUs are shared", sharers.size()) : ""));
}

}  // namespace

void check_gpu_names(const std::string& list, const Position& where) {
  if (list != kAllGpus) parse_names(list, where);
}

std::optional<int> count_listed_gpus(const std::optional<std::string>& list, const Position& where) {
  if (!list || list == kAllGpus) return std::nullopt;
  return static_cast<int>(parse_names(*list, where).size());
}

int count_gpus(const std::optional<std::string>& list, const Position& where) {
  const cuda::Survey survey = cuda::survey_gpus();
  if (survey.fault) return 1;
  return count_listed_gpus(list, where).value_or(survey.visible);
}

Gpu choose_gpu(const std::optional<std::string>& list, const Position& where) {
  const cuda::Survey survey = cuda::survey_gpus();
  if (survey.fault) throw Error(*survey.fault);
  if (!list || list == kAllGpus) return survey.gpus[world::node_rank() % survey.visible];
  std::vector<Gpu> listed;
  for (const GpuName& name : parse_names(*list, where)) listed.push_back(find_gpu(survey, name, where));
  return listed[world::node_rank() % listed.size()];
}

void log_gpus_of_ranks(const std::optional<Gpu>& own) {
  constexpr int kMostOnScreen = 16;
  if (!own) return;
  const std::vector<std::string> uuids = world::gather(own->uuid);
  const std::vector<std::string> cards = world::gather(fmt::format("{} on {}", gpu_label(*own), host_name()));
  const std::vector<std::string> details =
      world::gather(fmt::format("{} at {}, {}", own->name, own->pci_address, own->uuid));
  for (int rank = 0; rank < std::ssize(cards); ++rank) {
    const std::string line = fmt::format("rank {} has {}: {}", rank, cards[rank], details[rank]);
    (rank < kMostOnScreen ? log::info : log::detail)(line);
  }
  warn_of_sharing(uuids, cards);
  if (own->has_slow_fp64()) log::info(slow_fp64_warning(*own));
}

std::string gpu_label(const Gpu& gpu) {
  return fmt::format("GPU {}{}", gpu.ordinal.value(),
                     gpu.smi_index ? fmt::format(" (nvidia-smi {})", *gpu.smi_index) : "");
}

std::string slow_fp64_warning(const Gpu& gpu) {
  return fmt::format(
      "the {} does FP64 at 1/{} of its FP32 rate, so large kernels may be no faster than on a CPU", gpu.name,
      gpu.fp32_per_fp64.value());
}

}  // namespace fp64sim
