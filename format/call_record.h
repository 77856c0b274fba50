// What the journal says about one MPI call, in terms that are the same for every MPI library and free of mpi.h.
//
// A call has two halves. Its `CallHead` is known on entry: it is what remains of a call that never returned, and what
// replay compares. Its `CallOutcome` is known on return. The enumerators' values are part of the on-disk format.
//
// Calls that the library answers by itself, alike in every run (datatypes, packing, attributes), are not journalled.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/call_details.h"
#include "format/journal_format.h"

namespace mpirr::format {

enum class CallKind : uint8_t {
  kLocal = 0,             // involves no peer: MPI_Comm_rank, MPI_Wtime, group and topology queries
  kInit = 1,              // MPI_Init, MPI_Init_thread, MPI_Session_init
  kFinalize = 2,          // MPI_Finalize, MPI_Session_finalize
  kAbort = 3,             // never finishes; see `abort_code`
  kSend = 4,              // see `send_mode`
  kReceive = 5,           // see `receive`, and `matched` here or in the completion
  kSendReceive = 6,       // both `send` and `receive` are set
  kProbe = 7,             // looks at a message and leaves it
  kMatchedProbe = 8,      // takes a message: for matching, this is the receive
  kMatchedReceive = 9,    // fetches the data of a message that a kMatchedProbe took; matches nothing itself
  kCollective = 10,       // also making and freeing communicators, windows and files, fences, and collective I/O
  kStart = 11,            // starts the persistent `requests`
  kCompleteAll = 12,      // MPI_Wait, MPI_Waitall and their polling forms: needs all of `requests`
  kCompleteAny = 13,      // MPI_Waitany, MPI_Waitsome and their polling forms: needs one of `requests`
  kCancel = 14,           // asks to cancel `requests`; the completion tells whether that worked
  kRequestFree = 15,      // lets go of `requests`, which go on unseen
  kOneSided = 16,         // put, get or accumulate; the target is `send.peer`
  kWindowSync = 17,       // lock, unlock, flush, post, start, complete, wait; the target, if one, is `send.peer`
  kFile = 18,             // independent I/O
  kGroupCollective = 19,  // collective over the new communicator's members only: MPI_Comm_create_group and its kin
  kOther = 20,            // may involve peers in ways that are not described: spawn, extensions
};

enum class CallForm : uint8_t {
  kBlocking = 0,
  kNonblocking = 1,  // begins the operation, and makes a request
  kPersistent = 2,   // only makes a request; each kStart begins the operation anew
  kPoll = 3,         // MPI_Test, MPI_Iprobe and their kin: returns at once
};

enum class SendMode : uint8_t { kStandard = 0, kSynchronous = 1, kBuffered = 2, kReady = 3, kPartitioned = 4 };

enum class Reduction : uint8_t {
  kNone,
  kUser,
  kMax,
  kMin,
  kSum,
  kProd,
  kLand,
  kBand,
  kLor,
  kBor,
  kLxor,
  kBxor,
  kMinloc,
  kMaxloc,
  kReplace,
  kNoOp
};

// A peer or root is a rank in the call's communicator (in the remote group of an intercommunicator), or one of these.
inline constexpr int kAnySource = -1;
inline constexpr int kProcNull = -2;
inline constexpr int kIsRoot = -3;  // MPI_ROOT
inline constexpr int kAnyTag = -1;

// Communicators, windows and files share one series of ordinals, and are all "communicators" here: each has members
// and its own order of collective calls. An ordinal means something only in its own rank, and is never used twice.
using CommunicatorId = uint32_t;
inline constexpr CommunicatorId kNoCommunicator = 0;
inline constexpr CommunicatorId kWorld = 1;
inline constexpr CommunicatorId kSelf = 2;

// Requests are numbered from 1 in each rank.
using RequestId = uint64_t;

// One direction of a transfer, as the program asked for it or as it matched.
struct Envelope {
  int peer = kProcNull;
  int tag = 0;
  uint64_t bytes = 0;

  bool operator==(const Envelope&) const = default;
};

// World ranks in communicator order, as arithmetic runs: any block or stride of a job is a single run.
class Members {
 public:
  struct Run {
    int first = 0;
    int stride = 1;
    int count = 0;

    bool operator==(const Run&) const = default;
  };
  static constexpr int kOutsider = -1;  // a process of another job, met through spawn or connect

  // The ranks from 0 to `size` - 1.
  static Members all(int size);

  void push_back(int world_rank);
  void append(Run run);

  [[nodiscard]] int size() const { return ends_.empty() ? 0 : ends_.back(); }
  [[nodiscard]] bool empty() const { return runs_.empty(); }
  [[nodiscard]] const std::vector<Run>& runs() const { return runs_; }

  // The world rank of member `rank`; kOutsider if there is no such member.
  [[nodiscard]] int world_rank(int rank) const;
  // The rank that `world_rank` has here, if it is a member.
  [[nodiscard]] std::optional<int> rank_of(int world_rank) const;

  bool operator==(const Members& other) const { return runs_ == other.runs_; }

 private:
  std::vector<Run> runs_;
  std::vector<int> ends_;  // members up to and including each run
};

struct Communicator {
  enum class Kind : uint8_t { kCommunicator = 0, kWindow = 1, kFile = 2 };

  CommunicatorId id = kNoCommunicator;
  CommunicatorId parent = kNoCommunicator;
  Kind kind = Kind::kCommunicator;
  // Equal in all members for the same communicator, and different for different ones, without their having talked.
  // Not stored: CallReader works it out.
  uint64_t identity = 0;
  int rank = 0;  // of this process in `local`
  Members local;
  Members remote;  // empty unless this is an intercommunicator

  // The group that peers and roots refer to.
  [[nodiscard]] const Members& peers() const { return remote.empty() ? local : remote; }

  bool operator==(const Communicator&) const = default;
};

struct CallHead {
  // The C name in full, such as "MPI_Isend" or "MPI_Send_c". It is stored as text, so no table can go out of date.
  // As written, or as a CallReader gives it, it lasts as long as the process.
  std::string_view function;
  CallKind kind = CallKind::kLocal;
  CallForm form = CallForm::kBlocking;
  SendMode send_mode = SendMode::kStandard;
  Reduction reduction = Reduction::kNone;
  CommunicatorId communicator = kNoCommunicator;
  std::optional<Envelope> send;
  std::optional<Envelope> receive;  // with the wildcards as given, and the buffer's capacity; probes have one too
  std::optional<int> root;
  // Collectives and I/O: the size of one rank's share. In a sound collective on an intracommunicator it is the same in
  // all ranks. Absent where shares may differ (the v and w forms, neighbourhood collectives).
  std::optional<uint64_t> bytes;
  std::optional<int> abort_code;
  uint32_t other_arguments = 0;  // a digest of the rest that a replay compares: colours, offsets, queried ranks
  // The active requests that the call starts, waits for, polls, cancels or frees. Sends that the library finished at
  // once may be missing, since they all share one handle.
  std::vector<RequestId> requests;

  bool operator==(const CallHead&) const = default;
};

// A request that a call found complete. Each start of a request is completed at most once.
struct Completion {
  RequestId request = 0;
  std::optional<Envelope> matched;  // for a receive that got a message
  bool cancelled = false;

  bool operator==(const Completion&) const = default;
};

struct CallOutcome {
  int error = 0;             // the library's own code; 0 is success
  bool failed_poll = false;  // a kPoll that found nothing
  // Blocking receives and probes: the message. Absent for MPI_PROC_NULL.
  std::optional<Envelope> matched;
  RequestId new_request = 0;            // made by a kNonblocking or kPersistent call
  std::vector<Completion> completions;  // may hold `new_request`, when the library finished it at once
  // The first kInit makes kWorld and kSelf. Empty where a constructor gave this rank MPI_COMM_NULL.
  std::vector<Communicator> new_communicators;
  // Set if the program's error handler ran: the communicator that it was attached to, if that is known.
  std::optional<CommunicatorId> handled_on;
  std::string_view unsupported;  // if a replay must stop here, what it cannot do: "MPI_Comm_spawn"
  // Wildcard receives that the program has yet to complete, though a later receive has got a message that would have
  // fitted them. Their own completion may never come, and a rerun must know which message they keep from that one.
  std::vector<Completion> overtaken;
  // Where threads may call MPI at once: its place among the rank's sends, receives and probes, counted from 1.
  uint64_t turn = 0;
  bool has_details = false;  // They follow, unless the record ends here.

  bool operator==(const CallOutcome&) const = default;
};

// Stands for the offset of the call that a thread never finished, and is later than any.
constexpr uint64_t unfinished_record(uint32_t thread) { return kMaxStampValue + thread; }

// One call as read back.
struct CallRecord : CallHead, CallOutcome, CallStamp {
  uint32_t thread = 0;
  uint64_t offset = 0;   // of its record, or unfinished_record()
  bool finished = true;  // if not, the outcome is empty, but for `error` if the rank ended in an error handler
  // A loop over failed polls or local queries is read as each of its calls once, and then as each once more with
  // `folded` set and the number of further times here. Those have the number of their first repetition, the time at
  // which the loop began, and that of their last repetition.
  uint64_t repeats = 1;
  bool folded = false;
  // It stands for calls that a full journal lacks: for one, or if it is `folded` for `repeats`. See gap_summary.h.
  bool is_summary = false;
  CallDetails details;
  std::string choice;  // See CallDetails::choice_distance.
  Payload payload;
};

// The operation without form or count width: "Allreduce" for MPI_Allreduce, MPI_Iallreduce and MPI_Allreduce_init_c.
std::string operation_name(const CallHead& call);

// "MPI_SUM"; "a user operation" for kUser; empty for kNone.
std::string_view reduction_name(Reduction reduction);

// The call and its arguments in one line: "MPI_Recv(source=any, tag=7, bytes=8, comm=world)".
// The communicator goes by its `label`, if there is one, and else by its ordinal.
std::string describe(const CallHead& call, std::string_view label = {});

}  // namespace mpirr::format
