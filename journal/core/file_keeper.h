// Keeps the contents of the files that a recorded process opens. Callers are outside the program.
//
// Until the process is known to be the rank nothing may reach the disk, so small files wait in memory, and others are
// opened again at that point.
#pragma once

#include <sys/stat.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "format/file_store.h"
#include "format/journal_contents.h"

namespace mpirr::journal {

class Recorder;

// What stands for a path. Never 0.
uint32_t tag_of(std::string_view path);

class FileKeeper {
 public:
  using Kept = format::StoredFile::Kept;
  using Need = format::StoredFile::Need;

  FileKeeper(Recorder& recorder, const std::string& rank_directory);

  // The id of the StoredFile that holds the present contents of a regular file, which is open for reading. `if_large`
  // is what to keep of one that is too large for that.
  uint64_t keep(int descriptor, const std::string& path, const struct stat& status, Need need = Need::kRead,
                Kept if_large = Kept::kChecksum);

  // In a rerun: takes over a file of the old recording, under its id. `source` is what the rank got for it, or empty.
  void adopt(const format::StoredFile& file, const std::string& source, bool differs = false);

  // The same for bytes that are in no file, once the rank is known. 0 if they cannot be stored.
  uint64_t keep(std::string_view name, format::Bytes contents);

  // Whether to keep a file that is being opened, rather than journal each read. One that
  // keeps changing is kept again only once as much has been read as it holds, or a reader of its tail would take space
  // quadratic in its length.
  bool is_worth_keeping(const std::string& path, const struct stat& status);
  void count_journalled_read(uint32_t file, uint64_t bytes);
  // Whether to journal the bytes of a read from a file that is being written, rather than their digest.
  bool admits_read(uint64_t size);

  // Whether it has changed since this process started.
  [[nodiscard]] bool is_fresh(const struct stat& status) const;
  // Whether it is on a disk of this host, other than the one that holds the recording.
  [[nodiscard]] bool is_local(const std::string& path) const;
  // Remembers the latest files that the rank writes, by name and, through a renaming, by inode.
  void note_written(const std::string& path, const struct stat* status);
  [[nodiscard]] bool is_own(const std::string& path, const struct stat& status) const;

  // What becomes of a file that was kept with Need::kUnknown.
  void note_need(uint32_t file, Need need);
  // Before a file is removed or replaced: keeps it by a hard link, if it is a large input.
  void rescue(const std::string& path);
  // Whether those two have any file to deal with, once the rank is known.
  [[nodiscard]] bool lacks_inputs() const { return has_unstored_; }

  // Stores what has waited, and the executable's checksum.
  void start_storing();

 private:
  struct Waiting {
    format::StoredFile file;
    std::string version;
    std::string contents;  // Shorter than the file, if that has to be opened again.
  };

  struct Adoption {
    format::StoredFile file;
    std::string source;
    bool differs = false;
  };

  struct History {
    std::string kept_version;
    int versions = 0;
    uint64_t read_since = 0;
  };

  void store(format::StoredFile file, int descriptor, bool with_contents);
  void store_waiting(const Waiting& waiting);
  void store_adopted(const Adoption& adoption);
  void append(const format::StoredFile& file);
  bool charge(uint64_t bytes);
  bool link(const format::StoredFile& file, const std::string& source);
  bool admits_fresh(uint64_t size, bool is_own);
  void settle_need(uint32_t tag, Need need);
  [[nodiscard]] bool is_among_written(uint64_t key) const { return written_[key % written_.size()] == key; }

  Recorder& recorder_;
  format::FileStore store_;
  std::mutex mutex_;
  bool storing_ = false;
  uint64_t last_id_ = format::kExecutableFileId;
  std::map<std::string, uint64_t> ids_;  // By version.
  std::map<uint32_t, History> histories_;
  std::vector<Waiting> waiting_;
  uint64_t waiting_bytes_ = 0;
  std::set<uint64_t> adopted_;
  std::vector<Adoption> waiting_adoptions_;
  std::multimap<uint32_t, format::StoredFile> unstored_;  // By tag: the job's inputs whose contents are not kept.
  std::atomic<bool> has_unstored_ = false;
  std::array<std::atomic<uint64_t>, 1024> written_{};
  uint64_t fresh_bytes_ = 0;
  std::atomic<uint64_t> read_bytes_ = 0;
  uint64_t start_ns_ = 0;
  dev_t recording_device_ = 0;
};

}  // namespace mpirr::journal
