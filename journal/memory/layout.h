// The steps by which a process comes to have the same addresses as another. Each does nothing unless they are kept.
#pragma once

#include <atomic>
#include <string>

#include "format/journal_contents.h"
#include "journal/core/modules.h"

namespace mpirr::journal {

// Before any library's constructor.
void lay_out_memory();
// Right after the first modules have been met. It does nothing but in a lone replay.
void keep_recorded_ranges_free();

// Chooses what a replay has to repeat, or says why it cannot.
format::Layout layout_for_replay();

// Copies the arguments and the environment to the program's own memory, since the kernel puts them where the length of
// the environment says. Returns the environment, or null.
char** place_strings(const format::ProcessImage& process);

// Before the program loads a library, and once it is mapped. A dlopen that is a tail call may fail unseen, so the
// second is called at each MPI call too.
void steer_loader();
void stop_steering_loader();
inline constinit std::atomic<bool> is_steering_loader;

// A replay says so if one of the program's modules lies elsewhere, or it has been given other blocks. The second is
// for each call that is due, in either mode.
void check_address_of(const format::Module& module);
void check_heap();

}  // namespace mpirr::journal
