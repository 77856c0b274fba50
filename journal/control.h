// The contract between mpirr's supervisors and the library that they preload into a rank.
// With none of these variables set, the library does nothing.
#pragma once

#include <string_view>

namespace mpirr::journal {

// In lib/mpirr/. It goes first in LD_PRELOAD, except that rr's own library may precede it.
inline constexpr std::string_view kLibraryName = "libmpirr_journal.so";

// Recording. The variables are inherited by wrappers and children; only the process that initialises MPI writes.

// The absolute path of the rank's directory, which exists.
inline constexpr const char* kRankDirectoryVariable = "MPIRR_JOURNAL_DIR";
// Optional: the most bytes that the journal and the files it stores may take.
inline constexpr const char* kSizeLimitVariable = "MPIRR_JOURNAL_MAX_BYTES";
// "1" if every rank of the job has been told that it is alone on its node.
inline constexpr const char* kIsolatedVariable = "MPIRR_JOURNAL_ISOLATED";
// "1", in place of a directory, for a rank that is not recorded but must do its part in collective duties.
inline constexpr const char* kPassiveVariable = "MPIRR_JOURNAL_PASSIVE";
// The netmod that an MPICH is to use if it was built with it. A replay keeps this one, and so starts in the same way.
inline constexpr const char* kNetmodVariable = "MPIRR_NETMOD";

// The journal appears in the rank's directory when MPI is initialised, and the supervisor seals it after the rank's end
// (format/journal_seal.h). For the files that the rank read, see format/file_store.h.

// Replay: see journal/replay_control.h.

}  // namespace mpirr::journal
