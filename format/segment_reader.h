// Turns the bytes of segments back into records. A segment is checked whole before its first record is handed out.
// Faults are thrown as mpirr::Error, with the file and offset.
#pragma once

#include <optional>
#include <vector>

#include "format/mapped_file.h"
#include "format/segment.h"

namespace mpirr::format {

class SegmentReader {
 public:
  // It reads the records that begin from `offset` up to `end`, which is within the file.
  SegmentReader(const MappedFile& file, uint64_t end, uint64_t offset) : file_(&file), end_(end), wanted_(offset) {}

  // Null at the end. Valid until the next call.
  const JournalRecord* next();
  [[nodiscard]] uint64_t offset() const { return wanted_; }

  // Only a linked record can be read without those before it.
  void jump_to_linked(uint64_t offset);
  // Gives the linked record that was read last another head of the same length.
  [[nodiscard]] Patch rewrite_linked(std::string_view head) const;

  // The offset of the first segment that can hold a call with this number or a higher one.
  [[nodiscard]] uint64_t find_call(uint64_t number) const;
  // That of the last segment before `offset` whose calls' payloads begin at `data_offset` or before.
  [[nodiscard]] uint64_t find_data(uint64_t data_offset, uint64_t offset) const;

 private:
  struct Shape {
    JournalRecord record;  // Its last.
    std::vector<uint8_t> varying;
  };

  template <typename Predicate>
  uint64_t last_segment_that(Predicate predicate) const;
  [[nodiscard]] std::optional<SegmentHeader> header_at(uint64_t offset) const;
  [[nodiscard]] uint64_t segment_around(uint64_t offset) const;
  void enter(uint64_t segment);
  JournalRecord& decode(FieldDecoder& in);
  void define_shape(RecordKind kind, FieldDecoder& in);
  void decode_stamp(FieldDecoder& in, int64_t jump, CallStamp& stamp);

  const MappedFile* file_;
  uint64_t end_;
  uint64_t wanted_;
  uint64_t segment_ = 0;    // Its offset, once one has been entered.
  SegmentHeader header_{};  // Its numbers move on with each record.
  uint64_t next_ = 0;
  uint64_t limit_ = 0;
  std::vector<Shape> shapes_;
  JournalRecord linked_;
};

}  // namespace mpirr::format
