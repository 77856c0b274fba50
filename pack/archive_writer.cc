#include "pack/archive_writer.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <ctime>
#include <map>
#include <memory>
#include <set>

#include "base/error.h"
#include "base/progress.h"
#include "base/text.h"
#include "pack/compression.h"

namespace mpirr::pack {
namespace {

// ext4 allows a file 65,000 names.
constexpr int kMostLinks = 30'000;

void apply(const format::Patch& patch, uint64_t offset, std::span<char> piece) {
  const uint64_t begin = std::max(offset, patch.offset);
  const uint64_t end = std::min(offset + piece.size(), patch.offset + patch.bytes.size());
  if (begin < end) patch.bytes.copy(&piece[begin - offset], end - begin, begin - patch.offset);
}

uint64_t size_of(const Member& member) { return member.content ? member.content->size : fs::file_size(member.source); }

// Without those that become hard links.
uint64_t bytes_to_copy(const std::vector<Member>& members) {
  std::set<std::string> seen;
  uint64_t bytes = 0;
  for (const Member& member : members) {
    if (!member.content || seen.insert(member.content->checksum).second) bytes += size_of(member);
  }
  return bytes;
}

class TarWriter {
 public:
  TarWriter(const OutputFile& output, Progress& progress)
      : name_(shell_quote(output.path().string())), compressor_(output.fd()), progress_(&progress) {
    // GNU's format takes names as bytes, whatever the locale.
    archive_write_set_format_gnutar(tar_.get());
    const auto write = [](archive* tar, void* compressor, const void* bytes, size_t size) -> la_ssize_t {
      if (static_cast<Compressor*>(compressor)->write({static_cast<const char*>(bytes), size})) return size;
      archive_set_error(tar, errno, "%s", error_text(errno).c_str());
      return -1;
    };
    check(archive_write_open(tar_.get(), &compressor_, nullptr, write, nullptr));
  }

  void add(const Member& member) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(), archive_entry_free);
    archive_entry_set_pathname(entry.get(), member.name.c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | (member.executable ? 0700 : 0600));
    archive_entry_set_mtime(entry.get(), time(nullptr), 0);
    if (const Member* twin = earlier_twin(member)) {
      archive_entry_set_hardlink(entry.get(), twin->name.c_str());
      return check(archive_write_header(tar_.get(), entry.get()));
    }
    const uint64_t size = size_of(member);
    archive_entry_set_size(entry.get(), static_cast<la_int64_t>(size));
    check(archive_write_header(tar_.get(), entry.get()));
    copy(member, size);
    unpacked_bytes_ += size;
  }

  ArchiveTotals finish() {
    check(archive_write_close(tar_.get()));
    if (!compressor_.finish()) throw system_error("cannot write {}", name_);
    return {compressor_.written(), unpacked_bytes_};
  }

 private:
  struct Original {
    const Member* member = nullptr;
    int links = 0;
  };

  const Member* earlier_twin(const Member& member) {
    if (!member.content) return nullptr;
    Original& original = originals_[{member.content->size, member.content->checksum}];
    const bool serves = original.member != nullptr && (original.member->executable || !member.executable);
    if (serves && ++original.links < kMostLinks) return original.member;
    original = {&member};
    return nullptr;
  }

  void copy(const Member& member, uint64_t size) {
    const Fd source = open_for_reading(member.source);
    for (uint64_t done = 0; done < size;) {
      const std::span<char> room = std::span(buffer_).first(std::min<uint64_t>(buffer_.size(), size - done));
      const std::span<char> piece = room.first(read_some(source.get(), room).size());
      if (piece.empty()) throw Error("{} ended at offset {} while it was packed", member.source.string(), done);
      for (const format::Patch& patch : member.patches) apply(patch, done, piece);
      check(archive_write_data(tar_.get(), piece.data(), piece.size()));
      done += piece.size();
      progress_->advance(piece.size());
    }
  }

  void check(la_ssize_t result) {
    if (result >= ARCHIVE_OK) return;
    const char* cause = archive_error_string(tar_.get());
    const std::string text = cause != nullptr ? cause : "libarchive failed";
    throw Error("cannot write {}: {}", name_, text);
  }

  // Otherwise libarchive would pad an abandoned member to its full size.
  static int abandon(archive* tar) {
    archive_write_fail(tar);
    return archive_write_free(tar);
  }

  std::string name_;
  Compressor compressor_;
  Progress* progress_;
  std::unique_ptr<archive, int (*)(archive*)> tar_{archive_write_new(), abandon};
  std::map<std::pair<uint64_t, std::string>, Original> originals_;
  std::vector<char> buffer_ = std::vector<char>(size_t{1} << 18U);
  uint64_t unpacked_bytes_ = 0;
};

}  // namespace

ArchiveTotals write_archive(OutputFile& output, const std::vector<Member>& members) {
  Progress progress("packing", bytes_to_copy(members));
  TarWriter tar(output, progress);
  for (const Member& member : members) tar.add(member);
  const ArchiveTotals totals = tar.finish();
  output.commit();
  return totals;
}

}  // namespace mpirr::pack
