// What a writer remembers by a 64-bit hash in order to save space, and so may forget. It forgets all whenever it grows.
#pragma once

#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

namespace mpirr::format {

template <typename Value>
class ForgetfulMap {
 public:
  // The value, and whether the key was known. If not, the value is some older one, whose memory can be reused.
  // It stays valid until the next call.
  std::pair<Value&, bool> find(uint64_t hash) {
    for (size_t index = hash >> shift_;; index = (index + 1) & (entries_.size() - 1)) {
      Entry& entry = entries_[index];
      if (entry.era != era_) return {add(entry, hash), false};
      if (entry.hash == hash) return {entry.value, true};
    }
  }

  // Takes constant time.
  void clear() {
    ++era_;
    size_ = 0;
  }

 private:
  static constexpr size_t kFewestEntries = 64;
  static constexpr size_t kMostEntries = 128 << 10;

  struct Entry {
    uint64_t hash = 0;
    uint64_t era = 0;
    Value value{};
  };

  [[gnu::noinline]] Value& add(Entry& free, uint64_t hash) {
    if (++size_ <= entries_.size() / 2) {
      free.hash = hash;
      free.era = era_;
      return free.value;
    }
    if (entries_.size() < kMostEntries) {
      entries_ = std::vector<Entry>(2 * entries_.size());
      --shift_;
    }
    clear();
    return find(hash).first;
  }

  std::vector<Entry> entries_ = std::vector<Entry>(kFewestEntries);
  int shift_ = std::countl_zero(kFewestEntries - 1);
  uint64_t era_ = 1;
  size_t size_ = 0;
};

}  // namespace mpirr::format
