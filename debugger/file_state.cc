#include "debugger/file_state.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/error.h"
#include "base/process.h"
#include "journal/replay_control.h"

namespace mpirr::debugger {
namespace {

// For each checkpoint. A rank with more is run again from an earlier one.
constexpr size_t kMostFiles = 16;
constexpr off_t kMostBytes = 8 << 20;

}  // namespace

std::optional<FileState> FileState::capture(pid_t pid, const fs::path& scratch) {
  FileState state;
  state.scratch_ = scratch;
  if (!state.capture_offsets(pid) || !state.capture_view()) return std::nullopt;
  return state;
}

bool FileState::capture_offsets(pid_t pid) {
  const Fd process = watch_exit(pid);
  std::error_code gone;
  for (const auto& entry : fs::directory_iterator(fmt::format("/proc/{}/fd", pid), gone)) {
    if (!entry.is_regular_file(gone) && !entry.is_directory(gone)) continue;
    Fd file(static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), std::stoi(entry.path().filename()), 0)));
    if (!file || offsets_.size() == kMostFiles) return false;
    const off_t offset = lseek(file.get(), 0, SEEK_CUR);
    offsets_.emplace_back(std::move(file), offset);
  }
  return true;
}

std::vector<fs::directory_entry> FileState::list_view() const {
  std::vector<fs::directory_entry> entries;
  std::error_code absent;
  for (const std::string_view name : {journal::kViewName, journal::kRemovedName}) {
    for (const auto& entry : fs::recursive_directory_iterator(scratch_ / name, absent)) entries.push_back(entry);
  }
  return entries;
}

bool FileState::capture_view() {
  off_t bytes = 0;
  for (const fs::directory_entry& entry : list_view()) {
    if (fs::is_directory(entry.symlink_status())) {
      directories_.insert(entry.path());
      continue;
    }
    if (!fs::is_regular_file(entry.symlink_status()) || files_.size() == kMostFiles) return false;
    Written& written = files_[entry.path()];
    written.file = Fd(open(entry.path().c_str(), O_RDWR | O_CLOEXEC));
    if (fstat(written.file.get(), &written.status) != 0) return false;
    bytes += written.status.st_size;
    if (bytes > kMostBytes) return false;
    written.content = read_to_end(written.file.get());
  }
  return true;
}

void FileState::restore() const {
  for (const auto& [file, offset] : offsets_) lseek(file.get(), offset, SEEK_SET);
  for (const fs::directory_entry& entry : list_view()) {
    if (!files_.contains(entry.path()) && !directories_.contains(entry.path())) fs::remove_all(entry.path());
  }
  for (const fs::path& directory : directories_) fs::create_directories(directory);
  for (const auto& [path, written] : files_) {
    const int fd = written.file.get();
    if (ftruncate(fd, 0) != 0 || lseek(fd, 0, SEEK_SET) != 0 || !write_all(fd, written.content)) {
      throw system_error("cannot restore {}", path.string());
    }
    const std::array times{written.status.st_atim, written.status.st_mtim};
    futimens(fd, times.data());
    struct stat named {};
    if (stat(path.c_str(), &named) != 0 || named.st_ino != written.status.st_ino) replace_file(path, written.content);
  }
}

}  // namespace mpirr::debugger
