// Writes state files while the steps go on. The calling thread copies the state aside and lays the file out,
// since HDF5 and MPI are for it alone. On each rank a worker then writes at known offsets, and syncs. Files
// get their names in the order in which they were started, once all ranks agree that they are whole.
#pragma once

#include <deque>
#include <memory>

#include "io/folder/disk.hpp"
#include "io/state/state_copy.hpp"
#include "io/state/worker.hpp"

namespace fp64sim {

// Calls are collective unless they say otherwise. If one throws, the files that have no name yet are gone.
class BackgroundWriter {
 public:
  // What follows when a file has got its name.
  struct Completion {
    std::function<void()> on_disk;             // on the root's worker; may be empty
    std::function<void(double seconds)> done;  // then on all ranks, with the time that this one has spent
  };

  ~BackgroundWriter() { abandon(); }

  bool allocate(double values) { return copy_.allocate(values); }  // comes first; see StateCopy
  bool is_allocated() const { return copy_.is_allocated(); }

  // Waits if the copy still holds an earlier step that is being written. Returns the file's number, from 1.
  Index start(const disk::Path& path, StateContents contents, Completion completion);
  // Takes the files as far as they have come, and waits for those up to this number.
  void advance(Index waited_for = 0);
  void finish();  // also waits for the worker's other jobs
  bool is_writing() const { return !files_.empty(); }

  Worker& worker() { return worker_; }  // local, for other jobs that must keep their order with the files
  void abandon() noexcept;              // local

 private:
  struct File {
    Index number;
    disk::Path path;
    Completion completion;
    std::shared_ptr<double> seconds;  // to which the worker adds
    Worker::Ticket ticket = 0;        // of its latest job
    bool is_whole = false;            // on all ranks
  };

  Worker::Ticket post(const File& file, std::function<void()> job);
  void post_writes(File& file, const StateHeader& header, std::vector<StateCopy::Slabs> arrays);
  void wait(Worker::Ticket ticket);

  StateCopy copy_;
  Worker worker_;
  Worker::Ticket last_use_of_copy_ = 0;
  std::deque<File> files_;
  Index started_ = 0;
};

}  // namespace fp64sim
