#include "io/records/early_checks.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/core/environment.hpp"
#include "engine/core/log.hpp"
#include "engine/core/units.hpp"
#include "engine/core/waiting.hpp"
#include "engine/exec/signals.hpp"
#include "engine/parallel/world.hpp"
#include "io/folder/names.hpp"

namespace fp64sim {
namespace {

constexpr double kSecondsToAppear = 3;  // a network file system may show a new file late

// Opening a folder makes NFS forget which names it did not find there.
void look_again_for(const disk::Path& file) {
  disk::Path folder;
  for (const disk::Path& part : (disk::Path(".") / file).parent_path()) {
    if (const int opened = open((folder /= part).c_str(), O_RDONLY | O_CLOEXEC); opened >= 0) close(opened);
  }
}

void require_visible(const RunFolder& folder, const disk::Path& file, const std::function<bool()>& is_seen) {
  const double deadline = seconds_since_start() + kSecondsToAppear;
  bool seen = false;
  sleep_until("the run folder to show on this node", [&] {
    seen = disk::exists(file) && is_seen();
    if (!seen) look_again_for(file);
    return seen || seconds_since_start() > deadline;
  });
  if (seen) return;
  throw MachineError(
      fmt::format("rank {} on {} cannot see the run folder that rank 0 has, at {}", world::rank(),
                  host_name(), std::filesystem::absolute(folder.path()).string()),
      "name a folder on a file system that all nodes share, with --out DIR");
}

void claim_room(disk::File& file, const disk::Path& path, double bytes) {
  const std::optional<double> free = disk::free_bytes(path);
  try {
    file.truncate(static_cast<std::int64_t>(bytes));
    if (!file.reserve() && free && *free < bytes) disk::fail("write", path, ENOSPC);
  } catch (const disk::Failure& failure) {
    throw MachineError(failure.cause(),
                       fmt::format("a checkpoint of this run takes {}{}: make room, see to your quota and "
                                   "`ulimit -f`, or name another disk with --out DIR",
                                   format_si(bytes, "B"),
                                   free ? fmt::format(", and {} is free", format_si(*free, "B")) : ""));
  }
}

}  // namespace

void require_earlier_run_on_all_ranks(const RunFolder& folder) {
  if (world::all_reduce(folder.earlier() != nullptr ? 1 : 0, world::Combine::max) == 0) return;
  world::agree([&] { require_visible(folder, folder / names::kManifest, [] { return true; }); });
}

void try_checkpoint(const RunFolder& folder, const disk::Path& path, double bytes) {
  const disk::Path trial = disk::partial(path);
  std::string mark;  // tells the root's file from one that another node has under that name
  try {
    world::on_root([&] {
      mark = folder.signature();
      disk::make_folder(trial.parent_path());
      disk::File file(trial, O_WRONLY | O_CREAT | O_TRUNC);
      claim_room(file, trial, bytes);
      file.write(mark, 0);
      file.close();
    });
    world::broadcast(mark);
    world::agree([&] {
      if (world::is_root()) return;
      require_visible(folder, trial, [&] { return disk::File(trial, O_RDWR).read(mark.size()) == mark; });
    });
  } catch (const AgreedError&) {
    if (world::is_root()) disk::discard(trial);
    throw;
  }
  world::on_root([&] { disk::remove(trial); });
}

void warn_if_disk_may_fill(const RunFolder& folder, const DiskNeed& need) {
  const std::optional<double> free = disk::free_bytes(folder.path());
  if (!free) return;
  // Users link these folders to other disks.
  const auto here = [&](const disk::Path& name, double bytes) {
    struct stat top {};
    struct stat sub {};
    const bool elsewhere = stat(folder.path().c_str(), &top) == 0 &&
                           stat((folder.path() / name.parent_path()).c_str(), &sub) == 0 &&
                           top.st_dev != sub.st_dev;
    return elsewhere ? 0 : bytes;
  };
  const double checkpoints = here(names::kCheckpoints, need.checkpoints);
  const double snapshots = here(names::kSnapshots, need.snapshots);
  const double total = checkpoints + snapshots + need.images + need.tables;
  if (total <= *free) return;
  log::warning(
      fmt::format("the disk may fill before the run ends: it may need {} more in {}, where {} is free\n"
                  "  checkpoints take up to {} of that, and snapshots {}; make room, or keep and record less",
                  format_si(total, "B"), folder.path().string(), format_si(*free, "B"),
                  format_si(checkpoints, "B"), format_si(snapshots, "B")));
}

}  // namespace fp64sim
