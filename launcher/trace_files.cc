#include "launcher/trace_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/disk_share.h"
#include "base/error.h"
#include "format/file_store.h"
#include "format/layout.h"
#include "rr/mappings.h"

namespace mpirr::launcher {
namespace {

bool is_rr_copy(const rr::MappedFile& file) {
  return file.backing.starts_with("mmap_copy_") || file.backing.starts_with("mmap_clone_");
}

bool is_users_unlinked_file(const rr::MappedFile& file) {
  return file.backing.starts_with('/') && file.owner == geteuid() && !file.path.starts_with("/usr/") &&
         std::cmp_less_equal(file.size, format::kLargestStoredFile);
}

void check_unchanged(const rr::MappedFile& file, const fs::path& backing) {
  struct stat status {};
  if (stat(backing.c_str(), &status) != 0 || status.st_size != file.size || status.st_mtime != file.modified) {
    throw Error("{} changed while the rank ran, so its rr trace cannot be replayed", file.path);
  }
}

// Returns its path within the rank's directory, or nothing if there is no room: other ranks may still write results.
std::optional<fs::path> store(const fs::path& rank_directory, const fs::path& source, DiskShare& disk) {
  format::FileStore files(rank_directory);
  const Fd input = open_for_reading(source);
  const uint64_t size = fs::file_size(source);
  const std::string hash = files.hash(input.get(), size);
  if (!files.holds(hash)) {
    const Fd directory(open(rank_directory.c_str(), O_PATH | O_CLOEXEC));
    if (size > file_size_limit() || !disk.take(directory.get(), size)) return std::nullopt;
    files.add(hash, input.get(), size);
  }
  return fs::path(format::stored_file_path(rank_directory, hash)).lexically_relative(rank_directory);
}

}  // namespace

void secure_trace_files(const fs::path& rank_directory, const fs::path& executable, recording::RankEnd& end) {
  const fs::path trace = rank_directory / format::kTraceName;
  const fs::path real_executable = fs::weakly_canonical(executable);
  DiskShare disk(Fd(open(rank_directory.c_str(), O_PATH | O_CLOEXEC)).get());
  std::map<std::string, std::string> moves;
  for (const rr::MappedFile& file : rr::read_mapped_files(trace)) {
    if (file.backing.empty() || moves.contains(file.backing)) continue;
    const fs::path backing = trace / file.backing;
    if (!is_rr_copy(file)) check_unchanged(file, backing);
    moves[file.backing] = file.backing;
    const bool is_wanted = is_rr_copy(file) || is_users_unlinked_file(file) || file.path == real_executable;
    if (const auto stored = is_wanted ? store(rank_directory, backing, disk) : std::nullopt) {
      moves[file.backing] = ".." / *stored;
      end.seals[*stored] = recording::seal_of(rank_directory / *stored);
    } else if (file.backing.starts_with('/')) {
      end.trace->outside_files[file.backing] = recording::seal_of(backing);
    }
  }
  rr::move_backing_files(trace, moves);
  for (const auto& [from, to] : moves) {
    if (from != to && !from.starts_with('/')) fs::remove(trace / from);
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(trace)) {
    if (entry.is_regular_file()) end.seals[entry.path().lexically_relative(rank_directory)] = recording::seal_of(entry);
  }
}

}  // namespace mpirr::launcher
