// One pass over every rank of a recording, which keeps only what is left over at the end: each rank's last state,
// the messages that were sent and not received, and how far each rank got in each series of collectives.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/collectives.h"
#include "analysis/mpi_errors.h"
#include "analysis/operations.h"
#include "analysis/rank_set.h"
#include "analysis/stack_summary.h"
#include "recording/recording.h"
#include "symbols/source_lines.h"

namespace mpirr::analysis {

// A call, kept after its journal has been closed.
struct PlacedCall {
  std::string_view function;
  uint64_t number = 0;
  const symbols::SourceLocation* location = nullptr;

  // "MPI_Send at solver.c:88"
  [[nodiscard]] std::string describe() const;
};

// An operation that had not finished when its rank ended. Its text and its communicator belong to the JobSurvey.
struct OpenOperation : Operation {
  PlacedCall call;
  uint64_t later_sends = 0;  // Of a send: how many followed it in its channel.
  // For want of a full journal's counts, it is not known whether its peers have done their part.
  bool is_uncounted = false;
};

// A call that a thread was inside, or polling with, when its rank ended.
struct Wait {
  PlacedCall call;
  format::CallKind kind = format::CallKind::kOther;
  bool is_polling = false;
  bool has_failed = false;  // The call had raised an MPI error.

  std::chrono::nanoseconds duration{};  // The longest possible if the rank's end is unknown.
  std::vector<OpenOperation> operations;
};

struct AbortCall {
  PlacedCall call;
  int code = 0;
  int64_t unix_ns = 0;
};

struct RankSurvey {
  // A whole one may have a gap, but reaches the rank's end.
  enum class Journal { kAbsent, kPartial, kWhole };

  recording::RecordedRank recorded;
  Journal journal = Journal::kAbsent;

  // These are known only from a whole journal.
  std::vector<Wait> waits;
  std::vector<Wait> waits_before_abort;
  std::vector<Wait> brief_calls;   // Polls and local calls that threads were inside. An error may have ended it there.
  bool all_threads_wait = false;   // Of those that ever communicated.
  bool finalizes = false;          // It has entered MPI_Finalize, and so will never take part in anything again.
  bool has_unseen_cancel = false;  // It has freed a request that it had cancelled, which may or may not have worked.
  std::optional<AbortCall> abort;
  std::vector<OpenOperation> open_receives;
  std::optional<PlacedCall> last_call;  // The last that returned, leaving out queries such as MPI_Wtime.
  bool last_call_failed = false;
  std::string last_error;         // Its name, if so.
  int64_t start_unix_ns = 0;      // What the times of its calls count from.
  int64_t last_call_unix_ns = 0;  // When it began.

  // If the summary of its gap has left out any: the contexts for which its counts are whole.
  std::optional<std::set<uint64_t>> counted_contexts;

  bool is_long_silent = true;  // It has finished no MPI call for a while.
  int pmi_barriers = 0;        // These two are known for a rank that never got through MPI_Init.
  bool waits_at_pmi_barrier = false;
  std::string error;          // The name of the one for which the library has ended the rank, if that is known.
  std::string library_words;  // See last_words_of_library().
  std::optional<UncaughtException> exception;
  std::optional<ThreadStack> crash;
  std::optional<ThreadStack> exit;   // Only with a status other than 0.
  std::vector<ThreadStack> threads;  // The main thread first.

  [[nodiscard]] bool has_counts_of(uint64_t context) const {
    return !counted_contexts || counted_contexts->contains(context);
  }
  [[nodiscard]] int rank() const { return recorded.start.rank; }
};

// A channel whose sends and finished receives do not add up.
struct ChannelBalance {
  int64_t surplus = 0;  // Sends less receives.
  PlacedCall last_send;
  uint64_t last_bytes = 0;
};

// What a summary has counted without tags, sent less received.
struct UntaggedBalance {
  int64_t surplus = 0;
  uint32_t tag_digests = 0;  // See format::tag_digest().
};

struct JobSurvey {
  // `resolver` must outlive it. A damaged rank does not stop the survey: it is left out, or partial, and in `gaps`.
  JobSurvey(const recording::Recording& recording, symbols::SourceResolver& resolver,
            const std::vector<CallListener*>& listeners = {});

  // Null unless the rank is here.
  [[nodiscard]] const RankSurvey* find(int rank) const;
  // Whether all of the rank's calls are known.
  [[nodiscard]] bool knows(int rank) const;
  // "MPI_COMM_WORLD", or "the communicator from solver.c:12 (row#1a2b, ranks 4-7)"
  [[nodiscard]] std::string name_context(uint64_t context) const;
  // Recorded or not. SIZE_MAX if the context is no communicator's.
  [[nodiscard]] size_t count_members(uint64_t context) const;

  int size = 0;                   // Of the job.
  std::vector<RankSurvey> ranks;  // Sorted.
  std::map<MessageChannel, ChannelBalance> channels;
  std::map<MessageChannel, UntaggedBalance> untagged;  // With kAnyTag. Those that settle_counts() leaves are not known.
  CollectiveLedger collectives;
  std::map<std::string, std::vector<int>> gaps;           // What is wrong with the recording of which ranks.
  std::map<std::string, std::vector<int>> full_journals;  // Those with a gap before their last calls, by reason.
  std::string damage;                                     // The first of those that is a file which cannot be read.
  std::set<std::string> source_problems;
  bool has_unshared_window = false;  // See format::kUnsharedWindowNote.

  // What the members above point to.
  struct Origin {
    format::Communicator::Kind kind;
    const symbols::SourceLocation* location;  // Null for MPI_COMM_WORLD.
    std::string label;
    RankSet members;
  };
  std::unordered_map<uint64_t, Origin> origins;                            // By identity.
  std::map<std::pair<uint64_t, int>, format::Communicator> communicators;  // By identity and first local member.
  std::set<std::string> function_names;
};

}  // namespace mpirr::analysis
