#include "io/arrays/numpy/npz.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>
#include <zip.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "engine/core/waiting.hpp"
#include "engine/core/wording.hpp"
#include "io/arrays/flat_array.hpp"
#include "io/arrays/numpy/npy.hpp"

namespace fp64sim::npz {
namespace {

using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

[[noreturn]] void refuse_damage(const ArrayFile& file, std::string_view fault) {
  file.refuse(fmt::format("is a .npz file that is damaged or cut short: {}", fault),
              "copy or write it again");
}

Archive open_archive(const ArrayFile& file) {
  int code = 0;
  Archive archive(zip_open(file.path.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (archive != nullptr) return archive;
  if (code == ZIP_ER_NOZIP) refuse_damage(file, "the table of contents at its end is missing");
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string fault = zip_error_strerror(&error);
  zip_error_fini(&error);
  refuse_damage(file, fault);
}

struct Member {
  zip_uint64_t index;
  std::string name;  // without .npy
  Index bytes = 0;
  bool is_compressed = false;
};

Member choose_member(const ArrayFile& file, zip_t* archive) {
  constexpr std::size_t kMostListed = 20;
  std::vector<Member> members;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive, 0); ++index) {
    const char* entry = zip_get_name(archive, index, 0);
    if (const std::string_view name = entry == nullptr ? "" : entry; name.ends_with(".npy"))
      members.push_back({static_cast<zip_uint64_t>(index), std::string(name.substr(0, name.size() - 4))});
  }
  if (members.empty()) {
    file.refuse("is a zip archive without NumPy arrays, such as a PyTorch or Keras model",
                python_that_converts("torch", "torch.load(FILE)[NAME].detach()"));
  }
  if (!file.dataset && members.size() == 1) return members[0];
  std::vector<std::string_view> names;
  for (const Member& member : members) {
    if (file.dataset == member.name || file.dataset == member.name + ".npy") return member;
    names.push_back(member.name);
  }
  const std::string guess = file.dataset ? did_you_mean(*file.dataset, names) : "";
  if (names.size() > kMostListed) {
    names.resize(kMostListed);
    names.emplace_back("...");
  }
  if (file.dataset) {
    file.refuse(fmt::format("has no array {}", in_quotes(*file.dataset)),
                guess.empty() ? "it holds " + listed(names) : guess);
  }
  file.refuse(fmt::format("holds several arrays: {}", listed(names)),
              file.is_in_config() ? "choose one, with 'dataset: NAME'" : "choose one, as FILE.npz:NAME");
}

Member find_member(const ArrayFile& file, Index file_bytes) {
  constexpr zip_uint64_t kBestDeflation = 1032;
  const Archive archive = open_archive(file);
  Member member = choose_member(file, archive.get());
  zip_stat_t found;
  if (zip_stat_index(archive.get(), member.index, 0, &found) != 0)
    refuse_damage(file, zip_strerror(archive.get()));
  member.is_compressed = found.comp_method != ZIP_CM_STORE;
  if (found.encryption_method != ZIP_EM_NONE ||
      (member.is_compressed && found.comp_method != ZIP_CM_DEFLATE)) {
    file.refuse("is encrypted, or compressed in a way that NumPy does not use",
                "unpack it, and name the .npy file inside");
  }
  if (found.comp_size > static_cast<zip_uint64_t>(file_bytes) ||
      found.size > found.comp_size * (member.is_compressed ? kBestDeflation : 1)) {
    refuse_damage(file, fmt::format("{} claims {} bytes, which the file does not hold",
                                    in_quotes(member.name), found.size));
  }
  member.bytes = static_cast<Index>(found.size);
  return member;
}

class Stream {
 public:
  Stream(ArrayFile file, const Member& member)
      : file_(std::move(file)),
        archive_(open_archive(file_)),
        stream_(zip_fopen_index(archive_.get(), member.index, 0), zip_fclose) {
    if (stream_ == nullptr) refuse_damage(file_, zip_strerror(archive_.get()));
  }

  void seek(Index offset) { require(zip_fseek(stream_.get(), offset, SEEK_SET) == 0); }

  void read(void* bytes, Index count) {
    const zip_int64_t got = zip_fread(stream_.get(), bytes, count);
    require(got >= 0);
    if (got != count) refuse_damage(file_, "an array is shorter than it claims");
  }

  // libzip compares the checksum when it is asked for more than there is.
  void finish() {
    char extra = 0;
    const zip_int64_t got = zip_fread(stream_.get(), &extra, 1);
    require(got >= 0);
    if (got != 0) refuse_damage(file_, "an array is longer than it claims");
  }

 private:
  void require(bool has_worked) const {
    if (!has_worked) refuse_damage(file_, zip_file_strerror(stream_.get()));
  }

  ArrayFile file_;
  Archive archive_;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> stream_;
};

// A file that has no name, so that it goes when the process does.
class UnpackedFile {
 public:
  explicit UnpackedFile(const ArrayFile& packed) : packed_(packed.path), folder_(packed.scratch.value()) {
    std::string name = folder_ / ".unpacked-XXXXXX";
    descriptor_ = mkostemp(name.data(), O_CLOEXEC);
    if (descriptor_ < 0) fail();
    unlink(name.c_str());
  }
  UnpackedFile(const UnpackedFile&) = delete;
  UnpackedFile& operator=(const UnpackedFile&) = delete;
  ~UnpackedFile() { close(descriptor_); }

  void append(std::span<const unsigned char> bytes) const {
    while (!bytes.empty()) bytes = bytes.subspan(checked(write(descriptor_, bytes.data(), bytes.size())));
  }

  void read(Index offset, std::span<unsigned char> bytes) const {
    for (Index done = 0; done < std::ssize(bytes);)
      done += checked(pread(descriptor_, bytes.data() + done, bytes.size() - done, offset + done));
  }

 private:
  Index checked(ssize_t count) const {
    if (count <= 0) fail();
    return count;
  }

  [[noreturn]] void fail() const {
    const std::string reason = std::generic_category().message(errno);
    throw MachineError(
        fmt::format("cannot unpack '{}' in {}: {}", packed_.string(), folder_.string(), reason));
  }

  std::filesystem::path packed_;
  std::filesystem::path folder_;
  int descriptor_;
};

// The first reader goes through the whole member, for its checksum. A compressed one cannot be entered in
// the middle, so it is then kept in memory, or in the scratch folder.
class Contents {
 public:
  Contents(ArrayFile file, Member member) : file_(std::move(file)), member_(std::move(member)) {}

  ByteReader open() {
    if (const std::scoped_lock lock(mutex_); !is_checked_) read_through();
    if (unpacked_)
      return [file = unpacked_](Index offset, std::span<unsigned char> bytes) { file->read(offset, bytes); };
    if (member_.is_compressed) {
      return [all = inflated_](Index offset, std::span<unsigned char> bytes) {
        std::copy_n(all->begin() + offset, bytes.size(), bytes.begin());
      };
    }
    return [stream = std::make_shared<Stream>(file_, member_)](Index offset, std::span<unsigned char> bytes) {
      stream->seek(offset);
      stream->read(bytes.data(), std::ssize(bytes));
    };
  }

 private:
  void read_through() {
    constexpr Index kBlockBytes = 1 << 20;
    Stream stream(file_, member_);
    std::vector<unsigned char> block, all;
    if (member_.is_compressed && file_.scratch && member_.bytes > kBlockBytes)
      unpacked_ = std::make_shared<const UnpackedFile>(file_);
    const bool keeps_all = member_.is_compressed && !unpacked_;
    if (keeps_all) all.reserve(member_.bytes);
    for (Index done = 0; done < member_.bytes; done += kBlockBytes) {
      block.resize(std::min(kBlockBytes, member_.bytes - done));
      stream.read(block.data(), std::ssize(block));
      if (keeps_all) all.insert(all.end(), block.begin(), block.end());
      if (unpacked_) unpacked_->append(block);
      let_watchers_look("an input file");
    }
    stream.finish();
    inflated_ = std::make_shared<const std::vector<unsigned char>>(std::move(all));
    is_checked_ = true;
  }

  ArrayFile file_;
  Member member_;
  std::mutex mutex_;
  bool is_checked_ = false;
  std::shared_ptr<const std::vector<unsigned char>> inflated_;
  std::shared_ptr<const UnpackedFile> unpacked_;
};

}  // namespace

bool is_zip(std::string_view head) { return head.starts_with("PK\3\4") || head.starts_with("PK\5\6"); }

Array open(const ArrayFile& file, Index file_bytes) {
  const Member member = find_member(file, file_bytes);
  std::string head(std::min<Index>(npy::kLongestHeader, member.bytes), '\0');
  Stream(file, member).read(head.data(), std::ssize(head));
  if (!head.starts_with(npy::kMagic))
    refuse_damage(file, fmt::format("{} is not in the .npy format", in_quotes(member.name)));
  const ArrayFile inner{fmt::format("{}:{}", file.path.string(), member.name), {}, file.where};
  const auto contents = std::make_shared<Contents>(file, member);
  return npy::open(
      inner, head, member.bytes,
      {file.path, [contents] { return contents->open(); }, member.is_compressed ? member.bytes : 0});
}

}  // namespace fp64sim::npz
