// Which files in a folder are the run's own, and which problem they belong to. A name is entered in the
// manifest before its file is written, and no other file is ever removed or overwritten.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/ir/identity.hpp"
#include "io/folder/disk.hpp"
#include "io/folder/folder_lock.hpp"
#include "io/folder/reports.hpp"

namespace fp64sim {

// All ranks have one, for its paths and its digest. Only the root calls the rest.
class RunFolder {
 public:
  // With `fresh`, an earlier run counts for nothing, and `open` removes its files.
  RunFolder(disk::Path path, bool fresh) : path_(std::move(path)), fresh_(fresh) {}

  const disk::Path& path() const { return path_; }
  disk::Path operator/(std::string_view name) const { return path_ / name; }

  // These change nothing on disk, so that a run can still be refused.
  void look();                      // refuses a folder that another live run has
  const Manifest* earlier() const;  // the run to continue, if any
  bool owns(const disk::Path& file) const;
  void require_kept(const disk::Path& input, const Position& where) const;  // by `open`
  // Refuses another problem than the earlier run's, and a stranger's file under one of `files`.
  void admit(const Identity& problem, const std::optional<Origin>& origin,
             const std::set<std::string>& files);
  std::vector<Index> steps(std::string_view series) const;  // of its files, in order

  // These are about the run admitted.
  void share_digest();  // collective
  const std::string& digest() const { return manifest_.digest; }
  std::optional<std::string> difference_from(const Identity& other) const;  // the first, in words
  const Manifest& manifest() const { return manifest_; }

  // Makes the folder that of the run admitted, until `close`.
  void open(const std::string& backend);
  void close();
  const std::string& signature() const { return lock_.value().signature(); }  // of this process
  // Throws if the folder was removed or replaced. So does each change to it through `disk`.
  void require_still_own() const;
  void claim(const std::string& name);

  // To call before writing records that are due only because the run ends at `step`.
  void note_closing(Index step, const std::set<std::string>& names);
  // Removes every record after `step`, and the closing ones at it unless the run still `ends_there`.
  void rewind(Index step, bool ends_there);

 private:
  void lock();
  void save() const;
  void clear();
  std::vector<std::string> present(const std::string& name) const;  // its files, and their partial ones
  [[noreturn]] void refuse(const Position& where, const std::string& difference) const;
  void compare(const Identity& problem, const std::optional<Origin>& origin) const;

  disk::Path path_;
  bool fresh_;
  bool is_open_ = false;
  std::optional<FolderLock> lock_;
  std::optional<disk::Guard> guard_;
  std::optional<Manifest> found_;
  Manifest manifest_;
};

}  // namespace fp64sim
