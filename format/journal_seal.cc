#include "format/journal_seal.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/fd.h"
#include "base/quantities.h"
#include "format/journal_checksum.h"
#include "format/journal_reader.h"
#include "format/layout.h"

namespace mpirr::format {

bool journal_has_begun(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) return errno != ENOENT;  // Whoever reads it reports any other fault.
  // The magic is the last thing that a rank writes when it creates the file.
  std::array<char, kJournalMagic.size()> magic{};
  return pread(file.get(), magic.data(), magic.size(), 0) < 0 || magic != decltype(magic){};
}

bool seal_journal(const std::string& path) {
  const auto check = [&](bool succeeded) {
    if (!succeeded) throw system_error("cannot seal {}", path);
  };
  if (!journal_has_begun(path)) {
    for (const std::string& part : {path, beside_journal(path, kDataName), beside_journal(path, kInputsName)}) {
      check(unlink(part.c_str()) == 0 || errno == ENOENT);
    }
    return false;
  }
  const Fd file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  check(file.get() >= 0);

  const JournalReader journal(path);
  if (journal.sealed()) return true;
  JournalHeader header = journal.header();
  header.state = JournalState::kSealed;
  header.sealed_unix_ns = static_cast<uint64_t>(wall_clock_ns());
  header.seal_checksum = seal_checksum(header, journal.slots());
  check(ftruncate(file.get(), static_cast<off_t>(sealed_length(header))) == 0);
  for (const auto& [name, end] : {std::pair(kDataName, header.data_end), {kInputsName, header.inputs_end}}) {
    check(truncate(beside_journal(path, name).c_str(), static_cast<off_t>(end)) == 0 || (errno == ENOENT && end == 0));
  }
  check(pwrite(file.get(), &header, sizeof header, 0) == sizeof header);
  return true;
}

}  // namespace mpirr::format
