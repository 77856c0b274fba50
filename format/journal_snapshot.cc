#include "format/journal_snapshot.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <memory>
#include <tuple>

#include "base/error.h"
#include "format/tail.h"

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

template <typename T>
auto map_part(int descriptor, const std::string& path, uint64_t offset, size_t size) {
  constexpr uint64_t kLargestPage = 64 << 10;
  const uint64_t before = offset % kLargestPage;
  void* address = mmap(nullptr, before + size, PROT_READ, MAP_PRIVATE, descriptor, static_cast<off_t>(offset - before));
  if (address == MAP_FAILED) throw system_error("cannot map {}", path);
  const auto unmap = [=](const T*) { munmap(address, before + size); };
  return std::unique_ptr<const T, decltype(unmap)>(reinterpret_cast<T*>(static_cast<char*>(address) + before), unmap);
}

// A half only grows until it is begun anew, and the older is complete before the newer gets its generation.
std::vector<uint64_t> copy_tail(const uint64_t* shared, size_t words) {
  const std::array<size_t, 2> halves = {0, words / 2};
  const auto header_words = [&](size_t offset) {
    return std::array{load(shared[halves[0] + offset / 8]), load(shared[halves[1] + offset / 8])};
  };
  for (std::vector<uint64_t> tail(words);;) {
    const auto generations = header_words(offsetof(TailHalf, generation));
    const auto commits = header_words(offsetof(TailHalf, commit));
    for (size_t i = 0; i < words; ++i) tail[i] = load(shared[i]);
    for (const size_t half : {0, 1}) tail[halves.at(half)] = commits.at(half);
    const bool are_as_used = std::ranges::equal(commits, header_words(offsetof(TailHalf, commit)), {},
                                                std::logical_not(), std::logical_not());
    if (are_as_used && generations == header_words(offsetof(TailHalf, generation))) return tail;
  }
}

JournalSnapshot copy(const Front& shared, int descriptor, const std::string& path) {
  JournalSnapshot snapshot{load(shared.header), {}};
  const std::span used(shared.slots.data(), std::min(snapshot.header.slots_used, kSlotCount));
  for (const CallSlot& slot : used) snapshot.slots.push_back(load(slot));
  if (snapshot.header.state == JournalState::kSealed) return snapshot;

  // A slot that is the same before and after the header was read held its call all that time.
  JournalHeader& header = snapshot.header = load(shared.header);
  header.end = load(shared.header.end);             // After the rest, so that it covers each record that they refer to.
  const JournalHeader later = load(shared.header);  // Which of those records lack data.
  std::tie(header.data_end, header.dataless_offset, header.dataless_from, header.dataless_reason) =
      std::tie(later.data_end, later.dataless_offset, later.dataless_from, later.dataless_reason);
  struct stat status {};
  if (has_tail(header) && fstat(descriptor, &status) == 0 && has_sound_tail(header, status.st_size)) {
    const auto tail = map_part<uint64_t>(descriptor, path, header.tail_offset, header.tail_size);
    snapshot.tail = copy_tail(tail.get(), header.tail_size / sizeof(uint64_t));
  }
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

bool has_sound_tail(const JournalHeader& header, uint64_t length) {
  return (header.tail_offset | header.tail_size) % kTailAlignment == 0 && header.tail_size >= kSmallestTail / 2 &&
         header.tail_size <= kLargestTail && header.tail_offset >= header.end && header.tail_offset <= length &&
         header.tail_size <= length - header.tail_offset;
}

JournalSnapshot take_snapshot(int descriptor, const std::string& path) {
  const auto shared = map_part<Front>(descriptor, path, 0, sizeof(Front));
  for (;;) {  // The supervisor seals the journal once, so this repeats at most while it does.
    const JournalHeader before = load(shared->header);
    JournalSnapshot snapshot = copy(*shared, descriptor, path);
    if (is_same_seal(before, load(shared->header))) return snapshot;
  }
}

}  // namespace mpirr::format
