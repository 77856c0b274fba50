#include "journal/core/unrecorded_call.h"

#include <algorithm>

#include "base/interpose.h"
#include "journal/core/recorder.h"
#include "journal/core/replayer.h"

namespace mpirr::journal {
namespace {

[[noreturn]] void end_in_unrecorded_call(const char* name, const void* site) {
  const OutsideProgram outside;
  const format::UnfinishedCall& last = *runtime.replayer->unfinished_call(current_thread.journal.ordinal());
  runtime.replayer->end_in_call({last.stamp.number, name, site});
}

}  // namespace

// Inside another call, the thread's slot is taken.
UnrecordedCall::UnrecordedCall(const char* name, const void* site) : name_(name), site_(site) {
  ThreadState& thread = current_thread;
  if (process_mode() < Mode::kRecord || !runtime.claimed || !thread.adopted) return;
  if (thread.call != nullptr || thread.in_unrecorded_call) return;
  thread.in_unrecorded_call = true;
  ordinal_ = std::max(++thread.unrecorded_calls, 1U);
}

UnrecordedCall::~UnrecordedCall() {
  if (ordinal_ == 0) return;
  if (ends_replay_) end_in_unrecorded_call(name_, site_);
  withdraw_note();
  current_thread.in_unrecorded_call = false;
}

void UnrecordedCall::note(format::Bytes head) {
  ThreadState& thread = current_thread;
  const OutsideProgram outside;
  if (writes_journal()) {
    Recorder& recorder = *runtime.recorder;
    recorder.note_briefly(thread, {recorder.calls_begun() + 1, recorder.site_of(thread, site_)}, head);
  }
  if (runtime.replayer == nullptr) return;
  const format::UnfinishedCall* last = runtime.replayer->unfinished_call(thread.journal.ordinal());
  if (last == nullptr || last->head != format::as_text(head)) return;
  const ErrnoKeeper keeper;
  if (thread.replay->next_call_starts_with({})) return;
  // A fault is worth seeing again. A fatal error would end a singleton in another way than it ended the job.
  if (!reruns() && runtime.replay->settings.death != Death::kFault) end_in_unrecorded_call(name_, site_);
  if (reruns()) runtime.replayer->enter_last_call();
  ends_replay_ = true;
}

void UnrecordedCall::withdraw_note() {
  ThreadState& thread = current_thread;
  if (writes_journal() && thread.in_unrecorded_call && thread.call == nullptr) {
    format::JournalWriter::clear_unfinished(thread.journal);
  }
}

}  // namespace mpirr::journal
