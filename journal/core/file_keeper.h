// Keeps the contents of the files that a recorded process opens. Callers are outside the program.
//
// Until the process is known to be the rank nothing may reach the disk, so small files wait in memory, and others are
// opened again at that point.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "format/file_store.h"
#include "format/journal_contents.h"

namespace mpirr::journal {

class Recorder;

class FileKeeper {
 public:
  FileKeeper(Recorder& recorder, const std::string& rank_directory) : recorder_(recorder), store_(rank_directory) {}

  // The id of the StoredFile that holds the present contents of a regular file, which is open for reading.
  uint64_t keep(int descriptor, const std::string& path, const struct stat& status);

  // The same for bytes that are in no file, once the rank is known. 0 if they cannot be stored.
  uint64_t keep(std::string_view name, format::Bytes contents);

  // Whether to keep a file that is being opened, rather than journal each read. `file` stands for its path. One that
  // keeps changing is kept again only once as much has been read as it holds, or a reader of its tail would take space
  // quadratic in its length.
  bool is_worth_keeping(uint32_t file, const struct stat& status);
  void count_journalled_read(uint32_t file, uint64_t bytes);

  // Stores what has waited, and the executable's checksum.
  void start_storing();

 private:
  struct Waiting {
    format::StoredFile file;
    std::string version;
    std::string contents;  // Shorter than the file, if that has to be opened again.
  };

  struct History {
    std::string kept_version;
    int versions = 0;
    uint64_t read_since = 0;
  };

  void store(format::StoredFile file, int descriptor, bool with_contents);
  void store_waiting(const Waiting& waiting);

  Recorder& recorder_;
  format::FileStore store_;
  std::mutex mutex_;
  bool storing_ = false;
  uint64_t last_id_ = format::kExecutableFileId;
  std::map<std::string, uint64_t> ids_;  // By version.
  std::map<uint32_t, History> histories_;
  std::vector<Waiting> waiting_;
  uint64_t waiting_bytes_ = 0;
};

}  // namespace mpirr::journal
