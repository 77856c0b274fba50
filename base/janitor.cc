#include "base/janitor.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/procfs.h"

namespace mpirr {
namespace {

void remove_quietly(const fs::path& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

fs::path temporary_name() {
  const char* parent = getenv("TMPDIR");
  return fs::absolute(parent != nullptr && access(parent, W_OK) == 0 ? parent : "/tmp") / "mpirr-tmp.XXXXXX";
}

fs::path make_temporary_directory(const fs::path& parent) {
  std::string name = parent.empty() ? temporary_name() : fs::absolute(parent) / temporary_name().filename();
  if (mkdtemp(name.data()) == nullptr) {
    throw system_error("cannot make a directory in {} (set TMPDIR)", fs::path(name).parent_path().string());
  }
  return name;
}

}  // namespace

Janitor::Janitor(fs::path path) : path_(std::move(path)) {
  Channel lifeline = make_pipe();
  const pid_t child = fork();
  if (child < 0) throw system_error("cannot start a process");
  if (child == 0) {
    // In a session of its own, and nobody's child: neither the terminal's signals nor the owner's waits meet it.
    setsid();
    if (fork() != 0) _exit(0);
    lifeline.write_end.close();
    // Whoever reads our owner's output must not be kept waiting by us.
    for (const int fd : descriptors_of(getpid())) {
      if (fd != lifeline.read_end.get()) close(fd);
    }
    read_to_end(lifeline.read_end.get());
    remove_quietly(path_);
    _exit(0);
  }
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  lifeline_ = std::move(lifeline.write_end);
}

Janitor::~Janitor() { remove_quietly(path_); }

TemporaryDirectory::TemporaryDirectory(const fs::path& parent) : Janitor(make_temporary_directory(parent)) {}

// Not O_TMPFILE, which NFS and Lustre lack.
Fd make_nameless_file() {
  std::string name = temporary_name();
  Fd file(mkostemp(name.data(), O_CLOEXEC));
  if (!file) throw system_error("cannot make a file in {} (set TMPDIR)", fs::path(name).parent_path().string());
  unlink(name.c_str());
  return file;
}

}  // namespace mpirr
