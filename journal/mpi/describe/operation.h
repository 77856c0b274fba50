// One MPI call as its clauses see it.
//
// Clauses before the call say what it is asked to do, which a replay compares. Clauses after it pass each result
// through `results` or carry(), which store it while recording and overwrite it with the recorded one in a replay.
// So one piece of code serves both, and the two cannot drift apart. A rerun serves the results too, once the live
// library has been steered to the same. If it is recorded, what is served is copied, but for the steps in each_way().
#pragma once

#include <mutex>
#include <string_view>
#include <vector>

#include "format/call_codec.h"
#include "journal/core/call.h"
#include "journal/mpi/entry.h"
#include "journal/mpi/objects/host_copy.h"
#include "journal/mpi/objects/state.h"

namespace mpirr::journal::mpi {

using format::CallForm;
using format::CallKind;
using format::SendMode;

struct Invocation : Entry {
  [[nodiscard]] Word perform() const { return replacement != nullptr ? replacement(*this) : forward(); }

  Word (*replacement)(const Invocation&) = nullptr;  // Runs in place of the library's function, and usually calls it.
  const MPI_Comm* meeting = nullptr;                 // Of a collective that a member may leave before all have come.
  bool leaves_record = true;
  bool through_binding = false;  // The caller is the library's Fortran or C++ layer.
};

// Why a call on a communicator, window, file or request that the journal never saw being made cannot be replayed.
inline constexpr std::string_view kForeignHandle = "a handle that was made outside the journal";

inline constexpr std::string_view kAbandonedCall = "a call that was left by an exception or a thread's cancellation";
inline constexpr std::string_view kUnreadableBuffer = "a buffer that reaches into memory which cannot be read";

enum class Treatment : uint8_t { kJournalled, kWatched, kHidden };

// Whose objects the program holds. A live library has the peers, and performs each call.
enum class Library : uint8_t { kLive, kStandIn };
// Whether a call's results go into the journal, or come from it, or go from one journal into another.
enum class Source : uint8_t { kStored, kServed, kCopied };

// The bits of a call's first result, which say what else a replay has to do.
enum class Mark : uint16_t {
  kRanAttributeCallback = 1 << 0,
  kTakesTurn = 1 << 1,
  kAwaitsTurns = 1 << 2,
  kHasFailureOutputs = 1 << 3,
  kEndsOrphans = 1 << 4,
  kDigestOmitsPadding = 1 << 5,
  kLacksDigest = 1 << 6,
  kHasWideDigest = 1 << 7,  // Among the details. Format 1 has the lower half, among the results.
  kIsPaced = 1 << 8,
  kHasChoices = 1 << 9,   // They are among the results. Format 1 has them in the payload.
  kHasAddress = 1 << 10,  // Of a window's memory. Format 1 has none.
  kSendsLate = 1 << 11,   // These two are twists: see format/chaos.h.
  kArrivesEarly = 1 << 12,
};

// A row of functions.table.
struct Description {
  std::string_view name;  // of a literal
  Treatment treatment;
  CallKind kind;
  CallForm form;
  SendMode send_mode;
  bool has_status;              // as its last parameter
  void (*always)(Invocation&);  // Runs in every mode, even if the library calls itself.
  void (*before)(Operation&);
  void (*after)(Operation&);   // Runs only if the call took effect.
  void (*failed)(Operation&);  // Runs if it returned an error.
};

// The small results of a call. Reading throws mpirr::Error if the record holds something else.
class Results {
 public:
  void start_writing() {
    source_ = Source::kStored;
    out_.truncate(0);
  }
  void start_reading(format::FieldDecoder fields) { in_ = fields; }
  [[nodiscard]] Source source() const { return source_; }
  void set_source(Source source) { source_ = source; }
  [[nodiscard]] Bytes written() const { return out_.bytes(); }

  uint64_t number(uint64_t value, uint64_t most = UINT64_MAX) {
    if (reads()) return read_number(most);
    out_.number(value);
    return value;
  }
  // For bits that would not get shorter as a number.
  uint64_t word(uint64_t value) {
    if (reads()) return read_word();
    out_.raw(format::bytes_of(value));
    return value;
  }
  template <typename... Integers>
  void exchange(Integers&... values) {
    if (reads()) {
      ((values = static_cast<Integers>(format::unzigzag(read_number(UINT64_MAX)))), ...);
    } else {
      out_.integers(values...);
    }
  }
  std::string_view text(std::string_view value) {
    if (reads()) return read_text();
    out_.text(value);
    return value;
  }

 private:
  [[nodiscard]] bool reads() const { return source_ != Source::kStored; }
  uint64_t read_number(uint64_t most);
  uint64_t read_word();
  std::string_view read_text();

  Source source_ = Source::kStored;
  format::FieldEncoder out_;
  format::FieldDecoder in_{{}};
};

// What is reset for each call.
struct OperationFlags {
  const Description* description = nullptr;
  Invocation* invocation = nullptr;
  Call* call = nullptr;
  Library library = Library::kLive;
  Word result = 0;
  Bytes unread_payload;

  MPI_Status* status = nullptr;  // The program's, or ours if it wants none.
  size_t status_count = 1;
  int* poll_flag = nullptr;
  int* poll_index = nullptr;
  MPI_Request* handles = nullptr;  // Of `requests`.
  bool consumes_requests = false;
  size_t unknown_handles = 0;             // Of those, leaving out null ones.
  std::optional<MPI_Status> last_status;  // Of a complete request that the call frees.

  bool overwrites_input = false;
  std::optional<uint64_t> digest;  // Of the inputs.
  format::CallDetails details;
  uint64_t served_digest = 0;
  size_t choice_start = 0;          // Plus one, among the results.
  std::optional<int> fetches_from;  // The outputs arrive at a later call for this target.
  uint64_t last_fetch = 0;          // when the call began
  bool synchronizes_window = false;
  bool orders_all_windows = false;

  void (*local_work)(Operation&) = nullptr;  // What the library does for this call in a replay.
  MPI_Comm duplicate{};
  int room = 0;  // Of a string whose length is both argument and result.

  bool names_file = false;  // Errors go to the handler of MPI_FILE_NULL.
  int handled_code = 0;

  uint16_t marks = 0;
  bool skips_library = false;
  bool may_race = false;       // With another thread, to post a message.
  bool is_unbuffered = false;  // A standard send is made as a synchronous one.
  bool reads_clock = false;
  bool stores_for_others = false;  // See turns.h.
  uint64_t awaited_turns = 0;
};

// What a rerun adds. Chaos aims wildcards too.
struct Steering {
  // Runs in place of the library's function, without the state's lock.
  Word (*perform)(Operation&) = nullptr;
  int* source = nullptr;  // The arguments of a receive or a probe.
  int* tag = nullptr;
  std::span<const format::Steer> plan;
  uint16_t copied_marks = 0;  // Those of the new record, while `marks` has the old one's.
  bool is_finished = true;
  bool withholds_request = false;
  Decoy decoy;
};

struct Operation : OperationFlags {
  // Forgets the previous call, but keeps the memory of its vectors.
  void begin(const Description& described, Invocation& invoked, Call& journalled);
  // Sets what the head takes from the description.
  void name(const Description& described) {
    head.function = described.name;
    head.kind = described.kind;
    head.form = described.form;
    head.send_mode = described.send_mode;
  }

  template <typename T>
  [[nodiscard]] T& argument(int position) const {
    return invocation->argument<T>(position);
  }
  template <typename T>
  [[nodiscard]] T& last_argument() const {
    return argument<T>(invocation->arity - 1);
  }

  [[nodiscard]] bool is_live() const { return library == Library::kLive; }
  [[nodiscard]] bool has_stand_ins() const { return library == Library::kStandIn; }
  [[nodiscard]] bool stores() const { return results.source() == Source::kStored; }
  [[nodiscard]] bool serves() const { return !stores(); }
  [[nodiscard]] bool steers() const { return serves() && is_live(); }

  // For a step whose results a recorded rerun cannot copy. That runs it twice: to be served, and then to store.
  template <typename Step>
  void each_way(Step step) {
    results.source() == Source::kCopied ? serve_and_store(step) : step();
  }
  // Runs a step of a recorded rerun as while recording.
  template <typename Step>
  void as_stored(Step step) {
    results.set_source(Source::kStored);
    std::swap(marks, steering.copied_marks);
    step();
    std::swap(marks, steering.copied_marks);
    results.set_source(Source::kCopied);
  }

  void mark(Mark which) { marks |= static_cast<uint16_t>(which); }
  [[nodiscard]] bool is_marked(Mark which) const { return (marks & static_cast<uint16_t>(which)) != 0; }

  // Adds to what a replay compares.
  void mix(uint64_t value) { head.other_arguments = (head.other_arguments + value + 1) * 0x9e3779b97f4a7c15 >> 32; }

  // These return the size of the data.
  uint64_t reads(const Data& data) { return add(transfer.inputs, data); }
  uint64_t writes(const Data& data) { return add(transfer.outputs, data); }

  // Stores up to `most` bytes of the region's contents, if the journal keeps data; or restores them, if no live library
  // has delivered them.
  void carry(const Region& region, uint64_t most = UINT64_MAX);
  // The same, except that a small choice is always stored and restored, and a large one is compared (choices.cc).
  void carry_choice(Choice choice, Region region, uint64_t most = UINT64_MAX);
  void exchange(MPI_Status& exchanged);
  // Carries what a finished transfer received. Returns the message that it matched, if any.
  std::optional<Envelope> deliver(const Transfer& finished, const MPI_Status& reported);

  // A replay will stop at this call. `what` completes "cannot replay ...", and outlives the process.
  void cannot_replay(std::string_view what);
  [[noreturn]] void stop_unsupported(std::string_view what);
  [[noreturn]] void diverge(std::string_view expected, std::string_view found);

  format::CallHead head;
  format::CallOutcome outcome;
  Results results;
  Context* context = nullptr;    // Never null: an empty one if the call has none, or an invalid handle.
  Shared<Context> kept_context;  // The call, or another thread, may free it.
  Transfer transfer;
  std::vector<Request*> requests;  // By position in the program's array; null where the journal knows none.
  Steering steering;               // Reset only in a rerun.
  Exposure detached;               // Kept until its last contents are stored.

  std::unique_lock<QuickLock> lock;
  format::CallEncoder encoder;
  std::vector<Region> payload;
  MPI_Status own_status;
  std::vector<MPI_Status> own_statuses;
  std::string served_head;
  Operation* next_spare = nullptr;

 private:
  void begin_served();
  uint64_t add(std::vector<Region>& regions, const Data& data);
  void store(const Region& region, uint64_t most);
  void store_from_device(Region region, uint64_t most);
  void restore(Region region, uint64_t most);
  void hand_over(const Region& region, Bytes bytes);
  Bytes take_payload(uint64_t size);
  void store_choice(const Region& region, bool is_small);
  void serve_choice(Choice choice, const Region& region, bool is_small);

  template <typename Step>
  [[gnu::noinline]] void serve_and_store(Step step) {
    results.set_source(Source::kServed);
    step();
    as_stored(step);
  }

  const Shared<Context> no_context_ = new Context;
  std::vector<HostCopy> host_copies_;  // What `payload` points into.
};

// The call that this thread is in, unless it has been called back from it.
Operation*& current_operation();

// Amends the note of the unfinished call, since the callback that it is about to run may never return.
void note_callback(Operation& op);

int neutral_rank(int rank);
int neutral_tag(int tag);

}  // namespace mpirr::journal::mpi
