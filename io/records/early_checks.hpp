// What would make a checkpoint fail, found before the first step.
#pragma once

#include "io/folder/run_folder.hpp"
#include "io/records/disk_need.hpp"

namespace fp64sim {

// Collective, and changes nothing. Throws unless every rank sees the earlier run that the root has found.
void require_earlier_run_on_all_ranks(const RunFolder& folder);

// Collective. Makes the file that the checkpoint `path` would start as, gives it `bytes`, lets every rank
// open it, and removes it again. Unlike a look at the free space, that meets quotas and limits on a file's
// size.
void try_checkpoint(const RunFolder& folder, const disk::Path& path, double bytes);

void warn_if_disk_may_fill(const RunFolder& folder, const DiskNeed& need);

}  // namespace fp64sim
