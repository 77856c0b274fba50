#include "journal/mpi/objects/write_ledger.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <utility>

#include "base/error.h"
#include "base/fd.h"
#include "base/interpose.h"
#include "base/text.h"
#include "journal/core/memory_records.h"

namespace mpirr::journal::mpi {
namespace {

// The ranks cannot agree on a name through MPI, since some may run without mpirr. But all of them see which file the
// library has mapped for the window. Empty if it has mapped none. The job's key guards against a ledger that a killed
// job left.
std::string ledger_path(const Exposure& memory) {
  const std::string maps = read_to_end(Fd(open("/proc/self/maps", O_RDONLY | O_CLOEXEC)).get());
  const uintptr_t address = key_of(memory.address);
  for (const std::string_view line : split(maps, '\n')) {
    // "7f5a1000-7f5a3000 rw-s 00000000 00:1a 1234   /dev/shm/name"
    const std::vector<std::string_view> fields = split(line, ' ');
    if (fields.size() < 5 || !fields[1].ends_with('s')) continue;
    const auto number = [](std::string_view digits) { return parse_integer<uint64_t>(digits, 16).value_or(0); };
    const size_t dash = fields[0].find('-');
    const uint64_t begin = number(fields[0].substr(0, dash));
    if (address < begin || address >= number(fields[0].substr(dash + 1))) continue;
    return fmt::format("/dev/shm/mpirr-{}-{}-{}-{}-{:x}-{:x}", geteuid(), job_key(), fields[3], fields[4],
                       number(fields[2]) + address - begin, memory.size);
  }
  return "";
}

}  // namespace

std::unique_ptr<WriteLedger> WriteLedger::join(const Exposure& memory, uint32_t members) {
  const ErrnoKeeper keeper;
  const size_t count = kFirstBlock + memory.block_count();
  const size_t size = count * sizeof(uint32_t);
  std::string path = size <= file_size_limit() ? ledger_path(memory) : "";
  const Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR));
  struct stat status {};
  if (fstat(file.get(), &status) != 0 || status.st_uid != geteuid()) return nullptr;
  // Reserved, so that a full /dev/shm raises no SIGBUS.
  void* words = fallocate(file.get(), 0, 0, static_cast<off_t>(size)) == 0
                    ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file.get(), 0)
                    : MAP_FAILED;
  if (words == MAP_FAILED) {
    unlink(path.c_str());
    return nullptr;
  }
  std::unique_ptr<WriteLedger> ledger(new WriteLedger(std::move(path), static_cast<uint32_t*>(words), count, members));
  // The last to come takes the name away, so that a crash leaves nothing behind.
  if (++std::atomic_ref(ledger->words_[kMembers]) == members) ledger->remove_name();
  return ledger;
}

WriteLedger::~WriteLedger() {
  const ErrnoKeeper keeper;
  if (!has_all_members()) remove_name();
  munmap(words_, known_.size() * sizeof(uint32_t));
}

void WriteLedger::remove_name() const {
  const ErrnoKeeper keeper;
  unlink(path_.c_str());
}

// Whoever sees the count of entries move, sees that of the blocks too.
void WriteLedger::enter(size_t first_block, size_t blocks) {
  for (size_t block = first_block; block < first_block + blocks; ++block) count(kFirstBlock + block);
  count(kEntries);
}

void WriteLedger::spoil() { std::atomic_ref<uint32_t>(words_[kSpoilt]).store(1); }

bool WriteLedger::is_spoilt() const { return std::atomic_ref(words_[kSpoilt]) != 0; }
bool WriteLedger::has_all_members() const { return std::atomic_ref(words_[kMembers]) == members_; }

std::vector<size_t> WriteLedger::take_news() {
  std::vector<size_t> blocks;
  if (!has_moved(kEntries)) return blocks;
  for (size_t word = kFirstBlock; word < known_.size(); ++word) {
    if (has_moved(word)) blocks.push_back(word - kFirstBlock);
  }
  return blocks;
}

void WriteLedger::count(size_t word) {
  ++std::atomic_ref(words_[word]);
  ++known_[word];
}

bool WriteLedger::has_moved(size_t word) {
  const uint32_t now = std::atomic_ref(words_[word]);
  return std::exchange(known_[word], now) != now;
}

}  // namespace mpirr::journal::mpi
