// One of a journal's files, as its readers see it. Thread-safe.
#pragma once

#include <string>
#include <string_view>

#include "format/journal_format.h"

namespace mpirr::format {

class MappedFile {
 public:
  // Of the length that it has now. If it `may_be_absent`, it is then empty. Throws mpirr::Error.
  explicit MappedFile(std::string path, bool may_be_absent = false);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] Bytes bytes() const { return bytes_; }

  // A reader has moved on, so the system may drop pages that lie well behind it. Spans into them stay valid.
  static constexpr uint64_t kForgetStep = 2 << 20;
  void pass(uint64_t from, uint64_t to) const {
    if (from / kForgetStep != to / kForgetStep) forget(from, to);
  }

  // A part that it has gained since, with the rest of its last word. Empty if the file is too short for that.
  [[nodiscard]] std::string read_anew(uint64_t offset, uint64_t size) const;

  // A sealed file has exactly the length that its header gives; another has no less.
  void check_length(uint64_t length, bool is_sealed) const;
  [[noreturn]] void fail(uint64_t offset, std::string_view problem) const;

 private:
  void forget(uint64_t from, uint64_t to) const;

  std::string path_;
  Bytes bytes_;
};

[[noreturn]] void fail_on_damage(const std::string& path, uint64_t offset, std::string_view problem);

}  // namespace mpirr::format
