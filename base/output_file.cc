#include "base/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <random>

#include "base/error.h"
#include "base/text.h"

namespace mpirr {
namespace {

// Unlike weakly_canonical(), it also follows a link to a file that does not exist yet.
fs::path behind_links(fs::path path) {
  while (fs::is_symlink(path)) path = path.parent_path() / fs::read_symlink(path);
  return path;
}

}  // namespace

OutputFile::OutputFile(fs::path path, const Kind& kind) : path_(std::move(path)) {
  const std::string name = shell_quote(path_.string());
  std::error_code error;
  const fs::file_status status = fs::status(path_, error);
  if (!fs::status_known(status)) throw Error("cannot write {}: {}", name, error.message());
  if (!path_.has_filename() || fs::is_directory(status)) {
    throw Error("{} is a directory; name the file to write the {} to", name, kind.name);
  }

  if (fs::is_symlink(path_) && fs::equivalent(path_, "/dev/stdout", error)) {
    file_ = duplicate(STDOUT_FILENO);  // It may be a job's log, which is neither to be replaced nor cut.
  } else if (fs::is_other(status) || fs::hard_link_count(path_, error) == 0) {
    file_ = Fd(open(path_.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
  } else if (fs::exists(status) && !fs::is_empty(path_) && !kind.recognises(path_)) {
    throw Error("{} exists and is no {}; name another file, or remove it first", name, kind.name);
  } else {
    target_ = behind_links(path_);
    const fs::path draft = target_.parent_path() / fmt::format(".mpirr-draft.{:08x}", std::random_device()());
    file_ = Fd(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kind.mode));
    if (file_) draft_.emplace(draft);
  }
  if (!file_) fail();
}

void OutputFile::write(std::string_view bytes) const {
  if (!write_all(file_.get(), bytes)) fail();
}

void OutputFile::commit() {
  // NFS reports a full disk no earlier than this.
  if (draft_ && (fsync(file_.get()) != 0 || rename(draft_->path().c_str(), target_.c_str()) != 0)) fail();
}

void OutputFile::fail() const { throw system_error("cannot write {}", shell_quote(path_.string())); }

}  // namespace mpirr
