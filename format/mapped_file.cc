#include "format/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/fd.h"

namespace mpirr::format {

MappedFile::MappedFile(std::string path, bool may_be_absent) : path_(std::move(path)) {
  const Fd file(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file && may_be_absent && errno == ENOENT) return;
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) throw system_error("cannot open {}", path_);
  if (status.st_size == 0) return;
  void* address = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) throw system_error("cannot map {}", path_);
  bytes_ = {static_cast<const std::byte*>(address), static_cast<size_t>(status.st_size)};
}

MappedFile::~MappedFile() { munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size()); }

void MappedFile::forget(uint64_t from, uint64_t to) const {
  const auto behind = [](uint64_t offset) { return (std::max<uint64_t>(offset / kForgetStep, 1) - 1) * kForgetStep; };
  madvise(const_cast<std::byte*>(bytes_.data()) + behind(from), behind(to) - behind(from), MADV_DONTNEED);
}

std::string MappedFile::read_anew(uint64_t offset, uint64_t size) const {
  const Fd file(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || std::cmp_less(status.st_size, offset + size)) return "";
  return read_at(file.get(), offset, size + sizeof(uint64_t));
}

void MappedFile::check_length(uint64_t length, bool is_sealed) const {
  if (bytes_.size() < length) fail(bytes_.size(), fmt::format("the file ends here, but was {} bytes long", length));
  if (is_sealed && bytes_.size() > length) fail(length, "bytes were added after the journal's end");
}

void MappedFile::fail(uint64_t offset, std::string_view problem) const { fail_on_damage(path_, offset, problem); }

void fail_on_damage(const std::string& path, uint64_t offset, std::string_view problem) {
  throw Error("{}, offset {}: the journal is damaged: {}", path, offset, problem);
}

}  // namespace mpirr::format
