#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/fd.h"
#include "base/quantities.h"
#include "recording/journal_checksum.h"
#include "recording/journal_reader.h"
#include "recording/journal_writer.h"

namespace mpirr::recording {

bool seal_journal(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file && errno == ENOENT) return false;
  const auto check = [&](bool succeeded) {
    if (!succeeded) throw system_error("cannot seal {}", path);
  };
  check(file.get() >= 0);

  // The header is the last thing that a rank writes when it creates the file.
  std::array<char, kJournalMagic.size()> magic{};
  check(pread(file.get(), magic.data(), magic.size(), 0) >= 0);
  if (magic == decltype(magic){}) {
    check(unlink(path.c_str()) == 0);
    return false;
  }

  const JournalReader journal(path);
  if (journal.sealed()) return true;
  JournalHeader header = journal.header();
  header.state = JournalState::kSealed;
  header.sealed_unix_ns = static_cast<uint64_t>(wall_clock_ns());
  header.seal_checksum = seal_checksum(header, journal.slots());
  check(ftruncate(file.get(), static_cast<off_t>(header.end)) == 0);
  check(pwrite(file.get(), &header, sizeof header, 0) == sizeof header);
  return true;
}

}  // namespace mpirr::recording
