// Keeps the last calls of a rank in the tail of its journal (tail.h). It makes no system call but for memory, of which
// it takes no more as the rank goes on. A head that is no call is thrown as mpirr::Error.
#pragma once

#include <map>
#include <span>
#include <string>

#include "format/forgetful_map.h"
#include "format/gap_summary.h"
#include "format/segment.h"
#include "format/tail.h"

namespace mpirr::format {

class TailWriter {
 public:
  // `room` is what the file has at `offset`.
  TailWriter(std::span<std::byte> room, uint64_t offset);

  void append_call(uint32_t thread, const CallStamp& stamp, Bytes head);
  // Equal polls are only counted, while `stretch` is the same.
  void append_poll(uint32_t thread, const CallStamp& stamp, Bytes head, uint64_t stretch);
  // It stays until that call is appended.
  void append_entered(uint32_t thread, const CallStamp& stamp, Bytes head);
  void append_module(uint32_t number, std::string head);

 private:
  struct LateModule {
    std::string head;
    bool is_called_from = false;
    uint64_t generation = 0;  // Of the last half that has it.
  };
  struct Entered {
    uint32_t thread;
    CallStamp stamp;
    std::string head;
  };
  struct Tally {
    size_t counters;  // Their place in the half, if `count` is not 0.
    uint64_t count;
  };

  Bytes load(uint32_t thread, const CallStamp& stamp, Bytes head);
  void append_loaded(Bytes head);
  void show_module_of(const CallStamp& stamp);
  bool put_module(uint32_t number, LateModule& module, size_t end);
  bool put(TailEntryKind kind, const TailEntry& entry, size_t end);
  [[nodiscard]] bool has_room_for(Bytes head) const;
  void commit();
  void begin_half(uint64_t flags);

  std::span<std::byte> room_;
  uint64_t room_offset_;
  size_t capacity_;  // Of a half.

  std::byte* half_ = nullptr;
  uint64_t offset_ = 0;
  uint64_t generation_ = 0;
  size_t used_ = 0;
  size_t last_counters_ = 0;
  SegmentSum sum_;
  ForgetfulMap<Tally> tallies_;

  CallRecord call_;
  uint64_t calls_ = 0;
  GapSummary summary_;
  std::map<uint64_t, Entered> entered_;
  std::map<uint32_t, LateModule> modules_;
};

}  // namespace mpirr::format
