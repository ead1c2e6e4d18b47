// Each rank reads the config and the input files for itself, and on another node a path may lead to another
// file. These see that all have read the same. They are collective, and throw AgreedError.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "io/config/config.hpp"

namespace fp64sim {

void require_same_on_all_ranks(const std::vector<Fact>& own);

// The ranks that see the same copy of a file read a share of it each.
using HashOfShare = std::function<std::uint64_t(Share)>;
std::uint64_t agreed_hash(const ArrayFile& file, const FileNotes& notes, const HashOfShare& hash);

// As that, but it reads nothing if all ranks see one copy.
void require_same_values(const ArrayFile& file, const FileNotes& notes, const HashOfShare& hash);

// For ranks that are threads, of which only the root has read the config. It takes that one, and the others
// read the same text for themselves, since open files cannot be shared.
Config config_for_each_rank(Config& roots);

Identity agreed_identity(const Config& config);

}  // namespace fp64sim
