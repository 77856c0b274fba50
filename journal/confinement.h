// The kernel's guard behind the scratch view: Landlock. It catches what no interposer sees, such as a raw system
// call or a statically linked child.
#pragma once

#include "journal/settings.h"

namespace mpirr::journal {

// From now on this thread and its descendants can write only below the scratch directory, /dev/shm and
// `settings.writable`, and to terminals and their standard streams. From Linux 6.12 they can signal only each other.
// Does nothing on a kernel without Landlock.
//
// In a rerun it holds only for the rank's children, and not for signals. Landlock would keep ranks from each other's
// memory and descriptors, by which MPI libraries pass messages within a node.
void confine(const Settings& settings);

}  // namespace mpirr::journal
