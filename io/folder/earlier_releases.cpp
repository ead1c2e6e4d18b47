#include "io/folder/earlier_releases.hpp"

#include <sys/file.h>

#include <cerrno>
#include <charconv>
#include <cmath>

#include "engine/parallel/world.hpp"
#include "io/folder/digest.hpp"
#include "io/folder/names.hpp"

namespace fp64sim::earlier_releases {
namespace {

bool is_of_a_solve(const std::map<std::string, std::string>& facts, const std::string& key,
                   const char* ending) {
  const std::string stage = key.substr(0, key.rfind('.'));
  return key == stage + ending && facts.contains(stage + ".solve") && facts.contains(stage + ".for");
}

double number_in(const std::string& text) {
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

}  // namespace

void forget_solve_limits(std::map<std::string, std::string>& facts) {
  std::erase_if(facts, [&](const auto& fact) { return is_of_a_solve(facts, fact.first, ".limit"); });
}

void round_tolerances_anew(std::map<std::string, std::string>& facts, const Identity& problem) {
  for (const Fact& fact : problem) {
    const auto old = facts.find(fact.key);
    if (old == facts.end() || !is_of_a_solve(facts, fact.key, ".tolerance")) continue;
    if (std::abs(number_in(old->second) / number_in(fact.value) - 1) < 1e-13) old->second = fact.value;
  }
}

bool holds_lock(int descriptor) {
  if (flock(descriptor, LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  flock(descriptor, LOCK_UN);  // some network file systems make one kind of lock from the other
  return false;
}

void remember_config(const RunFolder& folder, Manifest& manifest) {
  if (manifest.digest.empty())
    manifest.old_config = text_digest(disk::read(folder / names::kConfig).value_or("none"));
}

std::optional<std::string> fault_of_checkpoint(const std::string& config, const RunFolder& folder,
                                               const IdentityOfConfig& identity_of) {
  const std::optional<Identity> identity = identity_of(config);
  std::string fault;
  world::on_root([&] {
    // The folder's own config may now read its inputs in another way, but the manifest has what it read then.
    if (text_digest(config) == folder.manifest().old_config) return;
    if (identity) {
      if (const auto difference = folder.difference_from(*identity))
        fault = "is of another problem: " + *difference;
    } else {
      fault = "may be of another problem: its config, or an input that it names, cannot be read";
    }
  });
  world::broadcast(fault);
  return fault.empty() ? std::nullopt : std::optional(fault);
}

}  // namespace fp64sim::earlier_releases
