// Turns records into the bytes of segments. Failures are thrown as JournalStorage throws them.
#pragma once

#include <string>

#include "format/edits.h"
#include "format/forgetful_map.h"
#include "format/journal_storage.h"
#include "format/segment.h"

namespace mpirr::format {

class SegmentWriter {
 public:
  struct Event {
    RecordKind kind;
    uint32_t thread;
    const CallStamp& stamp;  // Not stored for an input.
    Bytes head;
    Payload payload = {};
    const Repeat* repeat = nullptr;
    uint64_t repeated_calls_before = 0;
  };

  // Begins the first segment.
  SegmentWriter(JournalStorage& file, JournalHeader& header);

  // These put a record after the last and return its offset. No reader sees it before commit().
  uint64_t write(const Event& event);
  uint64_t write_linked(RecordKind kind, std::string_view head);
  void commit();

  // Where the counters of the last repeat are.
  [[nodiscard]] uint64_t last_counters() const { return last_counters_; }
  // Counters change only until the next segment begins.
  [[nodiscard]] uint64_t segment_offset() const { return offset_; }
  void update(uint64_t counters, const Repeat& repeat) {
    store_repeat(segment_ + (counters - offset_), counters, repeat);
  }
  // Has the next segment made large enough for a loop over so many repeats, each of which it must define again.
  void expect_loop(size_t repeats) { longest_loop_ = std::max(longest_loop_, repeats); }

  [[nodiscard]] uint64_t end() const { return offset_of(next_); }
  // The storage has moved into its file.
  void map_again();

 private:
  struct Shape {
    uint64_t number;  // 0 until it is defined.
    uint64_t payload_size;
    std::string head;  // The first, if it is short, or else the last.
    VaryingBytes varying;
  };

  uint64_t write_spliced(const Event& event, Shape& shape);
  std::byte* store_stamp(const Event& event, Shape& shape, bool widens_mask);
  std::byte* store_definition(std::byte* out, const Event& event, Shape& shape);
  std::byte* store_counters(std::byte* out, const Repeat& repeat);
  [[nodiscard]] size_t room() const { return static_cast<size_t>(limit_ - next_); }
  [[nodiscard]] uint64_t offset_of(const std::byte* place) const { return offset_ + (place - segment_); }
  uint64_t end_record(std::byte* end) { return offset_of(std::exchange(next_, end)); }
  bool extend(size_t needed);
  void begin_segment(size_t head_size);
  void map(uint64_t used, size_t needed);

  JournalStorage& file_;
  JournalHeader& header_;
  uint64_t offset_ = kFirstRecordOffset;  // Of the segment.
  uint64_t size_ = 0;
  std::byte* segment_ = nullptr;
  std::byte* next_ = nullptr;
  std::byte* limit_ = nullptr;
  SegmentSum sum_;
  ForgetfulMap<Shape> shapes_;
  uint64_t shape_count_ = 0;
  uint64_t last_call_ = 0;  // Of the last record that has one, and likewise its time.
  uint64_t last_time_ = 0;
  uint64_t last_counters_ = 0;
  size_t longest_loop_ = 0;
};

}  // namespace mpirr::format
