// The files that a rank read, named by the hash of their contents.
//
// A rank's files are hard links into a store beside the ranks' directories, so each is on the disk once per job while
// every rank's directory is complete in itself. Ranks do not coordinate: a file appears by link(), whole, and the
// first one wins. Failures are thrown as mpirr::Error.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "format/journal_format.h"

namespace mpirr::format {

// Of a larger file, only the hash is kept.
inline constexpr uint64_t kLargestStoredFile = 64 << 20;

// In a rank's directory.
inline constexpr std::string_view kRankFilesDirectoryName = "files";
// Beside the ranks' directories. Made on demand, and not needed once the job has ended.
inline constexpr std::string_view kJobStoreDirectoryName = "store";

// Of the first `size` bytes. Leaves the descriptor's position alone, as all here do.
std::string hash_file(int descriptor, uint64_t size);
// Of a MiB in all, from both ends and from between them.
std::string hash_samples(int descriptor, uint64_t size);
std::string hash_contents(Bytes contents);
// Whether `path` is a regular file with these contents.
bool file_matches(const std::string& path, uint64_t size, std::string_view hash);
// Copies up to `size` bytes from the start of `from`, and returns their hash.
std::string copy_file(int from, int to, uint64_t size);

// Differs between any two states of any two files, provided that the earlier one was settled.
std::string file_version(const struct stat& status);
// False while a change could still leave the file's coarse time stamps as they are.
bool is_settled(const struct stat& status);
uint64_t unix_ns(const timespec& time);

Fd memory_file(std::string_view contents);

std::string stored_file_path(const std::string& rank_directory, std::string_view hash);

class FileStore {
 public:
  explicit FileStore(std::string rank_directory);

  // hash_file(), except that a large file which another rank has hashed is not read again.
  std::string hash(int descriptor, uint64_t size);
  [[nodiscard]] bool holds(std::string_view hash) const;
  void add(std::string_view hash, int descriptor, uint64_t size);
  void add(std::string_view hash, Bytes contents);
  // Gives the file at `path` a name here, unless that would take a copy.
  bool add_link(std::string_view hash, const std::string& path);

 private:
  void link_or_write(std::string_view hash, uint64_t size, const std::function<void(int)>& write);

  std::string rank_directory_;
  std::string job_store_;
};

}  // namespace mpirr::format
