// What the library in a replayed rank tells its supervisor. All of it goes through the scratch directory rather than
// descriptors, so that any tool or debugger may stand between them.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace mpirr::journal {

// In the scratch directory. The rank empties all but the first when it starts.
inline constexpr std::string_view kTemporaryName = "tmp";  // TMPDIR of the MPI library and of tools.
inline constexpr std::string_view kReportsName = "reports";
inline constexpr std::string_view kProgressName = "progress";
inline constexpr std::string_view kViewName = "view";        // What the rank wrote, each under its absolute path.
inline constexpr std::string_view kRemovedName = "removed";  // A mark for each path that it removed.
// A rerun has those two in Settings::job_scratch, and beside them a view for each recorded host, of its own disks.
inline constexpr std::string_view kHostViewsName = "hosts";

// The modification time of a file in the view that the rank has opened for writing, but not written.
inline constexpr int64_t kUnwrittenTime = 1;

enum class StopReason : uint8_t {
  kWarning = 0,  // The replay goes on.
  kDivergence = 1,
  kUnsupported = 2,
  kDamaged = 3,       // The recording, or a file that it depends on.
  kIncomplete = 4,    // The journal ends before the rank did.
  kEndedInCall = 5,   // The rank ended inside this call.
  kEndOfJournal = 6,  // It was killed before it got here.
  kTimeLimit = 7,     // It was killed while computing, and the replay has computed for longer.
  kNeedsPeer = 8,     // With --startup: the MPI library tried to reach another rank.
  kDifference = 9,    // The first data that was sent or written otherwise. The replay goes on.
  kNoData = 10,       // The journal goes on, but only a rerun can follow it.
};

constexpr bool goes_on(StopReason reason) {
  return reason == StopReason::kWarning || reason == StopReason::kDifference;
}

// The replay went as far as the recording does.
constexpr bool is_recorded_end(StopReason reason) {
  return reason == StopReason::kEndedInCall || reason == StopReason::kEndOfJournal || reason == StopReason::kTimeLimit;
}

struct Report {
  StopReason reason = StopReason::kWarning;
  std::string text;
  uint64_t call = 0;
  std::string function;  // Empty if it happened after that call rather than in it.
  // The file that made the call, if it is known, and the link-time return address in it.
  std::string module;
  std::string build_id;
  uint64_t offset = 0;
};

// Mapped shared by the rank, so that it is known however the rank ends.
struct ReplayProgress {
  uint64_t served_calls = 0;
  uint64_t last_call = 0;
  uint64_t differences = 0;
  uint64_t has_threads = 0;
  uint64_t has_lost_addresses = 0;
  uint64_t is_starting_library = 0;
  uint64_t is_in_last_call = 0;  // The main thread, in one that ran a callback or a handler.
  // The journal's first record of a write that the replay has not made is at or after these offsets, if they are not 0.
  uint64_t unwritten_errors = 0;
  uint64_t unwritten_files = 0;

  // The rest is for a rerun, where a call counts as served once the library has returned from it.
  //
  // A thread that reaches the end of its records does not stop the rank, which peers may need yet. It makes its
  // unfinished call, if it has one. If that returns, or there was none, it sends a report for which is_recorded_end()
  // holds, and keeps the library going for ever.
  uint64_t threads_in_last_call = 0;  // That have got to their unfinished calls.
  // The number of the call that each thread is in, or 0. Threads whose ordinals have the same remainder share a place.
  std::array<uint64_t, 64> open_calls{};
  // With Settings::awaits_gate, the rank waits after its last finished call, until the supervisor lets it go on to end
  // the job.
  enum Gate : uint64_t { kAhead, kReached, kOpen };
  uint64_t gate = kAhead;
};

// Reports follow each other in their file, each appended by one write. The decoder throws mpirr::Error.
std::string encode(const Report& report);
std::vector<Report> decode_reports(std::string_view bytes);

// One line. `source` is where the call was made, such as "ring.c:42", or empty.
std::string describe(const Report& report, std::string_view source);

}  // namespace mpirr::journal
