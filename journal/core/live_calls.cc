// The Replayer's part in a rerun, where a rank has peers that need it and a supervisor that decides when it ends.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/fd.h"
#include "journal/core/replayer.h"

namespace mpirr::journal {
namespace {

// A peer may need many turns of the library for one message. The naps grow, as rr records each turn.
template <typename Condition>
void idle_until(bool may_call_library, Condition condition) {
  constexpr int kTurns = 64;
  constexpr useconds_t kLongestNap = 10'000;
  for (useconds_t nap = 50; !condition(); nap = std::min(nap + nap / 16, kLongestNap)) {
    for (int turn = 0; may_call_library && runtime.drive_library != nullptr && turn < kTurns; ++turn)
      runtime.drive_library();
    usleep(nap);
  }
}

}  // namespace

void Replayer::note_open_call(uint64_t number) {
  auto& places = progress_->open_calls;
  std::atomic_ref(places[current_thread.journal.ordinal() % places.size()]).store(number, std::memory_order_relaxed);
}

bool Replayer::is_in_call(uint32_t thread) const {
  return std::atomic_ref(progress_->open_calls[thread % progress_->open_calls.size()]) != 0;
}

void Replayer::end_live_call(uint64_t number, uint64_t recorded_ns, bool is_nested) {
  note_open_call(0);
  if (recorded_ns > reached_ns_.load(std::memory_order_relaxed))
    reached_ns_.store(recorded_ns, std::memory_order_relaxed);
  if (count_served(number) && settings_.awaits_gate) await_gate(!is_nested);
}

void Replayer::enter_last_call() { ++std::atomic_ref(progress_->threads_in_last_call); }

void Replayer::await_finished_calls() const {
  idle_until(false, [&] { return unserved_calls() == 0; });
}

// rr does not see what another process stores into a mapping, so the answer is read from the file.
void Replayer::await_gate(bool may_call_library) {
  const ErrnoKeeper keeper;
  const Fd file(open(runtime.replay->path(kProgressName).c_str(), O_RDONLY | O_CLOEXEC));
  std::atomic_ref(progress_->gate).store(ReplayProgress::kReached);
  idle_until(may_call_library, [&] {
    uint64_t gate = ReplayProgress::kOpen;
    return pread(file.get(), &gate, sizeof gate, offsetof(ReplayProgress, gate)) < 0 || gate == ReplayProgress::kOpen;
  });
}

// Outside a call, the thread may not be one that can use the library beside others.
void Replayer::park(StopReason reason, std::string_view text, const Place& place) {
  const OutsideProgram outside;
  send_report(reason, text, place);
  if (current_thread.call == nullptr) idle_until(false, [&] { return unserved_calls() == 0 && unfinished_.empty(); });
  for (;;) idle_until(true, [] { return false; });
}

}  // namespace mpirr::journal
