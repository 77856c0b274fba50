#include "debugger/machines/shared_state.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/procfs.h"

namespace mpirr::debugger {
namespace {

// For each checkpoint. A rank with more is run again from an earlier one.
constexpr uint64_t kMostSavedBytes = 32 << 20;

fs::path descriptor_path(pid_t process, int number) { return fmt::format("/proc/{}/fd/{}", process, number); }

std::map<int, struct stat> descriptor_statuses(pid_t process) {
  std::map<int, struct stat> found;
  for (const int number : descriptors_of(process)) {
    if (struct stat status{}; stat(descriptor_path(process, number).c_str(), &status) == 0) found[number] = status;
  }
  return found;
}

// It shares the offset with the process's own.
Fd borrow_descriptor(pid_t process, int number) {
  constexpr long kPidfdGetfd = 438;
  return Fd(static_cast<int>(syscall(kPidfdGetfd, watch_exit(process).get(), number, 0)));
}

int access_mode(const Fd& descriptor) { return fcntl(descriptor.get(), F_GETFL) & O_ACCMODE; }

bool is_event_counter(const fs::path& descriptor) {
  std::error_code gone;
  return fs::read_symlink(descriptor, gone) == "anon_inode:[eventfd]";
}

size_t unread_bytes(const Fd& channel) {
  int count = 0;
  if (access_mode(channel) == O_WRONLY || ioctl(channel.get(), FIONREAD, &count) == 0) return count;
  const bool has_events = errno == ENOTTY && wait_readable(channel.get(), std::chrono::milliseconds(0));
  return has_events ? sizeof(uint64_t) : 0;
}

void drain_channel(const Fd& channel) {
  for (std::string bytes; bytes.resize(unread_bytes(channel)), !bytes.empty();) {
    if (read_some(channel.get(), bytes).empty()) return;
  }
}

Inodes inodes_in_use(pid_t process, const std::vector<Mapping>& mappings) {
  Inodes inodes;
  for (const auto& [number, status] : descriptor_statuses(process)) inodes.insert(status.st_ino);
  for (const Mapping& mapping : mappings) inodes.insert(mapping.inode);
  struct stat directory {};
  if (stat(fmt::format("/proc/{}/cwd", process).c_str(), &directory) == 0) inodes.insert(directory.st_ino);
  return inodes;
}

// Anonymous, System V and memfd memory all count as deleted files. Private pages are lost too, if their file is cut.
bool can_change_under_fork(const Mapping& mapping, const Inodes& scratch_files) {
  if (scratch_files.contains(mapping.inode)) return !mapping.is_shared;
  return (mapping.is_shared && mapping.is_writable) || mapping.path.ends_with(" (deleted)");
}

// Only pages that differ are written, as the others may be read-only, or yet to be copied from a file.
void write_changed_pages(Tracee& rank, Address start, std::string_view wanted) {
  const std::string present = rank.read(start, wanted.size());
  for (size_t at = 0; at < present.size(); at += PAGE_SIZE) {
    const std::string_view page = wanted.substr(at, PAGE_SIZE);
    if (present.compare(at, PAGE_SIZE, page) != 0) rank.write(start + at, page);
  }
}

}  // namespace

SharedState::SharedState(const fs::path& scratch) : files_(scratch) {
  for (const auto& [number, status] : descriptor_statuses(getpid())) inherited_.emplace(status.st_dev, status.st_ino);
}

std::optional<SharedState::Saved> SharedState::save(const Tracee& rank) {
  if (!children_of(rank.pid()).empty()) return std::nullopt;
  Allowance allowance(kMostSavedBytes);
  const std::vector<Mapping> mappings = mappings_of(rank.pid());
  std::optional<ScratchFiles::Saved> files = files_.save(inodes_in_use(rank.pid(), mappings), allowance);
  if (!files) return std::nullopt;
  Saved saved{std::move(*files)};
  if (!save_descriptors(rank, saved, allowance)) return std::nullopt;
  for (const Mapping& mapping : mappings) {
    if (!can_change_under_fork(mapping, *saved.files.held)) continue;
    if (!allowance.spend(mapping.span.size())) return std::nullopt;
    saved.memory[mapping.span.begin] = rank.read(mapping.span.begin, mapping.span.size());
  }
  return saved;
}

bool SharedState::save_descriptors(const Tracee& rank, Saved& saved, Allowance& allowance) const {
  for (const auto& [number, status] : descriptor_statuses(rank.pid())) {
    const bool is_counter = is_event_counter(descriptor_path(rank.pid(), number));  // All have one inode.
    const bool is_channel = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || is_counter;
    const bool has_offset = S_ISREG(status.st_mode) || S_ISDIR(status.st_mode);
    if ((!is_channel && !has_offset) || (!is_counter && inherited_.contains({status.st_dev, status.st_ino}))) continue;
    const Fd borrowed = borrow_descriptor(rank.pid(), number);
    if (!borrowed || (is_channel && unread_bytes(borrowed) > 0)) return false;
    Descriptor& descriptor = saved.descriptors.emplace_back(Descriptor{number, fcntl(borrowed.get(), F_GETFL)});
    if (has_offset) descriptor.offset = lseek(borrowed.get(), 0, SEEK_CUR);
    const bool can_change = S_ISREG(status.st_mode) && (status.st_nlink == 0 || access_mode(borrowed) != O_RDONLY);
    if (!can_change || saved.files.held->contains(status.st_ino)) continue;
    descriptor.file = SavedFile::save(descriptor_path(rank.pid(), number), status, allowance);
    if (!descriptor.file) return false;
  }
  return true;
}

bool SharedState::restore(const Saved& saved, Tracee& rank) {
  if (!files_.restore(saved.files)) return false;
  for (const auto& [number, flags, offset, file] : saved.descriptors) {
    if (file) file->restore(descriptor_path(rank.pid(), number));
    const Fd borrowed = borrow_descriptor(rank.pid(), number);
    if (!borrowed) return false;
    fcntl(borrowed.get(), F_SETFL, flags);
    offset ? static_cast<void>(lseek(borrowed.get(), *offset, SEEK_SET)) : drain_channel(borrowed);
  }
  for (const auto& [start, bytes] : saved.memory) write_changed_pages(rank, start, bytes);
  // Shared memory that was read-only then, and has been written since, cannot be put back.
  return std::ranges::all_of(
      saved.memory, [&](const auto& piece) { return rank.read(piece.first, piece.second.size()) == piece.second; });
}

}  // namespace mpirr::debugger
