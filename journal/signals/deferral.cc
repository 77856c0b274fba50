#include "journal/signals/deferral.h"

#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>
#include <xmmintrin.h>

#include <algorithm>
#include <cstring>

#include "base/ending.h"
#include "journal/core/call.h"
#include "journal/core/crossing.h"
#include "journal/core/input.h"
#include "journal/core/recorder.h"
#include "journal/core/replayer.h"
#include "journal/signals/safe_point.h"
#include "journal/signals/timers.h"
#include "journal/stacks/control.h"
#include "journal/stacks/handlers.h"
#include "journal/stacks/outside_signals.h"
#include "journal/stacks/signals.h"

namespace mpirr::journal {
namespace {

// docs/signals.md states these.
constexpr uint64_t kNudgeNs = 10'000'000;
constexpr uint64_t kMostDeferralNs = 500'000'000;
constexpr uint64_t kMostReplayDelayNs = 10'000'000'000;

// A signal's record.
struct Delivery {
  SignalPlace place;
  // If it was forced outside a call: how long after that place at most. Else 0.
  uint64_t delay_ns = 0;
  uint64_t has_cut_call_short = 0;   // A system call, which failed with EINTR.
  std::array<std::byte, 32> info{};  // The start of a siginfo_t, which is all that these signals have.
};

struct HeldSignal {
  std::atomic<const ThreadState*> thread;  // Null if the slot is free.
  std::atomic<uint64_t> turn;              // 0 until it is filled.
  siginfo_t info;
};

constinit std::array<HeldSignal, 64> held_signals{};
constinit std::atomic<uint64_t> last_turn;

// The thread that initialised MPI, which has the most safe points.
constinit std::atomic<ThreadState*> primary_thread;
constinit std::atomic<long> primary_id;
constinit std::atomic<uint64_t> primary_mask;

uint64_t bits_of(const sigset_t& set) { return set.__val[0]; }

uint64_t blocked_signals() {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  return bits_of(mask);
}

// 0 stops it.
void nudge_after(uint64_t delay_ns) {
  SignalState& own = current_thread.signals;
  if (!own.is_nudged && delay_ns == 0) return;
  if (own.timer < 0) {
    sigevent event{.sigev_signo = kNudgeSignal, .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = static_cast<int>(stacks::own_thread());
    syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &own.timer);
  }
  own.is_nudged = delay_ns != 0;
  const auto [seconds, rest] = std::div(static_cast<int64_t>(delay_ns), 1'000'000'000L);
  const itimerspec once{.it_value = {seconds, rest}};
  syscall(SYS_timer_settime, own.timer, 0, &once, nullptr);
}

// A handler starts without the program's traps and rounding, and cannot change them. <cfenv> would need libm.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    __asm__ volatile("fnstenv %0; fninit" : "=m"(x87_));
    _mm_setcsr(_MM_MASK_MASK);
  }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;
  ~DefaultArithmetic() {
    __asm__ volatile("fldenv %0" : : "m"(x87_));
    _mm_setcsr(sse_);
  }

 private:
  std::array<std::byte, 28> x87_{};
  unsigned sse_ = _mm_getcsr();
};

// For a handler to look at. Nothing resumes it.
[[gnu::noinline]] ucontext_t& take_context(ucontext_t& context) {
  getcontext(&context);
  return context;
}

// Does what the kernel would. The handler may leave by a jump. Without `is_programs`, it has no part in the journal.
void run_handler(siginfo_t info, void* context, bool is_noted, bool is_programs = true) {
  const int signal = info.si_signo;
  struct sigaction action {};
  sigaction(signal, nullptr, &action);
  if (action.sa_handler == SIG_IGN) return;
  if (action.sa_handler == SIG_DFL) return static_cast<void>(raise(signal));
  if ((action.sa_flags & SA_RESETHAND) != 0) std::signal(signal, SIG_DFL);
  if ((action.sa_flags & SA_NODEFER) == 0) sigaddset(&action.sa_mask, signal);
  ucontext_t here;
  if (context == nullptr) context = &take_context(here);

  ThreadState& thread = current_thread;
  sigset_t mask;
  const uint64_t masked = std::exchange(thread.signals.masked, thread.signals.masked | bits_of(action.sa_mask));
  action.sa_mask.__val[0] |= bits_of(static_cast<ucontext_t*>(context)->uc_sigmask);
  pthread_sigmask(SIG_SETMASK, &action.sa_mask, &mask);
  {
    const DefaultArithmetic arithmetic;
    std::optional<BackInProgram> back;
    if (is_programs) back.emplace();
    is_noted ? stacks::run_noted(action.sa_sigaction, &info, context) : action.sa_sigaction(signal, &info, context);
  }
  ++thread.signals.place.points;  // So that the next signal is not taken for one inside this handler.
  thread.signals.masked = masked;
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
}

// Our handlers run on the signal stack, so as to leave nothing on the program's. That may be too small for the
// program's handler, so one more signal carries it to where the thread was. It arrives when ours has returned.
void carry(siginfo_t info, ucontext_t& context) {
  const sigset_t carrier = signal_set({kCarrierSignal});
  pthread_sigmask(SIG_BLOCK, &carrier, nullptr);
  sigdelset(&context.uc_sigmask, kCarrierSignal);
  info.si_errno = info.si_signo;
  syscall(SYS_rt_tgsigqueueinfo, stacks::own_process(), stacks::own_thread(), kCarrierSignal, &info);
}

bool has_cut_system_call_short(const ucontext_t& context) {
  const greg_t* const registers = context.uc_mcontext.gregs;
  return registers[REG_RAX] == -EINTR &&
         std::memcmp(reinterpret_cast<char*>(registers[REG_RIP]) - 2, "\x0f\x05", 2) == 0;
}

void record_delivery(const Delivery& delivery) {
  record_input({.kind = InputKind::kSignal, .function = "signal", .is_optional = true}, 0, format::bytes_of(delivery));
}

// Recording.

// Like the kernel, this keeps one of each kind, unless it is a real-time signal that was sent.
bool hold(const siginfo_t& info, ThreadState& thread) {
  const auto is_same = [&](const HeldSignal& held) {
    return held.thread == &thread && held.turn != 0 && held.info.si_signo == info.si_signo &&
           (info.si_signo < SIGRTMIN || (info.si_code == SI_TIMER && held.info.si_timerid == info.si_timerid));
  };
  if (std::ranges::any_of(held_signals, is_same)) return true;
  for (HeldSignal& held : held_signals) {
    if (const ThreadState* nobody = nullptr; !held.thread.compare_exchange_strong(nobody, &thread)) continue;
    held.info = info;
    held.turn = ++last_turn;
    ++thread.signals.waiting;
    return true;
  }
  return false;
}

// The oldest that no running handler keeps out. One that has left by a jump has put the mask back.
HeldSignal* next_held(const void* context) {
  ThreadState& thread = current_thread;
  if (thread.signals.masked != 0) {
    thread.signals.masked &=
        context != nullptr ? bits_of(static_cast<const ucontext_t*>(context)->uc_sigmask) : blocked_signals();
  }
  HeldSignal* next = nullptr;
  for (HeldSignal& held : held_signals) {
    if (held.thread != &thread || held.turn == 0 || (thread.signals.masked & signal_bit(held.info.si_signo)) != 0)
      continue;
    if (next == nullptr || held.turn < next->turn) next = &held;
  }
  return next;
}

// Those that come meanwhile wait, or a timer that is quicker than this would never let the program go on.
void deliver_held(void* context, bool is_exact) {
  SignalState& own = current_thread.signals;
  const uint64_t last = last_turn;
  for (HeldSignal* held; (held = next_held(context)) != nullptr && held->turn <= last;) {
    const siginfo_t info = held->info;
    held->turn = 0;
    held->thread = nullptr;
    --own.waiting;
    // The ticks of a quick timer share a nudge, as each system call stops a rank under rr.
    const uint64_t last_ns = std::exchange(own.delivered_ns, now_ns());
    if (own.delivered_ns - last_ns >= kNudgeNs) nudge_after(0);
    own.held_since_ns = 0;
    Delivery delivery{own.place};
    siginfo_t stored = info;
    replace_timer_by_ordinal(stored);
    std::memcpy(delivery.info.data(), &stored, delivery.info.size());
    if (!is_exact) {
      delivery.has_cut_call_short = has_cut_system_call_short(*static_cast<ucontext_t*>(context)) ? 1 : 0;
      const uint64_t since_ns = std::max(runtime.recorder->last_call_ns(), std::exchange(own.forced_ns, now_ns()));
      delivery.delay_ns =
          std::clamp<uint64_t>(own.forced_ns - std::min(since_ns, own.forced_ns), 1, kMostReplayDelayNs);
    }
    record_delivery(delivery);
    run_handler(info, context, true);
  }
  if (own.waiting != 0 && !own.is_nudged) nudge_after(kNudgeNs);
}

// `depth` is how far outside the program the thread was.
bool must_force(const ucontext_t& context, int depth) {
  const ThreadState& thread = current_thread;
  const SignalState& own = thread.signals;
  const uint64_t held_ns = now_ns() - own.held_since_ns;
  const bool was_just_forced = own.forced_at == own.place && now_ns() >= own.rested_ns;
  if (thread.locks > 0 || own.is_delivering) return false;
  if (thread.call != nullptr && depth > 0)
    return thread.call->is_in_library() && (was_just_forced || held_ns >= kNudgeNs);
  // A program that gets EINTR expects its handler to have run.
  const bool is_expected = depth == 0 && !own.is_between_points && has_cut_system_call_short(context);
  return held_ns >= kMostDeferralNs || is_expected || (was_just_forced && depth == 0);
}

void force_or_wait(ucontext_t& context, int depth) {
  SignalState& own = current_thread.signals;
  if (own.waiting == 0) return;
  if (own.held_since_ns == 0) own.held_since_ns = now_ns();
  if (next_held(&context) != nullptr && must_force(context, depth)) return carry({.si_code = SI_QUEUE}, context);
  sigdelset(&context.uc_sigmask, kNudgeSignal);
  if (!own.is_nudged) nudge_after(kNudgeNs);
}

// The kernel takes any thread that does not block the signal.
ThreadState* thread_for(const siginfo_t& info) {
  ThreadState* const primary = primary_thread;
  const bool is_blocked = (primary_mask & (signal_bit(info.si_signo) | signal_bit(kNudgeSignal))) != 0;
  const bool prefers_primary = primary != nullptr && !is_for_one_thread(info) && !is_blocked;
  return current_thread.adopted && !prefers_primary ? &current_thread : primary;
}

// Replay.

std::optional<Delivery> next_delivery() {
  const auto head = current_thread.replay != nullptr ? current_thread.replay->next_signal() : std::nullopt;
  if (!head) return std::nullopt;
  Delivery delivery;
  if (head->size() < sizeof delivery) stop_replay(StopReason::kDamaged, "the record of a signal is damaged");
  std::memcpy(&delivery, head->end() - sizeof delivery, sizeof delivery);
  return delivery;
}

// One that was forced comes at its time, or else at the next safe point.
void deliver_recorded(void* context) {
  SignalState& own = current_thread.signals;
  for (bool is_time = context != nullptr; const std::optional<Delivery> delivery = next_delivery(); is_time = false) {
    if (delivery->place > own.place) return;
    if (delivery->delay_ns != 0 && delivery->place == own.place && !is_time) return look_for_forced_signal();
    current_thread.replay->pop_signal();
    nudge_after(0);
    siginfo_t info{};
    std::memcpy(&info, delivery->info.data(), delivery->info.size());
    replace_ordinal_by_timer(info);
    if (delivery->delay_ns != 0 && stacks::note_arrival(info.si_signo, info)) {
      warn_replay(fmt::format("{} came between two events of the journal, so it may come at another instruction now",
                              signal_name(info.si_signo)));
    }
    if (runtime.copies) record_delivery(*delivery);
    run_handler(info, context, runtime.copies);
  }
}

void deliver(void* context, bool is_exact) {
  const FlagScope delivering(current_thread.signals.is_delivering, true);
  runtime.replay != nullptr ? deliver_recorded(context) : deliver_held(context, is_exact);
}

void on_nudge(int /*signal*/, siginfo_t* /*info*/, void* context) {
  const int depth = current_thread.outside;
  const Unnoticed unnoticed;
  SignalState& own = current_thread.signals;
  if (runtime.replay == nullptr) {
    own.is_nudged = false;
    return force_or_wait(*static_cast<ucontext_t*>(context), depth);
  }
  if (!own.is_nudged) return;
  if (depth > 0 || current_thread.locks > 0) return nudge_after(kNudgeNs);
  const bool awaits_call = next_delivery().value_or(Delivery()).has_cut_call_short != 0;
  if (awaits_call && !has_cut_system_call_short(*static_cast<ucontext_t*>(context))) return nudge_after(kNudgeNs);
  carry({.si_code = SI_QUEUE}, *static_cast<ucontext_t*>(context));
}

void on_carrier(int /*signal*/, siginfo_t* info, void* context) {
  const bool is_programs = current_thread.outside == 0;
  const bool is_in_call = current_thread.call != nullptr && current_thread.outside > 0;
  const Unnoticed unnoticed;
  if (info->si_errno != 0) {
    info->si_signo = std::exchange(info->si_errno, 0);
    return run_handler(*info, context, true, is_programs);
  }
  const uint64_t start_ns = runtime.replay == nullptr ? now_ns() : 0;
  if (is_in_call) current_thread.call->note_entered();
  deliver(context, is_in_call);
  if (is_in_call) current_thread.call->note_reentered();
  current_thread.signals.forced_at = current_thread.signals.place;
  if (start_ns != 0) current_thread.signals.rested_ns = now_ns() + std::min(now_ns() - start_ns, kNudgeNs);
}

void set_own_handler(int signal, stacks::Handler handler, int flags) {
  struct sigaction action {};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | flags;
  sigfillset(&action.sa_mask);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGTRAP}) sigdelset(&action.sa_mask, fault);
  __sigaction(signal, &action, nullptr);
}

}  // namespace

bool are_signals_journalled() {
  return runtime.claimed && (runtime.mode == Mode::kRecord ||
                             (runtime.mode == Mode::kReplay && runtime.replayer->journal().header().version > 1));
}

void start_journalling_signals() {
  if (!are_signals_journalled()) return;
  primary_id = stacks::own_thread();
  primary_thread = &current_thread;
  note_signal_mask();
  set_own_handler(kCarrierSignal, on_carrier, SA_RESTART);
  set_own_handler(kNudgeSignal, on_nudge, SA_RESTART | SA_ONSTACK);
  stacks::defer_program_handlers();
  if (runtime.mode == Mode::kRecord) return;
  const itimerval never{};
  for (const int timer : {ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF}) syscall(SYS_setitimer, timer, &never, nullptr);
}

void on_deferrable_signal(int signal, siginfo_t* info, void* context) {
  const int depth = current_thread.outside;
  const Unnoticed unnoticed;
  auto& interrupted = *static_cast<ucontext_t*>(context);
  const bool is_journalled = stacks::is_from_outside(signal, *info) && are_signals_journalled();
  if (is_journalled && runtime.replay != nullptr && stacks::is_withheld(signal)) return;
  ThreadState* const thread = is_journalled && runtime.replay == nullptr ? thread_for(*info) : nullptr;
  if (thread == nullptr || !hold(*info, *thread)) return carry(*info, interrupted);
  if (thread == &current_thread) return force_or_wait(interrupted, depth);
  syscall(SYS_tgkill, stacks::own_process(), primary_id.load(), kNudgeSignal);
}

void attend_to_signals() {
  if (runtime.mode == Mode::kInert) return;  // A child has none of its parent's.
  const Unnoticed unnoticed;
  deliver(nullptr, true);
}

ProgramSignalsBlocked::ProgramSignalsBlocked() {
  sigset_t watched = signal_set({});
  for (int signal = 1; signal < NSIG; ++signal) {
    if (are_signals_journalled() && stacks::is_watched_signal(signal)) sigaddset(&watched, signal);
  }
  pthread_sigmask(SIG_BLOCK, &watched, &before_);
}

ProgramSignalsBlocked::~ProgramSignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

void note_signal_mask() {
  const Unnoticed unnoticed;
  if (primary_thread == &current_thread) primary_mask = blocked_signals();
}

void look_for_forced_signal() {
  const SignalState& own = current_thread.signals;
  if (own.waiting == 0 || own.is_nudged) return;
  const std::optional<Delivery> delivery = next_delivery();
  if (!delivery || delivery->place > own.place) return;
  set_own_handler(kNudgeSignal, on_nudge, SA_ONSTACK | (delivery->has_cut_call_short != 0 ? 0 : SA_RESTART));
  const sigset_t nudge = signal_set({kNudgeSignal});
  pthread_sigmask(SIG_UNBLOCK, &nudge, nullptr);
  nudge_after(delivery->delay_ns);
}

void stop_needless_nudge() {
  const Unnoticed unnoticed;
  if (current_thread.signals.waiting == 0) nudge_after(0);
  if (current_thread.signals.waiting != 0 && !current_thread.signals.is_nudged) nudge_after(kNudgeNs);
}

void release_nudge_timer() {
  ThreadState* own = &current_thread;
  primary_thread.compare_exchange_strong(own, nullptr);
  const int timer = std::exchange(current_thread.signals.timer, -1);
  if (timer >= 0) syscall(SYS_timer_delete, timer);
}

}  // namespace mpirr::journal
