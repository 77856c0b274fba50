#include "analysis/sorted_records.h"

#include <unistd.h>

#include "base/error.h"
#include "base/janitor.h"

namespace mpirr::analysis {

void SpillFile::append(std::span<const std::byte> bytes) {
  if (!file_) file_ = make_nameless_file();
  if (!write_all(file_.get(), {reinterpret_cast<const char*>(bytes.data()), bytes.size()})) {
    throw system_error("cannot write a temporary file (set TMPDIR to a larger file system)");
  }
}

void SpillFile::rewrite(size_t offset, std::span<const std::byte> bytes) {
  if (pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) != std::ssize(bytes)) {
    throw system_error("cannot write a temporary file");
  }
}

void SpillFile::read(size_t offset, std::span<std::byte> bytes) const {
  if (pread(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) != std::ssize(bytes)) {
    throw system_error("cannot read a temporary file back");
  }
}

}  // namespace mpirr::analysis
