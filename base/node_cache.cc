#include "base/node_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/installation.h"
#include "base/procfs.h"

namespace mpirr {

fs::path node_cache_directory() {
  // Not TMPDIR, which batch systems set per job.
  fs::path directory = fmt::format("/tmp/mpirr-{}", geteuid());
  struct stat status {};
  if ((mkdir(directory.c_str(), S_IRWXU) != 0 && errno != EEXIST) || lstat(directory.c_str(), &status) != 0) {
    throw system_error("cannot create {}", directory.string());
  }
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    throw Error("{} is not a directory of yours alone; have it removed", directory.string());
  }
  return directory;
}

std::string remember_on_node(std::string_view name, std::string_view key, const std::function<std::string()>& probe) {
  const std::string circumstances =
      fmt::format("{} {} {}", ProcessIdentity::of(getpid()).boot_id, file_identity(own_executable()), key);
  const fs::path path = node_cache_directory() / fmt::format("{}-{:x}", name, std::hash<std::string>()(circumstances));
  if (auto known = read_system_file(path)) return *known;
  const Fd lock(open((node_cache_directory() / name).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  flock(lock.get(), LOCK_EX);
  if (auto known = read_system_file(path)) return *known;
  std::string result = probe();
  try {
    replace_file(path, result);
  } catch (const Error&) {
    return result;  // A full /tmp only costs time.
  }
  return result;
}

std::string file_identity(const fs::path& path) {
  struct stat status {};
  stat(path.c_str(), &status);
  return fmt::format("{} {} {}.{}", path.string(), status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

}  // namespace mpirr
