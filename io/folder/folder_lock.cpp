#include "io/folder/folder_lock.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <nlohmann/json.hpp>

#include "engine/core/environment.hpp"
#include "engine/core/error.hpp"
#include "engine/core/log.hpp"
#include "engine/core/waiting.hpp"
#include "io/folder/earlier_releases.hpp"
#include "io/folder/names.hpp"

namespace fp64sim {
namespace {

using Json = nlohmann::ordered_json;

constexpr double kSecondsUntilDead = 5;
constexpr off_t kLockedByte = 1 << 20;  // past the text, which SMB would not let others read under a lock

struct Holder {
  std::string host;
  pid_t process = 0;
  std::string job;

  std::string in_words() const {
    return fmt::format("process {} on {}{}", process, host, job.empty() ? "" : ", in Slurm job " + job);
  }
  bool is_surely_dead() const { return host == host_name() && kill(process, 0) != 0 && errno == ESRCH; }
};

std::optional<Holder> read_holder(const disk::Path& lock_file) try {
  const Json json = Json::parse(disk::read(lock_file).value_or(""));
  return Holder{json.at("host"), json.at("process"), json.at("job")};
} catch (const Json::exception&) {
  return std::nullopt;  // empty, or torn by a kill
}

std::string own_signature() {
  const char* job = std::getenv("SLURM_JOB_ID");
  const Json json{{"host", host_name()},
                  {"process", getpid()},
                  {"job", job == nullptr ? "" : job},
                  {"since", std::time(nullptr)}};
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

bool holds_text(int descriptor, const std::string& text) {
  std::string found(text.size(), '\0');
  return pread(descriptor, found.data(), found.size(), 0) == std::ssize(text) && found == text;
}

}  // namespace

void refuse_second_run(const disk::Path& folder) {
  const std::optional<Holder> holder = read_holder(folder / names::kLock);
  throw ConfigError(
      fmt::format("another run is using {}{}", folder.string(), holder ? ": " + holder->in_words() : ""),
      "wait for it to end, or give this one its own folder with --out DIR");
}

FolderLock::FolderLock(disk::Path folder)
    : folder_(std::move(folder)),
      path_(folder_ / names::kLock),
      file_(path_, O_RDWR | O_CREAT),
      others_(path_) {
  lock();
  others_ = HeartbeatListener(path_);  // the last holder may have left only just now
  listen_for_holder();
}

FolderLock::~FolderLock() {
  try {
    erase_signature();
  } catch (const MachineError&) {
    return;  // the next run takes it for that of a killed one
  }
}

// Unlike flock, this kind of lock reaches across nodes on GPFS.
void FolderLock::lock() {
  if (earlier_releases::holds_lock(file_.descriptor())) refuse_second_run(folder_);
  struct flock range {};
  range.l_type = F_WRLCK;
  range.l_start = kLockedByte;
  range.l_len = 1;
  if (fcntl(file_.descriptor(), F_OFD_SETLK, &range) == 0) return;
  if (errno == EAGAIN || errno == EACCES) refuse_second_run(folder_);
  log::warning(fmt::format("cannot lock {} ({}), so a second run can take it while this one is suspended",
                           folder_.string(), std::strerror(errno)));
}

void FolderLock::listen_for_holder() {
  const std::optional<Holder> holder = read_holder(path_);
  if (!holder || holder->is_surely_dead()) return;
  wait_for(fmt::format("a sign of life from {}, which had {}", holder->in_words(), folder_.string()), [&] {
    if (others_.hears_beat()) refuse_second_run(folder_);
    return others_.seconds_of_silence() >= kSecondsUntilDead;
  });
}

void FolderLock::sign() {
  if (others_.hears_beat()) refuse_second_run(folder_);  // one came while this one was getting ready
  const std::string text = own_signature();
  file_.truncate(0);
  file_.write(text, 0);
  signature_ = text;
  file_.sync();
  heartbeat_.emplace(file_.descriptor());
}

void FolderLock::erase_signature() {
  heartbeat_.reset();
  const std::string text = std::exchange(signature_, "");
  if (text.empty() || !holds_text(file_.descriptor(), text)) return;
  file_.truncate(0);
}

bool FolderLock::is_held() const {
  const int named = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  // Any other failure says nothing of the folder, and the next write will report it.
  if (named < 0) return errno != ENOENT && errno != ENOTDIR && errno != ESTALE;
  const bool is_signed = holds_text(named, signature_);
  close(named);
  struct stat ours {};
  struct stat theirs {};
  // The look at the name comes last, as near as can be to the change that the caller makes.
  return is_signed && fstat(file_.descriptor(), &ours) == 0 && stat(path_.c_str(), &theirs) == 0 &&
         theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

}  // namespace fp64sim
