// The calls in which a program waits for a signal, may be woken by one, or keeps them out.
#include "journal/signals/sleeps.h"

#include <poll.h>
#include <sys/select.h>
#include <unistd.h>

#include <csignal>

#include "journal/chaos/switches.h"
#include "journal/core/crossing.h"
#include "journal/core/position.h"
#include "journal/core/replayer.h"
#include "journal/cycles/traps.h"
#include "journal/stacks/outside_signals.h"

namespace mpirr::journal {
namespace {

constexpr char* kNothingLeft = nullptr;

bool is_interrupted(int result) { return result == -1 && errno == EINTR; }

template <typename Wait>
int sleep_with_mask(std::string_view function, const sigset_t* mask, Wait wait) {
  sigset_t copy;
  return take_sleep(
      function, kNothingLeft, [&] { return wait(cycles::without_trap(mask, copy)); }, is_interrupted);
}

// One that the program takes itself is an input. Another thread than MPI's gets it once that has come as far.
template <typename Wait>
int take_signal(siginfo_t* out, Wait wait) {
  struct {
    uint64_t call;
    siginfo_t info;
  } taken{};
  const auto bytes = std::as_writable_bytes(std::span(&taken, 1));
  const SafePoint point;
  const Mode mode = are_signals_journalled() ? input_mode() : Mode::kInert;
  const InputRequest request{InputKind::kClock, "sigwait", {}, current_thread.signals.place.points, true};
  const auto answer = mode == Mode::kReplay ? serve_input(request) : std::nullopt;
  const int signal = answer ? static_cast<int>(answer->deliver(bytes)) : wait(&taken.info);
  if (answer) {
    const Unnoticed unnoticed;
    while (mpirr_position.call < taken.call && runtime.replayer->unserved_calls() > 0) usleep(100);
  } else if (mode == Mode::kRecord && signal > 0 && stacks::is_from_outside(signal, taken.info)) {
    taken.call = mpirr_position.call;
    record_input(request, signal, bytes);
  }
  if (out != nullptr && signal > 0) *out = taken.info;
  return signal;
}

template <typename Change>
int change_mask(const sigset_t* set, Change change) {
  const SafePoint point;
  sigset_t copy;
  const int result = change(chaos::without_switch_signal(cycles::without_trap(set, copy), copy));
  if (set != nullptr && current_thread.runs_program()) note_signal_mask();
  return result;
}

}  // namespace

MPIRR_ENTRY(unsigned, sleep, (unsigned seconds)) {
  // What is left may round to nothing.
  return take_sleep(
      "sleep", kNothingLeft, [&] { return MPIRR_NEXT(sleep)(seconds); }, [](unsigned) { return true; });
}

MPIRR_ENTRY(int, usleep, (useconds_t time)) {
  return take_sleep(
      "usleep", kNothingLeft, [&] { return MPIRR_NEXT(usleep)(time); }, is_interrupted);
}

MPIRR_ENTRY(int, nanosleep, (const timespec* time, timespec* left)) {
  return take_sleep(
      "nanosleep", left, [&] { return MPIRR_NEXT(nanosleep)(time, left); }, is_interrupted);
}

MPIRR_ENTRY(int, pause, ()) { return take_sleep("pause", kNothingLeft, MPIRR_NEXT(pause), is_interrupted); }

MPIRR_ENTRY(int, sigsuspend, (const sigset_t* mask)) { return sleep_with_mask("pause", mask, MPIRR_NEXT(sigsuspend)); }

MPIRR_ENTRY(int, poll, (pollfd * descriptors, nfds_t count, int time)) {
  return take_sleep(
      "poll", kNothingLeft, [&] { return MPIRR_NEXT(poll)(descriptors, count, time); }, is_interrupted);
}

MPIRR_ENTRY(int, select, (int count, fd_set* in, fd_set* out, fd_set* errors, timeval* time)) {
  return take_sleep(
      "select", time, [&] { return MPIRR_NEXT(select)(count, in, out, errors, time); }, is_interrupted);
}

MPIRR_ENTRY(int, epoll_wait, (int descriptor, void* events, int room, int time)) {
  return take_sleep(
      "poll", kNothingLeft, [&] { return MPIRR_NEXT(epoll_wait)(descriptor, events, room, time); }, is_interrupted);
}

MPIRR_ENTRY(int, ppoll, (pollfd * descriptors, nfds_t count, const timespec* time, const sigset_t* mask)) {
  return sleep_with_mask("poll", mask,
                         [&](const sigset_t* own) { return MPIRR_NEXT(ppoll)(descriptors, count, time, own); });
}

MPIRR_ENTRY(int, pselect,
            (int count, fd_set* in, fd_set* out, fd_set* errors, const timespec* time, const sigset_t* mask)) {
  return sleep_with_mask("select", mask,
                         [&](const sigset_t* own) { return MPIRR_NEXT(pselect)(count, in, out, errors, time, own); });
}

MPIRR_ENTRY(int, epoll_pwait, (int descriptor, void* events, int room, int time, const sigset_t* mask)) {
  return sleep_with_mask(
      "poll", mask, [&](const sigset_t* own) { return MPIRR_NEXT(epoll_pwait)(descriptor, events, room, time, own); });
}

MPIRR_ENTRY(int, sigtimedwait, (const sigset_t* set, siginfo_t* info, const timespec* time)) {
  return take_signal(info, [&](siginfo_t* own) { return MPIRR_NEXT(sigtimedwait)(set, own, time); });
}

MPIRR_ENTRY(int, sigwaitinfo, (const sigset_t* set, siginfo_t* info)) { return mpirr_sigtimedwait(set, info, nullptr); }

MPIRR_ENTRY(int, sigwait, (const sigset_t* set, int* signal)) {
  const ErrnoKeeper keeper;
  const auto result = static_cast<int>(TEMP_FAILURE_RETRY(mpirr_sigwaitinfo(set, nullptr)));
  if (result > 0) *signal = result;
  return result > 0 ? 0 : errno;
}

MPIRR_ENTRY(int, sigpending, (sigset_t * set)) {
  const auto ask = [&] { return MPIRR_NEXT(sigpending)(set); };
  if (!are_signals_journalled()) return ask();
  return take_input({InputKind::kClock, "sigpending"}, &set->__val[0], ask);
}

MPIRR_ENTRY(int, sigprocmask, (int how, const sigset_t* set, sigset_t* old)) {
  return change_mask(set, [&](const sigset_t* own) { return MPIRR_NEXT(sigprocmask)(how, own, old); });
}

MPIRR_ENTRY(int, pthread_sigmask, (int how, const sigset_t* set, sigset_t* old)) {
  return change_mask(set, [&](const sigset_t* own) { return MPIRR_NEXT(pthread_sigmask)(how, own, old); });
}

}  // namespace mpirr::journal
