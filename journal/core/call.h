// One MPI call on its way through the journal. The MPI layer makes a Call on the stack of each entry point:
//
//   Call call("MPI_Recv", __builtin_return_address(0));
//   kRecord:  call.note_unfinished(arguments);  PMPI_Recv(...);  call.record(arguments_and_results, buffer);
//   kReplay:  const ServedCall& recorded = call.serve(arguments);  compare, or call.diverge(...);  copy the results out
//   A rerun does both, with the library's call between them.
//
// The Call numbers it, keeps the debugger's position, and stores its thread, site and times; heads and payloads are
// the MPI layer's. In kRecord each Call must be recorded exactly once, and in kReplay served exactly once.
// A function that needs no record must not make a Call. Nothing here throws.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "format/journal_format.h"
#include "format/journal_writer.h"
#include "format/rerun_plan.h"
#include "journal/core/call_paths.h"
#include "journal/core/export.h"
#include "journal/core/runtime.h"

namespace mpirr::journal {

using format::Bytes;
using format::PayloadSource;

struct Place;

// Verified bytes. The head is valid until the thread is next served, and the payload as long as this lives.
struct ServedCall {
  Bytes head;
  Bytes payload;
  // False if the rank ended inside this call. `head` is then what note_unfinished() was given: compare it, and
  // call stop_unfinished(). It is empty if the call ran a callback without having been noted.
  bool finished = true;

  // In a rerun, which has a payload only from format 1.
  uint64_t record = 0;
  std::span<const format::Steer> steers;

  std::unique_ptr<std::string> copy;  // What the payload lies in, if the rank is still being recorded.
};

class MPIRR_API Call {
 public:
  // `name` must outlive the process. `site` is the return address into the program, and `stack` its stack pointer.
  // Its callers are recorded if they are wanted, or Python's.
  MPIRR_FREQUENT Call(const char* name, const void* site, const uintptr_t* stack = nullptr, bool wants_callers = false);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  MPIRR_FREQUENT ~Call();

  // kInert when the MPI library calls itself.
  [[nodiscard]] Mode mode() const { return mode_; }
  // Whether it has yet to go into a journal, and whether that takes payloads.
  [[nodiscard]] bool is_to_be_stored() const { return is_to_be_stored_; }
  [[nodiscard]] bool keeps_data() const { return keeps_data_; }
  [[nodiscard]] const void* site() const { return site_; }
  // Of its callers, upwards, as far as they are recorded.
  [[nodiscard]] std::span<const ReturnSlot> return_slots() const { return return_slots_; }
  // In that journal.
  [[nodiscard]] uint64_t number() const { return stamp_.number; }
  [[nodiscard]] format::CallSite recorded_site() const { return stamp_.site; }

  // Recording. These do nothing unless the call is to be stored.

  // Before a call that may block or never return. Also takes its start time; without it, a call has no duration.
  MPIRR_FREQUENT void note_unfinished(Bytes head);
  // Before any other call, since an error in it may end the rank. Costs no clock reading.
  static constexpr size_t kMaxBriefHead = sizeof(format::CallSlot::head);
  MPIRR_FREQUENT void note_briefly(Bytes head);
  // `head` is what every reader of the journal decodes; `payload` is bulk that only a replay reads.
  MPIRR_FREQUENT void record(Bytes head, Bytes payload);
  // `payload` is asked for its pieces under the journal's lock, so it must not run the program's callbacks.
  void record(Bytes head, PayloadSource& payload);
  // For a poll that found nothing, or a query. Loops over such calls take constant space, while their answers stay.
  // The first `request_size` bytes are what was asked.
  MPIRR_FREQUENT void record_poll(Bytes head, size_t request_size, bool found_nothing);

  // Around the library's function, in which a signal's handler can be forced on the thread as a callback.
  void set_in_library(bool is_inside) { is_in_library_.store(is_inside, std::memory_order_relaxed); }
  [[nodiscard]] bool is_in_library() const { return is_in_library_.load(std::memory_order_relaxed); }
  // Before and after a callback.
  void note_entered();
  void note_reentered();

  // Replay.

  // This thread's next recorded call, whichever function it was. Stops the replay if there is none.
  ServedCall serve(Bytes request);
  // After serve(): runs the handlers of the signals that were forced on the thread inside the call.
  void take_signals();
  // How long another thread may take to get where it was when the served call ended.
  [[nodiscard]] std::chrono::milliseconds patience() const;
  // In a rerun, before a call that never finished: waits until all calls that did are over.
  void await_finished_calls() const;
  // Each completes "expected ..." or "found ...", as in "MPI_Send to rank 1 with tag 7".
  [[noreturn]] void diverge(std::string_view expected, std::string_view found) const;
  // `what` completes "cannot replay ...", as in "MPI_Comm_spawn".
  [[noreturn]] void stop_unsupported(std::string_view what) const;
  // The served record cannot be decoded.
  [[noreturn]] void stop_damaged(std::string_view problem) const;
  // The rank ended in this call. Other threads first get to finish their records; the replay then exits as recorded.
  [[noreturn]] void stop_unfinished() const;
  // The rank gives the call other data than it did. The replay goes on, and its verdict counts these.
  void differ(std::string_view text) const;
  // Reports something that does not stop the replay, with this call's number and site. Once per `topic`.
  void warn(std::string_view topic, std::string_view text) const;

 private:
  template <typename Payload>
  void append(Bytes head, Payload& payload);
  void begin_recorded();
  void begin_replayed();
  void end_unusually() const;
  void resume();  // After a call that its callback made.
  [[nodiscard]] Place place() const;

  const char* name_;
  const void* site_;
  const uintptr_t* stack_;  // Null if its callers are not recorded.
  std::span<const ReturnSlot> return_slots_;
  Call* outer_ = nullptr;
  Mode mode_ = Mode::kInert;
  bool is_to_be_stored_ = false;
  bool keeps_data_ = false;
  std::atomic<bool> is_in_library_ = false;
  format::CallStamp stamp_;
  uint64_t entered_record_ = 0;  // Not 0 once the call has a kEntered record.
  // The same of the journal that is followed. They are set as they become known, and only in kReplay.
  uint64_t served_number_;
  uint64_t served_end_ns_;
  bool was_entered_;
  bool was_finished_;
};

// Whether the program may have been rebuilt with more calls, and the head of the thread's next does not start so.
MPIRR_API bool is_added_call(Bytes start);

// In a rerun: whether the thread with this ordinal is in an MPI call.
MPIRR_API bool is_in_call(uint32_t thread);

// Goes around a callback into the program (attribute copy and delete functions, error handlers), whose own MPI calls
// and inputs are then journalled. In a replay, serve() the outer call first, then run the callbacks that it ran.
// Does nothing on a thread that is not inside a Call.
class MPIRR_API Callback {
 public:
  Callback();
  Callback(const Callback&) = delete;
  Callback& operator=(const Callback&) = delete;
  ~Callback();

 private:
  Call* call_ = nullptr;
  std::optional<BackInProgram> in_program_;
};

}  // namespace mpirr::journal
