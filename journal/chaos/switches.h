// The rank's side of rr::kSwitchSignal, by which the shim inside rr makes a thread let the others run.
#pragma once

#include <csignal>

namespace mpirr::journal::chaos {

// Under rr, in a thread of the program that starts another, and in that one: tells the shim that it may be signalled.
void accept_switches();

// `set`, or else `copy`, made of it: signals that may be blocked.
const sigset_t* without_switch_signal(const sigset_t* set, sigset_t& copy);

}  // namespace mpirr::journal::chaos
