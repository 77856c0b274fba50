#include "pack/unpacked.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <memory>

#include "base/error.h"
#include "base/quantities.h"
#include "base/text.h"
#include "pack/compression.h"

namespace mpirr::pack {
namespace {

// What a tar stream may hold besides the content of its files: headers, long names and padding.
constexpr uint64_t kHeaderRoom = 16 << 20;
constexpr uint64_t kHeaderRoomPerFile = 16 << 10;

class Extractor {
 public:
  Extractor(const fs::path& pack, fs::path directory)
      : name_(shell_quote(pack.string())),
        directory_(std::move(directory)),
        room_(fs::space(directory_).available / 10 * 9),
        input_(pack) {}

  void run() {
    archive_read_support_format_tar(tar_.get());
    const auto read = [](archive* /*tar*/, void* self, const void** bytes) {
      const std::string_view piece = static_cast<Extractor*>(self)->next_piece();
      *bytes = piece.data();
      return static_cast<la_ssize_t>(piece.size());
    };
    check(archive_read_open(tar_.get(), this, nullptr, read, nullptr));
    for (archive_entry* entry = nullptr; check(archive_read_next_header(tar_.get(), &entry)) != ARCHIVE_EOF;) {
      extract(entry);
    }
    while (!next_piece().empty()) continue;  // The checksum comes last.
    check(ARCHIVE_OK);
    // A rank's directory that has just changed looks as if its recorder were still closing it.
    for (const fs::path& made : directories_) {
      fs::last_write_time(made, fs::file_time_type::clock::now() - std::chrono::hours(1));
    }
  }

 private:
  bool is_overlong() const { return streamed_ > bytes_ + kHeaderRoom + files_ * kHeaderRoomPerFile; }

  std::string_view next_piece() {
    if (is_overlong()) return {};
    const std::string_view piece = input_.read();
    streamed_ += piece.size();
    return piece;
  }

  void extract(archive_entry* entry) {
    count_file();
    const char* name = archive_entry_pathname(entry);
    const fs::path path = place_of(name);
    const char* target = archive_entry_hardlink(entry);
    if (target == nullptr && archive_entry_filetype(entry) == AE_IFDIR) return make_directories(path);
    make_directories(path.parent_path());
    if (target != nullptr) {
      if (link(place_of(target).c_str(), path.c_str()) != 0)
        throw system_error("cannot unpack {} from {}", name, name_);
    } else if (archive_entry_filetype(entry) == AE_IFREG) {
      write_file(entry, path);
    } else {
      throw refusal(fmt::format("{} is a symbolic link or a special file", name));
    }
  }

  fs::path place_of(const char* name) const {
    if (name == nullptr || *name == '\0') throw refusal("a file has no name");
    const std::vector<std::string_view> parts = split(name, '/');
    if (*name == '/' || std::ranges::count(parts, "..") > 0) throw refusal(fmt::format("{} lies outside it", name));
    if (std::ssize(parts) > kDeepestUnpackedName) {
      throw refusal(fmt::format("a file lies more than {} directories deep", kDeepestUnpackedName));
    }
    fs::path path = directory_;
    for (const std::string_view part : parts) {
      if (part != ".") path /= part;
    }
    return path;
  }

  void make_directories(const fs::path& path) {
    if (fs::is_directory(quiet_status(path))) return;
    make_directories(path.parent_path());
    count_file();
    if (mkdir(path.c_str(), S_IRWXU) != 0) throw system_error("cannot unpack {} into {}", name_, path.string());
    directories_.push_back(path);
  }

  void write_file(archive_entry* entry, const fs::path& path) {
    uint64_t left = archive_entry_size(entry);
    count_bytes(left);
    const Fd file = create_file(path);
    if ((archive_entry_perm(entry) & S_IXUSR) != 0) fchmod(file.get(), S_IRWXU);
    while (const size_t size = check(archive_read_data(tar_.get(), buffer_.data(), buffer_.size()))) {
      if (size > left) throw refusal("a file is longer than its header says");
      if (!write_all(file.get(), {buffer_.data(), size})) {
        throw system_error("cannot unpack {} into {} (set TMPDIR)", name_, directory_.parent_path().string());
      }
      left -= size;
    }
  }

  void count_file() {
    if (++files_ > kMostUnpackedFiles) throw beyond_limit(fmt::format("{} files", kMostUnpackedFiles));
  }

  void count_bytes(uint64_t size) {
    if (size > kMostUnpackedBytes - bytes_) throw beyond_limit(format_size(kMostUnpackedBytes));
    bytes_ += size;
    if (bytes_ > room_) {
      throw Error("{} unpacks to more than the {} that {} can spare; set TMPDIR to a larger file system", name_,
                  format_size(room_), directory_.parent_path().string());
    }
  }

  la_ssize_t check(la_ssize_t result) {
    if (is_overlong()) throw refusal("it is padded with data that belong to no file");
    // libarchive warns of a name that the C locale cannot spell, and passes on its bytes.
    if (input_.fault().empty() && result >= ARCHIVE_OK) return result;
    if (input_.fault().empty() && result == ARCHIVE_WARN && archive_errno(tar_.get()) == EILSEQ) return ARCHIVE_OK;
    const char* cause = input_.fault().empty() ? archive_error_string(tar_.get()) : input_.fault().c_str();
    throw Error("{} is damaged before offset {}, or is no pack: {}; copy it again, or name a recording's directory",
                name_, input_.offset(), cause != nullptr ? cause : "it is no tar archive");
  }

  Error refusal(std::string_view why) const {
    return Error("refusing {}, near offset {}: {}; mpirr pack writes no such file", name_, input_.offset(), why);
  }

  Error beyond_limit(std::string_view limit) const {
    return Error("{} unpacks to more than {}; if you trust it, unpack it with tar and name the directory", name_,
                 limit);
  }

  std::string name_;
  fs::path directory_;
  uint64_t room_;
  Decompressor input_;
  std::unique_ptr<archive, int (*)(archive*)> tar_{archive_read_new(), archive_read_free};
  std::vector<char> buffer_ = std::vector<char>(size_t{1} << 18U);
  std::vector<fs::path> directories_;
  uint64_t files_ = 0;
  uint64_t bytes_ = 0;
  uint64_t streamed_ = 0;
};

}  // namespace

fs::path unpack(const fs::path& pack, const fs::path& directory) {
  Extractor(pack, directory).run();
  // An archive usually has one directory at its top.
  const std::vector<fs::path> entries(fs::directory_iterator(directory), fs::directory_iterator{});
  return entries.size() == 1 && fs::is_directory(entries[0]) ? entries[0] : directory;
}

}  // namespace mpirr::pack
