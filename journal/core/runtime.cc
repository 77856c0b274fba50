#include "journal/core/runtime.h"

#include <xmmintrin.h>

#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/interpose.h"
#include "journal/core/call.h"
#include "journal/core/environment.h"
#include "journal/core/python.h"
#include "journal/core/recorder.h"
#include "journal/core/replayer.h"
#include "journal/core/stop.h"
#include "journal/signals/deferral.h"
#include "journal/stacks/handlers.h"

namespace mpirr::journal {

bool has_started() { return runtime.started; }

Mode process_mode() { return runtime.mode.load(std::memory_order_relaxed); }

bool reruns() { return runtime.replay != nullptr && runtime.replay->settings.is_rerun(); }

bool reruns_rebuilt() { return runtime.replay->settings.is_rebuilt; }
bool ends_job() { return runtime.replay->settings.awaits_gate; }
bool has_started_threads() { return has_threads(); }

void await_end_of_job() {
  if (runtime.mode == Mode::kReplay && runtime.replayer != nullptr && ends_job()) runtime.replayer->await_end_of_job();
}

void set_library_driver(void (*drive)()) { runtime.drive_library = drive; }

bool isolated() { return runtime.isolated; }

bool replays_startup() { return runtime.replay != nullptr && runtime.replay->settings.startup; }
bool replays_under_debugger() { return runtime.replay != nullptr && !runtime.replay->settings.supervised; }

void claim_rank() {
  if (current_thread.outside > 0 || runtime.claimed.exchange(true)) return;
  const Unnoticed unnoticed;
  if (runtime.recorder != nullptr) runtime.recorder->claim();
  look_for_python();
  start_journalling_signals();
}

void notify(std::string_view text) {
  const Unnoticed unnoticed;
  if (!is_news(text)) return;
  if (runtime.replay != nullptr) {
    warn_replay(text);
  } else if (runtime.recorder == nullptr || runtime.recorder->is_first_to_say(text)) {
    say_line(text);
  }
  if (!writes_journal()) return;
  runtime.recorder->write([&](format::JournalWriter& writer) { writer.append_note(text); });
}

bool remark(format::Remark::Kind kind, uint64_t number, std::string_view text, const void* site,
            const uintptr_t* stack) {
  if (!writes_journal()) return false;
  const Unnoticed unnoticed;
  format::Remark whole{.kind = kind, .number = number, .text = std::string(text)};
  if (stack != nullptr) {
    whole.site = runtime.recorder->path_of(current_thread, site, stack).site;
  } else if (site != nullptr) {
    whole.site = runtime.recorder->site_of(current_thread, site);
  } else if (const Call* call = current_thread.call) {
    whole.call = call->number();
    whole.site = call->recorded_site();
  }
  return runtime.recorder->remark(whole);
}

void abandon_journal(std::string_view reason) {
  if (!writes_journal()) return;
  const Unnoticed unnoticed;
  runtime.recorder->write([&](format::JournalWriter& writer) { writer.mark_incomplete(reason); });
}

void* allocate(size_t size) { return operator new(size); }
void deallocate(void* memory) { operator delete(memory); }

bool outside_program() { return current_thread.outside > 0; }

OutsideProgram::OutsideProgram() { ++current_thread.outside; }
OutsideProgram::~OutsideProgram() { --current_thread.outside; }

BackInProgram::BackInProgram()
    : outside_(std::exchange(current_thread.outside, 0)),
      flags_{std::exchange(current_thread.has_crossed, false), std::exchange(current_thread.is_in_mpi, false),
             std::exchange(current_thread.signals.is_between_points, false),
             std::exchange(current_thread.signals.is_delivering, false)} {}

BackInProgram::~BackInProgram() {
  ThreadState& thread = current_thread;
  std::tie(thread.has_crossed, thread.is_in_mpi, thread.signals.is_between_points, thread.signals.is_delivering) =
      std::tuple_cat(flags_);
  thread.outside = outside_;
}

// MPI libraries leak while they start, for which LeakSanitizer would fail the replay.
LibraryStartup::LibraryStartup() : arithmetic_flags_(_MM_GET_EXCEPTION_STATE()) {
  use_library_environment();
  if (runtime.replay != nullptr) call_if_loaded("__lsan_disable");
  if (runtime.replayer != nullptr) runtime.replayer->progress().is_starting_library = 1;
}

LibraryStartup::~LibraryStartup() {
  if (runtime.replayer != nullptr) runtime.replayer->progress().is_starting_library = 0;
  if (runtime.replay != nullptr) call_if_loaded("__lsan_enable");
  use_program_environment();
  _MM_SET_EXCEPTION_STATE(arithmetic_flags_);  // Open MPI 5 raises some in a job, and none alone.
  stacks::cover_library_handlers();
  if (writes_journal()) runtime.recorder->note_modules();
}

}  // namespace mpirr::journal
