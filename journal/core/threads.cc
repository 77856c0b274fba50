// Thread ordinals. A new thread's ordinal is an input of the thread that starts it, so it is the same in a replay
// however the starts of several threads interleave.
#include <pthread.h>

#include <memory>

#include "journal/chaos/switches.h"
#include "journal/core/crossing.h"
#include "journal/core/input.h"
#include "journal/core/position.h"
#include "journal/core/recorder.h"
#include "journal/core/replayer.h"
#include "journal/signals/deferral.h"

namespace mpirr::journal {
namespace {

constexpr uint32_t kFirstStrayOrdinal = format::kMaxThreadOrdinal / 2;
constexpr uint32_t kUnrecordedOrdinal = format::kMaxThreadOrdinal;

constinit std::atomic<uint32_t> started_threads;
constinit std::atomic<uint32_t> stray_threads;
constinit std::atomic<bool> has_started_thread;

struct ThreadStart {
  void* (*routine)(void*);
  void* argument;
  bool outside;
  uint32_t ordinal = kUnrecordedOrdinal;
  uint64_t offset = format::kFirstRecordOffset;
};

void* run_thread(void* owned) {
  const ThreadStart start = *std::unique_ptr<ThreadStart>(static_cast<ThreadStart*>(owned));
  if (start.outside) {
    current_thread.outside = 1;
  } else {
    adopt_thread(start.ordinal, start.offset);
    chaos::accept_switches();
  }
  return start.routine(start.argument);
}

// A key's destructor runs after those of thread_local objects, which may still call MPI.
void release_thread(void* /*value*/) {
  const OutsideProgram outside;
  current_thread.adopted = false;
  release_nudge_timer();
  delete std::exchange(current_thread.replay, nullptr);
  if (!writes_journal()) return;
  runtime.recorder->write([](format::JournalWriter& writer) { writer.release(current_thread.journal); });
}

void choose_ordinal(ThreadStart& start) {
  mpirr_position.threads = mpirr_position.threads + 1;
  const InputRequest request{InputKind::kThread, "pthread_create"};
  const uint32_t next = started_threads++ % (kFirstStrayOrdinal - 1) + 1;
  if (input_mode() == Mode::kRecord) {
    start.ordinal = static_cast<uint32_t>(record_input(request, next));
  } else if (input_mode() == Mode::kReplay) {
    runtime.replayer->progress().has_threads = 1;
    if (const auto answer = serve_input(request)) {
      start.ordinal = static_cast<uint32_t>(answer->result);
      start.offset = answer->offset;
    }
  }
}

}  // namespace

void adopt_thread(uint32_t ordinal, uint64_t offset) {
  const Unnoticed unnoticed;
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, release_thread);
    return made;
  }();
  pthread_setspecific(key, &current_thread);
  current_thread.journal = format::JournalThread(ordinal);
  if (runtime.replayer != nullptr)
    current_thread.replay = new ThreadReplay(runtime.replayer->journal(), ordinal, offset);
  if (runtime.replayer != nullptr) current_thread.signals.waiting = runtime.replay->settings.recorded_signals != 0;
  current_thread.adopted = true;
}

[[gnu::noinline]] void adopt_stray_thread() {
  mpirr_position.threads = mpirr_position.threads + 1;
  adopt_thread(kFirstStrayOrdinal + stray_threads++);
}

bool has_had_threads() { return has_started_thread; }
bool has_threads() { return mpirr_position.threads > 0; }

MPIRR_ENTRY(int, pthread_create,
            (pthread_t * thread, const pthread_attr_t* attributes, void* (*routine)(void*), void* argument)) {
  const auto create = MPIRR_NEXT(pthread_create);
  // UCX starts a thread in its constructor.
  const bool outside =
      current_thread.outside > 0 || (current_thread.runs_library_constructor && !current_thread.runs_program());
  has_started_thread = true;
  if (!outside && !current_thread.runs_program()) return create(thread, attributes, routine, argument);
  auto* const start = new (std::nothrow) ThreadStart{routine, argument, outside};
  if (start == nullptr) return EAGAIN;
  std::optional<ProgramSignalsBlocked> blocked;
  outside ? static_cast<void>(blocked.emplace()) : choose_ordinal(*start);
  if (!outside) chaos::accept_switches();
  const int error = create(thread, attributes, run_thread, start);
  if (error != 0) delete start;
  return error;
}

}  // namespace mpirr::journal
