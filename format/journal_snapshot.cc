#include "format/journal_snapshot.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>

#include "base/error.h"

namespace mpirr::format {
namespace {

// Word by word and in order, neither of which read() and memcpy() promise.
template <typename T>
T load(const T& shared) {
  constexpr size_t kWordSize = 8;
  std::array<uint64_t, sizeof(T) / kWordSize> words{};
  for (size_t i = 0; i < words.size(); ++i) {
    words[i] = __atomic_load_n(reinterpret_cast<const uint64_t*>(&shared) + i, __ATOMIC_ACQUIRE);
  }
  return std::bit_cast<T>(words);
}

struct Front {
  JournalHeader header;
  std::array<CallSlot, kSlotCount> slots;
};

JournalSnapshot copy(const Front& shared) {
  JournalSnapshot snapshot{load(shared.header), {}};
  const std::span used(shared.slots.data(), std::min(snapshot.header.slots_used, kSlotCount));
  for (const CallSlot& slot : used) snapshot.slots.push_back(load(slot));
  if (snapshot.header.state == JournalState::kSealed) return snapshot;

  // A slot that is the same before and after the header was read held its call all that time.
  snapshot.header = load(shared.header);
  snapshot.header.end = load(shared.header.end);  // Last, so that it covers each record that the rest refers to.
  for (size_t i = 0; i < used.size(); ++i) {
    const CallSlot now = load(used[i]);
    if (std::memcmp(&now, &snapshot.slots[i], offsetof(CallSlot, head)) != 0 || now.head != snapshot.slots[i].head) {
      snapshot.slots[i].number = 0;
    }
  }
  return snapshot;
}

bool is_same_seal(const JournalHeader& one, const JournalHeader& other) {
  return one.state == other.state && one.seal_checksum == other.seal_checksum;
}

}  // namespace

JournalSnapshot take_snapshot(int descriptor, const std::string& path) {
  void* address = mmap(nullptr, sizeof(Front), PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) throw system_error("cannot map {}", path);
  const auto unmap = [](Front* front) { munmap(front, sizeof *front); };
  const std::unique_ptr<Front, decltype(unmap)> shared(static_cast<Front*>(address));
  for (;;) {  // The supervisor seals the journal once, so this repeats at most while it does.
    const JournalHeader before = load(shared->header);
    JournalSnapshot snapshot = copy(*shared);
    if (is_same_seal(before, load(shared->header))) return snapshot;
  }
}

}  // namespace mpirr::format
