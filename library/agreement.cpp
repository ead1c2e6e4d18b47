#include "library/agreement.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <sstream>

#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

std::string line_of(const Fact& fact) { return fact.key + " = " + fact.value; }

// The device is left out, since each node numbers its mounts for itself.
std::int64_t stamp_of(const FileNotes& notes) {
  if (notes.files.empty()) return world::rank() / world::process_size();  // each process has its own array
  std::string stamps;
  for (const std::filesystem::path& path : notes.files) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) return world::rank();  // which shares with no other
    stamps += fmt::format("{} {} {}.{} {}.{};", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                          status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  }
  return static_cast<std::int64_t>(std::hash<std::string>()(stamps));
}

// Which ranks see the very same files as this one.
struct Copy {
  explicit Copy(const FileNotes& notes) {
    std::vector<std::int64_t> stamps(world::size());
    const std::int64_t own = stamps[world::rank()] = stamp_of(notes);
    world::all_reduce(stamps, world::Combine::sum);
    first_rank = std::ranges::find(stamps, own) - stamps.begin();
    share = {std::count(stamps.begin(), stamps.begin() + world::rank(), own),
             std::ranges::count(stamps, own)};
  }

  Index first_rank;
  Share share;
};

std::uint64_t hash_of_all_copies(const ArrayFile& file, const Copy& copy, const HashOfShare& hash) {
  std::vector<std::int64_t> sums(world::size());
  world::agree([&] { sums[copy.first_rank] = static_cast<std::int64_t>(hash(copy.share)); });
  world::all_reduce(sums, world::Combine::sum);
  world::agree([&] {
    if (sums[copy.first_rank] == sums[0]) return;
    file.refuse(
        fmt::format("holds other values for rank {} than for rank 0", world::rank()),
        file.in_memory
            ? "give every rank the whole array, with the same values"
            : "they see different files at this path: copy it to every node again, or put it on a shared "
              "file system");
  });
  return static_cast<std::uint64_t>(sums[0]);
}

}  // namespace

void require_same_on_all_ranks(const std::vector<Fact>& own) {
  std::string all;
  for (const Fact& fact : own) all += line_of(fact) + '\0';
  std::string of_root = all;
  world::broadcast(of_root);
  world::agree([&] {
    if (all == of_root) return;
    std::istringstream lines(of_root);
    std::string theirs;
    auto fact = own.begin();
    while (std::getline(lines, theirs, '\0') && fact != own.end() && line_of(*fact) == theirs) ++fact;
    throw ConfigError(
        fact != own.end() ? fact->where : Position(),
        fmt::format("the ranks differ: rank {} has {:.200}, where rank 0 has {:.200}", world::rank(),
                    fact != own.end() ? line_of(*fact) : "nothing more", lines ? theirs : "nothing more"),
        "give every rank the same options, and the same files: copy them to every node again, or put them on "
        "a shared file system");
  });
}

std::uint64_t agreed_hash(const ArrayFile& file, const FileNotes& notes, const HashOfShare& hash) {
  return hash_of_all_copies(file, Copy(notes), hash);
}

void require_same_values(const ArrayFile& file, const FileNotes& notes, const HashOfShare& hash) {
  if (const Copy copy(notes); copy.share.count < world::size()) hash_of_all_copies(file, copy, hash);
}

Config config_for_each_rank(Config& roots) {
  if (world::process_size() == 1) return std::move(roots);
  Config own;
  world::agree([&] {
    if (world::is_root()) return;
    own = changed_config(roots, {}, {});
    own.run = roots.run;
    own.text = roots.text;
  });
  if (world::is_root()) own = std::move(roots);
  require_same_on_all_ranks(own.facts.known());  // in case a file has changed meanwhile
  return own;
}

Identity agreed_identity(const Config& config) {
  return config.facts.identity([](const FileVolume& volume, const ArrayFile& file) {
    return agreed_hash(file, volume.notes(), [&](Share share) { return hash_of(volume, share); });
  });
}

}  // namespace fp64sim
