// A replay gets its signals from the journal, so it starts no timer, and what a timer says is an input.
#include <sys/time.h>
#include <unistd.h>

#include <ctime>

#include "journal/core/crossing.h"
#include "journal/core/input.h"
#include "journal/signals/deferral.h"
#include "journal/signals/safe_point.h"

namespace mpirr::journal {
namespace {

template <typename Out, typename Ask>
auto use_timer(std::string_view function, Out* out, Ask ask) -> decltype(ask()) {
  const SafePoint point;
  if (!are_signals_journalled()) return ask();
  return take_input({InputKind::kClock, function}, out, [&] { return input_mode() == Mode::kReplay ? 0 : ask(); });
}

constexpr char* kNoResult = nullptr;

// Since 2.34, that is how glibc tells a timer that starts a thread and sends the program no signal.
bool starts_thread(timer_t timer) { return reinterpret_cast<intptr_t>(timer) < 0; }

}  // namespace

MPIRR_ENTRY(unsigned, alarm, (unsigned seconds)) {
  return use_timer("alarm", kNoResult, [&] { return MPIRR_NEXT(alarm)(seconds); });
}

MPIRR_ENTRY(useconds_t, ualarm, (useconds_t first, useconds_t interval)) {
  return use_timer("ualarm", kNoResult, [&] { return MPIRR_NEXT(ualarm)(first, interval); });
}

MPIRR_ENTRY(int, setitimer, (int which, const itimerval* value, itimerval* old)) {
  return use_timer("setitimer", old, [&] { return MPIRR_NEXT(setitimer)(which, value, old); });
}

MPIRR_ENTRY(int, getitimer, (int which, itimerval* value)) {
  return use_timer("getitimer", value, [&] { return MPIRR_NEXT(getitimer)(which, value); });
}

MPIRR_ENTRY(int, timer_settime, (timer_t timer, int flags, const itimerspec* value, itimerspec* old)) {
  const auto ask = [&] { return MPIRR_NEXT_VERSION(timer_settime, "GLIBC_2.3.3")(timer, flags, value, old); };
  return starts_thread(timer) ? ask() : use_timer("timer_settime", old, ask);
}

MPIRR_ENTRY(int, timer_gettime, (timer_t timer, itimerspec* value)) {
  return use_timer("timer_gettime", value,
                   [&] { return MPIRR_NEXT_VERSION(timer_gettime, "GLIBC_2.3.3")(timer, value); });
}

MPIRR_ENTRY(int, timer_getoverrun, (timer_t timer)) {
  return use_timer("timer_getoverrun", kNoResult,
                   [&] { return MPIRR_NEXT_VERSION(timer_getoverrun, "GLIBC_2.3.3")(timer); });
}

}  // namespace mpirr::journal
