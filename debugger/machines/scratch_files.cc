#include "debugger/machines/scratch_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "base/error.h"
#include "journal/reports.h"

namespace mpirr::debugger {
namespace {

constexpr std::array kScratchTrees{journal::kViewName, journal::kRemovedName};

void restore_content(const fs::path& path, const SavedFile& saved) {
  const Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, saved.status.st_mode));
  struct stat status {};
  if (fstat(file.get(), &status) != 0) throw system_error("cannot restore {}", path.string());
  if (status.st_size == std::ssize(saved.content) && read_to_end(file.get()) == saved.content) return;
  if (lseek(file.get(), 0, SEEK_SET) != 0 || !write_all(file.get(), saved.content) ||
      ftruncate(file.get(), std::ssize(saved.content)) != 0) {
    throw system_error("cannot restore {}", path.string());
  }
}

void move_file(const fs::path& from, const fs::path& to) {
  if (rename(from.c_str(), to.c_str()) != 0) throw system_error("cannot move {}", from.string());
}

}  // namespace

std::optional<SavedFile> SavedFile::save(const fs::path& path, const struct stat& status, Allowance& allowance) {
  if (!allowance.spend(sizeof(SavedFile) + path.native().size() + (S_ISDIR(status.st_mode) ? 0 : status.st_size)))
    return std::nullopt;
  if (S_ISDIR(status.st_mode)) return SavedFile{status};
  std::error_code gone;
  if (S_ISLNK(status.st_mode)) return SavedFile{status, fs::read_symlink(path, gone)};
  const Fd file(S_ISREG(status.st_mode) ? open(path.c_str(), O_RDONLY | O_CLOEXEC) : -1);
  return file ? std::optional(SavedFile{status, read_to_end(file.get())}) : std::nullopt;
}

void SavedFile::restore(const fs::path& path) const {
  if (S_ISREG(status.st_mode)) {
    restore_content(path, *this);
    const std::array times{status.st_atim, status.st_mtim};
    utimensat(AT_FDCWD, path.c_str(), times.data(), 0);
    return;
  }
  const int result = S_ISDIR(status.st_mode) ? mkdir(path.c_str(), S_IRWXU) : symlink(content.c_str(), path.c_str());
  if (result != 0 && errno != EEXIST) throw system_error("cannot restore {}", path.string());
}

ScratchFiles::ScratchFiles(fs::path scratch) : scratch_(std::move(scratch)), shelf_(scratch_ / "shelf") {
  fs::create_directory(shelf_);
}

ScratchFiles::Listing ScratchFiles::list() const {
  Listing listing;
  std::error_code absent;
  for (const std::string_view tree : kScratchTrees) {
    for (const auto& entry : fs::recursive_directory_iterator(scratch_ / tree, absent)) {
      if (struct stat status{}; lstat(entry.path().c_str(), &status) == 0) listing.emplace(entry.path(), status);
    }
  }
  return listing;
}

std::optional<ScratchFiles::Saved> ScratchFiles::save(const Inodes& in_use, Allowance& allowance) {
  Saved saved;
  for (const auto& [path, status] : list()) {
    std::optional<SavedFile> file = SavedFile::save(path, status, allowance);
    if (!file) return std::nullopt;
    saved.files.emplace_hint(saved.files.end(), path, std::move(*file));
    if (in_use.contains(status.st_ino)) saved.held->insert(status.st_ino);
  }
  std::erase_if(holders_, [](const auto& holder) { return holder.expired(); });
  holders_.push_back(saved.held);
  return saved;
}

bool ScratchFiles::restore(const Saved& saved) {
  take_out_others(saved);
  for (const std::string_view tree : kScratchTrees) fs::create_directory(scratch_ / tree);
  for (const auto& [path, file] : saved.files) {
    if (saved.held->contains(file.status.st_ino) && !fs::exists(path)) {
      if (!fs::exists(shelved(file.status.st_ino))) return false;
      move_file(shelved(file.status.st_ino), path);
    }
    file.restore(path);
  }
  return true;
}

void ScratchFiles::take_out_others(const Saved& wanted) {
  Inodes held;
  for (const auto& holder : holders_) {
    if (const auto inodes = holder.lock()) held.insert(inodes->begin(), inodes->end());
  }
  const auto can_stay = [&](const std::string& path, const struct stat& status) {
    const auto found = wanted.files.find(path);
    if (found == wanted.files.end() || S_ISLNK(status.st_mode)) return false;
    const struct stat& then = found->second.status;
    if (wanted.held->contains(then.st_ino)) return status.st_ino == then.st_ino;
    return status.st_mode == then.st_mode && !held.contains(status.st_ino);
  };
  std::map<std::string, ino_t, std::greater<>> leaving;
  for (const auto& [path, status] : list()) {
    if (!can_stay(path, status) || leaving.contains(path.substr(0, path.rfind('/')))) leaving[path] = status.st_ino;
  }
  for (const auto& [path, inode] : leaving) {
    if (held.contains(inode)) {
      move_file(path, shelved(inode));
    } else if (remove(path.c_str()) != 0) {
      throw system_error("cannot remove {}", path);
    }
  }
  for (const auto& entry : fs::directory_iterator(shelf_)) {
    if (!held.contains(std::stoull(entry.path().filename()))) remove(entry.path().c_str());
  }
}

}  // namespace mpirr::debugger
