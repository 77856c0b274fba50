#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"

namespace mpirr {

Fd open_for_reading(const fs::path& path) {
  Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) throw system_error("cannot read {}", path.string());
  if (!S_ISREG(status.st_mode)) throw Error("cannot read {}: it is not a regular file", path.string());
  return file;
}

Fd create_file(const fs::path& path) {
  Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file) throw system_error("cannot create {}", path.string());
  return file;
}

std::string read_file(const fs::path& path, uint64_t size_limit) {
  const Fd file = open_for_reading(path);
  if (const uint64_t size = fs::file_size(path); size > size_limit) {
    throw Error("{} has {} bytes, and the limit for such a file is {}", path.string(), size, size_limit);
  }
  return read_to_end(file.get());
}

std::optional<std::string> read_system_file(const fs::path& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  return read_to_end(file.get());
}

void replace_file(const fs::path& path, std::string_view content) {
  std::string draft = path.string() + ".XXXXXX";
  const Fd file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file || !write_all(file.get(), content) || rename(draft.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    if (file) unlink(draft.c_str());
    throw Error("cannot write {}: {}", path.string(), error_text(cause));
  }
}

uint64_t directory_size(const fs::path& directory) {
  uint64_t total = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(directory, error), end; !error && entry != end; entry.increment(error)) {
    struct stat status {};
    if (lstat(entry->path().c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1)
      total += status.st_size;
  }
  return total;
}

}  // namespace mpirr
