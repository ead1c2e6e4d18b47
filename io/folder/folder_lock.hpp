// Keeps a second run out of a folder. Where locks do not reach across nodes, or do not exist, the lock file
// still names its holder and has a heartbeat, and a holder that was passed over finds out before it writes.
#pragma once

#include <optional>
#include <string>

#include "engine/core/heartbeat.hpp"
#include "io/folder/disk.hpp"

namespace fp64sim {

[[noreturn]] void refuse_second_run(const disk::Path& folder);

class FolderLock {
 public:
  // Refuses a folder that a live run has. Changes nothing on disk, except that it makes a missing lock file.
  explicit FolderLock(disk::Path folder);
  ~FolderLock();

  void sign();  // names this process in the file, until `erase_signature`
  void erase_signature();
  const std::string& signature() const { return signature_; }

  // False once the file under that name is gone, or is another, or names another process.
  bool is_held() const;

 private:
  void lock();
  void listen_for_holder();

  disk::Path folder_;
  disk::Path path_;
  disk::File file_;
  HeartbeatListener others_;
  std::string signature_;
  std::optional<Heartbeat> heartbeat_;
};

}  // namespace fp64sim
