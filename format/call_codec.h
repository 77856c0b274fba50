// The bytes of a call (docs/format-calls.md). The head of a call's journal record is its CallHead, then its
// CallOutcome, its CallDetails if it has any, then results that only a replay reads. The note of an unfinished call may
// stop after the CallHead.
//
// To write calls without MPI, as tests and benchmarks do:
//
//   writer.append_call(thread, stamp, CallEncoder().head(head).outcome(outcome).bytes());
#pragma once

#include "format/call_record.h"
#include "format/journal_encoding.h"

namespace mpirr::format {

class CallEncoder : public FieldEncoder {
 public:
  // All that any head of this function starts with.
  FieldEncoder& name(std::string_view function) { return text(function); }
  CallEncoder& head(const CallHead& head);
  CallEncoder& outcome(const CallOutcome& outcome);

 private:
  void rare_outcome(const CallOutcome& outcome);
  void members(const Members& value);
};

// These overwrite their second argument, and throw mpirr::Error on malformed bytes.
void decode(FieldDecoder& fields, CallHead& head);
void decode(FieldDecoder& fields, CallOutcome& outcome);

}  // namespace mpirr::format
