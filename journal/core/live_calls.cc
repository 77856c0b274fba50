// The Replayer's part in a rerun, where a rank has peers that need it and a supervisor that decides when it ends.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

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

// The others may need this thread: it may hold a lock, or its fault may be one that a runtime takes as a matter of
// course. So it waits only while they get on, or wait for peers.
void Replayer::await_end_of_job() {
  using namespace std::chrono;
  constexpr seconds kLongestStall(2);
  ThreadState& thread = current_thread;
  if (!has_threads() || !thread.adopted || thread.locks > 0 || has_waited_in_vain_) return;
  const Unnoticed unnoticed;
  const bool is_on_its_way = thread.call != nullptr && unfinished_call(thread.journal.ordinal()) == nullptr;
  if (is_on_its_way || thread.replay->next_call_starts_with({}).has_value()) return;
  uint64_t left = unserved_calls();
  auto moved = steady_clock::now();
  idle_until(false, [&] {
    const auto open = std::ranges::count_if(progress_->open_calls, [](uint64_t call) { return call != 0; });
    const bool waits_for_peer = std::cmp_greater(open, progress_->threads_in_last_call);
    const uint64_t before = std::exchange(left, unserved_calls());
    if (left != before || waits_for_peer) moved = steady_clock::now();
    return left == 0 || steady_clock::now() - moved > kLongestStall;
  });
  left == 0 ? await_gate(false) : has_waited_in_vain_.store(true);
}

// rr does not see what another process stores into a mapping, so the answer is read from the file.
void Replayer::await_gate(bool may_call_library) {
  const ErrnoKeeper keeper;
  const Fd file(open(runtime.replay->path(kProgressName).c_str(), O_RDONLY | O_CLOEXEC));
  if (!has_reached_gate_.exchange(true)) std::atomic_ref(progress_->gate).store(ReplayProgress::kReached);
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
