// A call that the MPI library answers alone, in a replay too, such as MPI_Type_vector. It has no record and uses up no
// number. But an error in it can end the rank, so it is noted for as long as it lasts.
#pragma once

#include <cstdint>

#include "format/journal_format.h"
#include "journal/core/export.h"

namespace mpirr::journal {

class MPIRR_API UnrecordedCall {
 public:
  // As for a Call. The thread runs the program's code.
  UnrecordedCall(const char* name, const void* site);
  UnrecordedCall(const UnrecordedCall&) = delete;
  UnrecordedCall& operator=(const UnrecordedCall&) = delete;
  ~UnrecordedCall();

  // Counts the thread's such calls from 1, since its last journalled one. 0 if this one needs no note.
  [[nodiscard]] uint32_t ordinal() const { return ordinal_; }

  // `head` holds the ordinal. A replay ends here if the rank did.
  void note(format::Bytes head);

  // The library calls the program back, and what happens then is for a replay to run.
  static void withdraw_note();

 private:
  const char* name_;
  const void* site_;
  uint32_t ordinal_ = 0;
  bool ends_replay_ = false;
};

}  // namespace mpirr::journal
