#include "journal/stacks/outside_signals.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "format/stacks_format.h"
#include "journal/core/position.h"
#include "journal/core/replayer.h"
#include "journal/stacks/capture.h"
#include "journal/stacks/control.h"
#include "journal/stacks/signals.h"

namespace mpirr::journal::stacks {
namespace {

std::atomic<uint64_t> arrived_signals;

}  // namespace

bool is_from_outside(int signal, const siginfo_t& info) {
  const bool was_sent = info.si_code == SI_USER || info.si_code == SI_TKILL || info.si_code == SI_QUEUE;
  return was_sent ? info.si_pid != own_process() : is_watched_signal(signal);
}

bool is_withheld(int signal) {
  if (runtime.replayer == nullptr) return false;
  const Settings& settings = runtime.replay->settings;
  return (settings.recorded_signals & signal_bit(signal)) != 0 ||
         ((settings.withheld_signals & signal_bit(signal)) != 0 && runtime.replayer->unserved_calls() > 0);
}

bool is_watched_signal(int signal) {
  constexpr std::array kSignals = {SIGHUP,  SIGINT,  SIGQUIT,   SIGUSR1, SIGUSR2, SIGALRM,
                                   SIGTERM, SIGXCPU, SIGVTALRM, SIGPROF, SIGIO};
  return std::ranges::count(kSignals, signal) != 0 || (signal >= SIGRTMIN && signal < kCarrierSignal);
}

bool note_arrival(int signal, const siginfo_t& info) {
  if (!is_from_outside(signal, info) || (arrived_signals.fetch_or(signal_bit(signal)) & signal_bit(signal)) != 0)
    return false;
  save_signal_line(format::kSignalArrivalWord, signal, mpirr_position.call);
  return true;
}

void run_noted(Handler handler, siginfo_t* info, void* context) {
  const int signal = info->si_signo;
  // As a tail call, this leaves no frame of ours for a debugger to show.
  if (!note_arrival(signal, *info) || runtime.recorder == nullptr) return handler(signal, info, context);
  handler(signal, info, context);
  save_signal_line(format::kSignalReturnWord, signal, mpirr_position.call);
}

}  // namespace mpirr::journal::stacks
