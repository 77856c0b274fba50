// Reads the records of format 1 (docs/format-1.md), as SegmentReader reads those of today.
//
// Its repeats say "the thread's next N events each equal the one P before". For one thread they are unfolded into plain
// records, since within a period one request may have several answers. For all threads they become repeats of calls.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "format/mapped_file.h"

namespace mpirr::format {

class Format1Reader {
 public:
  Format1Reader(const MappedFile& file, uint64_t end, uint64_t offset, std::optional<uint32_t> thread)
      : file_(&file), end_(end), next_(offset), thread_(thread) {}

  const JournalRecord* next();
  [[nodiscard]] uint64_t offset() const { return next_; }
  void jump_to_linked(uint64_t offset) { next_ = offset; }
  [[nodiscard]] Patch rewrite_linked(std::string_view head) const;

 private:
  static constexpr uint64_t kMaxPeriod = 64;

  // A thread's latest events.
  struct History {
    void add(uint64_t offset) { ring[seen++ % kMaxPeriod] = offset; }
    [[nodiscard]] uint64_t before(uint64_t distance) const { return ring[(seen - distance) % kMaxPeriod]; }

    std::array<uint64_t, kMaxPeriod> ring{};
    uint64_t seen = 0;
    CallStamp last_call;
  };

  uint64_t read(uint64_t offset, JournalRecord& record) const;
  void begin_repeat(History& history);
  void fold(History& history);
  const JournalRecord* unfold(History& history);

  const MappedFile* file_;
  uint64_t end_;
  uint64_t next_;
  std::optional<uint32_t> thread_;
  std::map<uint32_t, History> threads_;
  JournalRecord record_;
  uint64_t period_ = 0;
  Repeat repeat_;                      // Its count is what is left to unfold.
  std::vector<JournalRecord> folded_;  // The next is last.
};

}  // namespace mpirr::format
