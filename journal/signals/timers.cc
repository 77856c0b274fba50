// A replay gets its signals from the journal, so it starts no timer, and what a timer says is an input.
#include "journal/signals/timers.h"

#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "journal/core/crossing.h"
#include "journal/core/input.h"
#include "journal/cycles/traps.h"
#include "journal/signals/deferral.h"
#include "journal/signals/safe_point.h"
#include "journal/stacks/outside_signals.h"

namespace mpirr::journal {
namespace {

struct ProgramTimer {
  timer_t id = nullptr;  // The kernel's, unless it starts threads.
  sigevent event{.sigev_signo = SIGALRM, .sigev_notify = SIGEV_SIGNAL};
};

// The latest, by their ordinals.
constinit std::array<ProgramTimer, 256> program_timers;
constinit std::atomic<int> timer_count;

// Of signal_bit(). The journal does not see what is read from a signalfd.
constinit std::atomic<uint64_t> signals_for_descriptors;

// -1 if it is not known.
int ordinal_of_timer(timer_t id) {
  const int count = timer_count;
  for (int ordinal = count - 1; ordinal >= std::max<int>(count - program_timers.size(), 0); --ordinal) {
    if (program_timers[ordinal % program_timers.size()].id == id) return ordinal;
  }
  return -1;
}

int ordinal_of_sender(const siginfo_t& info) {
  return info.si_code == SI_TIMER ? ordinal_of_timer(reinterpret_cast<timer_t>(intptr_t{info.si_timerid})) : -1;
}

const ProgramTimer& timer_at(int ordinal) { return program_timers[ordinal % program_timers.size()]; }

// 0 if it starts a thread instead.
int signal_of_timer(timer_t id) {
  const int ordinal = ordinal_of_timer(id);
  if (ordinal < 0 || timer_at(ordinal).event.sigev_notify == SIGEV_THREAD) return 0;
  return timer_at(ordinal).event.sigev_notify == SIGEV_NONE ? SIGALRM : timer_at(ordinal).event.sigev_signo;
}

int signal_of_interval_timer(int which) {
  return which == ITIMER_VIRTUAL ? SIGVTALRM : which == ITIMER_PROF ? SIGPROF : SIGALRM;
}

template <typename Out, typename Ask>
auto use_timer(std::string_view function, int signal, Out* out, Ask ask) -> decltype(ask()) {
  const SafePoint point;
  const bool is_live = !stacks::is_watched_signal(signal) || (signals_for_descriptors & signal_bit(signal)) != 0;
  if (is_live || !are_signals_journalled()) return ask();
  return take_input({InputKind::kClock, function}, out, [&] { return input_mode() == Mode::kReplay ? 0 : ask(); });
}

constexpr char* kNoResult = nullptr;

}  // namespace

bool is_for_one_thread(const siginfo_t& info) {
  const int ordinal = ordinal_of_sender(info);
  return info.si_code == SI_TKILL || (ordinal >= 0 && timer_at(ordinal).event.sigev_notify == SIGEV_THREAD_ID);
}

void replace_timer_by_ordinal(siginfo_t& info) {
  if (info.si_code == SI_TIMER) info.si_timerid = ordinal_of_sender(info);
}

void replace_ordinal_by_timer(siginfo_t& info) {
  if (info.si_code != SI_TIMER || info.si_timerid < 0 || info.si_timerid >= timer_count) return;
  const ProgramTimer& timer = timer_at(info.si_timerid);
  info.si_timerid = static_cast<int>(reinterpret_cast<intptr_t>(timer.id));
  info.si_value = timer.event.sigev_value;
}

MPIRR_ENTRY(unsigned, alarm, (unsigned seconds)) {
  return use_timer("alarm", SIGALRM, kNoResult, [&] { return MPIRR_NEXT(alarm)(seconds); });
}

MPIRR_ENTRY(useconds_t, ualarm, (useconds_t first, useconds_t interval)) {
  return use_timer("ualarm", SIGALRM, kNoResult, [&] { return MPIRR_NEXT(ualarm)(first, interval); });
}

MPIRR_ENTRY(int, setitimer, (int which, const itimerval* value, itimerval* old)) {
  return use_timer("setitimer", signal_of_interval_timer(which), old,
                   [&] { return MPIRR_NEXT(setitimer)(which, value, old); });
}

MPIRR_ENTRY(int, getitimer, (int which, itimerval* value)) {
  return use_timer("getitimer", signal_of_interval_timer(which), value,
                   [&] { return MPIRR_NEXT(getitimer)(which, value); });
}

MPIRR_ENTRY(int, timer_create, (clockid_t clock, sigevent* event, timer_t* timer)) {
  sigevent copy{};
  const int result = MPIRR_NEXT_VERSION(timer_create, "GLIBC_2.3.3")(clock, cycles::with_trap(event, copy), timer);
  if (result != 0 || current_thread.is_librarys()) return result;
  ProgramTimer& known = program_timers[timer_count++ % program_timers.size()] = {*timer};
  known.event.sigev_value.sival_ptr = *timer;
  if (event != nullptr) known.event = *event;
  return 0;
}

MPIRR_ENTRY(int, timer_settime, (timer_t timer, int flags, const itimerspec* value, itimerspec* old)) {
  return use_timer("timer_settime", signal_of_timer(timer), old,
                   [&] { return MPIRR_NEXT_VERSION(timer_settime, "GLIBC_2.3.3")(timer, flags, value, old); });
}

MPIRR_ENTRY(int, timer_gettime, (timer_t timer, itimerspec* value)) {
  return use_timer("timer_gettime", signal_of_timer(timer), value,
                   [&] { return MPIRR_NEXT_VERSION(timer_gettime, "GLIBC_2.3.3")(timer, value); });
}

MPIRR_ENTRY(int, timer_getoverrun, (timer_t timer)) {
  return use_timer("timer_getoverrun", signal_of_timer(timer), kNoResult,
                   [&] { return MPIRR_NEXT_VERSION(timer_getoverrun, "GLIBC_2.3.3")(timer); });
}

MPIRR_ENTRY(int, signalfd, (int descriptor, const sigset_t* signals, int flags)) {
  const int result = MPIRR_NEXT(signalfd)(descriptor, signals, flags);
  if (result >= 0) signals_for_descriptors |= signals->__val[0];
  return result;
}

}  // namespace mpirr::journal
